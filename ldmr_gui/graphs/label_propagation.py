"""Semi-supervised label propagation over a graph (SPLRR paper, eq. 15)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ldmr_gui.numerics.block_inverse import invert_positive_definite
from ldmr_gui.utils.array_types import BoolArray, FloatArray, IndexArray
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

MIN_CERTAINTY = 0.25  # the minimum certainty for assigning a label
UNLABELED = -1


@dataclass(frozen=True, eq=False)
class GraphLabeling:
    """The result of label propagation. Each array has shape (face_count,).

    `best_indices` and `runner_up_indices` hold indices into `people`, or `UNLABELED`.
    """

    people: tuple[str, ...]
    is_seed: BoolArray  # True where the label was an input
    is_reachable: BoolArray  # True where a path to a seed exists
    best_indices: IndexArray
    runner_up_indices: IndexArray
    certainty: FloatArray  # in [0, 1], from the winner's margin and score; not a probability
    threshold: FloatArray | float = MIN_CERTAINTY  # the minimum certainty of a match

    @classmethod
    def create_unlabeled(cls, face_count: int) -> GraphLabeling:
        """Return a labeling of `face_count` faces with no seeds and no candidates."""
        all_false = np.zeros(face_count, bool)
        unlabeled_indices = np.full(face_count, UNLABELED)
        return cls((), all_false, all_false, unlabeled_indices, unlabeled_indices, np.zeros(face_count))

    @property
    def is_match(self) -> BoolArray:
        return self.certainty >= self.threshold

    @property
    def names(self) -> list[str | None]:
        """The person name of each face, or None where its certainty is below `threshold`."""
        return [
            self.people[class_index] if is_match else None
            for class_index, is_match in zip(self.best_indices, self.is_match, strict=True)
        ]

    def candidates(self, face: int) -> list[str]:
        """Return the names of the best candidate and the runner-up, where they exist, regardless of `threshold`."""
        return [
            self.people[class_index]
            for class_index in (self.best_indices[face], self.runner_up_indices[face])
            if class_index != UNLABELED
        ]

    def is_right(self, true_names: Sequence[str | None]) -> BoolArray:
        """Return a mask of the reachable faces whose best candidate equals their element of `true_names`."""
        index_by_name: dict[str | None, int] = {person: index for index, person in enumerate(self.people)}
        return self.is_reachable & (self.best_indices == [index_by_name.get(name, UNLABELED) for name in true_names])


@dataclass(frozen=True)
class LabelPropagation:
    """Label propagation by Q = (L + U)⁻¹UY (eq. 15), with U = `fidelity` I.

    Attributes:
        fidelity: The weight of the seed labels. Lower values propagate them further.
        balance_exponent: Each class's column of Y is divided by its seed count to this power, so that a class with
            many seeds does not dominate an adjacent class with one.
        min_score_fraction: If positive, certainty decreases where the top score is below the class's expected score,
            because some score always reaches clusters of impostors. The expected score is the mean that the class's
            seeds receive from each other, and at least this fraction of their mean total score.
    """

    fidelity: float = 1
    balance_exponent: float = 0.75
    min_score_fraction: float = 0

    def compute_kernel(self, weights: FloatArray, progress: Progress = NULL_PROGRESS) -> FloatArray:
        """Return (L + U)⁻¹U, where L is the normalized Laplacian of `weights`.

        Both matrices have shape (node_count, node_count). Row i holds the score of every node from a seed at node i.
        """
        inverse_sqrt_degrees = 1 / np.sqrt(np.maximum(weights.sum(axis=1), 1e-12))
        system_matrix = weights * -inverse_sqrt_degrees[:, None] * inverse_sqrt_degrees
        system_matrix[np.diag_indices_from(system_matrix)] += 1 + self.fidelity
        return self.fidelity * invert_positive_definite(system_matrix, progress, "Building the graph")

    def rank_labels(
        self, kernel: FloatArray, seed_nodes: IndexArray, class_indices: IndexArray
    ) -> tuple[IndexArray, IndexArray, FloatArray]:
        """Return the best class index, the runner-up and the certainty of each node, each with shape (node_count,).

        Node `seed_nodes[i]` has the label `class_indices[i]`. A class index is `UNLABELED` where its score is 0.
        """
        scores = np.zeros((class_indices.max() + 1, len(kernel)), kernel.dtype)
        expected_scores = np.zeros(len(scores))
        for class_index in np.unique(class_indices):
            class_seeds = np.unique(seed_nodes[class_indices == class_index])
            seed_weight = len(class_seeds) ** -self.balance_exponent
            scores[class_index] = seed_weight * kernel[class_seeds].sum(axis=0)
            if self.min_score_fraction:
                mean_seed_score = scores[class_index, class_seeds].mean()
                expected_scores[class_index] = max(
                    mean_seed_score - seed_weight * kernel[class_seeds, class_seeds].mean(),
                    self.min_score_fraction * mean_seed_score,
                )
        best_indices = scores.argmax(axis=0)
        top_scores = scores.max(axis=0)
        scores[best_indices, np.arange(len(best_indices))] = 0
        runner_up_indices = scores.argmax(axis=0)
        runner_up_scores = scores.max(axis=0)
        relative_margins = (top_scores - runner_up_scores) / np.maximum(top_scores, 1e-37)
        score_fractions = top_scores / np.maximum(top_scores, expected_scores[best_indices] + 1e-37)
        certainty = relative_margins * score_fractions**2
        return (
            np.where(top_scores > 0, best_indices, UNLABELED),
            np.where(runner_up_scores > 0, runner_up_indices, UNLABELED),
            certainty,
        )
