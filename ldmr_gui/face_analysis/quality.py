"""The quality of a face's pixels: its occlusion mask and its sharpness. Neither needs a network."""

from typing import NamedTuple

import cv2
import numpy as np

from ldmr_gui.face_analysis.occlusion_mask import MASK_SHAPE, estimate_occlusion_mask
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.illumination import gaussian_blur
from ldmr_gui.utils.array_types import FloatArray, GrayImage

_INNER_CELLS = np.s_[..., 1:-1, 1:-1]  # the outer cells are mostly hair and background
_EYE_CELLS = np.s_[4:6, 2:9]
_NOSE_AND_MOUTH_CELLS = np.s_[7:10, 3:8]
_INNER_PIXELS = np.s_[20:-8, 14:-14]


class Quality(NamedTuple):
    """The occlusion mask and the sharpness of one face."""

    occlusion_mask: FloatArray
    """Shape `MASK_SHAPE`: the probability that each cell is occluded."""
    sharpness: float
    """The logarithm of the ratio of fine to coarse contrast."""

    @property
    def inner_mask(self) -> FloatArray:
        """The flattened cells of `occlusion_mask` that lie on the face."""
        return self.occlusion_mask[_INNER_CELLS].ravel()

    @property
    def occlusion_ratio(self) -> float:
        return float(self.inner_mask.mean())

    @property
    def central_occlusion(self) -> float:
        """Near 1 if the eyes, the nose and the mouth are all occluded, and near 0 if either region is visible."""
        return float(self.occlusion_mask[_EYE_CELLS].mean() * self.occlusion_mask[_NOSE_AND_MOUTH_CELLS].mean())

    @property
    def heavy_occlusion(self) -> float:
        """The excess of `occlusion_ratio` over one half."""
        return max(self.occlusion_ratio - 0.5, 0)


def measure_quality(image: GrayImage) -> Quality:
    """Measure a tight face, of `FACE_SHAPE`."""
    smoothed = gaussian_blur(image.astype(np.float32), 0.8)  # suppresses sensor noise
    medium = gaussian_blur(smoothed, 1.2)
    fine_contrast = cv2.absdiff(smoothed, medium)[_INNER_PIXELS].mean()
    coarse_contrast = cv2.absdiff(medium, gaussian_blur(medium, 4))[_INNER_PIXELS].mean()
    sharpness = np.log((fine_contrast + 1e-3) / (coarse_contrast + 1e-2))
    return Quality(estimate_occlusion_mask(image), float(sharpness))


class QualityExtractor:
    """A `FeatureExtractor` whose features are the flattened occlusion mask, followed by the sharpness."""

    dtype = np.float32

    def get_cache_key(self, face: Face) -> str:
        return "quality"

    def extract_features(self, face: Face) -> FloatArray:
        occlusion_mask, sharpness = measure_quality(face.tight)
        return np.concatenate([occlusion_mask.ravel(), [sharpness]], dtype=self.dtype)


QUALITY_EXTRACTOR = QualityExtractor()


def get_quality(face: Face) -> Quality:
    """Return the quality of `face.tight`, which is measured once and cached on the face."""
    values = face.get_features(QUALITY_EXTRACTOR)
    return Quality(values[:-1].reshape(MASK_SHAPE), float(values[-1]))
