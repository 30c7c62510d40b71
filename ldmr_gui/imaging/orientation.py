"""Converting a crop between two EXIF orientations of the same stored pixels."""

import math

from ldmr_gui.imaging.crops import FULL_IMAGE_CROP, Crop


def reorient_center(crop: Crop, source_orientation: int | None, target_orientation: int | None) -> tuple[float, float]:
    """Return the center of `crop` in the image as `target_orientation` displays it. None disables the conversion."""
    if not (source_orientation and target_orientation) or source_orientation == target_orientation:
        return crop.x, crop.y
    x, y = _reorient_vector(crop.x - 0.5, crop.y - 0.5, source_orientation, target_orientation)
    return x + 0.5, y + 0.5


def reorient_crop(
    crop: Crop, source_orientation: int | None, target_orientation: int, target_shape: tuple[int, int]
) -> Crop:
    """Return the crop that contains the same pixels, with the face equally upright, under `target_orientation`.

    `target_shape` is the (height, width) of the image under `target_orientation`.
    """
    if not source_orientation or source_orientation == target_orientation or crop == FULL_IMAGE_CROP:
        return crop
    angle = math.radians(crop.angle)
    down_x, down_y = _reorient_vector(-math.sin(angle), math.cos(angle), source_orientation, target_orientation)
    scale = target_shape[0] / target_shape[1] if (source_orientation > 4) != (target_orientation > 4) else 1
    x, y = reorient_center(crop, source_orientation, target_orientation)
    return Crop(x, y, crop.width * scale, crop.height / scale, math.degrees(math.atan2(-down_x, down_y)))


def _reorient_vector(x: float, y: float, source_orientation: int, target_orientation: int) -> tuple[float, float]:
    """An orientation transposes the stored pixels if it is above 4, and then mirrors them."""
    x, y = _mirror_vector(x, y, source_orientation)
    if (source_orientation > 4) != (target_orientation > 4):
        x, y = y, x
    return _mirror_vector(x, y, target_orientation)


def _mirror_vector(x: float, y: float, orientation: int) -> tuple[float, float]:
    return -x if orientation in (2, 3, 6, 7) else x, -y if orientation in (3, 4, 7, 8) else y
