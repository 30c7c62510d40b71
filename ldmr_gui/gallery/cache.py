"""The on-disk cache of extracted faces and their features, which makes reopening a gallery fast.

Each gallery has one SQLite file in the user's cache directory. A corrupt, locked or read-only file only causes
recomputation.
"""

import hashlib
import json
import logging
import os
import sqlite3
from ast import literal_eval
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec
import numpy as np

from ldmr_gui.detection.framing import ImageShape
from ldmr_gui.face_analysis.extraction import PreparedImage
from ldmr_gui.gallery.drives import find_mount_point, has_content, is_deleted
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face, FeatureExtractor
from ldmr_gui.imaging.pages import create_page_id, remove_page_suffix
from ldmr_gui.utils.paths import get_cache_directory

PREPARATION_VERSION = 13  # increment whenever the same file would give different faces or features, as after a refit
MAX_CACHE_BYTES = 4 * 1024**3

_CACHE_ERRORS = (OSError, sqlite3.Error, ValueError)  # undecodable text in the file raises ValueError

log = logging.getLogger(__name__)

_deletion_counts: Counter[Path] = Counter()
"""The number of calls of `evict_directory` for each cache file. A scan that began before one must not save."""

type CacheKey = tuple[str, str]
"""(image_id, kind), where `kind` names the cached value and the parameters that it depends on."""
type PreparedImages = dict[tuple[CacheKey, str, str], PreparedImage]
"""Images by (key, path, person)."""


def _get_cache_directory() -> Path:
    return get_cache_directory() / "faces"


def clear_cache() -> int:
    """Delete the face cache of every gallery, and return the number of bytes freed."""
    files = list(_get_cache_directory().glob("*.sqlite*"))
    byte_count = sum(file.stat().st_size for file in files)
    for file in files:
        file.unlink(missing_ok=True)
    return byte_count


def delete_cache(directory: Path) -> None:
    """Delete the face cache of `directory`, if it has one."""
    with suppress(OSError):
        _get_database_path(directory).unlink()


def delete_orphaned_caches() -> None:
    """Delete the caches of directories that were deleted, renamed or moved, so that no face data outlives them.

    The cache of a directory that may be on an unplugged drive is kept.
    """
    for file in _get_cache_directory().glob("*.sqlite"):
        with suppress(*_CACHE_ERRORS):
            with closing(sqlite3.connect(file, timeout=0)) as database:
                directory = _read_path_table(database, "place")
                mount_point = _read_path_table(database, "mount_point")
            if not directory or is_deleted(directory, mount_point):
                file.unlink()


def has_cached_content(directory: Path) -> bool:
    """Return whether the face cache of `directory` shows that the directory once had content."""
    database_path = _get_database_path(directory)
    if database_path.exists():
        with suppress(*_CACHE_ERRORS), closing(sqlite3.connect(database_path, timeout=2)) as database:
            return bool(_read_path_table(database, "mount_point") or database.execute("SELECT 1 FROM known").fetchone())
    return False


def _read_path_table(database: sqlite3.Connection, table_name: str) -> Path | None:
    """Return the path in the one-cell table `table_name`, or None if there is no such table."""
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table_name,)).fetchone():
        return None
    row = database.execute(f"SELECT * FROM {table_name}").fetchone()
    return Path(os.fsdecode(bytes(row[0]))) if row else None


def evict_images(gallery_directory: Path, removed_paths: Set[Path]) -> None:
    """Delete the cache entries of `removed_paths`, which are files or directories in `gallery_directory`."""
    _delete_entries(_get_database_path(gallery_directory), removed_paths)


def evict_from_all_caches(paths: Set[Path] = frozenset(), image_ids: Set[str] = frozenset()) -> None:
    """Delete from every cache the entries of `image_ids`, and of the images at or below `paths`."""
    for database_path in _get_cache_directory().glob("*.sqlite"):
        _delete_entries(database_path, {*paths, *map(Path.resolve, paths)}, image_ids)


def evict_directory(directory: Path) -> None:
    """Delete the cache of `directory`, and the entries of its images in other caches."""
    _deletion_counts[_get_database_path(directory)] += 1
    delete_cache(directory)
    evict_from_all_caches({directory})


