"""Estimating which parts of a face are occluded, from its pixels alone. It needs no network and no gallery."""

from functools import cache
from math import prod

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ldmr_gui.imaging.crops import FACE_SHAPE
from ldmr_gui.imaging.illumination import gaussian_blur
from ldmr_gui.numerics.perceptron import Perceptron, compute_sigmoid
from ldmr_gui.utils.array_types import FloatArray, GrayImage, IndexArray
from ldmr_gui.utils.paths import FITTED_DIRECTORY
from ldmr_gui.utils.records import read_record

OCCLUSION_MODEL_FILE = "occlusion_mask.npz"
MASK_SHAPE = (12, 11)
_MAP_COUNT = 7
_COARSE_MAP_COUNT = 4
_MAP_SHAPE = (2 * MASK_SHAPE[0], 2 * MASK_SHAPE[1])
_ROWS, _COLUMNS = np.meshgrid(np.linspace(-1, 1, MASK_SHAPE[0]), np.linspace(-1, 1, MASK_SHAPE[1]), indexing="ij")
_POSITION_FEATURES = np.dstack([_ROWS, _COLUMNS, np.abs(_ROWS), np.abs(_COLUMNS)]).astype(np.float32)


@cache
def load_occlusion_model() -> Perceptron:
    return read_record(FITTED_DIRECTORY / OCCLUSION_MODEL_FILE, Perceptron)


def estimate_occlusion_mask(image: GrayImage) -> FloatArray:
    """Return the probability that each cell of `image` is occluded. `image` has `FACE_SHAPE`, the mask `MASK_SHAPE`."""
    return compute_sigmoid(load_occlusion_model().compute_logits(extract_cell_features(image)))


def extract_cell_features(image: GrayImage) -> FloatArray:
    """Return, with shape (*MASK_SHAPE, feature_count), local statistics around each cell at two scales."""
    maps = _compute_feature_maps(image)
    coarse_maps = cv2.resize(maps[..., :_COARSE_MAP_COUNT], MASK_SHAPE[::-1], interpolation=cv2.INTER_AREA)
    return np.concatenate([maps, gaussian_blur(coarse_maps, 0.7), _POSITION_FEATURES], axis=None).take(
        _get_feature_indices()
    )


@cache
def _get_feature_indices() -> IndexArray:
    """Return where each cell's features are among the flattened maps, coarse maps and positions."""
    shapes = (*_MAP_SHAPE, _MAP_COUNT), (*MASK_SHAPE, _COARSE_MAP_COUNT), _POSITION_FEATURES.shape
    sizes = [prod(shape) for shape in shapes]
    fine, coarse, position = map(np.reshape, np.split(np.arange(sum(sizes)), np.cumsum(sizes[:2])), shapes, strict=True)
    near = sliding_window_view(np.pad(fine, ((2, 2), (2, 2), (0, 0)), "edge"), (6, 6), (0, 1))[::2, ::2]
    far = sliding_window_view(np.pad(coarse, ((4, 4), (4, 4), (0, 0)), "edge"), (9, 9), (0, 1))[..., ::2, ::2]
    return np.concatenate([near.reshape(*MASK_SHAPE, -1), far.reshape(*MASK_SHAPE, -1), position], axis=-1)


def _compute_feature_maps(image: GrayImage) -> FloatArray:
    """Return `_MAP_COUNT` maps of `_MAP_SHAPE` that do not depend on the exposure, each with a scale of about 1."""
    rows, columns = FACE_SHAPE
    center_brightness = float(image[rows // 6 : -rows // 6, columns // 5 : -columns // 5].mean())
    log_image = np.log(image * np.float32(1 / (center_brightness + 4)) + np.float32(0.25))
    smoothed = gaussian_blur(log_image, 0.7)
    x_gradient = cv2.Sobel(smoothed, -1, 1, 0, ksize=1)
    y_gradient = cv2.Sobel(smoothed, -1, 0, 1, ksize=1)
    magnitude = np.sqrt(x_gradient**2 + y_gradient**2) + np.float32(0.015)
    x_direction = x_gradient / magnitude
    y_direction = y_gradient / magnitude
    maps = [
        2 * log_image,
        np.log(magnitude) + 2.5,
        np.log(np.abs(log_image - smoothed) + np.float32(0.004)) + 4.2,
        2 * (x_direction**2 - y_direction**2),
        2 * x_direction,
        2 * y_direction,
        4 * x_direction * y_direction,
    ]
    return np.dstack([cv2.resize(values, _MAP_SHAPE[::-1], interpolation=cv2.INTER_AREA) for values in maps])
