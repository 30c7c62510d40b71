"""Validation of class labels, which keep their type."""

from collections.abc import Hashable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.validation import check_iterable, describe_value

type Label = Any
"""A class label: a person's name in the application, and any sortable, hashable value in the estimator API."""


def is_unlabeled(label: Label) -> bool:
    """Return whether `label` is one of the markers of an unlabeled sample: None, -1, NaN or a blank string."""
    if isinstance(label, str):
        return not label.strip()
    return label is None or (isinstance(label, Real) and (label == -1 or label != label))


def parse_labels(y: Iterable[Label], sample_count: int, allow_unlabeled: bool = False) -> list[Label]:
    """Return `y`, of shape (sample_count,) or (sample_count, 1), as Python values with None for unlabeled samples."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if hasattr(y, "__array__"):
        y = np.asarray(y)
    check_iterable("y", y, "labels, one for each image")
    labels = [_parse_label(label, index, allow_unlabeled) for index, label in enumerate(y)]
    if len(labels) != sample_count or not labels:
        raise InputError(f"X and y must have the same nonzero length, got {sample_count} and {len(labels)}.")
    return labels


def _parse_label(label: Label, index: int, allow_unlabeled: bool) -> Label:
    if isinstance(label, np.ndarray | list) and np.size(label) == 1:
        label = np.ravel(label)[0]
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, tuple | complex) or not isinstance(label, Hashable):
        raise InputError(f"y[{index}] must be one label, such as an integer or a string, got {describe_value(label)}.")
    if is_unlabeled(label) or label == "-1":  # NumPy converts -1 when it is assigned to an array of strings
        if allow_unlabeled:
            return None
        raise InputError(
            f"y[{index}] must be a class label, got {label!r}, which marks an unlabeled sample. "
            "Remove the unlabeled samples, or use a graph such as SPLRR."
        )
    if isinstance(label, float) and not label.is_integer():
        raise InputError(f"y[{index}] must be a class label, got the continuous value {label!r}.")
    return label


def sort_classes(labels: Sequence[Label], y: object = None) -> NDArray[Any]:
    """Return the distinct `labels` other than None, sorted. They have the dtype of `y` if that is an array."""
    distinct_labels = set(labels) - {None}
    try:
        classes = sorted(distinct_labels)
    except TypeError:
        type_names = sorted({type(label).__name__ for label in distinct_labels})
        raise InputError(f"y must hold labels of one sortable type, got {' and '.join(type_names)}.") from None
    if isinstance(y, np.ndarray):
        return np.array(classes, y.dtype)
    return np.array(classes, None if all(type(label) in (str, int, float, bool) for label in classes) else object)
