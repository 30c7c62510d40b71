"""An unoptimized transcription of the SPLRR paper: the baseline for timing, and the reference for `splrr-paper`.

The one-letter names are the paper's symbols. `x` has shape (feature_count, sample_count).
"""

import numpy as np


def compute_laplacian(x, neighbor_count, is_repulsion):
    """Return the Laplacian of the weights of eq. 5, or of eq. 7 if `is_repulsion`, with section 5's kernel width."""
    squared_distances = np.array([((x.T - sample) ** 2).sum(axis=1) for sample in x.T])
    ranks = squared_distances.argsort(axis=1).argsort(axis=1)
    is_edge = (ranks > 0) & (ranks <= neighbor_count)
    is_edge = is_edge | is_edge.T
    kernel_width = 0.1 * np.sqrt(-squared_distances[is_edge].mean() / np.log(0.1 / neighbor_count))
    weights = np.where(is_edge, np.exp(-squared_distances / (2 * kernel_width**2)), 0)
    if is_repulsion:
        weights *= squared_distances
    return np.diag(weights.sum(axis=0)) - weights


def soft_threshold(values, threshold):
    return np.maximum(values - threshold, 0) + np.minimum(values + threshold, 0)


def solve_coefficients(x, lam, alpha, beta):
    """Return Z, with shape (sample_count, sample_count), by the paper's Algorithm 1."""
    n = x.shape[1]
    a = np.linalg.norm(alpha * compute_laplacian(x, 4, False) + beta * compute_laplacian(x, 20, True), "fro")
    gram = x.T @ x
    inverse = np.linalg.inv(np.eye(n) + gram)
    z = np.zeros((n, n))
    e = np.zeros(x.shape)
    y1 = np.zeros(x.shape)
    y2 = np.zeros((n, n))
    mu = 1e-6
    while True:
        left_vectors, singular_values, right_vectors = np.linalg.svd(mu / (2 * a + mu) * (z + y2 / mu))
        j = left_vectors * soft_threshold(singular_values, 1 / (2 * a + mu)) @ right_vectors
        z = inverse @ (gram - x.T @ e + j + (x.T @ y1 - y2) / mu)
        residual = x - x @ z
        e = soft_threshold(residual + y1 / mu, lam / mu)
        y1 = y1 + mu * (residual - e)
        y2 = y2 + mu * (z - j)
        mu = min(1.1 * mu, 1e10)
        if np.abs(residual - e).max() < 1e-8 and np.abs(z - j).max() < 1e-8:
            return z


def build_weight_matrix(images, lam=0.5, alpha=0.9, beta=0.1, theta=0.1):
    """Return the graph's weights for `images`, with shape (sample_count, height, width), by Algorithm 2."""
    x = images.reshape(len(images), -1).T.astype(float)
    z = solve_coefficients(x / np.linalg.norm(x, axis=0), lam, alpha, beta)
    z = np.abs(soft_threshold(z / np.linalg.norm(z, axis=0), theta))
    return (z + z.T) / 2


def propagate_labels(weights, labels):
    """Return each node's label by eq. 15, or None if it has no score. `labels` is None for the unlabeled nodes."""
    people = sorted({label for label in labels if label is not None})
    y = np.array([[label == person for person in people] for label in labels], float)
    degrees = weights.sum(axis=1)
    laplacian = (np.diag(degrees) - weights) / np.sqrt(np.maximum(np.outer(degrees, degrees), 1e-24))
    q = np.linalg.solve(laplacian + np.eye(len(y)), y)
    return [people[scores.argmax()] if scores.max() > 0 else None for scores in q]
