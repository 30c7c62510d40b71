"""Label propagation one edge at a time: the iteration whose fixed point is eq. 15 of the SPLRR paper."""

from typing import NamedTuple

import numpy as np

from ldmr_gui.graphs.label_propagation import UNLABELED, LabelPropagation
from ldmr_gui.utils.array_types import FloatArray, IndexArray
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

MAX_PROPAGATION_STEPS = 12


class PropagationStep(NamedTuple):
    """The state after one multiplication by the weight matrix."""

    class_indices: IndexArray
    """The top-scoring class of each face, or `UNLABELED` if no score has reached it. Of shape (face_count,)."""
    edges: IndexArray
    """A (source, target) row for each face whose class changed. The source contributed most to the new class."""


def trace_propagation(
    weights: FloatArray,
    seed_class_indices: IndexArray,
    propagation: LabelPropagation,
    max_step_count: int = MAX_PROPAGATION_STEPS,
    progress: Progress = NULL_PROGRESS,
) -> list[PropagationStep]:
    """Iterate Q ← (SQ + uY) / (1 + u) from Q = uY / (1 + u), until no face changes class or `max_step_count` steps.

    S is `weights`, of shape (face_count, face_count), normalized by the degrees, and u is the fidelity.
    `seed_class_indices` has shape (face_count,), and is `UNLABELED` except at the seeds. The first step has only them.
    """
    from scipy.sparse import csr_array, diags_array  # slow to import

    steps = [PropagationStep(seed_class_indices, np.zeros((0, 2), int))]
    is_seed = seed_class_indices != UNLABELED
    if not is_seed.any():
        return steps
    degree_scaling = diags_array(1 / np.sqrt(np.maximum(weights.sum(axis=1), 1e-12)))
    transition_matrix = csr_array(degree_scaling @ csr_array(weights) @ degree_scaling) / (1 + propagation.fidelity)
    seed_scores = (seed_class_indices[:, None] == np.arange(seed_class_indices.max() + 1)).astype(np.float32)
    seed_scores /= np.maximum(seed_scores.sum(axis=0), 1) ** propagation.balance_exponent
    scores = seed_scores  # The factor u / (1 + u) of all scores is omitted, since it does not affect the classes.
    for step_index in range(max_step_count):
        progress.report_step(step_index, max_step_count, "Propagating labels")
        next_scores = transition_matrix @ scores + seed_scores
        class_indices = np.where(
            is_seed | (next_scores.max(axis=1) <= 0), seed_class_indices, next_scores.argmax(axis=1)
        )
        targets = np.flatnonzero(class_indices != steps[-1].class_indices)
        if not len(targets):
            break
        sources = transition_matrix[targets].multiply(scores.T[class_indices[targets]]).argmax(axis=1)
        steps.append(PropagationStep(class_indices, np.column_stack([sources, targets])))
        scores = next_scores
    return steps
