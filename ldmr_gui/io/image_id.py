"""Image ids, which depend on a file's image data and not on its path or metadata. Manifests store them."""

import hashlib
import io
import re
import struct
from contextlib import suppress

from ldmr_gui.io.image_data import SIGNATURE_SIZE, find_container_parser

_DIGEST_LENGTH = 24
_FILE_ID_PATTERN = re.compile(rf"\d+-[0-9a-f]{{{_DIGEST_LENGTH}}}")


def compute_image_id(data: bytes) -> str:
    """Return the image id of the file content `data`."""
    return compute_stream_image_id(io.BytesIO(data))


def compute_stream_image_id(stream: io.BufferedIOBase) -> str:
    """Return a prefix of the SHA-256 of the image data in `stream`, or the file id if no image data can be located."""
    parse_container = find_container_parser(stream.read(SIGNATURE_SIZE))
    stream.seek(0)
    if parse_container:
        data = stream.read()
        digest = hashlib.sha256()
        remaining_size = 2 * len(data)  # bounds the work for a file whose ranges overlap
        with suppress(ValueError, LookupError, struct.error):
            for part in parse_container(data):
                remaining_size -= len(part)
                if remaining_size < 0:
                    break
                digest.update(part)
            else:
                return digest.hexdigest()[:_DIGEST_LENGTH]
        stream.seek(0)
    return compute_stream_file_id(stream)


def compute_file_id(data: bytes) -> str:
    """Return the file id of `data`. It is also the image id of pixels that have no file."""
    return compute_stream_file_id(io.BytesIO(data))


def compute_stream_file_id(stream: io.BufferedIOBase) -> str:
    """Return the size of `stream` in bytes and a prefix of its SHA-256. Manifest formats 1 and 2 used only this id."""
    digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return f"{stream.seek(0, io.SEEK_END)}-{digest[:_DIGEST_LENGTH]}"


def is_file_id(image_id: str) -> bool:
    """Return whether `image_id` hashes a whole file, including its metadata."""
    return bool(_FILE_ID_PATTERN.fullmatch(image_id))
