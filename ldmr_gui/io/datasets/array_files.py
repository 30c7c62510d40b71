"""Reading the arrays of a `.mat` or `.npz` file. Nothing is unpickled."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ldmr_gui.io.datasets.options import DATASET_SUFFIXES, format_shape
from ldmr_gui.utils.errors import InputError, describe_error

MAX_DATASET_BYTES = 2 * 1024**3  # of the file, and of its arrays after decompression
MAX_ARRAY_COUNT = 200
MAX_LISTED_ARRAYS = 12
_MAT_HEADER_BYTES = 128
_MAT_COMPRESSED_TYPE = 15
_SAVE_AS_V7 = "In MATLAB or Octave, run s = load('FILE.mat'); save('NEW.mat', '-struct', 's', '-v7'), and open NEW.mat."


@dataclass(frozen=True, eq=False)
class ArrayFile:
    """The arrays of a file by name, in stored order, without axes of length 1.

    A struct's field is named "struct.field". A cell array is an object array of arrays, unless it holds only scalars.
    """

    path: Path
    arrays: dict[str, NDArray[Any]]
    pickled_names: tuple[str, ...] = ()
    """The object arrays of an `.npz` file, which were not read."""

    @property
    def is_matlab(self) -> bool:
        return self.path.suffix.lower() == ".mat"

    def describe_contents(self) -> str:
        """Return one or two sentences that list the arrays with their shapes."""
        items = [
            f"{name} ({format_shape(array.shape) or 'scalar'}{' cells' if array.dtype == object else ''})"
            for name, array in list(self.arrays.items())[:MAX_LISTED_ARRAYS]
        ]
        if len(self.arrays) > MAX_LISTED_ARRAYS:
            items.append(f"{len(self.arrays) - MAX_LISTED_ARRAYS} more")
        description = f"It holds {', '.join(items) or 'no readable array'}."
        if self.pickled_names:
            description += (
                f" Pickled object arrays are never read, because that can run code: {', '.join(self.pickled_names)}."
                " Save them as numeric or string arrays."
            )
        return description


def read_array_file(path: Path) -> ArrayFile:
    """Read the arrays in `path`. Raise `InputError` if it is unreadable, damaged or above the limits."""
    suffix = path.suffix.lower()
    if suffix not in DATASET_SUFFIXES or not path.is_file():
        raise InputError(f"A dataset must be an existing .mat or .npz file, got {path}.")
    try:
        _check_byte_count(path, path.stat().st_size)
        with path.open("rb") as file:
            array_file = _read_mat(path, file) if suffix == ".mat" else _read_npz(path, file)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {describe_error(error)}.") from error
    except Exception as error:  # the parsers of NumPy, SciPy and zipfile share no exception class
        remedy = f" If it is in another MATLAB format, convert it. {_SAVE_AS_V7}" if suffix == ".mat" else ""
        raise InputError(
            f"{path.name} is damaged or is not a {suffix} file ({describe_error(error)[:120]}).{remedy}"
        ) from error
    if len(array_file.arrays) > MAX_ARRAY_COUNT:
        raise InputError(f"{path.name} holds {len(array_file.arrays):,} arrays, and the limit is {MAX_ARRAY_COUNT}.")
    return array_file


def _check_byte_count(path: Path, byte_count: int) -> None:
    if byte_count > MAX_DATASET_BYTES:
        raise InputError(
            f"{path.name} holds {byte_count / 1024**3:.1f} GB of data, and the limit is "
            f"{MAX_DATASET_BYTES / 1024**3:g} GB. Save the images as uint8, or save a subset."
        )


def _read_npz(path: Path, file: BinaryIO) -> ArrayFile:
    arrays = {}
    pickled_names = []
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        _check_byte_count(path, sum(member.file_size for member in members))
        for member in members:
            name = member.filename.removesuffix(".npy")
            try:
                with archive.open(member) as stream:
                    array = np.lib.format.read_array(stream, allow_pickle=False).squeeze()
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                pickled_names.append(name)
                continue
            if array.size:
                arrays[name] = np.strings.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array
    return ArrayFile(path, arrays, tuple(pickled_names))


def _read_mat(path: Path, file: BinaryIO) -> ArrayFile:
    from scipy.io import loadmat

    header = file.read(_MAT_HEADER_BYTES)
    if header.startswith((b"MATLAB 7.3", b"\x89HDF")):
        raise InputError(f"{path.name} is a MATLAB 7.3 (HDF5) file, which is not supported. {_SAVE_AS_V7}")
    if header[-2:] in (b"IM", b"MI"):
        _check_byte_count(path, sum(_iter_variable_sizes(file, "<" if header.endswith(b"IM") else ">")))
    file.seek(0)
    variables = {name: value for name, value in loadmat(file, spmatrix=False).items() if not name.startswith("__")}
    return ArrayFile(path, dict(item for name, value in variables.items() for item in _iter_fields(path, name, value)))


def _iter_variable_sizes(file: BinaryIO, byte_order: str) -> Iterator[int]:
    """Yield the decompressed size of each variable of a version 5 file, which the tag at its start declares."""
    while len(tag := file.read(8)) == 8:
        data_type, byte_count = struct.unpack(f"{byte_order}II", tag)
        end_offset = file.tell() + byte_count
        if data_type == _MAT_COMPRESSED_TYPE:
            inner_tag = zlib.decompressobj().decompress(file.read(min(byte_count, 4096)), 8)
            byte_count = struct.unpack(f"{byte_order}II", inner_tag)[1]
        yield byte_count
        file.seek(end_offset)


def _iter_fields(path: Path, name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield the variable `value`, or each field of it if it is a struct, a struct array or a cell array of structs."""
    array = _simplify_value(path, value)
    if array.dtype == object and array.size and array.flat[0].dtype.names:
        if any(cell.dtype != array.flat[0].dtype or cell.ndim for cell in array.flat):
            return
        array = np.stack(list(array.flat)).reshape(array.shape)
    if array.dtype.names:
        for field_name in array.dtype.names:
            yield from _iter_fields(path, f"{name}.{field_name}", array[field_name])
    elif array.size:
        yield name, array


def _simplify_value(path: Path, value: Any) -> NDArray[Any]:
    """Return a MATLAB value as a dense, squeezed array. A single cell is unwrapped, and scalar cells are merged."""
    if hasattr(value, "toarray"):
        _check_byte_count(path, prod(value.shape) * value.dtype.itemsize)
        value = value.toarray()
    array = np.asarray(value).squeeze()
    if array.dtype != object:
        return np.asarray(np.strings.rstrip(array)) if array.dtype.kind == "U" else array
    if not array.size or not isinstance(value, np.ndarray):
        return np.empty(0)
    cells = [_simplify_value(path, cell) for cell in array.flat]
    if len(cells) == 1:
        return cells[0]
    if all(not cell.ndim and cell.dtype.kind in "biufU" for cell in cells):
        return np.array(cells).reshape(array.shape)
    return np.fromiter(cells, object, len(cells)).reshape(array.shape)
