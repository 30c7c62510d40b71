"""The similarity transform between a face and the aligned crop that a network takes. Points are x + iy."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from ldmr_gui.imaging.crops import EYE_DISTANCE, FACE_SHAPE
from ldmr_gui.imaging.eye_positions import EyePosition
from ldmr_gui.imaging.face import Landmarks
from ldmr_gui.imaging.pixels import correct_exposure, to_rgb
from ldmr_gui.utils.array_types import FloatArray, GrayImage, ImageArray

TEMPLATE_SIDE = 112
TEMPLATE = np.array([38.29 + 51.70j, 73.53 + 51.50j, 56.03 + 71.74j, 41.55 + 92.37j, 70.73 + 92.20j])
"""The landmark positions that ArcFace and SFace expect, in an image of `TEMPLATE_SIDE` pixels."""
TEMPLATE_CENTER = complex(TEMPLATE.mean())
TEMPLATE_EYE_MIDPOINT = complex(TEMPLATE[:2].mean())
CROP_SCALE = 0.95  # pixels of a photo's tight face per template pixel
FACE_RADIUS = 30  # template pixels; converts an error in log scale or angle to a displacement


@dataclass(frozen=True)
class Alignment:
    """Maps the template point p to `scaled_rotation * p + translation` in the tight face."""

    scaled_rotation: complex
    translation: complex

    @classmethod
    def from_eye_position(cls, eyes: EyePosition) -> Self:
        """Return the alignment of an upright, centered face whose eyes are at `eyes`."""
        rows, columns = FACE_SHAPE
        scale = CROP_SCALE * eyes.distance / EYE_DISTANCE
        return cls(scale, complex(columns / 2, eyes.row * rows) - scale * TEMPLATE_EYE_MIDPOINT)

    @classmethod
    def from_landmarks(cls, landmarks: Landmarks) -> Self:
        """Return the least-squares fit of the template to `landmarks`."""
        points = np.array(landmarks)
        centered_template = TEMPLATE - TEMPLATE_CENTER
        scaled_rotation = complex(np.vdot(centered_template, points) / np.vdot(centered_template, centered_template))
        return cls(scaled_rotation, complex(points.mean() - scaled_rotation * TEMPLATE_CENTER))

    def apply_correction(self, correction: FloatArray) -> Self:
        """Return the alignment that removes `correction`: the face's (x, y, log scale, angle) in the aligned crop."""
        x, y, log_scale, angle = correction.tolist()
        scaled_rotation = self.scaled_rotation * complex(np.exp(complex(log_scale, angle)))
        center = self.translation + self.scaled_rotation * (TEMPLATE_CENTER + complex(x, y))
        return type(self)(scaled_rotation, center - scaled_rotation * TEMPLATE_CENTER)

    def compute_correction(self, target: Self) -> FloatArray:
        """Return the correction that `apply_correction` needs to give `target`."""
        center = target.translation + target.scaled_rotation * TEMPLATE_CENTER
        shift = (center - self.translation) / self.scaled_rotation - TEMPLATE_CENTER
        log_ratio = np.log(complex(target.scaled_rotation / self.scaled_rotation))
        return np.array([shift.real, shift.imag, log_ratio.real, log_ratio.imag])

    def extract_aligned_crop(self, pixels: ImageArray, shape: tuple[int, int], is_mirrored: bool = False) -> ImageArray:
        """Return an RGB crop of `shape` from a face's `pixels`. The template fills its height."""
        step = self.scaled_rotation * TEMPLATE_SIDE / shape[0]
        corner = self.translation + self.scaled_rotation * TEMPLATE_SIDE / 2 - step * shape[1] / 2
        crop = _warp_face(pixels, step, corner, shape, cv2.INTER_LINEAR)
        return to_rgb(correct_exposure(cv2.flip(crop, 1) if is_mirrored else crop))

    def extract_tight_face(self, pixels: GrayImage) -> GrayImage:
        """Return a face of `FACE_SHAPE` from a photo's `pixels`, with the eyes where an ideal crop has them."""
        ideal = self.from_eye_position(EyePosition())
        step = self.scaled_rotation / ideal.scaled_rotation
        return _warp_face(pixels, step, self.translation - step * ideal.translation, FACE_SHAPE, cv2.INTER_CUBIC)


def mirror_correction(correction: FloatArray) -> FloatArray:
    """Convert a correction between an aligned crop and its mirror image."""
    return correction * (-1, 1, 1, -1)


def compute_displacement(correction: FloatArray) -> float:
    """Return about how far `correction` moves the facial features, in template pixels."""
    return float(np.linalg.norm(correction * (1, 1, FACE_RADIUS, FACE_RADIUS)))


def _warp_face(
    pixels: ImageArray, step: complex, corner: complex, shape: tuple[int, int], interpolation: int
) -> ImageArray:
    """Sample the output pixel p at `step * p + corner` in the tight face, which is the center of `pixels`."""
    corner += complex(pixels.shape[1] - FACE_SHAPE[1], pixels.shape[0] - FACE_SHAPE[0]) / 2
    matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
