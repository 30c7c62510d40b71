"""Tests of label propagation: the kernel, label ranking and class balancing."""

from dataclasses import replace

import numpy as np
import pytest

from ldmr_gui import SPLRR
from ldmr_gui.evaluation.label_propagation import sample_labels
from ldmr_gui.graphs.label_propagation import MIN_CERTAINTY, UNLABELED, LabelPropagation
from ldmr_gui.numerics.block_inverse import invert_positive_definite


@pytest.fixture(scope="module")
def graph(demo_faces):
    return SPLRR().fit(demo_faces[0])


def test_kernel_equals_limit_of_iterative_propagation():
    weights = np.random.default_rng(0).random((6, 6))
    weights += weights.T
    normalized_weights = weights / np.sqrt(np.outer(weights.sum(0), weights.sum(0)))
    scores = np.zeros((6, 6))
    for _ in range(500):
        scores = (normalized_weights @ scores + 0.1 * np.eye(6)) / 1.1
    np.testing.assert_allclose(LabelPropagation(fidelity=0.1).compute_kernel(weights), scores)


def test_rank_labels_rejects_tied_and_disconnected_nodes():
    weights = np.zeros((7, 7))
    # Nodes 0-4 form a path with labeled endpoints; nodes 5-6 are a separate component.
    weights[[0, 1, 2, 3, 5], [1, 2, 3, 4, 6]] = 1
    propagation = LabelPropagation()
    predicted_labels, _, certainty = propagation.rank_labels(
        propagation.compute_kernel(weights + weights.T), np.array([0, 4]), np.array([0, 1])
    )
    assert predicted_labels[[1, 3, 5, 6]].tolist() == [0, 1, UNLABELED, UNLABELED]
    assert (certainty >= MIN_CERTAINTY).tolist() == [True, True, False, True, True, False, False]


def test_unreachable_face_has_candidate_but_no_label(demo_faces):
    labeling = SPLRR(edges=1).fit(demo_faces[0][:28]).spread(["Ada", *[None] * 27])
    assert not labeling.is_reachable[27]
    assert (labeling.candidates(27), labeling.names[27]) == (["Ada"], None)


def test_people_without_seeds_mostly_remain_unlabeled(graph, demo_faces):
    labeling = graph.spread(sample_labels(demo_faces[1][:140], 0.3, 0) + [None] * 140)
    assert labeling.is_match[:140].mean() > 0.85
    assert labeling.is_match[140:].mean() < 0.2


def test_class_balancing_improves_accuracy_of_single_seed_classes(graph, demo_faces, monkeypatch):
    people = demo_faces[1]
    names = [name if index // 7 % 2 or index % 7 == 0 else None for index, name in enumerate(people)]
    is_unlabeled = np.equal(names, None)
    balanced_accuracy = graph.spread(names).is_right(people)[is_unlabeled].mean()
    monkeypatch.setattr(SPLRR, "propagation", replace(SPLRR.propagation, balance_exponent=0))
    assert balanced_accuracy > max(0.8, graph.spread(names).is_right(people)[is_unlabeled].mean() + 0.1)


def test_small_classes_are_labeled_correctly(demo_faces):
    selected_indices = [index for index in range(140) if index // 7 % 2 or index % 7 < 3]
    people = [demo_faces[1][index] for index in selected_indices]
    names = [None if index % 7 in (1, 2) else demo_faces[1][index] for index in selected_indices]
    labeling = SPLRR().fit(demo_faces[0][selected_indices]).spread(names)
    is_small_class = np.array(selected_indices) // 7 % 2 == 0
    assert labeling.is_right(people)[is_small_class & ~labeling.is_seed].mean() >= 0.8
    assert labeling.is_right(people)[~is_small_class & ~labeling.is_seed].mean() >= 0.9


def test_seed_label_overrides_neighbor_labels(graph, demo_faces):
    names = [demo_faces[1][-1], *demo_faces[1][1:]]
    assert graph.spread(names).names == names


def test_duplicate_of_conflicting_seeds_remains_unlabeled(demo_faces):
    duplicated_image, other_image = demo_faces[0][:2]
    assert SPLRR().fit([duplicated_image, duplicated_image, duplicated_image, other_image]).spread(
        ["Ada", "Ben", None, None]
    ).names[:3] == ["Ada", "Ben", None]


def test_block_inverse_preserves_zeros_between_components():
    factor = np.random.default_rng(0).normal(size=(600, 600))
    is_same_component = np.arange(600)[:, None] % 2 == np.arange(600) % 2
    matrix = (factor @ factor.T / 600 + np.eye(600)) * is_same_component
    inverse = invert_positive_definite(matrix.astype(np.float32))
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-5)
    assert not inverse[~is_same_component].any()
