"""Lossless removal of location tags from an image file: EXIF GPS, and the XMP and IPTC location fields.

Metadata blocks are found by signature and overwritten in place, so every offset in the container remains valid. This
applies to any container, and the previews and videos embedded in it. Only PNG, which compresses metadata, is rebuilt.
"""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress

from ldmr_gui.io.containers import (
    BIG_TIFF_SIGNATURES,
    PNG_SIGNATURE,
    RAW_TIFF_SIGNATURES,
    TIFF_SIGNATURES,
    iter_png_chunks,
)
from ldmr_gui.io.image_id import compute_image_id, is_file_id
from ldmr_gui.io.tiff_directories import TiffDirectory, TiffReader
from ldmr_gui.utils.errors import InputError

MAX_PNG_TEXT_BYTES = 64_000_000  # after decompression

_SEARCH_WINDOW_BYTES = 1 << 22  # a search holds the GIL
_TIFF_HEADER_SIZE = 8
_TIFF_POINTER_TYPES = (4, 9, 13, 16, 18)
_MAX_IFD_ENTRIES = 1000
_MAX_GPS_TAG = 31
_EXIF_IFD_TAG = 34665
_GPS_IFD_TAG = 34853
_IPTC_TAG = 33723
# Content location code and name, city, sublocation, province, country code and country name.
_IPTC_LOCATION_DATASETS = {(2, 26), (2, 27), (2, 90), (2, 92), (2, 95), (2, 100), (2, 101)}
# The signature of each block that JPEG splits into segments, and the number of header bytes that follow it.
_JPEG_SPLIT_BLOCKS = {b"http://ns.adobe.com/xmp/extension/\0": 40, b"Photoshop 3.0\0": 0}

_LOCATION_PROPERTY = (
    rb"(?!xmlns:)[\w.-]{1,64}:(?i:GPS\w*|Location\w*|Sublocation|City|State|ProvinceState|Country(?:Code|Name)?"
    rb"|WorldRegion|\w{0,32}(?:Latitude|Longt?itude|Altitude))"
)
_XMP_LOCATION_PATTERN = re.compile(
    rb"<(%b)(?:\s[^<>]*?)?(?:/>|>.*?(?:</\1\s*>|\Z))|(?<=\s)%b\s*=\s*(?:\"[^\"]*\"|'[^']*')"
    % (_LOCATION_PROPERTY, _LOCATION_PROPERTY),
    re.DOTALL,
)
_XMP_BODY_PATTERN = re.compile(rb":RDF(?:\s|>\s*<[\w.-]+:Description)[^\0]*?(?=:RDF\s*>|\0|\Z)")


def strip_location_tags(content: bytes) -> bytes:
    """Return the image file `content` without location tags. The image data and all other tags are unchanged.

    Raises `InputError` if a location tag overlaps the image data, as it can in a damaged file.
    """
    new_content = _strip_png(content) if content.startswith(PNG_SIGNATURE) else _strip_blocks(content)
    if new_content != content:
        image_id = compute_image_id(content)
        if not is_file_id(image_id) and compute_image_id(new_content) != image_id:
            raise InputError("its location tags cannot be removed without changing its image data")
    return new_content


def _strip_blocks(content: bytes) -> bytes:
    """Return `content`, at the same length, without the location tags of its uncompressed metadata blocks."""
    buffer = bytearray(content)
    if content.startswith(b"\xff\xd8"):
        _strip_split_jpeg_blocks(buffer)
    view = memoryview(buffer)
    if content.startswith(BIG_TIFF_SIGNATURES + RAW_TIFF_SIGNATURES):
        _TiffBlock(view).strip_location()
    for signature in TIFF_SIGNATURES:
        for offset in _iter_offsets(buffer, signature):
            is_gps_block = content[offset - 4 : offset] == b"CMT4"  # CR3 stores the GPS IFD as a block of its own
            _TiffBlock(view[offset : _find_tiff_end(content, offset)]).strip_location(is_gps_block)
    xmp_end = 0
    for offset in _iter_offsets(buffer, b":RDF"):
        if offset >= xmp_end and (body := _XMP_BODY_PATTERN.match(buffer, offset)):
            xmp_end = body.end()
            view[offset:xmp_end] = _XMP_LOCATION_PATTERN.sub(lambda match: b" " * len(match[0]), body[0])
    for offset in _iter_offsets(buffer, b"8BIM\x04\x04"):  # the Photoshop resource that holds IPTC
        name_length = int.from_bytes(view[offset + 6 : offset + 7])
        start = offset + 12 + name_length // 2 * 2
        _strip_iptc(view[start : start + int.from_bytes(view[start - 4 : start])])
    for offset in _iter_offsets(buffer, b"\xa9xyz"):  # the coordinates of a motion photo's video
        text_length = int.from_bytes(view[offset + 4 : offset + 6])
        if int.from_bytes(view[offset - 4 : offset]) == 12 + text_length and offset + 8 + text_length <= len(view):
            view[offset : offset + 8 + text_length] = b"free" + bytes(4 + text_length)
    return bytes(buffer)


