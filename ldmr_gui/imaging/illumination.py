"""Illumination-invariant features. A `log_image` is the (height, width) result of `compute_log_brightness`."""

import cv2
import numpy as np

from ldmr_gui.utils.array_types import FloatArray, GrayImage

NOISE_FLOOR = 0.02  # differences in log brightness below this count as noise
MIN_UNIFORM_PATCH_SIDE = 11  # pixels
UNIFORM_PATCH_MARGIN = 5  # pixels around a uniform patch that its edge affects
_LOG_LOOKUP_TABLE = np.log(np.arange(256, dtype=np.float32) + 3)


def compute_log_brightness(image: GrayImage) -> FloatArray:
    """Return log(`image` + 3) in single precision."""
    return cv2.LUT(image, _LOG_LOOKUP_TABLE)


def gaussian_blur(values: FloatArray, sigma: float) -> FloatArray:
    """Blur `values` with a Gaussian of `sigma` pixels, truncated at 2.5 `sigma`."""
    kernel_side = 2 * round(2.5 * sigma) + 1
    return cv2.GaussianBlur(values, (kernel_side, kernel_side), sigma)


def compute_local_contrast(log_image: FloatArray, high_pass_sigma: float, normalization_sigma: float) -> FloatArray:
    """Return the high-pass filtered `log_image` divided by its local RMS. Both sigmas are in pixels."""
    high_pass = log_image - gaussian_blur(log_image, high_pass_sigma)
    return high_pass / np.sqrt(gaussian_blur(high_pass * high_pass, normalization_sigma) + NOISE_FLOOR**2)


def compute_gradient_directions(log_image: FloatArray) -> FloatArray:
    """Return the x and y components of the unit gradient, (2, height, width). It is shorter in flat regions."""
    smoothed = gaussian_blur(log_image, 0.5)
    gradients = np.array([cv2.Sobel(smoothed, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1))])
    return gradients / np.sqrt(gradients[0] ** 2 + gradients[1] ** 2 + NOISE_FLOOR**2)


def compute_shape_map(log_image: FloatArray) -> FloatArray:
    """Return the x and y gradient directions and the local contrast, with shape (height / 2, width / 2, 3)."""
    downscaled = cv2.resize(log_image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.merge([*compute_gradient_directions(downscaled), compute_local_contrast(downscaled, 1, 1.5)])


def compute_uniform_mask(image: GrayImage) -> FloatArray:
    """Return a (height, width) mask that is 1 on and around patches of constant gray level, and 0 elsewhere.

    Such patches come from painted occlusions, glare and deep shadow. Their edges would be mistaken for facial features.
    """
    patch_kernel = np.ones((MIN_UNIFORM_PATCH_SIDE, MIN_UNIFORM_PATCH_SIDE), np.uint8)
    is_uniform = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, patch_kernel) == 0
    margin_kernel = np.ones((MIN_UNIFORM_PATCH_SIDE + 2 * UNIFORM_PATCH_MARGIN,) * 2, np.uint8)
    return cv2.dilate(is_uniform.astype(np.uint8), margin_kernel).astype(np.float32)
