"""Inference of the size, the channels and the orientation of face images from their pixels."""

import re
from collections.abc import Sequence
from math import isqrt
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ldmr_gui.utils.array_types import FloatArray

MIN_SIDE = 6
MAX_ASPECT_RATIO = 3
SAMPLE_COUNT = 100  # images that inference reads
MAX_STRIDE_ROUGHNESS = 0.9  # the difference between adjacent lines, relative to that between diagonal neighbors
MAX_NEIGHBOR_ROUGHNESS = 0.8  # the same, relative to that between unrelated pixels
MIN_CHANNEL_CORRELATION = 0.6


def is_image_shape(shape: tuple[int, ...]) -> bool:
    """Return whether `shape` is plausible for one image, with or without a first or last axis of 3 channels."""
    if len(shape) == 3 and 3 in (shape[0], shape[2]):
        shape = shape[:2] if shape[2] == 3 else shape[1:]
    return len(shape) == 2 and min(shape) >= MIN_SIDE and max(shape) <= MAX_ASPECT_RATIO * min(shape)


def is_sample_shape(shape: tuple[int, ...]) -> bool:
    """Return whether `shape` is plausible for one image or for its flattened pixels."""
    return shape[0] >= MIN_SIDE**2 if len(shape) == 1 else is_image_shape(shape)


def select_samples(samples: Sequence[NDArray[Any]], max_count: int = SAMPLE_COUNT) -> list[FloatArray]:
    """Return up to `max_count` evenly spaced `samples`, each with zero mean and unit variance."""
    indices = np.unique(np.linspace(0, len(samples) - 1, max_count).astype(int))
    selected = [np.nan_to_num(samples[index].astype(np.float32), posinf=0, neginf=0) for index in indices]
    return [(sample - sample.mean()) / max(float(sample.std()), 1e-12) for sample in selected]


def measure_roughness(values: NDArray[Any], lag: int = 1, axis: int = -1) -> float:
    """Return the mean absolute difference between the `values` that are `lag` apart along `axis`."""
    values = np.moveaxis(values, axis, 0)
    differences: FloatArray = values[lag:].astype(np.float32) - values[:-lag]
    return float(abs(differences).mean())


def is_interleaved(rows: FloatArray) -> bool:
    """Return whether `rows`, of shape (sample_count, value_count), store each pixel's three channels together."""
    if rows.shape[1] % 3:
        return False
    steps = np.abs(np.diff(rows))
    steps = np.minimum(steps, steps.mean())  # the step at the end of a line may be large, and always in one phase
    step_by_phase = [float(steps[:, phase::3].mean()) for phase in range(3)]
    return measure_roughness(rows, 3) < measure_roughness(rows) or max(step_by_phase) > 1.5 * min(step_by_phase)


def is_planar(rows: FloatArray) -> bool:
    """Return whether `rows`, of shape (sample_count, value_count), store three color planes in sequence."""
    if rows.shape[1] % 3:
        return False
    red, green, blue = np.sign(np.diff(rows.reshape(len(rows), 3, -1))).swapaxes(0, 1)
    return min(_correlate(red, green), _correlate(green, blue)) > MIN_CHANNEL_CORRELATION


def is_column_major(rows: FloatArray, upright_images: Sequence[NDArray[Any]]) -> bool:
    """Return whether `rows`, of shape (sample_count, pixel_count), resemble `upright_images` flattened by columns."""
    mean_image = np.atleast_3d(np.mean(select_samples(upright_images), axis=0)).mean(2)
    mean_row = rows.mean(0)
    return _correlate(mean_row, mean_image.ravel("F")) > _correlate(mean_row, mean_image.ravel("C"))


def find_line_length(rows: FloatArray) -> int | None:
    """Return the length of the image lines in `rows`, of shape (sample_count, pixel_count), or None if there is none.

    At that lag a pixel meets its neighbor in the next line, so the roughness has its lowest local minimum.
    """
    unrelated_roughness = measure_roughness(np.random.default_rng(0).permuted(rows, axis=1))
    roughness_by_length = {}
    for length in {side for shape in list_image_shapes(rows.shape[1]) for side in shape}:
        shorter, roughness, longer = (measure_roughness(rows, length + offset) for offset in (-1, 0, 1))
        is_minimum = roughness < min(shorter, longer) and roughness < MAX_STRIDE_ROUGHNESS * (shorter + longer) / 2
        if is_minimum and roughness < MAX_NEIGHBOR_ROUGHNESS * unrelated_roughness:
            roughness_by_length[length] = roughness
    return min(roughness_by_length, key=roughness_by_length.__getitem__, default=None)


def has_image_structure(samples: Sequence[NDArray[Any]]) -> bool:
    """Return whether adjacent values of `samples` are similar, as pixels are and features are not."""
    rows = [sample.ravel() for sample in select_samples(samples, 10)]
    rng = np.random.default_rng(0)
    roughness = sum(min(measure_roughness(row), measure_roughness(row, 3)) for row in rows)
    return roughness < MAX_NEIGHBOR_ROUGHNESS * sum(measure_roughness(rng.permutation(row)) for row in rows)


def list_image_shapes(pixel_count: int) -> list[tuple[int, int]]:
    """Return the plausible portrait shapes of `pixel_count` pixels, the squarest first."""
    shapes = [(pixel_count // width, width) for width in range(isqrt(pixel_count), 0, -1) if not pixel_count % width]
    return [shape for shape in shapes if is_image_shape(shape)]


def find_size_in_name(file_name: str, value_count: int) -> tuple[int, int] | None:
    """Return two sides in `file_name`, in either order, that give `value_count` gray or color values."""
    for match in re.finditer(r"(?<!\d)(?=(\d{1,4})(?:[x×*_-]|by)(\d{1,4})(?!\d))", file_name, re.IGNORECASE):
        shape = int(match[1]), int(match[2])
        if is_image_shape(shape) and value_count in (shape[0] * shape[1], 3 * shape[0] * shape[1]):
            return shape
    return None


def measure_uprightness(images: Sequence[FloatArray]) -> float:
    """Return a score that is about 0.2 to 0.9 for upright faces, and its negative for transposed ones.

    It compares left-right and top-bottom symmetry. It uses the signs of differences, which lighting changes least.
    """
    gray_images = (image.mean(2) if image.ndim == 3 else image for image in images)
    faces = np.array([cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA) for image in gray_images])
    vertical_signs = np.sign(np.diff(faces, axis=1)).mean(0)
    horizontal_signs = np.sign(np.diff(faces, axis=2)).mean(0)
    details = [cv2.GaussianBlur(face, (0, 0), 0.6) - cv2.GaussianBlur(face, (0, 0), 1.2) for face in faces]
    detail_signs = np.sign(details).mean(0)
    gradient_score = _measure_symmetry(vertical_signs) - _measure_symmetry(horizontal_signs.T)
    return gradient_score + (_measure_symmetry(detail_signs) - _measure_symmetry(detail_signs.T)) / 2


def _measure_symmetry(image: FloatArray) -> float:
    """Return the highest correlation of `image` with its mirror image, about a vertical axis near the center."""
    parts = [image, *(part for offset in (1, 2, 3) for part in (image[:, offset:], image[:, :-offset]))]
    centered_parts = (part - part.mean(0) for part in parts)  # a horizontal structure alone is no evidence
    return max(_correlate(part, part[:, ::-1]) for part in centered_parts)


def _correlate(first: FloatArray, second: FloatArray) -> float:
    return float((first * second).sum() / max(float(np.linalg.norm(first) * np.linalg.norm(second)), 1e-12))
