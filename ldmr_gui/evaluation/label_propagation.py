"""Label propagation accuracy as a function of the labeled fraction, as in Table 1 of the SPLRR paper."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ldmr_gui.graphs.base import Graph
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

LABELED_FRACTIONS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
DEFAULT_SPLIT_COUNT = 50


class PropagationCurve(NamedTuple):
    """Accuracy in percent on the faces whose labels were hidden."""

    labeled_fractions: tuple[float, ...]
    """The fractions of the true labels that were given, after rounding to whole faces of each person."""
    accuracies: FloatArray
    """Of shape (len(labeled_fractions), split_count)."""

    @property
    def means(self) -> FloatArray:
        return self.accuracies.mean(axis=1)

    @property
    def standard_deviations(self) -> FloatArray:
        """The sample standard deviation over the splits, at each fraction. It requires at least 2 splits."""
        return self.accuracies.std(axis=1, ddof=1)


def sample_labels(
    true_labels: Sequence[str | None], labeled_fraction: float, seed: int | Sequence[int]
) -> list[str | None]:
    """Return `true_labels` with all but a random `labeled_fraction` of each person's labels replaced by None.

    Each person keeps at least one label. For a fixed `seed`, a larger fraction keeps a superset of the labels.
    """
    indices_by_label = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(true_labels)).tolist():
        indices_by_label[true_labels[index]].append(index)
    labeled_indices = {
        index
        for indices in indices_by_label.values()
        for index in indices[: max(round(labeled_fraction * len(indices)), 1)]
    }
    return [label if index in labeled_indices else None for index, label in enumerate(true_labels)]


def compute_labeled_fraction(true_labels: Sequence[str | None], labeled_fraction: float) -> float:
    """Return the fraction of the labels in `true_labels` that `sample_labels` keeps for `labeled_fraction`."""
    seed_count = len(true_labels) - sample_labels(true_labels, labeled_fraction, 0).count(None)
    return seed_count / max(len(true_labels) - true_labels.count(None), 1)


def select_distinct_fractions(true_labels: Sequence[str | None]) -> list[float]:
    """Return one of `LABELED_FRACTIONS` for each distinct number of labels that they keep of `true_labels`."""
    return list({compute_labeled_fraction(true_labels, fraction): fraction for fraction in LABELED_FRACTIONS}.values())


def evaluate_label_propagation(
    graph: Graph,
    true_labels: Sequence[str | None],
    labeled_fractions: Sequence[float] = LABELED_FRACTIONS,
    split_count: int = DEFAULT_SPLIT_COUNT,
    seed: int = 0,
    progress: Progress = NULL_PROGRESS,
) -> PropagationCurve:
    """Measure the accuracy of the fitted `graph` at each labeled fraction, over `split_count` random splits.

    A face whose true label is None takes part in propagation but is not scored. A face with no path to a labeled face
    counts as an error. The splits depend on `seed` and not on `graph`, so graphs are comparable.
    """
    has_true_label = np.array([label is not None for label in true_labels])
    accuracies = np.empty((len(labeled_fractions), split_count))
    for fraction_index, split_index in np.ndindex(accuracies.shape):
        progress.report_step(fraction_index * split_count + split_index, accuracies.size, "Propagating labels")
        labeling = graph.spread(sample_labels(true_labels, labeled_fractions[fraction_index], (seed, split_index)))
        is_hidden = has_true_label & ~labeling.is_seed
        if not is_hidden.any():
            raise InputError(
                "No label can be hidden for testing: measuring accuracy needs people with two or more photos."
            )
        accuracies[fraction_index, split_index] = 100 * labeling.is_right(true_labels)[is_hidden].mean()
    actual_fractions = tuple(compute_labeled_fraction(true_labels, fraction) for fraction in labeled_fractions)
    return PropagationCurve(actual_fractions, accuracies)
