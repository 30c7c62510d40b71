"""A disk cache for data derived from model files. A damaged or read-only cache is not an error."""

import hashlib
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from ldmr_gui.utils.atomic_files import replace_file
from ldmr_gui.utils.paths import get_cache_directory

_CHECKSUM_SIZE = 4


def compute_model_key(model: bytes) -> str:
    """Return a short content hash of the serialized `model`."""
    return hashlib.sha256(model).hexdigest()[:16]


def get_cache_path(name: str) -> Path:
    return get_cache_directory() / "networks" / name


def read_cached_model(name: str) -> bytes | None:
    """Return the bytes cached under `name`, or None if they are absent or fail their checksum."""
    with suppress(OSError), get_cache_path(name).open("rb", buffering=0) as file:
        checksum = file.read(_CHECKSUM_SIZE)
        model = file.read()
        if model and checksum == _compute_checksum(model):
            return model
    return None


def write_cached_model(name: str, model: bytes) -> None:
    """Cache `model` under `name`, with a checksum. A write error is ignored."""
    with suppress(OSError):
        path = get_cache_path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, _compute_checksum(model) + model)


def _compute_checksum(model: bytes) -> bytes:
    return crc32(model).to_bytes(_CHECKSUM_SIZE)
