"""Ablations of LDMR that each remove one of its three terms, as in the paper's Table VI."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import orth

from ldmr_gui.classifiers.ldmr import LDMR
from ldmr_gui.imaging.pixels import stack_images
from ldmr_gui.numerics.ldmr_solver import LdmrSettings
from ldmr_gui.utils.array_types import GrayImage

BETA_SAFETY_FACTOR = 0.25


@dataclass(kw_only=True, eq=False)
class LDMRo(LDMR):
    """LDMR without locality: every class weight is 1."""

    delta: float = field(default=math.inf, init=False)
    ridge: float = field(default=LDMR.ridge, init=False)
    weighting: str = field(default=LDMR.weighting, init=False)


@dataclass(kw_only=True, eq=False)
class LDMRr(LDMR):
    """LDMR without the penalty on correlation between classes: `beta` is 0."""

    beta: float = field(default=0.0, init=False)


@dataclass(kw_only=True, eq=False)
class LDMRs(LDMR):
    """LDMR without the penalty on the class components: `alpha` is 0.

    The beta term alone is indefinite, so the objective has no minimum. The result is the stationary point that the
    solver converges to from the least-squares solution. Convergence requires a convex coefficient update, which
    LDMR's `beta` can violate. `beta_` is the effective value: `beta`, capped at `BETA_SAFETY_FACTOR` times that limit.
    """

    margin_threshold = 0.3  # without the alpha term even an impostor has a much larger margin than in LDMR

    alpha: float = field(default=0.0, init=False)

    def _fit(self, images: Sequence[GrayImage]) -> None:
        flat_images = stack_images(images, (self.height, self.width)).reshape(len(images), -1).astype(np.float64)
        class_bases = [
            orth(flat_images[self.class_indices_ == class_index].T, 1e-5) for class_index in range(len(self.people_))
        ]
        atoms = np.hstack(class_bases)
        min_eigenvalue = np.linalg.eigvalsh(atoms.T @ atoms)[0] if all(basis.size for basis in class_bases) else 0
        max_beta = self.rho * min_eigenvalue / math.exp(2 / self.delta)
        self.beta_ = min(self.beta, BETA_SAFETY_FACTOR * max_beta) if min_eigenvalue > 1e-5 else 0.0
        super()._fit(images)

    def _create_settings(self) -> LdmrSettings:
        return replace(super()._create_settings(), beta=self.beta_)
