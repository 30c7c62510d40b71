"""Color, size and exposure conversions of image arrays."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ldmr_gui.utils.array_types import FloatArray, GrayImage, ImageArray
from ldmr_gui.utils.errors import InputError

DARK_MEDIAN_LEVEL = 16  # an image with a lower median gray level is dark
TARGET_HIGHLIGHT_LEVEL = 200  # the gray level of the highlights in a normally exposed image


def to_gray(image: ArrayLike) -> GrayImage:
    """Return `image` with shape (height, width). Raise `InputError` unless it is non-empty grayscale or RGB uint8."""
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or not pixels.size or not (pixels.ndim == 2 or pixels.shape[2:] == (3,)):
        raise InputError(f"An image must be grayscale or RGB uint8, got {pixels.dtype} of shape {pixels.shape}.")
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def to_rgb(image: ImageArray) -> ImageArray:
    """Return the grayscale or RGB `image` with shape (height, width, 3)."""
    return image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)


def resize_image[Array: np.ndarray](image: Array, shape: tuple[int, int]) -> Array:
    """Resize `image` to `shape` (height, width) with antialiased bicubic interpolation."""
    if image.shape[:2] == shape:
        return image
    return cast(Array, np.asarray(Image.fromarray(image).resize(shape[::-1], Image.Resampling.BICUBIC)))


def stack_images(images: Sequence[GrayImage], shape: tuple[int, int]) -> FloatArray:
    """Resize `images` to `shape`, and return them as float32 in [0, 1], with shape (image_count, height, width)."""
    return np.array([resize_image(image, shape) for image in images]) / np.float32(255)


def is_blank(image: ImageArray) -> bool:
    """Return whether `image` spans at most two gray levels. A severely underexposed face can span only three."""
    return bool(np.ptp(to_gray(image)) <= 1)


def correct_exposure(image: ImageArray) -> ImageArray:
    """Return a brightened copy of `image` if it is severely underexposed, and otherwise `image` itself."""
    stride = max(1, round((image.shape[0] * image.shape[1]) ** 0.5 / 64))
    sample = np.sort(image[::stride, ::stride], axis=None, kind="stable")
    highlight_level = int(sample[int(0.998 * len(sample))])
    median_level = int(sample[len(sample) // 2])
    gain = TARGET_HIGHLIGHT_LEVEL / max(highlight_level, 8) if highlight_level < TARGET_HIGHLIGHT_LEVEL / 2 else 1.0
    # A bright light source in a dark scene limits the gain, so gamma correction brightens the shadows.
    gamma = 0.6 if gain * median_level < DARK_MEDIAN_LEVEL else 1.0
    if gain == gamma == 1:
        return image
    return cv2.LUT(image, (255 * np.minimum(np.arange(256) * gain / 255, 1) ** gamma).astype(np.uint8))


def scale_to_uint8(samples: np.ndarray) -> ImageArray:
    """Scale high-bit-depth `samples` to 8 bits. Files do not state their range, so use the smallest that fits."""
    values = np.nan_to_num(samples.astype(np.float32), copy=False, posinf=0, neginf=0)
    max_value = float(values.max())
    white_level = next((limit for limit in (1, 255, 1023, 4095, 16383, 65535) if max_value <= 1.05 * limit), max_value)
    if samples.dtype.kind == "f" and white_level > 1:
        highlight_level = float(np.percentile(values[::4, ::4], 99))
        if highlight_level < 16:  # a high dynamic range, in which white is 1 and highlights exceed it
            white_level = max(1, highlight_level)
    values *= 255 / white_level
    values += 0.5
    return np.clip(values, 0, 255, out=values).astype(np.uint8)
