"""The geometry of XMP face regions: axis-aligned boxes on the stored pixels, before EXIF orientation is applied."""

import math
from collections.abc import Iterable
from dataclasses import astuple, replace
from enum import Enum, auto
from numbers import Real
from typing import NamedTuple

import numpy as np

from ldmr_gui.imaging.crops import Crop
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.validation import (
    check_type,
    describe_value,
)

type FaceRegion = tuple[Crop, str]
"""A face's box and the person's name."""

MAX_CROP_SIZE = 4  # as a fraction of the image; the crop of a close-up extends beyond it
ANY_NAME = "*"
"""As a rejected name, it means that the user left the face unlabeled or ignored it."""


class RegionOrigin(Enum):
    """The source of a region's name."""

    USER = auto()
    """A label from this app's user. It includes every region of release 0.2.0, which did not mark predictions."""
    OTHER_PROGRAM = auto()
    """A name that another program wrote or edited. It is treated as a person's decision."""
    PREDICTION = auto()
    SUPERSEDED = auto()
    """A Microsoft region of a photo whose MWG regions another program has written."""


class StoredRegion(NamedTuple):
    """A labeled face in a photo's XMP."""

    box: Crop
    name: str
    origin: RegionOrigin


class RegionUpdate(NamedTuple):
    """The label and rejections to store for one face."""

    box: Crop
    name: str | None
    """The empty string removes this app's label. None keeps it, unless it is in `rejected_names`."""
    is_prediction: bool = False
    rejected_names: tuple[str, ...] = ()


def parse_region(name: str, region: FaceRegion) -> RegionUpdate:
    """Return the update for `region`, the argument called `name`. Raise `InputError` unless it lies on the image."""
    if not isinstance(region, tuple | list) or len(region) != 2:
        raise InputError(f"{name} must be a (crop, name) pair, got {describe_value(region)}.")
    crop, person = region
    check_type(f"The crop of {name}", crop, Crop, "a Crop")
    check_type(f"The name of {name}", person, str, "a str")
    for field_name, value in vars(crop).items():
        check_type(f"crop.{field_name} of {name}", value, Real, "a number")
        if not math.isfinite(value):
            raise InputError(f"crop.{field_name} of {name} must be finite, got {value}.")
    for size_name, size, center_name, center in (
        ("width", crop.width, "x", crop.x),
        ("height", crop.height, "y", crop.y),
    ):
        if not 0 < size <= MAX_CROP_SIZE:
            raise InputError(
                f"crop.{size_name} of {name} must be a fraction of the image's {size_name}, "
                f"in (0, {MAX_CROP_SIZE}], got {size:g}."
            )
        if abs(center - 0.5) >= (1 + size) / 2:
            raise InputError(
                f"crop.{center_name} of {name} must be a fraction of the image's {size_name}, "
                f"so that the crop overlaps the image, got {center:g}."
            )
    return RegionUpdate(Crop(*map(float, astuple(crop))), str(person))


def is_same_region(box: Crop, other_box: Crop) -> bool:
    """Return whether each box contains the other's center. This tolerates the box sizes of different programs."""
    width = min(box.width, other_box.width)
    height = min(box.height, other_box.height)
    return 2 * abs(box.x - other_box.x) <= width and 2 * abs(box.y - other_box.y) <= height


def find_region_name(crop: Crop, regions: Iterable[FaceRegion]) -> str | None:
    """Return the name of the nearest of `regions` that marks the same face as `crop`, or None."""
    matches = [(math.hypot(box.x - crop.x, box.y - crop.y), name) for box, name in regions if is_same_region(box, crop)]
    return min(matches)[1] if matches else None


def to_axis_aligned_box(crop: Crop, image_shape: tuple[int, int]) -> Crop:
    """Return `crop` with its angle rounded to a multiple of 90°, clipped to the image."""
    if round(crop.angle / 90) % 2:
        width = crop.height * image_shape[0] / image_shape[1]
        height = crop.width * image_shape[1] / image_shape[0]
    else:
        width = crop.width
        height = crop.height
    left, right = np.clip([crop.x - width / 2, crop.x + width / 2], 0, 1).tolist()
    top, bottom = np.clip([crop.y - height / 2, crop.y + height / 2], 0, 1).tolist()
    return Crop((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)


def to_upright_box(box: Crop, orientation: int) -> Crop:
    """Convert `box` from stored to upright coordinates, for the EXIF `orientation`."""
    return _mirror_box(_transpose_box(box, orientation), orientation)


def to_stored_box(box: Crop, orientation: int) -> Crop:
    """Convert `box` from upright to stored coordinates, for the EXIF `orientation`."""
    return _transpose_box(_mirror_box(box, orientation), orientation)


def _transpose_box(box: Crop, orientation: int) -> Crop:
    return Crop(box.y, box.x, box.height, box.width) if orientation > 4 else box


def _mirror_box(box: Crop, orientation: int) -> Crop:
    x = 1 - box.x if orientation in (2, 3, 6, 7) else box.x
    return replace(box, x=x, y=1 - box.y if orientation in (3, 4, 7, 8) else box.y)