def _iter_offsets(buffer: bytearray, signature: bytes) -> Iterator[int]:
    """Yield the offset of each occurrence of `signature` in `buffer`."""
    for start in range(0, len(buffer), _SEARCH_WINDOW_BYTES):
        offset = start - 1
        while (offset := buffer.find(signature, offset + 1, start + _SEARCH_WINDOW_BYTES + len(signature) - 1)) >= 0:
            yield offset


def _find_tiff_end(content: bytes, offset: int) -> int:
    """Return the end of the JPEG segment or WebP chunk whose EXIF starts at `offset`, or else of `content`."""
    if content[offset - 10 : offset - 8] == b"\xff\xe1":
        return offset - 8 + int.from_bytes(content[offset - 8 : offset - 6])
    if content[offset - 8 : offset - 4] == b"EXIF":
        return offset + int.from_bytes(content[offset - 4 : offset], "little")
    return len(content)


def _strip_split_jpeg_blocks(buffer: bytearray) -> None:
    """Strip the blocks that span several JPEG segments, by joining their parts and writing them back."""
    for signature, header_length in _JPEG_SPLIT_BLOCKS.items():
        parts = [
            memoryview(buffer)[
                offset + len(signature) + header_length : offset - 2 + int.from_bytes(buffer[offset - 2 : offset])
            ]
            for offset in _iter_offsets(buffer, signature)
            if buffer[offset - 4 : offset - 2] in (b"\xff\xe1", b"\xff\xed")
        ]
        if len(parts) > 1:
            remaining_bytes = memoryview(_strip_blocks(b"\0" + b"".join(parts)))[1:]  # the prefix prevents recursion
            for part in parts:
                part[:] = remaining_bytes[: len(part)]
                remaining_bytes = remaining_bytes[len(part) :]


def _strip_iptc(block: memoryview) -> None:
    """Remove the location datasets from the IPTC `block`, and pad it with zeros."""
    retained_bytes = bytearray()
    offset = 0
    while offset + 5 <= len(block) and block[offset] == 0x1C:
        length = int.from_bytes(block[offset + 3 : offset + 5])
        if length & 0x8000:  # the low bits give the size of an extended length field
            length = (length & 0x7FFF) + int.from_bytes(block[offset + 5 : offset + 5 + (length & 0x7FFF)])
        end = min(offset + 5 + length, len(block))
        if (block[offset + 1], block[offset + 2]) not in _IPTC_LOCATION_DATASETS:
            retained_bytes += block[offset:end]
        offset = end
    block[:offset] = retained_bytes.ljust(offset, b"\0")


