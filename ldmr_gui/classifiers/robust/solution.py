"""The LDMR solution for one probe, from which a result can be built for any shortlisted person."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ldmr_gui.classifiers.result import Result
from ldmr_gui.classifiers.robust.open_set import LdmrEvidence, gather_ldmr_evidence
from ldmr_gui.classifiers.robust.problem import RegressionProblem
from ldmr_gui.classifiers.robust.reconstruction import PixelReconstruction, compute_occlusion_map
from ldmr_gui.classifiers.robust.shortlist import ShortlistIndex
from ldmr_gui.face_analysis.quality import get_quality
from ldmr_gui.imaging.face import Face
from ldmr_gui.numerics.ldmr_solver import LdmrSolution
from ldmr_gui.utils.array_types import BoolArray, FloatArray, IndexArray
from ldmr_gui.utils.lazy import Lazy


@dataclass(frozen=True)
class IndexedGallery:
    """The gallery faces, their search index, and the person name of each class."""

    faces: Sequence[Face]
    index: ShortlistIndex
    people: tuple[str, ...]

    @cached_property
    def is_photo_class(self) -> BoolArray:
        """Shape (person_count,): True where most of a person's faces are from photos."""
        class_indices = self.index.class_indices
        return 2 * np.bincount(class_indices, [face.is_from_photo for face in self.faces]) > np.bincount(class_indices)


@dataclass(frozen=True, eq=False)
class ProbeSolution:
    """A solved `RegressionProblem`. Public members use the gallery's class indices, not the solver's."""

    gallery: IndexedGallery
    face: Face
    problem: RegressionProblem
    ldmr_solution: LdmrSolution
    scored_classes: IndexArray
    """The people on the shortlist, in the solver's order, which is ascending."""

    @property
    def winner_index(self) -> int:
        """The class index with the lowest residual."""
        return int(self.scored_classes[self.ldmr_solution.two_lowest_residuals[0][1]])

    def select_winner(self, scores: FloatArray) -> int:
        """Return the shortlisted person with the highest of `scores`, which has a value for every person."""
        return int(self.scored_classes[scores[self.scored_classes].argmax()])

    @cached_property
    def residuals(self) -> FloatArray:
        """Shape (person_count,). Infinite for people who are not on the shortlist."""
        return self._expand_to_all_classes(self.ldmr_solution.compute_residuals(), np.inf)

    @property
    def residual_margins(self) -> FloatArray:
        """Shape (person_count,): 1 - residual / largest shortlisted residual, or 0 if not on the shortlist."""
        residuals = self.residuals[self.scored_classes]
        return self._expand_to_all_classes(1 - (residuals + 1e-12) / (residuals.max() + 1e-12), 0)

    def compute_evidence(self, class_index: int) -> LdmrEvidence:
        """Return the confidence features for the shortlisted person at `class_index`.

        Faces from photos outscore pre-cropped faces regardless of identity, so only people with the same
        `is_photo_class` can be the runner-up.
        """
        is_comparable = self.gallery.is_photo_class == self.gallery.is_photo_class[class_index]
        residual_by_class = {
            int(self.scored_classes[solver_index]): residual
            for residual, solver_index in self.ldmr_solution.two_lowest_residuals
        }
        if class_index not in residual_by_class or not is_comparable.all():
            residual_by_class = {
                other_class: self.residuals[other_class]
                for other_class in self.scored_classes[is_comparable[self.scored_classes]].tolist()
            }
        candidate_residual = residual_by_class.pop(class_index)
        runner_up = min(residual_by_class, key=residual_by_class.__getitem__, default=None)
        margin = 0.0
        if runner_up is not None:
            runner_up_residual = residual_by_class[runner_up]
            margin = (runner_up_residual - candidate_residual) / (max(runner_up_residual, candidate_residual) + 1e-9)
        gallery = self.gallery
        quality = get_quality(self.face)
        return gather_ldmr_evidence(
            self.problem,
            gallery.index,
            gallery.faces,
            quality,
            class_index,
            runner_up,
            margin,
            int(is_comparable.sum()),
        )

    def to_result(self, best_index: int, compute_confidences: Callable[[], tuple[float, float]]) -> Result:
        """Return a `Result` with the winner `best_index`. Its images and its confidences are computed lazily.

        `compute_confidences` returns `Result.confidence` and `Result.untied_confidence`.
        """
        problem = self.problem
        image_indices = problem.shortlist.image_indices
        solution = self.ldmr_solution
        class_indices = self.gallery.index.class_indices
        probe = self.face.tight / np.float32(255)

        def create_reconstruction() -> PixelReconstruction:
            images = [self.gallery.faces[image_index].tight for image_index in image_indices.tolist()]
            return PixelReconstruction(images, problem, solution.coefficients, probe, occlusion_map.get_value())

        # Each of these is shared by several attributes of the result.
        confidences = Lazy(compute_confidences)
        occlusion_map = Lazy(
            lambda: compute_occlusion_map(problem, solution.compute_component(self._get_solver_index(best_index)))
        )
        reconstruction = Lazy(create_reconstruction)

        return Result(
            people=self.gallery.people,
            best_index=best_index,
            confidence=lambda: confidences.get_value()[0],
            probe=probe,
            reconstruction=lambda: reconstruction.get_value().image,
            coefficients=np.bincount(image_indices, solution.coefficients, len(class_indices)).astype(float),
            compute_residuals=lambda: self.residuals,
            compute_component=lambda class_index: reconstruction.get_value().compute_component(
                class_indices[image_indices] == class_index
            ),
            compute_component_sizes=lambda: self._expand_to_all_classes(solution.compute_component_sizes(), 0.0),
            weights=self._expand_to_all_classes(solution.weights, 0.0),
            history=solution.regression.history,
            converged=solution.regression.converged,
            covered=occlusion_map.get_value,
            closed_set_confidence=lambda: confidences.get_value()[0],
            untied_confidence=lambda: confidences.get_value()[1],
        )

    def _get_solver_index(self, class_index: int) -> int:
        return int(np.searchsorted(self.scored_classes, class_index))

    def _expand_to_all_classes(self, values: FloatArray, fill_value: float) -> FloatArray:
        """Scatter `values` from the order of `scored_classes` to shape (person_count,), padded with `fill_value`."""
        expanded_values = np.full(len(self.gallery.people), fill_value, float)
        expanded_values[self.scored_classes] = values
        return expanded_values
