"""Locating the image data in a file without decoding it: the compressed pixels and the parameters that define them.

Image ids hash the output of these parsers, so the output for a given file must never change. A parser raises
`ValueError`, `LookupError` or `struct.error` for a malformed container.
"""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from ldmr_gui.io.containers import (
    BIG_TIFF_SIGNATURES,
    JPEG_APP0_MARKER,
    JPEG_SCAN_MARKER,
    PNG_SIGNATURE,
    RAW_TIFF_SIGNATURES,
    RW2_SIGNATURE,
    TIFF_SIGNATURES,
    iter_jpeg_segments,
    iter_png_chunks,
)
from ldmr_gui.io.heif_boxes import iter_boxes
from ldmr_gui.io.tiff_directories import SUB_IFDS_TAG, SUBFILE_TYPE_TAG, TiffReader

SIGNATURE_SIZE = 16
MAX_RECORD_COUNT = 1_000_000  # bounds the strips and tags of a TIFF, and the extents of a HEIF file

type DataParts = Iterator[bytes | memoryview]

_JPEG_SEARCH_SIZE = 1 << 20  # a longer search would hold the GIL and block the GUI thread
_PNG_CHUNK_TYPES = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT")
_WEBP_CHUNK_TYPES = (b"VP8 ", b"VP8L", b"ALPH", b"ANMF")
_HEIF_ITEM_TYPES = (b"hvc1", b"av01", b"avc1", b"vvc1", b"jpeg", b"j2k1", b"unci", b"grid", b"iovl")
_HEIF_BRANDS = (b"hei", b"hev", b"mif", b"msf", b"avi")  # the first three letters
_TIFF_INTEGER_CODES = {1: "B", 3: "H", 4: "I", 7: "B", 13: "I", 16: "Q", 18: "Q"}  # by field type
# Width, height, bits per sample, compression, photometric interpretation, predictor, color map and JPEG tables.
_TIFF_PARAMETER_TAGS = (256, 257, 258, 259, 262, 317, 320, 347)
_TIFF_RANGE_TAGS = ((273, 279), (324, 325))  # the offsets and sizes of strips, and of tiles
_MIN_RAW_FILE_SIZE = 1 << 20  # bytes; a smaller TIFF may consist mostly of metadata
_MAX_RAW_SIZE_RATIO = 64  # of the file to its image data
_RAF_SENSOR_RANGE_OFFSET = 100  # the header holds the offset and size of the sensor data here
_RW2_DATA_OFFSET_TAG = 280
_TIFF_TAGS = {SUBFILE_TYPE_TAG, SUB_IFDS_TAG, _RW2_DATA_OFFSET_TAG, *_TIFF_PARAMETER_TAGS, *sum(_TIFF_RANGE_TAGS, ())}


def find_container_parser(header: bytes) -> Callable[[bytes], DataParts] | None:
    """Return the parser for a file whose first `SIGNATURE_SIZE` bytes are `header`, or None if there is none."""
    if header.startswith(b"\xff\xd8\xff"):
        return _iter_jpeg_data
    if header.startswith(PNG_SIGNATURE):
        return _iter_png_data
    if header.startswith((b"GIF87a", b"GIF89a")):
        return _iter_gif_data
    if header.startswith(b"RIFF") and header[8:12] == b"WEBP":
        return _iter_webp_data
    if header.startswith(TIFF_SIGNATURES + BIG_TIFF_SIGNATURES + RAW_TIFF_SIGNATURES):
        return partial(_iter_raw_data, _iter_tiff_data)
    if header.startswith(b"FUJIFILMCCD-RAW"):
        return partial(_iter_raw_data, _iter_raf_data)
    if header[4:12] == b"ftypcrx ":
        return partial(_iter_raw_data, _iter_cr3_data)
    if header[4:8] == b"ftyp" and header[8:11] in _HEIF_BRANDS:
        return _iter_heif_data
    return None


def _get_range(data: bytes | memoryview, offset: int, size: int) -> memoryview:
    if size < 0 or offset + size > len(data):
        raise ValueError(f"offset {offset} and size {size} must lie within {len(data)} bytes")
    return memoryview(data)[offset : offset + size]


