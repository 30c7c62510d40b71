"""A method's reconstruction as a layer that replaces the occluded region of a face."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from ldmr_gui.imaging.crops import FACE_SHAPE, FULL_IMAGE_CROP
from ldmr_gui.imaging.illumination import gaussian_blur
from ldmr_gui.imaging.occlusion import BoxOcclusion, Occlusion, OcclusionRenderer, PixelSize, warp_to_box
from ldmr_gui.imaging.pixels import to_rgb
from ldmr_gui.recognition.explanation import Explanation
from ldmr_gui.utils.array_types import FloatArray, GrayImage, ImageArray

# For a method without an occlusion estimate, opacity rises from 0 to 1 over this range of smoothed absolute errors.
ERROR_RANGE = (0.12, 0.2)
FEATHER_SIGMA_PX = 1.2
NEUTRAL_CHROMA = 128


@dataclass(frozen=True, eq=False)
class InpaintingLayer(BoxOcclusion):
    """The RGB image `color` with its `opacity`, both of `FACE_SHAPE`, stretched over `box`. For display only."""

    color: ImageArray = field(repr=False)
    opacity: GrayImage = field(repr=False)

    def render_layer(self, matrix: FloatArray, size: PixelSize) -> tuple[ImageArray | None, GrayImage]:
        opacity = warp_to_box(self.opacity, self.box, matrix, size, cv2.BORDER_CONSTANT)
        return warp_to_box(self.color, self.box, matrix, size), opacity


def create_inpainting_layer(explanation: Explanation, occlusions: Sequence[Occlusion]) -> InpaintingLayer:
    """Return the reconstruction, opaque over `occlusions` and wherever the method estimates an occlusion.

    The luma is the reconstruction's. Since that is grayscale, the chroma is the mean of the face's visible region.
    """
    result = explanation.result
    estimated_mask = result.covered
    if estimated_mask is None:
        estimated_mask = np.interp(gaussian_blur(np.abs(result.error).astype(np.float32), 2), ERROR_RANGE, (0, 1))
    rows, columns = np.ogrid[-1 : 1 : FACE_SHAPE[0] * 1j, -1 : 1 : FACE_SHAPE[1] * 1j]
    face_mask = np.clip((1.15 - np.hypot(rows, columns)) / 0.2, 0, 1)  # the corners are hair and background
    renderer = OcclusionRenderer(np.zeros(FACE_SHAPE, np.uint8), FULL_IMAGE_CROP, opacity_only=True)
    painted_mask = cv2.dilate(renderer.render_image(occlusions), np.ones((5, 5), np.uint8)) / 255
    mask = np.maximum(_resize_to_face(estimated_mask) * face_mask, painted_mask)
    opacity = gaussian_blur(mask.astype(np.float32), FEATHER_SIGMA_PX)

    pixels = cv2.cvtColor(np.ascontiguousarray(to_rgb(explanation.face.tight_color)), cv2.COLOR_RGB2YCrCb)
    weights = ((1 - mask) * face_mask)[..., None]
    chroma = NEUTRAL_CHROMA + (weights * (pixels[..., 1:] - float(NEUTRAL_CHROMA))).sum((0, 1)) / (weights.sum() + 1)
    pixels[..., 0] = _to_uint8(_resize_to_face(result.reconstruction))
    pixels[..., 1:] = chroma.round()
    return InpaintingLayer((0, 0, 1, 1), cv2.cvtColor(pixels, cv2.COLOR_YCrCb2RGB), _to_uint8(opacity))


def _resize_to_face(image: FloatArray) -> FloatArray:
    return cv2.resize(image.astype(np.float32), FACE_SHAPE[::-1])


def _to_uint8(image: FloatArray) -> GrayImage:
    return (255 * np.clip(image, 0, 1) + 0.5).astype(np.uint8)
