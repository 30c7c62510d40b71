"""Classifying images as pre-cropped faces or as photos that need face detection.

A gallery is classified once per image shape, because detectors fail on tight crops under harsh illumination. A probe is
classified from its own pixels and the shapes of the gallery's cropped images.
"""

from collections.abc import Collection, Sequence
from enum import StrEnum
from statistics import median

from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.utils.array_types import ImageArray

type ImageShape = tuple[int, int]  # height, width

FRAMING_SAMPLE_SIZE = 5
"""The number of gallery images of each shape that are sampled."""
# Up to these heights, in pixels, an image is unlikely to contain more than a face.
MAX_SMALL_PORTRAIT_HEIGHT = 200
MAX_SMALL_SQUARE_HEIGHT = 128
MAX_CROPPED_HEIGHT = 400  # pixels; a taller image is a photo regardless of its fill ratio
ASPECT_RATIO_TOLERANCE = 0.01
# A fill ratio is the face's height as a fraction of the image's.
LOOSE_CROP_FILL_RATIO = 0.62  # the whole head, including the hair
TIGHT_CROP_FILL_RATIO = 1.0  # from the brow to the chin


class Framing(StrEnum):
    """Whether images are treated as cropped faces, treated as photos, or classified automatically."""

    AUTO = "auto"
    CROPPED = "cropped"
    PHOTOS = "photos"


def is_plausible_crop_shape(shape: ImageShape) -> bool:
    """Return whether `shape` has the aspect ratio and height of a cropped face."""
    return 0.6 <= shape[1] / shape[0] <= 1.1 and shape[0] <= MAX_CROPPED_HEIGHT


def is_small_crop_shape(shape: ImageShape) -> bool:
    """Return whether `shape` is a plausible crop shape that is too small for much more than a face."""
    return is_plausible_crop_shape(shape) and shape[0] <= (
        MAX_SMALL_PORTRAIT_HEIGHT if shape[1] < 0.95 * shape[0] else MAX_SMALL_SQUARE_HEIGHT
    )


def are_images_cropped(shape: ImageShape, fill_ratios: Sequence[float | None]) -> bool:
    """Return whether the images of `shape` are cropped faces.

    `fill_ratios` holds the results of `FaceDetector.measure_face_fraction` for a sample of them.
    """
    measured_ratios = [fill_ratio for fill_ratio in fill_ratios if fill_ratio]
    if not is_plausible_crop_shape(shape) or 2 * len(measured_ratios) <= len(fill_ratios):
        return is_small_crop_shape(shape)
    return median(measured_ratios) > (LOOSE_CROP_FILL_RATIO if is_small_crop_shape(shape) else TIGHT_CROP_FILL_RATIO)


def is_image_cropped(
    image: ImageArray, detector: FaceDetector, gallery_crop_shapes: Collection[ImageShape] | None
) -> bool:
    """Return whether the probe `image` is a cropped face.

    `gallery_crop_shapes` holds the shapes of the gallery's cropped images, or is None if there is no gallery.
    """
    rows, columns = image.shape[:2]
    shape = (rows, columns)
    if shape in (gallery_crop_shapes or ()):
        return True
    if any(
        abs(columns / rows - width / height) < ASPECT_RATIO_TOLERANCE for height, width in gallery_crop_shapes or ()
    ):
        fill_ratio = detector.measure_face_fraction(image)
        if fill_ratio:
            return fill_ratio > LOOSE_CROP_FILL_RATIO
        return is_small_crop_shape(shape) or not detector.detect_faces(image)
    gallery_has_only_photos = gallery_crop_shapes is not None and not gallery_crop_shapes
    return (
        is_plausible_crop_shape(shape)
        and not gallery_has_only_photos
        and are_images_cropped(shape, [detector.measure_face_fraction(image)])
    )
