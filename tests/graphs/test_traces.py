"""Tests of the recorded solver iterations and propagation steps."""

import numpy as np
import pytest

from ldmr_gui import GRAPHS, SPLRR
from ldmr_gui.graphs import solver_trace
from ldmr_gui.graphs.label_propagation import LabelPropagation
from ldmr_gui.graphs.propagation_trace import trace_propagation
from ldmr_gui.graphs.solver_trace import compute_block_fractions


def test_trace_frames_equal_solutions_after_that_many_iterations(demo_faces):
    images = demo_faces[0][:14]
    face_indices = np.arange(14)[::-1]
    trace = SPLRR().fit(images).trace_solver(face_indices)
    assert not trace.frames[0].any()
    for iteration in 1, 3, trace.iterations[-1]:
        expected = SPLRR(max_iterations=iteration).fit(images)._coefficients[::-1, ::-1]
        np.testing.assert_allclose(trace.frames[iteration], expected, atol=1e-5)


def test_trace_is_bounded_and_skips_blanks_and_duplicates(demo_faces, monkeypatch):
    monkeypatch.setattr("ldmr_gui.graphs.base.MAX_TRACE_FACES", 5)
    monkeypatch.setattr(solver_trace, "MAX_TRACE_FRAMES", 6)
    images = demo_faces[0][:8]
    graph = GRAPHS.create("lrr").fit([np.zeros_like(images[0]), images[0], *images])
    trace = graph.trace_solver(np.arange(10))
    assert trace.face_indices.tolist() == [1, 3, 4, 5, 6]
    assert len(trace.frames) <= 6 < trace.iterations[-1] == len(graph.convergence_.history)
    np.testing.assert_allclose(trace.frames[-1], graph._coefficients[:5, :5], atol=1e-5)


@pytest.mark.parametrize("name", ["splrr", "splrr-paper"])
def test_decomposition_error_reproduces_reported_residual(demo_faces, name):
    graph = GRAPHS.create(name).fit(demo_faces[0][:14])
    originals, reconstructions, errors, _ = map(np.array, zip(*map(graph.decompose_face, range(14)), strict=True))
    residual = np.linalg.norm(originals - reconstructions - errors) / np.linalg.norm(originals)
    assert residual == pytest.approx(graph.convergence_.history[-1].data, rel=0.01)
    assert (errors == 0).any()


def test_block_fractions_exclude_diagonal_and_unknown_faces():
    matrix = np.array([[9, 3, 1, 7], [0, 9, 0, 7], [0, 0, 9, 7], [7, 7, 7, 9]], np.float32)
    fractions = compute_block_fractions(np.array([matrix, 0 * matrix]), np.array([0, 0, 1, -1]))
    np.testing.assert_allclose(fractions, [0.9, np.nan], rtol=1e-6)


def test_propagation_steps_follow_edges_and_reach_closed_form():
    # Nodes 0-5 form a path with labeled endpoints; node 6 is isolated.
    weights = np.diag([1.0, 1, 1, 1, 1, 0], 1)
    weights += weights.T
    propagation = LabelPropagation(fidelity=0.05)
    steps = trace_propagation(weights, np.array([0, -1, -1, -1, -1, 1, -1]), propagation)
    expected = propagation.rank_labels(propagation.compute_kernel(weights), np.array([0, 5]), np.array([0, 1]))[0]
    assert [step.edges.tolist() for step in steps] == [[], [[0, 1], [5, 4]], [[1, 2], [4, 3]]]
    np.testing.assert_array_equal(steps[-1].class_indices, expected)
