"""The position of a face in an image, and resampling the image at that position."""

from dataclasses import dataclass

import cv2
import numpy as np

from ldmr_gui.utils.array_types import FloatArray, ImageArray

FACE_SHAPE = (96, 84)  # height, width
CROP_MARGIN = 0.25  # of the face's height and width, on each side
EYE_ROW = 41 / 96  # fraction of the crop's height
EYE_DISTANCE = 35 / 84  # fraction of the crop's width


@dataclass(frozen=True)
class Crop:
    """A rotated rectangle around a face, centered at (`x`, `y`).

    The center and size are fractions of the image's width and height, so they are independent of its resolution.
    """

    x: float
    y: float
    width: float
    height: float
    angle: float = 0.0
    """Degrees, clockwise on the screen."""

    def compute_transform(self, image_shape: tuple[int, ...]) -> FloatArray:
        """Return the (2, 3) affine matrix from face coordinates (0 to 1 across the crop) to image pixels."""
        size = np.array([image_shape[1], image_shape[0]])
        cos = np.cos(np.radians(self.angle))
        sin = np.sin(np.radians(self.angle))
        linear = np.array([[cos, -sin], [sin, cos]]) * (size * [self.width, self.height])
        return np.column_stack([linear, size * [self.x, self.y] - linear.sum(1) / 2])

    def contains_center(self, other: Crop) -> bool:
        """Return whether the center of `other` is inside this crop, ignoring its rotation."""
        return abs(other.x - self.x) < self.width / 2 and abs(other.y - self.y) < self.height / 2


FULL_IMAGE_CROP = Crop(0.5, 0.5, 1, 1)
"""The crop of an image that is already a cropped face."""


def crop_image(image: ImageArray, crop: Crop, output_shape: tuple[int, int], margin: float = 0) -> ImageArray:
    """Resample `crop` from `image` to `output_shape` (height, width), plus the fraction `margin` on each side."""
    border = np.round(margin * np.array(output_shape[::-1]))
    size = (np.array(output_shape[::-1]) + 2 * border).astype(int)
    # Oversampling and then averaging prevents aliasing when a large face is downscaled.
    oversampling = int(np.clip(np.ceil(crop.height * image.shape[0] / output_shape[0]), 1, 6))
    matrix = crop.compute_transform(image.shape)
    linear = matrix[:, :2] / output_shape[::-1] / oversampling
    offset = matrix[:, 2] + linear @ (0.5 - oversampling * border) - 0.5
    oversampled_image = cv2.warpAffine(
        image,
        np.column_stack([linear, offset]),
        (size * oversampling).tolist(),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return cv2.resize(oversampled_image, size.tolist(), interpolation=cv2.INTER_AREA)