class _TiffBlock:
    """A writable TIFF structure: a whole file, or an EXIF block. Data that only resembles one is left unchanged."""

    def __init__(self, view: memoryview) -> None:
        self._view = view
        self._reader = TiffReader(view)

    def strip_location(self, is_gps_block: bool = False) -> None:
        """Remove the GPS IFD and the IPTC location of every page. With `is_gps_block`, the first IFD is the GPS IFD."""
        if is_gps_block:
            self._erase_gps_ifd(self._reader.first_offset)
            return
        for directory in filter(_is_plausible_ifd, self._reader.iter_directories()):
            self._strip_ifd(directory)

    def _strip_ifd(self, directory: TiffDirectory) -> None:
        """Strip `directory`, and enqueue the IFDs that it links to."""
        reader = self._reader
        reader.enqueue_directories([directory.next_offset or 0])
        entry_count = len(directory.entry_offsets)
        entry_size = reader.entry_format.size
        for entry in map(reader.read_entry, reversed(directory.entry_offsets)):
            is_pointer = entry.field_type in _TIFF_POINTER_TYPES and entry.value_count == 1
            if entry.tag == _IPTC_TAG:
                _strip_iptc(reader.get_value(entry))
            elif entry.tag in (_EXIF_IFD_TAG, _GPS_IFD_TAG) and is_pointer:
                pointer = int.from_bytes(reader.get_value(entry), "little" if reader.byte_order == "<" else "big")
                if entry.tag == _EXIF_IFD_TAG:
                    reader.enqueue_directories([pointer])
                    continue
                self._erase_gps_ifd(pointer)
                ifd_tail = self._view[entry.offset : directory.entry_offsets.stop + reader.pointer_format.size]
                ifd_tail[:] = bytes(ifd_tail[entry_size:]) + bytes(entry_size)
                entry_count -= 1
                reader.count_format.pack_into(self._view, directory.offset, entry_count)

    def _erase_gps_ifd(self, ifd_offset: int) -> None:
        """Overwrite the entries and values of the GPS IFD at `ifd_offset` with zeros, unless it is another IFD."""
        directory = self._reader.read_directory(ifd_offset)
        if not _is_plausible_ifd(directory):
            return
        entries = map(self._reader.read_entry, directory.entry_offsets)
        gps_values = [self._reader.get_value(entry) for entry in entries if entry.tag <= _MAX_GPS_TAG]
        if 2 * len(gps_values) > len(directory.entry_offsets):
            for value in [*gps_values, self._view[ifd_offset : directory.entry_offsets.stop]]:
                value[:] = bytes(len(value))


def _is_plausible_ifd(directory: TiffDirectory) -> bool:
    return directory.offset >= _TIFF_HEADER_SIZE and 0 < len(directory.entry_offsets) <= _MAX_IFD_ENTRIES


def _strip_png(content: bytes) -> bytes:
    parts = [PNG_SIGNATURE]
    offset = len(PNG_SIGNATURE)
    for chunk_type, start, offset in iter_png_chunks(content):
        chunk = content[start:offset]
        if chunk_type not in (b"IDAT", b"fdAT"):
            body = chunk[8:-4]
            is_text = chunk_type in (b"tEXt", b"zTXt", b"iTXt")
            new_body = _strip_png_text(chunk_type, body) if is_text else _strip_blocks(body)
            if new_body is None:
                continue
            if new_body != body:
                checksum = zlib.crc32(chunk_type + new_body)
                chunk = len(new_body).to_bytes(4) + chunk_type + new_body + checksum.to_bytes(4)
        parts.append(chunk)
    return b"".join([*parts, _strip_blocks(content[offset:])])


def _strip_png_text(chunk_type: bytes, body: bytes) -> bytes | None:
    """Return the `body` of a text chunk without location tags, or None if the whole chunk must be removed."""
    keyword, _, text = body.partition(b"\0")
    if re.fullmatch(_LOCATION_PROPERTY, keyword):  # ImageMagick writes a chunk for each tag, such as exif:GPSLatitude
        return None
    is_compressed = chunk_type == b"zTXt" or (chunk_type == b"iTXt" and text.startswith(b"\1"))
    if chunk_type != b"tEXt":
        text = text[1:] if chunk_type == b"zTXt" else text[2:].split(b"\0", 2)[-1]
    header = body[: len(body) - len(text)]
    if is_compressed:
        try:
            text = zlib.decompressobj().decompress(text, MAX_PNG_TEXT_BYTES + 1)
        except zlib.error:
            return None
        if len(text) > MAX_PNG_TEXT_BYTES:
            raise InputError(f"its metadata is above the limit of {MAX_PNG_TEXT_BYTES // 10**6} MB")
    new_text = _strip_hex_profile(text) if keyword.startswith(b"Raw profile type") else _strip_blocks(text)
    if new_text == text:
        return body
    return header + (zlib.compress(new_text) if is_compressed else new_text)


def _strip_hex_profile(text: bytes) -> bytes:
    """Strip a block in ImageMagick's encoding: an empty line, the block's type, its length and hexadecimal lines."""
    *header_lines, hex_lines = text.split(b"\n", 3)
    with suppress(ValueError):
        block = bytes.fromhex(hex_lines.decode())
        new_block = bytearray(_strip_blocks(block))
        _strip_iptc(memoryview(new_block))
        if new_block != block:
            return b"\n".join([*header_lines, new_block.hex("\n", -36).encode(), b""])
    return text
