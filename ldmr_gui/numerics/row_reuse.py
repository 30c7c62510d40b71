"""Incremental updates of arrays that have one row per item."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class RowMapping:
    """Maps each of `keys` to its row in the arrays that were computed for `previous_keys`."""

    def __init__(self, keys: Sequence[Hashable], previous_keys: Sequence[Hashable]) -> None:
        index_by_key = dict(zip(previous_keys, range(len(previous_keys)), strict=True))
        self.previous_indices = np.array([index_by_key.get(key, -1) for key in keys], np.intp)
        """Shape (len(keys),): -1 for a key that is not in `previous_keys`."""
        self.new_indices: list[int] = np.flatnonzero(self.previous_indices < 0).tolist()
        """The indices of the keys whose rows must be computed."""

    def merge_items[Item](self, previous_items: Sequence[Item], new_items: Sequence[Item]) -> list[Item]:
        """Return a list with one item per key. `new_items` has one item for each of `new_indices`."""
        remaining_items = iter(new_items)
        return [
            next(remaining_items) if index < 0 else previous_items[index] for index in self.previous_indices.tolist()
        ]

    def merge_rows(self, previous_rows: NDArray[Any], new_rows: NDArray[Any], axis: int = 0) -> NDArray[Any]:
        """Return an array with one row per key along `axis`. `new_rows` has one row for each of `new_indices`."""
        rows = previous_rows.take(self.previous_indices, axis)
        if self.new_indices:
            rows.swapaxes(0, axis)[self.new_indices] = new_rows.swapaxes(0, axis)
        return rows
