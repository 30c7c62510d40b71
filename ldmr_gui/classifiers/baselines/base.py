"""The base of the regression classifiers, which encode a probe over the gallery and score each class component.

Notation in this package: A holds the gallery images as unit columns, y is the unit probe, x holds the coefficients,
and A_c x_c is the component of class c.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ldmr_gui.classifiers.base import BatchClassifier
from ldmr_gui.classifiers.confidence import compute_margin_confidence
from ldmr_gui.classifiers.result import Result
from ldmr_gui.imaging.pixels import stack_images
from ldmr_gui.utils.array_types import BoolArray, FloatArray, GrayImage
from ldmr_gui.utils.parameters import parameter

EPSILON = 1e-6


class CodingResult(NamedTuple):
    """The coefficients and class scores of a batch of probes."""

    coefficients: FloatArray
    """Shape (probe_count, image_count)."""
    scores: FloatArray
    """Shape (probe_count, person_count). The lowest wins."""
    converged: BoolArray | bool = True
    occlusion_maps: FloatArray | None = None
    """Shape (probe_count, pixel_count)."""
    compute_all_scores: Callable[[int], FloatArray] | None = None
    """Returns all scores for a probe index. Set if scoring is so slow that `scores` holds only the lowest two."""


def get_two_lowest_scores(scores: FloatArray) -> list[float]:
    """Return the two lowest `scores` in ascending order. An infinite runner-up is replaced by 10 times the lowest."""
    lowest_scores = np.sort(scores)[:2]
    return np.where(np.isfinite(lowest_scores), lowest_scores, 10 * lowest_scores[0]).tolist()


@dataclass(kw_only=True, eq=False)
class CodingClassifier(BatchClassifier):
    """Base class of classifiers that represent a probe as a linear combination of gallery images."""

    height: int = parameter(48, "Image height", "The number of rows to which each face is resized.", 4, 128)
    width: int = parameter(42, "Image width", "The number of columns to which each face is resized.", 4, 128)

    margin_threshold: ClassVar[float]
    """The relative margin over the runner-up that 5% of impostors reach on the demo faces."""
    normalizes_images: ClassVar[bool] = True

    def _fit(self, images: Sequence[GrayImage]) -> None:
        self._atoms, self._atom_norms = self._flatten_images(stack_images(images, (self.height, self.width)))
        self._class_members = [
            np.flatnonzero(self.class_indices_ == class_index) for class_index in range(len(self.people_))
        ]
        float64_atoms = self._atoms.astype(np.float64)
        self._gram = float64_atoms @ float64_atoms.T
        self._prepare_solver()

    def _prepare_solver(self) -> None:
        """Precompute the solver's terms that do not depend on the probe."""

    @abstractmethod
    def _encode_probes(self, probes: FloatArray) -> CodingResult:
        """Return the coefficients and scores of `probes`, which has shape (probe_count, pixel_count)."""

    def _flatten_images(self, images: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return `images` as rows, L2-normalized if `normalizes_images` is set, and the divisor of each row."""
        flat_images = images.reshape(len(images), -1)
        norms = (
            np.maximum(np.linalg.norm(flat_images, axis=1), EPSILON)
            if self.normalizes_images
            else np.ones_like(flat_images[:, 0])
        )
        return flat_images / norms[:, None], norms

    def _identify_batch(self, images: Sequence[GrayImage]) -> list[Result]:
        resized_images = stack_images(images, (self.height, self.width))
        probes, norms = self._flatten_images(resized_images)
        coding = self._encode_probes(probes)
        return [self._create_result(resized_images[index], norms[index], coding, index) for index in range(len(images))]

    def _create_result(self, probe: FloatArray, probe_norm: float, coding: CodingResult, probe_index: int) -> Result:
        x = (probe_norm * coding.coefficients[probe_index]).astype(np.float32)
        scores = coding.scores[probe_index]
        reconstruction = (x @ self._atoms).reshape(probe.shape)

        def compute_component(class_index: int) -> FloatArray:
            members = self._class_members[class_index]
            return (x[members] @ self._atoms[members]).reshape(probe.shape)

        return Result(
            people=self.people_,
            best_index=int(scores.argmin()),
            confidence=compute_margin_confidence(
                get_two_lowest_scores(scores), self.margin_threshold, probe, reconstruction
            ),
            probe=probe,
            reconstruction=reconstruction,
            coefficients=x / self._atom_norms,
            compute_residuals=lambda: coding.compute_all_scores(probe_index) if coding.compute_all_scores else scores,
            compute_component=compute_component,
            compute_component_sizes=lambda: np.array(
                [np.linalg.norm(compute_component(index)) for index in range(len(scores))]
            ),
            converged=bool(np.broadcast_to(coding.converged, len(coding.scores))[probe_index]),
            covered=None if coding.occlusion_maps is None else coding.occlusion_maps[probe_index].reshape(probe.shape),
        )

    def _compute_residuals(
        self, targets: FloatArray, x: FloatArray, pixel_weights: FloatArray | None = None
    ) -> FloatArray:
        """Return ‖target − A_c x_c‖, optionally weighted per pixel, with shape (probe_count, person_count)."""
        x = x.astype(np.float32)
        errors = (targets - x[:, members] @ self._atoms[members] for members in self._class_members)
        return np.sqrt(
            [np.vecdot(error, error if pixel_weights is None else error * pixel_weights) for error in errors]
        ).T

    def _sum_by_class(self, values: FloatArray) -> FloatArray:
        """Reduce `values` from shape (probe_count, image_count) to (probe_count, person_count)."""
        return np.array([np.bincount(self.class_indices_, row) for row in values])

    def _divide_by_coefficient_norms(self, residuals: FloatArray, x: FloatArray) -> FloatArray:
        """Return `residuals` / ‖x_c‖, which is infinite where x_c is 0. A probe whose x is 0 keeps its `residuals`."""
        norms = np.sqrt(self._sum_by_class(x * x))
        ratios = np.where(norms > 0, residuals / np.maximum(norms, EPSILON), np.inf)
        return np.where(norms.any(axis=1, keepdims=True), ratios, residuals)

    def _compute_distances(self, probes: FloatArray) -> FloatArray:
        """Return ‖y − a_i‖, with shape (probe_count, image_count)."""
        squared_distances = np.vecdot(probes, probes)[:, None] + np.diag(self._gram) - 2 * probes @ self._atoms.T
        return np.sqrt(np.maximum(squared_distances, 0))
