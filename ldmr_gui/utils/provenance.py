"""The record of what produced an exported file."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import PurePath, PureWindowsPath
from typing import Any

PROVENANCE_KEY = "ldmr-gui provenance"
"""Labels the JSON record in the formats that store it as a comment or under a free key."""
UNKNOWN_VERSION = "unknown"
"""The version of a result from a saved demo that predates this record. Its models are empty."""


@cache
def get_package_version() -> str:
    return version("ldmr-gui")


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """The version, seed, parameters and models of a result. Serializing it reduces absolute paths to their names."""

    version: str = field(default_factory=get_package_version)
    seed: int | None = None
    """None if the result involves no random sampling."""
    parameters: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The value of every parameter, by method name."""
    models: Mapping[str, str] = field(default_factory=dict)
    """The result of `Models.get_identifiers`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The other inputs, such as the dataset, the occluder or the threshold."""

    def to_json(self) -> str:
        """Return the record as one line of ASCII JSON that is safe inside a LaTeX, HTML or XML comment."""
        text = _format_json(vars(self))
        for character in "<>&^":
            text = text.replace(character, f"\\u{ord(character):04x}")
        return text.replace("--", "-\\u002d")

    def create_csv_columns(self, parameters: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return the columns of one CSV row. `parameters` is that row's, and defaults to those of the only method."""
        if parameters is None:
            parameters = next(iter(self.parameters.values())) if len(self.parameters) == 1 else self.parameters
        return {
            "version": self.version,
            "seed": self.seed,
            "parameters": _format_json(parameters),
            "models": _format_json(self.models),
        }

    def append_csv_columns(self, rows: Iterable[Sequence[object]]) -> Iterator[Sequence[object]]:
        """Yield `rows`, of which the first is the header, with the record in additional columns on the right."""
        columns = self.create_csv_columns() | {"settings": _format_json(self.settings)}
        for index, row in enumerate(rows):
            yield [*row, *(columns.values() if index else columns)]


def strip_directory(path: str | PurePath) -> str:
    """Return the last component of an absolute POSIX or Windows `path`, and any other text unchanged."""
    windows_path = PureWindowsPath(path)  # parses both separators
    return windows_path.name if windows_path.root and windows_path.name else str(path)


def _format_json(value: Any) -> str:
    return json.dumps(_strip_directories(value), default=str)


def _strip_directories(value: Any) -> Any:
    match value:
        case str() | PurePath():
            return strip_directory(value)
        case Mapping():
            return {key: _strip_directories(item) for key, item in value.items()}
        case list() | tuple():
            return [_strip_directories(item) for item in value]
    return value
