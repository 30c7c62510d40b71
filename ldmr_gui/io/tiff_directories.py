"""The image file directories (IFDs) of a TIFF, a BigTIFF or an EXIF block.

Image ids depend on this module, so its result for a given file must not change. It never reads outside the content,
and it raises no error: it reports truncation, which each caller either tolerates or rejects.
"""

import struct
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ldmr_gui.io.containers import BIG_TIFF_SIGNATURES

SUBFILE_TYPE_TAG = 254
SUB_IFDS_TAG = 330

_TYPE_SIZES = {3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8}  # others have 1 byte


class TiffEntry(NamedTuple):
    """The directory entry at `offset`. `value_field` holds its values if they fit, and otherwise their offset."""

    offset: int
    tag: int
    field_type: int
    value_count: int
    value_field: bytes


class TiffDirectory(NamedTuple):
    """The IFD at `offset`. If it `is_truncated`, `entry_offsets` has only the entries that are complete."""

    offset: int
    entry_offsets: range
    is_truncated: bool
    next_offset: int | None
    """0 after the last IFD, and None if the content ends before this pointer does."""


class TiffReader:
    """Reads the IFDs in `content`. The values that it returns are views, which are writable if `content` is."""

    def __init__(self, content: bytes | memoryview) -> None:
        self._view = memoryview(content)
        self.byte_order = "<" if content[:2] == b"II" else ">"
        codes = ("Q", "Q", "HHQ8s") if content[:4] in BIG_TIFF_SIGNATURES else ("I", "H", "HHI4s")
        self.pointer_format, self.count_format, self.entry_format = (
            struct.Struct(self.byte_order + code) for code in codes
        )
        self.first_offset = self._read_integer(self.pointer_format, self.pointer_format.size) or 0
        self._pending_offsets = deque([self.first_offset])

    def iter_directories(self) -> Iterator[TiffDirectory]:
        """Yield the first IFD, then those passed to `enqueue_directories` meanwhile, in order and each only once."""
        visited_offsets = {0}
        while self._pending_offsets:
            offset = self._pending_offsets.popleft()
            if offset not in visited_offsets:
                visited_offsets.add(offset)
                yield self.read_directory(offset)

    def enqueue_directories(self, offsets: Iterable[int]) -> None:
        """Make `iter_directories` continue with the IFDs at `offsets`."""
        self._pending_offsets += offsets

    def read_directory(self, offset: int) -> TiffDirectory:
        """Return the IFD at `offset`, without reading its entries."""
        declared_count = self._read_integer(self.count_format, offset)
        if declared_count is None:
            return TiffDirectory(offset, range(0), True, None)
        start = offset + self.count_format.size
        entry_size = self.entry_format.size
        entry_count = min(declared_count, (len(self._view) - start) // entry_size)
        stop = start + entry_count * entry_size
        next_offset = self._read_integer(self.pointer_format, stop)
        return TiffDirectory(offset, range(start, stop, entry_size), entry_count < declared_count, next_offset)

    def read_entry(self, offset: int) -> TiffEntry:
        """Return the entry at `offset`, which is one of a directory's `entry_offsets`."""
        return TiffEntry(offset, *self.entry_format.unpack_from(self._view, offset))

    def get_value(self, entry: TiffEntry) -> memoryview:
        """Return the bytes of the values of `entry`, or no bytes if they extend beyond the content."""
        size = entry.value_count * _TYPE_SIZES.get(entry.field_type, 1)
        if size <= self.pointer_format.size:
            start = entry.offset + self.entry_format.size - self.pointer_format.size
        else:
            (start,) = self.pointer_format.unpack(entry.value_field)
        return self._view[start : start + size if start + size <= len(self._view) else 0]

    def _read_integer(self, integer_format: struct.Struct, offset: int) -> int | None:
        is_inside = offset + integer_format.size <= len(self._view)
        return integer_format.unpack_from(self._view, offset)[0] if is_inside else None
