"""The default classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ldmr_gui.classifiers.base import BaseClassifier
from ldmr_gui.classifiers.confidence import ConfidenceEstimator
from ldmr_gui.classifiers.fusion import FusionClassifier
from ldmr_gui.classifiers.ldmr import BaseLDMR
from ldmr_gui.classifiers.result import Result
from ldmr_gui.classifiers.robust.descriptors import TEXTURE_GRID
from ldmr_gui.classifiers.robust.problem import ProblemSettings, build_problem
from ldmr_gui.classifiers.robust.shortlist import ShortlistIndex
from ldmr_gui.classifiers.robust.solution import IndexedGallery, ProbeSolution
from ldmr_gui.face_analysis.fitted_parameters import load_fitted_parameters
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.pixels import resize_image
from ldmr_gui.numerics.ldmr_solver import LdmrSettings, LdmrSolver
from ldmr_gui.numerics.nuclear_regression import StoppingCriteria
from ldmr_gui.utils.array_types import GrayImage
from ldmr_gui.utils.parameters import parameter

INPUT_SHAPE = TEXTURE_GRID.height, TEXTURE_GRID.width


def raise_mmap_threshold() -> None:
    """Allocate and free a 30 MiB block, which raises glibc's dynamic mmap threshold.

    Smaller blocks are then reused from the heap, instead of causing page faults for every probe.
    """
    np.empty(30 * 1024**2, np.uint8)


@dataclass(kw_only=True, eq=False)
class RobustLDMR(BaseLDMR):
    """LDMR on a shortlist aligned to the probe, with illumination-invariant features and down-weighted occlusions."""

    max_image_count = 50_000
    has_open_set_confidence = True
    face_batch_size = 1

    ridge: float = parameter(
        0.05,
        "Ridge penalty λ",
        "λ in x = (DᵀD + λI)⁻¹Dᵀy, the ridge regression that sets the class weights (Algorithm 1, step 1).",
        1e-6,
        100,
    )
    rho: float = parameter(
        30.0,
        "ADMM penalty ρ",
        "ρ in the augmented Lagrangian's term ρ/2 ‖y − Dx − e‖² (eq. 16), which changes the speed, not the optimum.",
        0.01,
        1000,
    )
    tolerance: float = parameter(
        0.1, "Tolerance ε", "The solver stops when ‖Δx‖ ≤ ε‖x‖ and ‖y − Dx − e‖ ≤ ε‖y‖.", 1e-7, 1
    )
    max_iterations: int = parameter(
        30,
        "Maximum iterations",
        "The solver stops after this many iterations, even if it has not converged.",
        1,
        10_000,
    )
    shortlist: int = parameter(
        90,
        "Shortlist size",
        "The number of gallery images, the most similar to the probe, that form the dictionary D.",
        10,
        400,
    )
    reach: int = parameter(
        4,
        "Maximum shift",
        "The maximum shift of each cell during alignment, in pixels of the 48 × 42 feature map.",
        0,
        8,
    )
    texture: float = parameter(
        8.0,
        "Texture weight t",
        "t in the texture cells' weight t·r·cᵖ, where r is the texture's reliability; 0 disables texture.",
        0,
        50,
    )
    cover: float = parameter(
        2.0,
        "Occlusion exponent p",
        "p in a cell's weight cᵖ, where c is its highest correlation with any gallery image; 0 ignores occlusion.",
        0,
        6,
    )
    mirror: str = parameter(
        "yes",
        "Mirror images",
        "Whether the shortlist also considers each gallery image flipped horizontally.",
        choices=("yes", "no"),
    )

    def copy_with_models(self, models: Models) -> BaseClassifier:
        """Return an unfitted copy, wrapped in a `FusionClassifier` if `models` has a face network."""
        if models.network:
            return FusionClassifier(ldmr=self).copy_with_models(models)
        return super().copy_with_models(models)

    def _fit(self, images: Sequence[GrayImage]) -> None:
        self._fit_faces([Face(resize_image(image, INPUT_SHAPE)) for image in images])

    def _fit_faces(self, faces: Sequence[Face]) -> None:
        self._refit_faces(faces, None)

    def _refit_faces(self, faces: Sequence[Face], previous_fit: Self | None) -> None:
        raise_mmap_threshold()
        index = ShortlistIndex(faces, self.class_indices_, previous_fit._gallery.index if previous_fit else None)
        self._gallery: IndexedGallery = IndexedGallery(faces, index, self.people_)

    def solve_probe(self, face: Face, required_classes: Sequence[int] = ()) -> ProbeSolution:
        """Solve LDMR for `face` on its shortlist, which always includes the class indices in `required_classes`."""
        index = self._gallery.index
        problem_settings = ProblemSettings(self.shortlist, self.reach, self.texture, self.cover, self.mirror == "yes")
        problem = build_problem(face.tight, index, problem_settings, required_classes)
        scored_classes, solver_class_indices = np.unique(
            self.class_indices_[problem.shortlist.image_indices], return_inverse=True
        )
        stopping_criteria = StoppingCriteria(self.tolerance, self.tolerance, self.max_iterations)
        solver_settings = LdmrSettings(self.alpha, self.beta, self.delta, self.ridge, self.rho, stopping_criteria)
        solution = LdmrSolver(problem.atoms, solver_class_indices, solver_settings).solve_probes(problem.target[None])[
            0
        ]
        return ProbeSolution(self._gallery, face, problem, solution, scored_classes)

    def _identify(self, image: GrayImage) -> Result:
        solution = self.solve_probe(Face(resize_image(image, INPUT_SHAPE)))

        def estimate_confidences() -> tuple[float, float]:
            evidence = solution.compute_evidence(solution.winner_index)
            estimator = ConfidenceEstimator(load_fitted_parameters().ldmr_confidence)
            features = evidence._asdict()
            return estimator.estimate_confidence(features, evidence.tie_logit), estimator.estimate_confidence(features)

        return solution.to_result(solution.winner_index, estimate_confidences)


@dataclass(kw_only=True, eq=False)
class StandaloneRobustLDMR(RobustLDMR):
    """`RobustLDMR` that is never fused with a face network."""

    def copy_with_models(self, models: Models) -> BaseClassifier:
        return BaseClassifier.copy_with_models(self, models)
