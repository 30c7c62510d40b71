"""The options that override the inferred layout of a dataset. This module imports no NumPy."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path

from ldmr_gui.utils.errors import InputError

DATASET_SUFFIXES = (".mat", ".npz")
PIXEL_ORDERS = ("rows", "columns")


@dataclass(frozen=True, kw_only=True)
class DatasetOptions:
    """The layout of a dataset. A field that is None is inferred."""

    shape: tuple[int, int] | None = None
    """The rows and columns of each upright image."""
    pixel_order: str | None = None
    """ "rows" for row-major pixels, or "columns" for column-major ones, which transposes a stack's images."""
    images: str | None = None
    """The array to enroll. If it is set, only `test_images` selects a test set."""
    labels: str | None = None
    test_images: str | None = None
    """The array to test on, or a vector of indices into `images`."""
    test_labels: str | None = None
    people: int | None = None
    """For a set without labels: the length of the person axis, or the number of equal, consecutive groups."""


@dataclass(frozen=True)
class DatasetSource:
    """A dataset's file and layout."""

    path: Path
    options: DatasetOptions = DatasetOptions()


type OptionNames = Mapping[str, str]
"""How messages spell each field of `DatasetOptions`: as a keyword, a command-line option or a control's label."""

KEYWORD_NAMES: OptionNames = {option.name: f"{option.name}=" for option in fields(DatasetOptions)}


def is_dataset_file(path: Path) -> bool:
    """Return whether `path` has the suffix of a dataset, and is not a directory."""
    return path.suffix.lower() in DATASET_SUFFIXES and not path.is_dir()


def parse_shape(name: str, text: str) -> tuple[int, int]:
    """Parse `text`, such as "32x32", which is the value of the option `name`."""
    match = re.fullmatch(r"\s*([1-9]\d{0,4})\s*[x×]\s*([1-9]\d{0,4})\s*", text, re.IGNORECASE)
    if not match:
        raise InputError(f"{name} must be ROWSxCOLUMNS, such as 32x32, got {text!r}.")
    return int(match[1]), int(match[2])


def format_shape(shape: tuple[int, ...]) -> str:
    """Return `shape` as text, such as "400x1024"."""
    return "x".join(map(str, shape))
