"""Atomic file writes: no file is left partially written, and `create_file` never overwrites one.

A file has its final permissions before it has any content, and they are never wider than those of the file it replaces.
"""

import csv
import io
import itertools
import os
import re
import stat
import sys
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from ldmr_gui.utils.file_retry import retry_while_in_use

ABANDONED_FILE_AGE_SECONDS = 600  # a more recent temporary file may belong to a running process
_TEMPORARY_NAME_PATTERN = re.compile(r"\.[0-9a-f]{32}\.part")


@contextmanager
def _write_temporary_file(
    directory: Path, content: bytes, permissions: int | None, replaced_path: Path | None = None
) -> Iterator[Path]:
    """Write `content` to a hidden file in `directory`, and yield its path. Galleries ignore one left by a crash."""
    _delete_abandoned_files(directory)
    temporary_path = directory / f".{uuid.uuid4().hex}.part"
    mode = 0o666 if permissions is None else permissions
    try:
        with open(temporary_path, "xb", opener=partial(os.open, mode=0o600 if replaced_path else mode)) as file:
            if replaced_path:
                _inherit_permissions(temporary_path, replaced_path, mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield temporary_path
    finally:
        temporary_path.unlink(missing_ok=True)


@cache
def _delete_abandoned_files(directory: Path) -> None:
    """Delete the temporary files that killed processes left in `directory`. Each directory is listed only once."""
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if _TEMPORARY_NAME_PATTERN.fullmatch(entry.name):
                with suppress(OSError):
                    if time.time() - entry.stat().st_mtime > ABANDONED_FILE_AGE_SECONDS:
                        Path(entry).unlink()


def _inherit_permissions(path: Path, replaced_path: Path, max_mode: int) -> None:
    """Give `path` the group and mode of `replaced_path`, limited to `max_mode`."""
    if sys.platform != "win32":
        with suppress(OSError):  # the user may not be a member of the group
            os.chown(path, -1, replaced_path.stat().st_gid)
        with suppress(OSError):  # FAT file systems have no permissions
            path.chmod(max_mode & _compute_copy_mode(replaced_path, path.parent, path.stat().st_gid))


def replace_file(path: Path, content: bytes, permissions: int | None = None) -> None:
    """Write `content` to `path` atomically, overwriting it. For the user's images, call `create_file` instead.

    An existing file keeps its group and mode, limited to `permissions`. A new one has `permissions`, less the umask.
    """
    with _write_temporary_file(path.parent, content, permissions, path if path.exists() else None) as temporary_path:
        retry_while_in_use(temporary_path.replace, path)


def create_file(path: Path, content: bytes, permissions: int | None = None) -> Path:
    """Write `content` to `path`, or to "name (2)" and so on if `path` exists. Return the path that was written."""
    with _write_temporary_file(path.parent, content, permissions) as temporary_path:
        return move_file(temporary_path, path)


def get_copy_permissions(path: Path, output_directory: Path | None = None) -> int | None:
    """Return the mode for a copy of `path` in `output_directory`, or None if `path` does not exist.

    The owner can always read and write the copy. Other users get no access that the mode of `path`, or of one of its
    ancestor directories, denies them. With `output_directory` None, the mode is safe in any directory.
    """
    try:
        return _compute_copy_mode(path, output_directory, _predict_group_id(output_directory))
    except FileNotFoundError:
        return None


def restrict_permissions(path: Path, output_directory: Path) -> None:
    """Remove the permissions of `path` that would admit more users after a move to `output_directory`."""
    with suppress(OSError):  # only the owner can change a mode, and FAT file systems have none
        status = path.lstat()
        denied_bits = status.st_mode & _compute_denied_bits(path, output_directory, status.st_gid)
        if denied_bits and not stat.S_ISLNK(status.st_mode):
            path.chmod(stat.S_IMODE(status.st_mode) & ~denied_bits)


def _predict_group_id(directory: Path | None) -> int | None:
    """Return the group that a new file in `directory` gets, or None if it is unknown."""
    if directory is None or sys.platform == "win32":
        return None
    status = directory.stat()
    return status.st_gid if status.st_mode & stat.S_ISGID or sys.platform == "darwin" else os.getegid()


def _compute_copy_mode(source: Path, output_directory: Path | None, group_id: int | None) -> int:
    """Return the mode for a copy of `source` that is in `output_directory` and belongs to `group_id`."""
    mode = _get_mode_for_group(source, group_id) & ~_compute_denied_bits(source, output_directory, group_id)
    return mode & 0o066 | 0o600


def _compute_denied_bits(source: Path, output_directory: Path | None, group_id: int | None) -> int:
    """Return the mode bits of the user classes that cannot traverse the ancestor directories of `source`.

    Ancestors that also contain `output_directory` are ignored, since they protect its files too.
    """
    resolved_output = output_directory.resolve() if output_directory else None
    denied_bits = 0
    for ancestor in source.resolve().parents:
        if resolved_output and resolved_output.is_relative_to(ancestor):
            break
        mode = _get_mode_for_group(ancestor, group_id)
        if not mode & stat.S_IXGRP:
            denied_bits |= stat.S_IRWXG
        if not mode & stat.S_IXOTH:
            denied_bits |= stat.S_IRWXO
    return denied_bits


def _get_mode_for_group(path: Path, group_id: int | None) -> int:
    """Return the group and other bits of `path`. If its group is not `group_id`, both are their intersection."""
    status = path.stat()
    if status.st_gid == group_id:
        return status.st_mode & 0o077
    common_bits = status.st_mode >> 3 & status.st_mode & 0o007
    return common_bits << 3 | common_bits


def escape_file_name(name: str) -> str:
    """Return `name` with backslash escapes for the bytes that are not valid UTF-8."""
    return name.encode(errors="backslashreplace").decode()


def iter_numbered_stems(stem: str) -> Iterator[str]:
    """Yield `stem`, "stem (2)", "stem (3)" and so on."""
    return itertools.chain([stem], (f"{stem} ({copy_number})" for copy_number in itertools.count(2)))


def iter_unused_paths(path: Path) -> Iterator[Path]:
    """Yield `path`, "name (2)", "name (3)" and so on, skipping the paths that exist."""
    numbered_paths = (path.with_stem(f"{path.stem} ({copy_number})") for copy_number in itertools.count(2))
    return (candidate for candidate in itertools.chain([path], numbered_paths) if not os.path.lexists(candidate))


def move_file(source: Path, destination: Path) -> Path:
    """Move `source` to the first unused path for `destination`, on the same file system. Return that path."""
    for candidate in iter_unused_paths(destination):
        try:
            candidate.hardlink_to(source)  # atomic, and fails if the path exists, even if another process created it
        except OSError:
            if os.path.lexists(candidate):
                continue
            return retry_while_in_use(source.rename, candidate)  # FAT file systems have no hard links
        retry_while_in_use(source.unlink)
        return candidate
    raise AssertionError("iter_unused_paths must never be exhausted")


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Write `rows` to `path` atomically. Text that a spreadsheet would evaluate as a formula gets an apostrophe."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([_escape_formula(cell) for cell in row] for row in rows)
    replace_file(path, buffer.getvalue().encode("utf-8-sig", "backslashreplace"))


def _escape_formula(cell: object) -> object:
    value = str(cell) if isinstance(cell, Path) else cell
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
