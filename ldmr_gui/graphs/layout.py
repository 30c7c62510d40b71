"""Force-directed 2-D layout of a graph. It uses only edge weights, so labels cannot influence the clusters."""

import numpy as np

from ldmr_gui.graphs.neighbors import compute_squared_distances, find_nearest_neighbors
from ldmr_gui.utils.array_types import FloatArray, IndexArray
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

_FORCE_STEP_COUNT = 300
_COLLISION_STEP_COUNT = 120
_ATTRACTION_NEIGHBOR_COUNT = 24  # neighbors that attract each node
_NEGATIVE_SAMPLE_COUNT = 16  # random nodes that repel each node per step
_AREA_PER_NODE = 6  # in units of one node's area
_SMOOTHING_STEP_COUNT = 30  # smoothing of the random initial positions
_SMOOTHING_RATE = 0.8
_INITIAL_RADIUS = 5
_REPULSION_STRENGTH = 5  # relative to an attraction of 1
_REPULSION_SOFTENING = 0.3  # the squared distance below which repulsion stops increasing
_GRAVITY_X = 0.0055  # weaker than _GRAVITY_Y, for a landscape aspect ratio
_GRAVITY_Y = 0.021
_CENTER_RADIUS_FRACTION = 0.3  # the radius of the dense center, as a fraction of the layout's
_CENTER_EXPANSION_EXPONENT = 0.3
_JITTER = 0.05  # separates coincident nodes
_EDGE_WEIGHT_EXPONENT = 1.25  # biases random walks toward strong edges
_SELF_LOOP_WEIGHT = 0.3
_SQUARING_COUNT = 3  # squarings of the transition matrix, for walks of 8 steps
_COLLISION_NEIGHBOR_COUNT = 16  # nearest nodes tested for overlap with each node
_NEIGHBOR_SEARCH_INTERVAL = 8  # collision steps between searches for those nodes
_MIN_NODE_DISTANCE = 1.05
_COLLISION_STIFFNESS = 0.4
_MAX_STEP_LENGTH = 0.15  # larger collision steps scatter dense clusters


def select_strongest_edges(weights: FloatArray, edges_per_node: int) -> tuple[IndexArray, FloatArray]:
    """Return the edges that are among the `edges_per_node` strongest of either endpoint, by ascending weight.

    The results are the node pairs, with shape (edge_count, 2), and their weights, with shape (edge_count,).
    """
    is_selected = np.zeros(weights.shape, bool)
    np.put_along_axis(is_selected, find_nearest_neighbors(-weights, edges_per_node), True, axis=1)
    pairs = np.argwhere(np.triu((is_selected | is_selected.T) & (weights > 0), 1))
    edge_weights = weights[pairs[:, 0], pairs[:, 1]]
    order = np.argsort(edge_weights)
    return pairs[order], edge_weights[order]


def compute_layout(weights: FloatArray, progress: Progress = NULL_PROGRESS) -> FloatArray:
    """Return node positions of shape (node_count, 2) for `weights` of shape (node_count, node_count).

    Nodes are at least about 1 apart, so that thumbnails of size 1 do not overlap.
    """
    rng = np.random.default_rng(0)
    neighbor_indices, neighbor_weights = _find_random_walk_neighbors(weights, progress)
    # Points are complex numbers. Smoothing the initial noise over the graph keeps each cluster contiguous.
    points = rng.normal(size=(len(weights), 2)) @ [1, 1j]
    for _ in range(_SMOOTHING_STEP_COUNT):
        points += _SMOOTHING_RATE * (neighbor_weights * (points[neighbor_indices] - points[:, None])).sum(axis=1)
    points *= _INITIAL_RADIUS / (points.std() + 1e-9)
    for step in range(_FORCE_STEP_COUNT):
        progress.report_step(0, 0, "Laying out")
        neighbor_offsets = points[neighbor_indices] - points[:, None]
        attraction = (neighbor_weights * neighbor_offsets / (1 + np.abs(neighbor_offsets) ** 2)).sum(axis=1)
        sample_offsets = points - points[rng.integers(len(points), size=(_NEGATIVE_SAMPLE_COUNT, len(points)))]
        squared_distances = np.abs(sample_offsets) ** 2
        repulsion = (sample_offsets / ((_REPULSION_SOFTENING + squared_distances) * (1 + squared_distances))).mean(
            axis=0
        )
        centered_points = points - points.mean()
        gravity = _GRAVITY_X * centered_points.real + 1j * _GRAVITY_Y * centered_points.imag
        points += (1 - step / _FORCE_STEP_COUNT) * (attraction + _REPULSION_STRENGTH * repulsion - gravity)
    points -= points.mean()
    points /= (_CENTER_RADIUS_FRACTION * points.std() + np.abs(points) + 1e-9) ** _CENTER_EXPANSION_EXPONENT
    points *= np.sqrt(_AREA_PER_NODE * len(points) / (2 * np.pi)) / (points.std() + 1e-9)
    separated_points = _resolve_collisions(points + rng.normal(0, _JITTER, (len(points), 2)) @ [1, 1j], progress)
    return np.column_stack([separated_points.real, separated_points.imag])


def _find_random_walk_neighbors(weights: FloatArray, progress: Progress) -> tuple[IndexArray, FloatArray]:
    """Return the most probable endpoints of short random walks from each node, and their normalized probabilities.

    Both have shape (node_count, neighbor_count). An isolated spurious edge has little effect on them.
    """
    transitions = weights**_EDGE_WEIGHT_EXPONENT
    np.fill_diagonal(transitions, 0)
    transitions /= np.maximum(transitions.sum(axis=1, keepdims=True), 1e-30)
    transitions[np.diag_indices_from(transitions)] = _SELF_LOOP_WEIGHT
    for _ in range(_SQUARING_COUNT):
        progress.report_step(0, 0, "Laying out")
        transitions[transitions < 1e-6] = 0  # products of these would be subnormal numbers, which are slow
        transitions = transitions @ transitions
    neighbor_indices = find_nearest_neighbors(-transitions, _ATTRACTION_NEIGHBOR_COUNT)
    probabilities = np.take_along_axis(transitions, neighbor_indices, axis=1)
    return neighbor_indices, probabilities / np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-30)


def _resolve_collisions(points: FloatArray, progress: Progress) -> FloatArray:
    """Return the complex `points` displaced until they are about `_MIN_NODE_DISTANCE` apart."""
    for step in range(_COLLISION_STEP_COUNT):
        progress.report_step(0, 0, "Laying out")
        if step % _NEIGHBOR_SEARCH_INTERVAL == 0:
            neighbor_indices = find_nearest_neighbors(
                compute_squared_distances(np.array([points.real, points.imag], np.float32)), _COLLISION_NEIGHBOR_COUNT
            )
        offsets = points[:, None] - points[neighbor_indices]
        distances = np.abs(offsets) + 1e-9
        displacements = _COLLISION_STIFFNESS * (
            offsets / distances * np.maximum(_MIN_NODE_DISTANCE - distances, 0)
        ).sum(axis=1)
        points = points + displacements / np.maximum(np.abs(displacements) / _MAX_STEP_LENGTH, 1)
    return points