def _delete_entries(database_path: Path, paths: Set[Path], image_ids: Set[str] = frozenset()) -> None:
    """Delete the entries of `image_ids` and of the images at or below `paths`; on an error, the whole cache file."""
    if not database_path.exists():
        return
    try:
        with closing(_connect_database(database_path)) as database, database:
            evicted_ids = set(map(remove_page_suffix, image_ids))
            if paths:
                for image_id, kind in database.execute("SELECT content, kind FROM known WHERE kind LIKE 'file %'"):
                    path = Path(literal_eval(kind.split(" ", 4)[-1]))
                    if path in paths or not paths.isdisjoint(path.parents):
                        evicted_ids.add(image_id)
            database.executemany("DELETE FROM known WHERE content = ?", [(image_id,) for image_id in evicted_ids])
    except (*_CACHE_ERRORS, SyntaxError, TypeError):
        with suppress(OSError):
            database_path.unlink()


def _get_database_path(directory: Path) -> Path:
    return _get_cache_directory() / f"{hashlib.sha256(os.fsencode(directory.resolve())).hexdigest()[:32]}.sqlite"


def get_file_stamp(path: Path) -> str:
    """Return the size and timestamps of `path` as a string that changes whenever its content may have changed."""
    try:
        status = os.stat(path)  # noqa: PTH116 (faster)
    except OSError:
        return "unreadable"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class ImageFileInfo(NamedTuple):
    """The id, upright (height, width) and EXIF orientation of an image file."""

    path: Path
    image_id: str
    shape: ImageShape
    orientation: int


@dataclass
class ScanResults:
    """The objects that the latest scan decoded from a cache, which the next scan reuses for unchanged files.

    A scan replaces these fields and never modifies their values, since caches share them.
    """

    headers: Mapping[Path, tuple[str, CacheKey, ImageFileInfo]] = field(default_factory=dict)
    """The stamp, cache key and header of each file."""
    images: PreparedImages = field(default_factory=dict)
    """Reusing their faces preserves the features computed for them."""
    extractors: Sequence[FeatureExtractor] = ()
    extracted_faces: Set[Face] = frozenset()
    """The faces that have the features of all `extractors` in `FEATURE_CACHE`."""