def _iter_jpeg_data(data: bytes) -> DataParts:
    """Yield the segments other than APPn and COM, then the scans up to the EOI marker, which may be missing."""
    for marker, segment_start, segment_end in iter_jpeg_segments(data):
        if marker == JPEG_SCAN_MARKER:
            for start in range(segment_start, len(data), _JPEG_SEARCH_SIZE):
                end = data.find(b"\xff\xd9", start, start + _JPEG_SEARCH_SIZE + 1)
                yield memoryview(data)[start : end if end >= 0 else start + _JPEG_SEARCH_SIZE]
                if end >= 0:
                    break
            return
        if marker < JPEG_APP0_MARKER:
            yield data[segment_start:segment_end]
    raise ValueError("the JPEG has no scan")


def _iter_png_data(data: bytes) -> DataParts:
    has_pixels = False
    end = len(PNG_SIGNATURE)
    for chunk_type, start, end in iter_png_chunks(data):
        body = _get_range(data, start + 8, end - start - 12)
        if chunk_type in _PNG_CHUNK_TYPES:
            yield body
        has_pixels |= chunk_type == b"IDAT"
    if not has_pixels or (end < len(data) and data[end + 4 : end + 8] != b"IEND"):
        raise ValueError("a PNG must have an IDAT chunk, and only valid chunks before IEND")


