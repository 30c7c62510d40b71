"""The image files that this process has seen, and the image ids that replace their file ids in older manifests.

What is recorded here depends only on a file's content, so all galleries and threads share it.
"""

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ldmr_gui.face_analysis.extraction import read_image_id
from ldmr_gui.gallery.cache import get_file_stamp
from ldmr_gui.io.image_id import compute_stream_file_id, is_file_id
from ldmr_gui.io.images import read_header, validate_image_file
from ldmr_gui.utils.errors import InputError


class KnownFile(NamedTuple):
    """The image id of a file, valid while the file has `stamp`."""

    stamp: str
    image_id: str

    @property
    def size(self) -> str:
        """The size in bytes, formatted as in a file id."""
        return self.stamp.partition(" ")[0]


class IdUpgrade(NamedTuple):
    """The image id and EXIF orientation of the file that has a given file id."""

    image_id: str
    orientation: int


_files_by_path: dict[Path, KnownFile] = {}
_paths_by_size: dict[str, set[Path]] = {}
_upgrades_by_file_id: dict[str, IdUpgrade] = {}


def record_file(path: Path, stamp: str, image_id: str) -> None:
    """Record that `path` had `image_id` at `stamp`, the result of `get_file_stamp`."""
    file = KnownFile(stamp, image_id)
    _files_by_path[path] = file
    _paths_by_size.setdefault(file.size, set()).add(path)


def get_cached_image_id(path: Path) -> str:
    """Return the `Face.image_id` of the file at `path`, rereading the file only if its stamp has changed."""
    stamp = get_file_stamp(path)
    file = _files_by_path.get(path)
    if file and file.stamp == stamp:
        return file.image_id
    image_id = read_image_id(path)
    record_file(path, stamp, image_id)
    return image_id


def read_image_ids(paths: Iterable[Path]) -> dict[Path, str]:
    """Return the image id of each readable image among `paths`. Other files, such as videos, are not hashed."""
    image_ids = {}
    for path in paths:
        with suppress(OSError, InputError):
            if path not in _files_by_path:
                validate_image_file(path)
            image_ids[path] = get_cached_image_id(path)
    return image_ids


def read_display_geometry(path: Path, page: int = 1) -> tuple[int, tuple[int, int]]:
    """Return the EXIF orientation and upright (height, width) of `page`; those of one pixel if it is unreadable."""
    try:
        header = read_header(path, page)
    except InputError:  # the caller reports the error when it reads the pixels
        return 1, (1, 1)
    return header.orientation, header.shape


def group_file_ids_by_size(image_ids: Iterable[str]) -> dict[str, list[str]]:
    """Return the file ids among `image_ids`, by the file size with which they start."""
    file_ids_by_size: dict[str, list[str]] = {}
    for file_id in filter(is_file_id, image_ids):
        file_ids_by_size.setdefault(file_id.partition("-")[0], []).append(file_id)
    return file_ids_by_size


def record_files_of_sizes(paths: Iterable[Path], sizes: Container[str]) -> None:
    """Record the readable files among `paths` whose size is in `sizes`. Other files are not read."""
    for path in paths:
        with suppress(OSError):
            if str(path.stat().st_size) in sizes:
                get_cached_image_id(path)


def find_id_upgrades(file_ids_by_size: Mapping[str, Iterable[str]]) -> dict[str, IdUpgrade]:
    """Return the upgrade of each file id that belongs to a recorded file. Only files of those sizes are hashed."""
    upgrades: dict[str, IdUpgrade] = {}
    for size, file_ids in file_ids_by_size.items():
        for path in tuple(_paths_by_size.get(size, ())):
            find_file_upgrade(path, file_ids_by_size)
        upgrades |= {file_id: _upgrades_by_file_id[file_id] for file_id in file_ids if file_id in _upgrades_by_file_id}
    return upgrades


def find_file_upgrade(path: Path, sizes: Container[str]) -> dict[str, IdUpgrade]:
    """Return the upgrade of the recorded file `path`, by file id. It is empty unless the file's size is in `sizes`."""
    file = _files_by_path.get(path) if sizes else None
    if file and file.size in sizes and not is_file_id(file.image_id):
        with suppress(OSError, InputError):
            return _read_file_upgrade(path, file)
    return {}


@lru_cache(1 << 17)  # a full gallery and its photos
def _read_file_upgrade(path: Path, file: KnownFile) -> dict[str, IdUpgrade]:
    with path.open("rb") as stream:
        file_id = compute_stream_file_id(stream)
    upgrade = IdUpgrade(file.image_id, read_header(path).orientation)
    if get_file_stamp(path) != file.stamp:  # `file.image_id` may belong to another image
        return {}
    _upgrades_by_file_id[file_id] = upgrade
    return {file_id: upgrade}
