"""Conversion of a feature-space solution to a pixel reconstruction and an occlusion map."""

from collections.abc import Sequence

import cv2
import numpy as np

from ldmr_gui.classifiers.robust.descriptors import SHAPE_GRID
from ldmr_gui.classifiers.robust.patch_alignment import warp_by_cell_shifts
from ldmr_gui.classifiers.robust.problem import RegressionProblem
from ldmr_gui.imaging.illumination import gaussian_blur
from ldmr_gui.utils.array_types import BoolArray, FloatArray, GrayImage

MIN_WARPED_COEFFICIENT = 0.3  # fraction of the largest coefficient; below it, misalignment is not visible
# Correlations between the shape maps of the probe and the gallery.
CHANCE_CORRELATION = 0.19
RELIABLE_CORRELATION = 0.4
MAX_BRIGHTNESS_GAIN = 1.4  # limits brightness matching, so that a dark probe's reconstruction stays visible


class PixelReconstruction:
    """A weighted sum of the shortlisted images, matched to the brightness of the probe's unoccluded region.

    The weights are the signed squares of `coefficients`, because the many small coefficients would only blur the sum.
    `image` has the shape of `probe` and values in [0, 1].
    """

    def __init__(
        self,
        images: Sequence[GrayImage],
        problem: RegressionProblem,
        coefficients: FloatArray,
        probe: FloatArray,
        occlusion_map: FloatArray,
    ):
        magnitudes = np.abs(coefficients)
        pairs = zip(images, problem.shortlist.mirror_flags, strict=True)
        self._images = np.array([cv2.flip(image, 1) if is_mirrored else image for image, is_mirrored in pairs])
        # The shifts of occluded cells are noise.
        shift_reliability = np.clip(problem.shape_correlations / RELIABLE_CORRELATION, 0, 1)[..., None] ** 2
        for index in np.flatnonzero(magnitudes > MIN_WARPED_COEFFICIENT * magnitudes.max()):
            self._images[index] = warp_by_cell_shifts(
                self._images[index], problem.shifts[index] * shift_reliability[index]
            )
        signed_squares = coefficients * magnitudes
        self._weights = (signed_squares / max(signed_squares.sum(), magnitudes @ magnitudes / 2, 1e-12) / 255).astype(
            np.float32
        )
        weighted_sum = self.compute_component(slice(None))
        visibility = 1 - occlusion_map
        gain = np.vdot(probe, visibility) / max(float(np.vdot(weighted_sum, visibility)), 1e-9)
        gain = np.clip(gain, 1 / MAX_BRIGHTNESS_GAIN, MAX_BRIGHTNESS_GAIN)
        self._weights *= gain
        self.image: FloatArray = np.clip(gain * weighted_sum, 0, 1)

    def compute_component(self, selection: BoolArray | slice) -> FloatArray:
        """Return the weighted sum of the shortlisted images in `selection`, with the shape of the probe."""
        weights = self._weights[selection]
        images = self._images[selection].astype(np.float32)
        return np.tensordot(weights, images, 1)


def compute_occlusion_map(problem: RegressionProblem, component: FloatArray) -> FloatArray:
    """Return a map in [0, 1] of the probe's shape that is 1 where `component` does not match `problem.target`.

    `component` is the winner's class component, with the shape of `problem.target`.
    """
    similarity = gaussian_blur(
        np.vecdot(_extract_unweighted_shape_map(problem.target), _extract_unweighted_shape_map(component)), 3.5
    )
    # Poor illumination lowers the similarity everywhere, so the threshold is relative to the best regions.
    threshold = max(float(np.percentile(similarity[::3, ::3], 85)) / 2, CHANCE_CORRELATION)
    occlusion_map = np.clip(0.5 + (threshold - similarity) / 0.12, 0, 1).astype(np.float32)
    return cv2.resize(occlusion_map, problem.valid_mask.shape[::-1])


def _extract_unweighted_shape_map(matrix: FloatArray) -> FloatArray:
    """Return the shape map in a `matrix` of a `RegressionProblem`, locally normalized to cancel its cell weights."""
    shape_map = matrix.ravel()[: SHAPE_GRID.size].reshape(SHAPE_GRID.height, SHAPE_GRID.width, -1)
    return shape_map / np.sqrt(gaussian_blur(np.vecdot(shape_map, shape_map), 1) + 1e-12)[..., None]
