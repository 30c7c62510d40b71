from collections import Counter

import numpy as np
import pytest

from ldmr_gui import SPLRR, InputError
from ldmr_gui.evaluation.label_propagation import evaluate_label_propagation, sample_labels

TRUE_LABELS = ["Ada"] * 50 + ["Ben"] * 10 + ["Cleo"] * 2 + [None] * 5


def test_sample_labels_keeps_fraction_and_at_least_one_label_per_person():
    assert Counter(sample_labels(TRUE_LABELS, 0.2, 0)) == {"Ada": 10, "Ben": 2, "Cleo": 1, None: 54}
    assert sample_labels(TRUE_LABELS, 1, 0) == TRUE_LABELS


def test_sample_labels_is_seeded_and_nested_across_fractions():
    sparse_labels = sample_labels(TRUE_LABELS, 0.2, 3)
    dense_labels = sample_labels(TRUE_LABELS, 0.5, 3)
    assert all(
        sparse_label in (None, dense_label)
        for sparse_label, dense_label in zip(sparse_labels, dense_labels, strict=True)
    )
    assert sparse_labels == sample_labels(TRUE_LABELS, 0.2, 3) != sample_labels(TRUE_LABELS, 0.2, 4)


def test_propagation_accuracy_scores_only_hidden_labels(demo_faces):
    graph = SPLRR().fit(demo_faces[0][:70])
    true_labels = demo_faces[1][:63] + [None] * 7
    assert evaluate_label_propagation(graph, true_labels, (0.3,), split_count=5).means[0] > 90
    shuffled_curve = evaluate_label_propagation(
        graph, list(np.random.default_rng(0).permutation(true_labels)), (0.6,), split_count=5
    )
    assert shuffled_curve.means[0] < 30
    assert shuffled_curve.standard_deviations[0] > 0


def test_propagation_evaluation_rejects_single_image_per_person(demo_faces):
    with pytest.raises(InputError, match="two or more photos"):
        evaluate_label_propagation(SPLRR().fit(demo_faces[0][:2]), ["Ada", "Ben"])
