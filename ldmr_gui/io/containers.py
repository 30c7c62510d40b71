"""File signatures, JPEG segments and PNG chunks. Image ids depend on them, so no result for a given file may change."""

import re
from collections.abc import Iterator

TIFF_SIGNATURES = (b"II*\0", b"MM\0*")
BIG_TIFF_SIGNATURES = (b"II+\0", b"MM\0+")
RW2_SIGNATURE = b"IIU\0"
RAW_TIFF_SIGNATURES = (b"IIRO", b"IIRS", b"MMOR", RW2_SIGNATURE)  # ORF and RW2
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
JPEG_SCAN_MARKER = 0xDA
JPEG_APP0_MARKER = 0xE0  # this and all higher markers introduce metadata

_JPEG_MARKER_PATTERN = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # the markers that have a length field


def iter_jpeg_segments(content: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield (marker, start, end) of each segment, up to and including the first scan's header. Garbage is skipped."""
    end = 2
    while match := _JPEG_MARKER_PATTERN.search(content, end):
        marker = match[0][1]
        end = match.end() + max(2, int.from_bytes(content[match.end() : match.end() + 2]))
        yield marker, match.start(), end
        if marker == JPEG_SCAN_MARKER:
            return


def iter_png_chunks(content: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Yield (type, start, end) of each chunk before IEND or an invalid type. In a truncated file, `end` is too large.

    The chunk's data is `content[start + 8 : end - 4]`.
    """
    start = len(PNG_SIGNATURE)
    while (chunk_type := content[start + 4 : start + 8]).isalpha() and chunk_type != b"IEND":
        end = start + 12 + int.from_bytes(content[start : start + 4])
        yield chunk_type, start, end
        start = end
