"""The ways in which an array of a dataset holds labels, or holds samples that match them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldmr_gui.io.datasets.pixel_layout import is_image_shape, is_sample_shape, measure_roughness

type SampleList = Sequence[NDArray[Any]]
"""Images or flattened images, as views of the file's arrays."""


class LabeledSamples(NamedTuple):
    """The samples of one array, with their labels of shape (sample_count,)."""

    images_name: str
    samples: SampleList
    labels: NDArray[Any]
    labels_name: str | None = None
    """None if the labels come from the structure of the image array."""
    has_class_indices: bool = False
    """True if `labels` are positions, from 0, and not values from the file."""


def decode_labels(array: NDArray[Any]) -> NDArray[Any] | None:
    """Return the labels in a vector of integers or strings, with -1 for NaN, or in a one-hot matrix. Otherwise None."""
    if array.ndim == 1 and array.dtype.kind == "U":
        return array
    if array.dtype.kind not in "biuf":
        return None
    if array.ndim == 1:
        values = np.nan_to_num(array.astype(np.float64), nan=-1, posinf=0.5, neginf=0.5)
        return values.astype(np.int64) if (values == values.round()).all() and abs(values).max() < 2**53 else None
    if array.ndim == 2 and array.max() == 1 and ((array == 1) | (array == array.min())).all():
        for class_axis in (1, 0):
            if ((array == 1).sum(class_axis) == 1).all():
                return array.argmax(class_axis)
    return None


def list_samples(array: NDArray[Any], sample_count: int) -> SampleList | None:
    """Return the `sample_count` samples in a matrix, a stack or a cell array, or None if it holds no such samples."""
    if array.dtype == object:
        cells = list(array.ravel("F"))
        if len(cells) == sample_count and all(map(_is_sample, cells)):
            return cells
        samples = [sample for group in _list_cell_groups(array) for sample in group]
        return samples if len(samples) == sample_count else None
    if array.dtype.kind not in "biuf" or array.ndim < 2:
        return None
    stacks = [np.moveaxis(array, axis, 0) for axis, length in enumerate(array.shape) if length == sample_count]
    stacks = [stack for stack in stacks if is_sample_shape(stack.shape[1:])]
    if len(stacks) > 1:  # consecutive samples differ more than adjacent pixels
        stacks.sort(key=lambda stack: -measure_roughness(stack[:50], axis=0))
    return list(stacks[0]) if stacks else None


def group_by_cell(name: str, array: NDArray[Any]) -> LabeledSamples | None:
    """Return the samples of a cell array that has one cell for each person, or None if `array` is not one."""
    if array.dtype != object or array.ndim != 1 or all(map(_is_sample, array)):
        return None
    return _label_groups(name, _list_cell_groups(array))


def group_by_count(name: str, array: NDArray[Any], person_count: int) -> list[LabeledSamples]:
    """Return each reading of `array` as `person_count` people: by an axis of that length, or in consecutive groups."""
    groupings: list[list[SampleList]] = []
    for axis in (axis for axis, length in enumerate(array.shape) if length == person_count and array.ndim > 1):
        person_arrays = np.moveaxis(array, axis, 0)
        if array.dtype == object:
            groupings.append([list(filter(_is_sample, cells.ravel())) for cells in person_arrays])
        elif array.ndim > 2:
            groupings.append([_split_group(person_array) for person_array in person_arrays])
    if not any(any(groups) for groups in groupings):
        for sample_count in sorted({array.size} if array.dtype == object else set(array.shape)):
            samples = None if sample_count % person_count else list_samples(array, sample_count)
            if samples:
                size = sample_count // person_count
                groupings.append([list(samples[start : start + size]) for start in range(0, sample_count, size)])
    return [labeled for groups in groupings if (labeled := _label_groups(name, groups))]


def split_label_column(name: str, array: NDArray[Any]) -> LabeledSamples | None:
    """Return the samples of a matrix whose first or last row or column holds labels, in one run for each person."""
    if array.ndim != 2 or array.dtype.kind not in "iuf":
        return None
    for matrix in array, array.T:
        for column, rows in (matrix[:, -1], matrix[:, :-1]), (matrix[:, 0], matrix[:, 1:]):
            labels = decode_labels(column)
            if labels is not None and is_sample_shape(rows.shape[1:]):
                run_count = 1 + np.count_nonzero(np.diff(labels))
                if 2 <= run_count == len(np.unique(labels)) <= len(labels) / 2:
                    return LabeledSamples(name, list(rows), labels)
    return None


def _is_sample(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "biuf" and is_sample_shape(array.shape)


def _label_groups(name: str, groups: Sequence[SampleList]) -> LabeledSamples | None:
    if sum(map(bool, groups)) < 2:
        return None
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return LabeledSamples(name, [sample for group in groups for sample in group], labels, has_class_indices=True)


def _list_cell_groups(array: NDArray[Any]) -> list[SampleList]:
    """Return the samples in each cell, or no groups if a cell that is not empty holds none."""
    cells = list(array.ravel("F"))
    groups = [_split_group(cell) for cell in cells]
    return groups if all(group or not cell.size for cell, group in zip(cells, groups, strict=True)) else []


def _split_group(array: NDArray[Any]) -> SampleList:
    """Return the samples of one person: a cell array, a stack, a matrix of flattened images, or a single sample."""
    if array.dtype == object:
        return list(filter(_is_sample, array.ravel("F")))
    if array.dtype.kind not in "biuf" or not array.ndim:
        return []
    if array.ndim == 1 or (array.ndim == 2 and is_image_shape(array.shape)):
        return [array] if _is_sample(array) else []
    axes = [int(np.argmin(array.shape))] if array.ndim == 2 else [array.ndim - 1, 0]
    stacks = [np.moveaxis(array, axis, 0) for axis in axes]
    stacks = [stack for stack in stacks if is_sample_shape(stack.shape[1:])]
    return list(max(stacks, key=lambda stack: measure_roughness(stack, axis=0))) if stacks else []
