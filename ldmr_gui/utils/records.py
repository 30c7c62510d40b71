"""Storing a `msgspec` record that holds arrays, as an `.npz` file: the arrays, and the other fields as JSON."""

import io
from pathlib import Path

import msgspec
import numpy as np

from ldmr_gui.utils.atomic_files import replace_file


def write_record(path: Path, record: msgspec.Struct, permissions: int | None = None) -> None:
    """Write `record` to `path` atomically, with its arrays in single precision."""
    arrays: dict[str, np.ndarray] = {}

    def store_array(array: np.ndarray) -> str:
        name = f"array_{len(arrays)}"
        arrays[name] = array.astype(np.float32)
        return name

    fields = np.frombuffer(msgspec.json.encode(record, enc_hook=store_array), np.uint8)
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, fields=fields, **arrays)
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, content.getvalue(), permissions)


def read_record[Record: msgspec.Struct](path: Path, record_type: type[Record]) -> Record:
    """Read a record of `record_type` that `write_record` wrote to `path`."""
    with np.load(path) as arrays:
        return msgspec.json.decode(arrays["fields"].tobytes(), type=record_type, dec_hook=lambda _, name: arrays[name])