class FaceCache:
    """The key-value cache of one gallery or photo directory.

    The constructor loads all `values` from disk, or copies them from a `previous_cache` of the same `directory`.
    `save_changes` writes the modified entries.
    """

    def __init__(self, directory: Path, previous_cache: FaceCache | None = None) -> None:
        self._database_path = _get_database_path(directory)
        self._directory = directory.resolve()
        self._deletion_count = _deletion_counts[self._database_path]
        self._dirty_keys: list[CacheKey] = []
        self.values: dict[CacheKey, bytes] = {}
        self.scan_results: ScanResults = ScanResults()
        if previous_cache and previous_cache._database_path == self._database_path and self._database_path.exists():
            self.values = previous_cache.values.copy()
            self.scan_results = replace(previous_cache.scan_results)
            return
        with self._open_database() as database:
            corrupt_rows = []
            for row_id, image_id, kind, value, checksum in database.execute("SELECT rowid, * FROM known"):
                if checksum is not None and checksum == _compute_checksum(image_id, kind, value):
                    self.values[image_id, kind] = value
                else:
                    corrupt_rows.append((row_id,))
            database.executemany("DELETE FROM known WHERE rowid = ?", corrupt_rows)
            self._database_path.touch()

    def put_value(self, key: CacheKey, value: bytes) -> None:
        """Store `value` in memory, and mark `key` for the next `save_changes`."""
        self.values[key] = value
        self._dirty_keys.append(key)

    def save_changes(self, stale_keys: Collection[CacheKey] = ()) -> None:
        """Write the modified entries, and delete those of `stale_keys`.

        Nothing is deleted while the directory is missing or empty, because its drive may be unplugged.
        """
        dirty_keys = self._dirty_keys
        self._dirty_keys = []
        if stale_keys and not has_content(self._directory):
            stale_keys = []
        if not (stale_keys or dirty_keys) or self._deletion_count != _deletion_counts[self._database_path]:
            return
        with self._open_database() as database:
            rows = ((*key, self.values[key], _compute_checksum(*key, self.values[key])) for key in dirty_keys)
            database.executemany("INSERT OR REPLACE INTO known VALUES (?, ?, ?, ?)", rows)
            database.executemany("DELETE FROM known WHERE content = ? AND kind = ?", stale_keys)
        for key in stale_keys:
            del self.values[key]
        with suppress(OSError):
            _evict_oldest_caches()

    @contextmanager
    def _open_database(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection inside a transaction; an empty in-memory database if the file cannot be opened.

        `_CACHE_ERRORS` raised by the body are suppressed, and cause the file to be deleted.
        """
        try:
            _get_cache_directory().mkdir(parents=True, exist_ok=True, mode=0o700)
            database = _connect_database(self._database_path)
        except _CACHE_ERRORS as error:
            self._discard_database(error)
            database = _connect_database(":memory:")
        try:
            with closing(database), database:
                self._record_location(database)
                yield database
        except _CACHE_ERRORS as error:
            self._discard_database(error)

    def _record_location(self, database: sqlite3.Connection) -> None:
        """Store the directory's path and, once the directory has content, its mount point."""
        database.execute("CREATE TABLE IF NOT EXISTS place AS SELECT ? AS folder", (os.fsencode(self._directory),))
        if has_content(self._directory):
            mount_point = os.fsencode(find_mount_point(self._directory))
            database.execute("CREATE TABLE IF NOT EXISTS mount_point AS SELECT ? AS path", (mount_point,))

    def _discard_database(self, error: Exception) -> None:
        log.info("The face cache %s is not usable: %s", self._database_path, error)
        with suppress(OSError):
            self._database_path.unlink()


def serialize_faces(faces: Sequence[Face]) -> bytes:
    """Encode `faces` as a line of JSON headers, followed by the raw gray and chroma planes of each face."""
    headers = [
        [
            [*vars(face.crop).values()],
            [[point.real, point.imag] for point in face.landmarks],
            face.gray.shape,
            face.chroma is None,
            face.page,
            face.orientation,
        ]
        for face in faces
    ]
    planes = (plane.tobytes() for face in faces for plane in (face.gray, face.chroma) if plane is not None)
    return b"".join([json.dumps(headers).encode(), b"\n", *planes])


def deserialize_faces(data: bytes, path: Path, image_id: str, person: str = "") -> tuple[Face, ...]:
    """Decode the output of `serialize_faces`. The pixel arrays are read-only views of `data`."""
    offset = data.index(b"\n") + 1
    faces = []

    def read_plane(*shape: int) -> np.ndarray:
        nonlocal offset
        pixels = np.ndarray(shape, np.uint8, data, offset)
        offset += pixels.size
        return pixels

    for crop, points, (height, width), is_gray, page, orientation in msgspec.json.decode(data[:offset]):
        gray = read_plane(height, width)
        chroma = None if is_gray else read_plane(height // 2, width // 2, 2)
        landmarks = tuple(complex(*point) for point in points)
        faces.append(
            Face(gray, chroma, Crop(*crop), landmarks, path, create_page_id(image_id, page), person, orientation)
        )
    return tuple(faces)


def _connect_database(file: Path | str) -> sqlite3.Connection:
    """Open `file`, and reset its entries if its version is not `PREPARATION_VERSION`."""
    database = sqlite3.connect(file, timeout=2)
    try:
        database.executescript(
            "PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL; PRAGMA secure_delete = ON; PRAGMA synchronous = OFF"
        )
        if database.execute("PRAGMA user_version").fetchone()[0] != PREPARATION_VERSION:
            database.executescript(
                "DROP TABLE IF EXISTS faces; DROP TABLE IF EXISTS known;"
                "CREATE TABLE known (content, kind, value, checksum, PRIMARY KEY (content, kind));"
                f"PRAGMA user_version = {PREPARATION_VERSION}"
            )
    except _CACHE_ERRORS:
        database.close()
        raise
    return database


def _compute_checksum(image_id: object, kind: object, value: object) -> int | None:
    """Return the CRC-32 of a row, or None if `value` is not bytes. SQLite does not detect corruption in a value."""
    return crc32(value, crc32(ascii((image_id, kind)).encode())) if isinstance(value, bytes) else None


def _evict_oldest_caches() -> None:
    """Delete the least recently used cache files until the rest fit in `MAX_CACHE_BYTES`."""
    remaining_bytes = MAX_CACHE_BYTES
    for file in sorted(_get_cache_directory().glob("*.sqlite"), key=lambda file: -file.stat().st_mtime):
        remaining_bytes -= file.stat().st_size
        if remaining_bytes < 0:
            file.unlink()
