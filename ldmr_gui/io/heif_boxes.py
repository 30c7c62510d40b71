"""Parsing the boxes of an ISO base media file, such as a HEIC."""

import struct
from collections.abc import Iterator

# Keyed by (is_transposed, is_x_mirrored, is_y_mirrored), with the transposition applied first.
_ORIENTATIONS = {
    (False, False, False): 1,
    (False, True, False): 2,
    (False, True, True): 3,
    (False, False, True): 4,
    (True, False, False): 5,
    (True, True, False): 6,
    (True, True, True): 7,
    (True, False, True): 8,
}


def iter_boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the type and body of each ISO base media box in `data`, up to any trailer that is not a box."""
    offset = 0
    while offset + 8 <= len(data):
        size, box_type = struct.unpack_from(">I4s", data, offset)
        header_size = 16 if size == 1 else 8
        size = struct.unpack_from(">Q", data, offset + 8)[0] if size == 1 else size or len(data) - offset
        if not header_size <= size <= len(data) - offset:
            return
        yield box_type, data[offset + header_size : offset + size]
        offset += size


def read_heif_orientation(content: bytes) -> int:
    """Return the EXIF orientation that is equivalent to the primary image's `irot` and `imir` properties.

    Decoders apply these properties and ignore the EXIF tag, which may disagree. The default is 1.
    """
    is_transposed = is_x_mirrored = is_y_mirrored = False
    try:
        for box_type, body in _iter_primary_properties(content):
            if box_type == b"irot":
                for _ in range(body[0] & 3):  # counterclockwise quarter turns
                    is_transposed = not is_transposed
                    is_x_mirrored, is_y_mirrored = is_y_mirrored, not is_x_mirrored
            elif box_type == b"imir" and body[0] & 1:
                is_x_mirrored = not is_x_mirrored
            elif box_type == b"imir":
                is_y_mirrored = not is_y_mirrored
    except LookupError, struct.error:
        return 1
    return _ORIENTATIONS[is_transposed, is_x_mirrored, is_y_mirrored]


def _iter_primary_properties(content: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the property boxes of the primary item, in their order of application."""
    meta_boxes = dict(iter_boxes(dict(iter_boxes(memoryview(content)))[b"meta"][4:]))
    primary_item_id = int.from_bytes(meta_boxes[b"pitm"][4:])
    property_boxes = dict(iter_boxes(meta_boxes[b"iprp"]))
    properties = list(iter_boxes(property_boxes[b"ipco"]))
    associations = property_boxes[b"ipma"]
    entry_header = struct.Struct(">IB" if associations[0] else ">HB")
    index_size, index_mask = (2, 0x7FFF) if associations[3] & 1 else (1, 0x7F)
    offset = 8
    while offset < len(associations):
        item_id, association_count = entry_header.unpack_from(associations, offset)
        start = offset + entry_header.size
        offset = start + association_count * index_size
        if item_id == primary_item_id:
            for position in range(start, offset, index_size):
                if property_index := int.from_bytes(associations[position : position + index_size]) & index_mask:
                    yield properties[property_index - 1]
