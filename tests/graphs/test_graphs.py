"""Tests of the interface of all graphs, the baseline graphs' definitions, layout and GraphML export."""

import io
import json
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist

from ldmr_gui import GRAPHS, SPLRR, InputError
from ldmr_gui.evaluation.label_propagation import sample_labels
from ldmr_gui.graphs.graphml import to_graphml
from ldmr_gui.graphs.layout import compute_layout, select_strongest_edges
from ldmr_gui.utils.parameters import get_parameter_specs
from ldmr_gui.utils.progress import Cancelled, Progress
from ldmr_gui.utils.provenance import Provenance

BLANK_IMAGE = np.full((20, 20), 7, np.uint8)
parametrize_graphs = pytest.mark.parametrize("name", list(GRAPHS))


def assert_valid_graph(graph, node_count):
    assert graph.weights_.shape == (node_count, node_count)
    assert np.isfinite(graph.weights_).all()
    assert (graph.weights_ >= 0).all()
    np.testing.assert_array_equal(graph.weights_, graph.weights_.T)


@parametrize_graphs
def test_graph_labels_and_decomposes_demo_faces(demo_faces, name):
    images = demo_faces[0][:56]
    people = demo_faces[1][:56]
    graph = GRAPHS.create(name).fit(images)
    labeling = graph.spread(sample_labels(people, 0.4, 0))
    assert_valid_graph(graph, 56)
    assert graph.convergence_.converged
    assert labeling.is_right(people)[~labeling.is_seed].mean() > 0.8
    original, reconstruction, error, coefficients = graph.decompose_face(3)
    np.testing.assert_allclose(graph._samples @ coefficients, reconstruction, atol=1e-5)
    assert np.linalg.norm(original - reconstruction - error) < 0.02
    assert np.abs(error).mean() < 0.25 * original.mean()


@parametrize_graphs
def test_graph_handles_duplicates_blanks_and_fewer_images_than_neighbors(demo_faces, name):
    ada_image = demo_faces[0][0]
    ben_image = demo_faces[0][7]
    graph = GRAPHS.create(name).fit([ada_image, ben_image, BLANK_IMAGE, *[ada_image] * 8, ben_image])
    labeling = graph.spread(["Ada", "Ben", *[None] * 10])
    assert_valid_graph(graph, 12)
    assert labeling.names == ["Ada", "Ben", None, *["Ada"] * 8, "Ben"]
    assert graph.get_neighbors(2, 5) == labeling.candidates(2) == []
    assert np.isfinite(compute_layout(graph.weights_)).all()


@parametrize_graphs
def test_extreme_parameters_give_valid_graph(demo_faces, name):
    for parameter_name, spec in get_parameter_specs(GRAPHS.create(name)).items():
        for value in spec.choices or (spec.low, spec.high):
            graph = GRAPHS.create(name, **{parameter_name: value}).fit(
                demo_faces[0][:9], embeddings=demo_faces[0][:9, 50] / 255
            )
            assert_valid_graph(graph, 9)
            assert np.isfinite(graph.spread(["Ada", *[None] * 8]).certainty).all()
            assert np.isfinite(compute_layout(graph.weights_)).all()


@parametrize_graphs
def test_fit_can_be_canceled_while_solving(demo_faces, name):
    class CancellingProgress(Progress):
        def report_step(self, completed_count, total_count, message=""):
            if completed_count and message.startswith(("Solving", "Building")):
                raise Cancelled

    with pytest.raises(Cancelled):
        GRAPHS.create(name).fit(demo_faces[0][:14], progress=CancellingProgress())


def test_invalid_input_raises_descriptive_error(demo_faces):
    images = demo_faces[0]
    for invalid_call, expected_message in [
        (lambda: SPLRR().fit([images[0]] * 5001), "at most 5,000"),
        (lambda: SPLRR().fit([]), "two different"),
        (lambda: SPLRR().fit([images[0], images[0], BLANK_IMAGE]), "two different"),
        (lambda: SPLRR(lam=float("nan")).fit(images[:3]), "lam must"),
        (lambda: SPLRR().spread(["Ada"]), "fit"),
        (lambda: SPLRR().fit(images[:3]).spread([None] * 3), "No face is labeled"),
        (lambda: SPLRR().fit(images[:3]).spread(["Ada"]), "each of the 3"),
    ]:
        with pytest.raises(InputError, match=expected_message):
            invalid_call()


