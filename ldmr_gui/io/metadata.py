"""Lenient parsing and removal of image metadata. Unlike image viewers, Pillow rejects a file for one malformed tag."""

import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ldmr_gui.io.containers import (
    JPEG_APP0_MARKER,
    JPEG_SCAN_MARKER,
    TIFF_SIGNATURES,
    iter_jpeg_segments,
    iter_png_chunks,
)
from ldmr_gui.io.tiff_directories import TiffReader

ORIENTATION_TAG = 274
HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1", b"avif")

# The tags that are needed to decode a TIFF, or that identify a thumbnail or a RAW file.
_REQUIRED_TIFF_TAGS = {
    *(254, 256, 257, 258, 259, 262, 266, 273, ORIENTATION_TAG, 277, 278, 279, 284, 292, 293),
    *(317, 320, 322, 323, 324, 325, 330, 338, 339, 347, *range(512, 522), 529, 530, 531, 532, 50706),
}


def get_orientation(info: dict[Any, Any]) -> int:
    """Return the EXIF orientation, from 1 to 8, in Pillow's `Image.info`. The default is 1."""
    exif = info.get("exif")
    hex_profile = info.get("Raw profile type exif")  # ImageMagick's encoding of EXIF in a PNG
    if exif is None and hex_profile:
        with suppress(ValueError):
            exif = bytes.fromhex("".join(hex_profile.split("\n")[3:]))
    if isinstance(exif, bytes):
        while exif.startswith(b"Exif\0\0"):
            exif = exif[6:]
        for tag, value in iter_tiff_tags(exif + bytes(2)):  # a truncated block may end with a SHORT, unpadded
            if tag == ORIENTATION_TAG:
                return value if 1 <= value <= 8 else 1
    orientation_match = re.search(rb'tiff:Orientation(?:="|>)([1-8])', get_xmp_packet(info))
    return int(orientation_match[1]) if orientation_match else 1


def get_xmp_packet(info: dict[Any, Any]) -> bytes:
    """Return the XMP packet in Pillow's `Image.info`, or empty bytes."""
    packet = info.get("xmp") or info.get("XML:com.adobe.xmp")
    if isinstance(packet, str):
        return packet.encode()
    return packet if isinstance(packet, bytes) else b""


def iter_tiff_tags(content: bytes) -> Iterator[tuple[int, int]]:
    """Yield (tag, value) for each entry of the first IFD, stopping where `content` is truncated.

    The value is meaningful only for an entry that holds a single integer.
    """
    reader = TiffReader(content)
    for directory in reader.iter_directories():
        for entry in map(reader.read_entry, directory.entry_offsets):
            format_code = {1: "B", 3: "H", 8: "h"}.get(entry.field_type, "I")
            yield entry.tag, struct.unpack_from(reader.byte_order + format_code, entry.value_field)[0]


def can_strip_metadata(header: bytes) -> bool:
    """Return whether `strip_metadata` supports the file that starts with `header`."""
    return header.startswith((b"\xff\xd8", b"\x89PNG", *TIFF_SIGNATURES)) or (
        header[4:8] == b"ftyp" and header[8:12] in HEIF_BRANDS
    )


def strip_metadata(content: bytes) -> tuple[bytes, dict[str, bytes]]:
    """Return the file `content` without optional metadata, and the removed EXIF and XMP as in `Image.info`."""
    if content.startswith(b"\xff\xd8"):
        return _strip_jpeg_metadata(content)
    if content.startswith(b"\x89PNG"):
        return _strip_png_metadata(content)
    if content.startswith(TIFF_SIGNATURES):
        return _strip_tiff_metadata(content), {}
    # AVIF and HEIF store the orientation outside EXIF, and their decoders skip an item of unknown type.
    return re.sub(rb"(infe\x02.{7})Exif", rb"\1skip", content, count=1, flags=re.DOTALL), {}


def _strip_jpeg_metadata(content: bytes) -> tuple[bytes, dict[str, bytes]]:
    retained_parts = [content[:2]]
    offset = 2
    info: dict[str, bytes] = {}
    for marker, start, end in iter_jpeg_segments(content):
        if marker == JPEG_SCAN_MARKER:
            break
        offset = end
        body = content[start + 4 : end]
        if marker < JPEG_APP0_MARKER or (body.startswith(b"Adobe") and len(body) >= 12):  # APP14 has the color space
            retained_parts.append(content[start:end])
        elif body.startswith(b"Exif\0\0"):
            info.setdefault("exif", body)
        elif body.startswith(b"http://ns.adobe.com/xap/1.0/\0"):
            info["xmp"] = body.partition(b"\0")[2]
    return b"".join([*retained_parts, content[offset:]]), info


def _strip_png_metadata(content: bytes) -> tuple[bytes, dict[str, bytes]]:
    retained_parts = [content[:8]]
    info: dict[str, bytes] = {}
    for chunk_type, start, end in iter_png_chunks(content):
        chunk = content[start:end]
        body = chunk[8:-4]
        if chunk_type in (b"IHDR", b"PLTE", b"IDAT") or (
            chunk_type == b"tRNS" and chunk[-4:] == zlib.crc32(chunk_type + body).to_bytes(4)
        ):
            retained_parts.append(chunk)
        elif chunk_type == b"eXIf":
            info["exif"] = body
        elif chunk_type == b"iTXt" and body.startswith(b"XML:com.adobe.xmp\0\0"):
            info["xmp"] = body[body.find(b"<") :]
    return b"".join(retained_parts), info


def _strip_tiff_metadata(content: bytes) -> bytes:
    """Remove the optional tags by rewriting the first IFD in place, so that all offsets remain valid."""
    reader = TiffReader(content)
    directory = next(reader.iter_directories(), None)
    if not directory or not directory.entry_offsets:
        return content
    retained_entries = [
        content[entry.offset : entry.offset + reader.entry_format.size]
        for entry in map(reader.read_entry, directory.entry_offsets)
        if entry.tag in _REQUIRED_TIFF_TAGS
    ]
    ifd = b"".join([reader.count_format.pack(len(retained_entries)), *retained_entries, reader.pointer_format.pack(0)])
    return content[: directory.offset] + ifd + content[directory.offset + len(ifd) :]
