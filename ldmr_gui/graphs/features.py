"""Feature extraction for graphs: each 32 x 32 face becomes one column of unit L2 norm."""

import cv2
import numpy as np

from ldmr_gui.utils.array_types import FloatArray

GRAPH_IMAGE_SIDE = 32
ORIENTATION_BIN_COUNT = 8
_CELL_STRIDE = 3


def normalize_columns(matrix: FloatArray) -> FloatArray:
    """Return `matrix` with L2-normalized columns. A zero column remains zero."""
    return matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-12)


def extract_pixel_features(images: FloatArray) -> FloatArray:
    """Flatten each of `images` to an L2-normalized column: shape (image_count, 32, 32) gives (1024, image_count)."""
    return normalize_columns(images.reshape(len(images), -1).T)


def extract_gradient_features(images: FloatArray) -> FloatArray:
    """Return histograms of gradient orientations in 11 x 11 overlapping cells, with shape (968, image_count).

    `images` has shape (image_count, 32, 32). The gradient magnitude depends on illumination, and is ignored.
    """
    blur_matrix = _create_blur_matrix(0.5)
    pooling_matrix = _create_blur_matrix(1.5)[1::_CELL_STRIDE]
    gradient_y, gradient_x = np.gradient(blur_matrix @ images @ blur_matrix.T, axis=(1, 2))
    orientation = np.arctan2(gradient_y, gradient_x) * (ORIENTATION_BIN_COUNT / (2 * np.pi))
    has_gradient = np.hypot(gradient_y, gradient_x) > 1e-3  # rounding noise has no direction
    bins = []
    for bin_index in range(ORIENTATION_BIN_COUNT):
        bin_distance = np.abs(orientation - bin_index)
        wrapped_distance = abs(ORIENTATION_BIN_COUNT - bin_distance)
        votes = (1 - bin_distance.clip(max=wrapped_distance)).clip(0) * has_gradient
        bins.append(pooling_matrix @ votes @ pooling_matrix.T)
    histograms = np.stack(bins, axis=1)
    return extract_pixel_features(np.sqrt(histograms / (histograms.sum(axis=1, keepdims=True) + 1e-6)))


def _create_blur_matrix(sigma: float) -> FloatArray:
    """Return the (32, 32) matrix whose left product with an image is its vertical Gaussian blur by `sigma` pixels."""
    return cv2.GaussianBlur(
        np.eye(GRAPH_IMAGE_SIDE, dtype=np.float32), (1, 0), 0, sigmaY=sigma, borderType=cv2.BORDER_REPLICATE
    )


FEATURE_LABELS = {"pixels": "pixels", "gradients": "gradient histograms", "network": "network embeddings"}
FEATURE_FUNCTIONS = {"pixels": extract_pixel_features, "gradients": extract_gradient_features}
