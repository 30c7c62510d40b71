"""Conversion of numeric arrays, as research code holds them, to uint8 images."""

from collections.abc import Iterable, Sequence
from math import isqrt, prod
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.validation import check_iterable, describe_value

type Samples = ArrayLike | Iterable[ArrayLike]
"""Images, with shape (image_count, height, width[, 3]) or as a list of any sizes, or rows of row-major pixels."""

MAX_OVERSHOOT = 0.25  # of the range; bicubic resizing and added noise leave values outside it
MIN_IMAGE_SIDE = 4  # a smaller side is more probably the channel axis of a single image


class PixelRange(NamedTuple):
    """The values that represent black and white. `white` is None if each image's own maximum does."""

    black: float = 0
    white: float | None = 255

    @classmethod
    def from_images(cls, images: Sequence[NDArray[Any]]) -> PixelRange:
        """Infer the range: 0 to 1, 0 to 255, unit-norm images, or else the minimum to the maximum."""
        images = [image for image in images if image.dtype != np.uint8]
        if not images:
            return cls()
        minimum = min(float(image.min()) for image in images)
        maximum = max(float(image.max()) for image in images)
        if minimum < -MAX_OVERSHOOT * maximum:
            return cls(minimum, maximum)
        if all(abs(np.linalg.norm(image) - 1) < 1e-3 or not image.any() for image in images):
            return cls(0, None)
        white = next((white for white in (1, 255) if 0.25 <= maximum / white <= 1 + MAX_OVERSHOOT), maximum)
        return cls(0, 255 if 1 < maximum < 255 and all(map(_has_integer_values, images)) else white)

    def convert_image(self, image: NDArray[Any]) -> ImageArray:
        """Return `image` as a new uint8 array. A uint8 image keeps its values."""
        if image.dtype == np.uint8:
            return np.array(image, order="C")
        black, white = self if self._is_plausible_for(image) else PixelRange.from_images([image])
        span = (float(image.max()) if white is None else white) - black
        levels = (image.astype(np.float64, order="C") - black) * (255 / span if span > 0 else 0)
        return levels.round().clip(0, 255).astype(np.uint8)

    def _is_plausible_for(self, image: NDArray[Any]) -> bool:
        """Return False if this range would turn `image` black or white, as for a probe on another scale."""
        if self.white is None:
            return True
        maximum = float(image.max())
        if self.white >= 255 and maximum <= 1 + MAX_OVERSHOOT:
            return _has_integer_values(image)
        return bool(self.black) or maximum <= (1 + MAX_OVERSHOOT) * self.white


def _has_integer_values(image: NDArray[Any]) -> bool:
    return image.dtype.kind != "f" or bool((image == image.round()).all())


def to_numeric_array(name: str, value: object) -> NDArray[Any]:
    """Return `value` as an array of finite real numbers. Raise `InputError` if it is not one."""
    try:
        array = np.asarray(value)
        if array.dtype == object and array.ndim:
            array = array.astype(np.float64)
    except TypeError, ValueError:
        array = np.array(None)
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} must hold real numbers, got {array.dtype}.")
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} must be an array of numbers, got {describe_value(value)}.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite numbers, got NaN or infinity.")
    return array


def to_image_array(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """Return `array` with shape (height, width) or (height, width, 3). Raise `InputError` if it is not an image."""
    if array.shape[2:] == (1,):
        return to_image_array(name, array[..., 0])
    if not array.size or not (array.ndim == 2 or array.shape[2:] == (3,)):
        raise InputError(f"{name} must have shape (height, width) or (height, width, 3), got {array.shape}.")
    return array


def split_samples(X: Any) -> list[NDArray[Any]]:
    """Return one numeric array for each sample of `X`: all images, or all rows of one length."""
    if hasattr(X, "toarray"):
        raise InputError(f"X must be dense, got the sparse {type(X).__name__}. Pass X.toarray().")
    if hasattr(X, "__array__"):
        X = np.asarray(X)
    check_iterable("X", X, "images or of rows of pixels")
    samples = [to_numeric_array(f"X[{index}]", sample) for index, sample in enumerate(X)]
    shapes = {sample.shape for sample in samples}
    if len(shapes) == 1:
        (shape,) = shapes
        if not shape or (len(shape) == 2 and shape[1] <= MIN_IMAGE_SIDE and shape[0] > 2 * shape[1]):
            raise InputError(
                f"X must hold several images or rows, got one of shape {(len(samples), *shape)}. "
                "Reshape your data: pass [image] for a single image."
            )
        if shape == (0,):
            raise InputError(f"X has 0 feature(s) (shape=({len(samples)}, 0)) while a minimum of 1 is required.")
        if len(shape) == 1:
            return samples
    return [to_image_array(f"X[{index}]", sample) for index, sample in enumerate(samples)]


def check_image_shape(name: str, shape: Any) -> None:
    """Raise `InputError` unless `shape` is None, (height, width) or (height, width, 3), with at most one -1."""
    if shape is None:
        return
    sides = list(shape) if isinstance(shape, tuple | list | np.ndarray) and np.iterable(shape) else []
    has_valid_sides = all(isinstance(side, Integral) and (int(side) > 0 or side == -1) for side in sides)
    if not (has_valid_sides and len(sides) >= 2 and sides[2:] in ([], [3]) and sides.count(-1) <= 1):
        raise InputError(f"{name} must be (height, width) or (height, width, 3), got {describe_value(shape)}.")


def resolve_image_shape(shape: Sequence[int] | None, pixel_count: int) -> tuple[int, ...]:
    """Return the shape of the images in rows of `pixel_count` values: `shape` with -1 resolved, or else a square."""
    if shape is None:
        side = isqrt(pixel_count)
        if side**2 != pixel_count:
            raise InputError(
                f"X has rows of {pixel_count:,} values, which is not a square number. "
                "Set image_shape=(height, width), or pass [image] for a single image."
            )
        return side, side
    resolved_shape = tuple(pixel_count // -prod(shape) if side == -1 else int(side) for side in shape)
    if prod(resolved_shape) != pixel_count:
        raise InputError(f"image_shape must match the {pixel_count:,} values in each row of X, got {tuple(shape)}.")
    return resolved_shape