def test_weights_are_equivariant_to_image_order(demo_faces):
    images = demo_faces[0][:42]
    order = np.random.default_rng(0).permutation(42)
    expected = SPLRR().fit(images).weights_[np.ix_(order, order)]
    np.testing.assert_allclose(SPLRR().fit(images[order]).weights_, expected, atol=1e-3)


def test_splrr_imports_neither_qt_nor_scipy():
    code = "import sys; from ldmr_gui import SPLRR; sys.exit(bool({'PySide6', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_knn_weights_equal_heat_kernel_on_nearest_neighbors(demo_faces):
    graph = GRAPHS.create("knn", count=3).fit(demo_faces[0][:21])
    distances = cdist(graph._samples.T, graph._samples.T, "sqeuclidean")
    is_neighbor = np.isin(distances.argsort().argsort(), [1, 2, 3])
    is_neighbor = is_neighbor | is_neighbor.T
    np.testing.assert_allclose(
        graph.weights_, is_neighbor * np.exp(-distances / distances[is_neighbor].mean()), atol=1e-3
    )


@pytest.mark.parametrize(
    ("name", "parameters", "penalty", "neighbor_count"),
    [("lnp", {"count": 6}, 0, 6), ("spg", {"share": 0.25}, 0.001, 7), ("l1", {}, 0.01, 27)],
)
def test_sparse_graph_reaches_slsqp_optimum(demo_faces, name, parameters, penalty, neighbor_count):
    graph = GRAPHS.create(name, **parameters).fit(demo_faces[0][:28])
    x = graph._samples.astype(float)
    coefficients = graph._coefficients[:, 5]
    neighbor_indices = np.linalg.norm(x.T - x[:, 5], axis=1).argsort()[1 : neighbor_count + 1]
    atoms = np.hstack([x[:, neighbor_indices], -x[:, neighbor_indices]]) if name == "l1" else x[:, neighbor_indices]
    reference = minimize(
        lambda w: ((x[:, 5] - atoms @ w) ** 2).sum() + penalty * w.sum(),
        np.zeros(atoms.shape[1]),
        method="SLSQP",
        bounds=[(0, None)] * atoms.shape[1],
        constraints=[{"type": "eq", "fun": lambda w: w.sum() - 1}] if name == "lnp" else [],
        tol=1e-12,
    )
    assert set(np.flatnonzero(coefficients)) <= set(neighbor_indices)
    assert ((x[:, 5] - x @ coefficients) ** 2).sum() + penalty * np.abs(coefficients).sum() == pytest.approx(
        reference.fun, rel=5e-3
    )


def test_layout_clusters_people_without_overlap(demo_faces):
    people = np.array(demo_faces[1])
    points = compute_layout(SPLRR().fit(demo_faces[0]).weights_)
    assert pdist(points).min() > 0.95
    assert (people[cdist(points, points).argsort()[:, 1]] == people).mean() > 0.9


def test_select_strongest_edges_returns_unique_edges_by_ascending_weight():
    weights = np.array([[9, 3, 1, 0], [3, 0, 2, 0], [1, 2, 0, 0], [0, 0, 0, 0]], float)
    pairs, edge_weights = select_strongest_edges(weights, 1)
    assert (pairs.tolist(), edge_weights.tolist()) == ([[1, 2], [0, 1]], [2, 3])


def test_graphml_label_is_matched_person_or_file_name():
    nodes = [{"person": "Ada", "match": match, "file": "photos/1.png"} for match in (True, False)]
    graph = nx.read_graphml(io.BytesIO(to_graphml(np.ones((2, 2)), nodes, Provenance())))
    assert [label for _, label in graph.nodes(data="label")] == ["Ada", "1.png"]


def test_graphml_escapes_markup_and_replaces_invalid_characters():
    names = ['<b>x</b> & "y"', "שלום", "bell\x07\udcff"]
    weights = np.array([[1, 0.5, 0], [0.5, 0, 0], [0, 0, 0]])
    graph = nx.read_graphml(io.BytesIO(to_graphml(weights, [{"person": name} for name in names], Provenance(seed=3))))
    assert json.loads(graph.graph["provenance"])["seed"] == 3
    assert [name for _, name in graph.nodes(data="person")] == [*names[:2], "bell\ufffd\ufffd"]
    assert list(graph.edges(data="weight")) == [("0", "1", 0.5)]