def _iter_gif_data(data: bytes) -> DataParts:
    """Yield the screen descriptor, the color tables, and the blocks other than comments and application data."""

    def get_color_table_size(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    offset = 13 + get_color_table_size(data[10])
    yield data[6:offset]
    while data[offset] != 0x3B:  # trailer
        start = offset
        if data[start] not in b"\x21\x2c":
            raise ValueError(f"a GIF block must be an extension or an image, got {data[start]:#x}")
        offset += 2 if data[start] == 0x21 else 11 + get_color_table_size(data[start + 9])
        while data[offset]:
            offset += 1 + data[offset]
        offset += 1
        if data[start : start + 2] not in (b"\x21\xfe", b"\x21\xff"):
            yield memoryview(data)[start:offset]


def _iter_webp_data(data: bytes) -> DataParts:
    offset = 12
    has_pixels = False
    while offset < 8 + int.from_bytes(data[4:8], "little"):
        chunk_type, size = struct.unpack_from("<4sI", data, offset)
        if chunk_type in _WEBP_CHUNK_TYPES:
            has_pixels = True
            yield _get_range(data, offset + 8, size)
        offset += 8 + size + size % 2
    if not has_pixels:
        raise ValueError("the WebP has no image chunk")


def _iter_tiff_data(data: bytes) -> DataParts:
    """Yield the parameters and the strips or tiles of every image that is not marked as a thumbnail."""
    has_pixels = False
    for tags in _iter_tiff_directories(data):
        if data.startswith(RW2_SIGNATURE):  # RW2 states no valid size; its sensor data ends the file
            (offset,) = tags[_RW2_DATA_OFFSET_TAG]
            yield _get_range(data, offset, len(data) - offset)
            return
        for offsets_tag, sizes_tag in _TIFF_RANGE_TAGS:
            if offsets_tag in tags and not tags.get(SUBFILE_TYPE_TAG, [0])[0] & 1:
                if not any(tags[sizes_tag]):
                    raise ValueError(f"TIFF tag {sizes_tag} must hold a positive size")
                has_pixels = True
                yield repr([tags.get(tag) for tag in _TIFF_PARAMETER_TAGS]).encode()
                for offset, size in zip(tags[offsets_tag], tags[sizes_tag], strict=True):
                    yield _get_range(data, offset, size)
    if not has_pixels:
        raise ValueError("the TIFF has no full-resolution image")


def _iter_tiff_directories(data: bytes) -> Iterator[dict[int, tuple[int, ...]]]:
    """Yield the values of `_TIFF_TAGS` in each IFD and sub-IFD of a TIFF or BigTIFF."""
    reader = TiffReader(data)
    record_count = 0
    for directory in reader.iter_directories():
        if directory.is_truncated:
            raise ValueError(f"the IFD at offset {directory.offset} must lie within {len(data)} bytes")
        tags = {}
        for entry in map(reader.read_entry, directory.entry_offsets):
            record_count += 1 + (entry.value_count if entry.tag in _TIFF_TAGS else 0)
            if record_count > MAX_RECORD_COUNT:
                raise ValueError(f"a TIFF must have at most {MAX_RECORD_COUNT} tags and values")
            if entry.tag in _TIFF_TAGS and entry.field_type in _TIFF_INTEGER_CODES:
                value_format = f"{reader.byte_order}{entry.value_count}{_TIFF_INTEGER_CODES[entry.field_type]}"
                tags[entry.tag] = struct.unpack(value_format, reader.get_value(entry))
        yield tags
        if directory.next_offset is None:  # checked last, because the parser of RW2 stops at the first IFD's tags
            raise ValueError(f"the IFD at offset {directory.offset} must end with a pointer")
        reader.enqueue_directories([*tags.get(SUB_IFDS_TAG, ()), directory.next_offset])


def _iter_raf_data(data: bytes) -> DataParts:
    yield _get_range(data, *struct.unpack_from(">II", data, _RAF_SENSOR_RANGE_OFFSET))


def _iter_cr3_data(data: bytes) -> DataParts:
    yield from (body for box_type, body in iter_boxes(memoryview(data)) if box_type == b"mdat")


def _iter_raw_data(parse_container: Callable[[bytes], DataParts], data: bytes) -> DataParts:
    """Yield `parse_container(data)`, and raise `ValueError` if that is too small to include the sensor data.

    Vendors also store it in private structures, and the placeholder or header that remains may be in every file.
    """
    total_size = 0
    for part in parse_container(data):
        total_size += len(part)
        yield part
    min_size = len(data) // _MAX_RAW_SIZE_RATIO if len(data) > _MIN_RAW_FILE_SIZE else 1
    if total_size < min_size:
        raise ValueError(f"the image data must have at least {min_size} bytes, got {total_size}")


def _iter_heif_data(data: bytes) -> DataParts:
    """Yield the image items of a HEIF or AVIF file, and the frame sizes of any sequence."""
    file_boxes = dict(iter_boxes(memoryview(data)))
    boxes = dict(iter_boxes(file_boxes[b"meta"][4:]))
    image_item_ids = set()
    for _, entry in iter_boxes(boxes[b"iinf"][8 if boxes[b"iinf"][0] else 6 :]):
        item_id, item_type = struct.unpack_from(">4xI2x4s" if entry[0] > 2 else ">4xH2x4s", entry)
        if item_type in _HEIF_ITEM_TYPES:
            image_item_ids.add(item_id)
    extents = [*islice(_iter_heif_extents(boxes[b"iloc"]), MAX_RECORD_COUNT)]
    image_extents = sorted((extent for extent in extents if extent[0] in image_item_ids), key=lambda extent: extent[0])
    if not image_extents or len(extents) == MAX_RECORD_COUNT:
        raise ValueError(f"a HEIF file must have an image item and fewer than {MAX_RECORD_COUNT} extents")
    # The primary item is page 1, so selecting another one must change the id.
    if primary_index := sorted(image_item_ids).index(int.from_bytes(boxes[b"pitm"][4:])):
        yield primary_index.to_bytes(4)
    for _, is_inline, offset, size in image_extents:
        source = boxes[b"idat"] if is_inline else data
        yield _get_range(source, offset, size or len(source) - offset)
    if b"moov" in file_boxes:
        box = file_boxes[b"moov"]
        for box_type in b"trak", b"mdia", b"minf", b"stbl", b"stsz":
            box = dict(iter_boxes(box))[box_type]
        yield box


def _iter_heif_extents(location_box: memoryview) -> Iterator[tuple[int, bool, int, int]]:
    """Yield (item id, whether the data is in the `idat` box, offset, size) for each extent in an `iloc` box."""
    position = 6

    def read_integer(size: int) -> int:
        nonlocal position
        position += size
        return int.from_bytes(_get_range(location_box, position - size, size))

    version = location_box[0]
    offset_size, length_size = divmod(location_box[4], 16)
    base_offset_size, index_size = divmod(location_box[5], 16)
    id_size = 4 if version > 1 else 2
    for _ in range(read_integer(id_size)):
        item_id = read_integer(id_size)
        is_inline = read_integer(2 if version else 0) & 15 == 1
        read_integer(2)  # data reference index
        base_offset = read_integer(base_offset_size)
        for _ in range(read_integer(2)):
            read_integer(index_size if version else 0)
            yield item_id, is_inline, base_offset + read_integer(offset_size), read_integer(length_size)
