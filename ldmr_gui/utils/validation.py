"""Checks of the public API's arguments. Each error names the parameter, its value and what is valid."""

import os
import reprlib
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from ldmr_gui.utils.errors import InputError

type PathLike = str | os.PathLike[str]


def describe_value(value: object) -> str:
    """Return a short, single-line representation of `value` for an error message."""
    if isinstance(value, np.ndarray):
        return f"a {value.dtype} array of shape {value.shape}"
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | Path | Real | tuple | list | None):
        return reprlib.Repr(maxlevel=1, maxstring=80, maxother=80).repr(value)
    return f"the class {value.__name__}" if isinstance(value, type) else f"a {type(value).__name__}"


def check_type(name: str, value: object, expected_type: Any, description: str) -> None:
    """Raise `InputError` unless `value` is an instance of `expected_type`, which `description` names."""
    if not isinstance(value, expected_type):
        raise InputError(f"{name} must be {description}, got {describe_value(value)}.")


def check_number(name: str, value: Any, low: float, high: float, is_integer: bool = False) -> None:
    """Raise `InputError` unless `value` is a number in [`low`, `high`]."""
    check_type(name, value, Integral if is_integer else Real, "an integer" if is_integer else "a number")
    if not low <= value <= high:
        raise InputError(f"{name} must lie between {low:g} and {high:g}, got {value}.")


def to_path(name: str, value: PathLike) -> Path:
    """Return `value` as a `Path`. Raise `InputError` if it is not a path."""
    check_type(name, value, str | os.PathLike, "a str or a Path")
    if not os.fspath(value) or "\0" in os.fspath(value):
        raise InputError(f"{name} must be a non-empty path without null characters, got {value!r}.")
    return Path(value)


def check_iterable(name: str, values: object, description: str) -> None:
    """Raise `InputError` unless `values` is iterable. A string and a mapping do not count."""
    is_scalar_array = isinstance(values, np.ndarray) and not values.ndim
    if isinstance(values, str | bytes | Mapping) or is_scalar_array or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a sequence of {description}, got {describe_value(values)}.")


def to_list[Item](name: str, values: Iterable[Item], item_type: type[Item]) -> list[Item]:
    """Return `values` as a list. Raise `InputError` unless each is an instance of `item_type`."""
    check_iterable(name, values, f"{item_type.__name__} objects")
    items = list(values)
    for index, item in enumerate(items):
        if not isinstance(item, item_type):
            raise InputError(f"{name}[{index}] must be a {item_type.__name__}, got {describe_value(item)}.")
    return items
