"""Atomic gallery commits: after a crash, a full disk or a permission error, a commit is complete or rolled back.

New files and the new manifest are first written to a hidden staging directory, with a journal of the operations. The
operations move no file data, so they need no disk space and are invertible. The commit point is the rename of the
staged manifest: while it is still in the staging directory, the next process to open or modify the gallery rolls the
operations back.
"""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from filelock import FileLock, Timeout

from ldmr_gui.gallery.availability import require_available
from ldmr_gui.gallery.manifest import MANIFEST_FILE_NAME, GalleryManifest
from ldmr_gui.utils.atomic_files import get_copy_permissions, replace_file
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.file_retry import retry_while_in_use

STAGING_DIRECTORY_NAME = ".ldmr-edit"
TRASH_DIRECTORY_NAME = ".ldmr-removed"
LOCK_TIMEOUT_SECONDS = 5
_JOURNAL_PATH = f"{STAGING_DIRECTORY_NAME}/steps.json"
_STAGED_MANIFEST_PATH = f"{STAGING_DIRECTORY_NAME}/notes.json"
_OPERATION_COUNTER_PATH = f"{STAGING_DIRECTORY_NAME}/begun"  # its size in bytes is the number of operations started


class FileOperation(NamedTuple):
    """A rename of `source` to `target`, both relative to the gallery directory.

    An empty `source` creates `target`: a symlink to `link_target` if that is given, otherwise an empty directory. An
    empty `target` deletes `source`, provided that it is such a symlink or empty directory.
    """

    source: str
    target: str
    link_target: str = ""
    directory_mode: str = ""
    """The octal mode of a deleted directory, which the inverse operation restores."""

    @property
    def inverse(self) -> FileOperation:
        return FileOperation(self.target, self.source, self.link_target, self.directory_mode)


@contextmanager
def lock_gallery(directory: Path, timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> Iterator[None]:
    """Hold the gallery's interprocess lock, and roll back uncommitted operations on entry and on exit.

    Raises `GalleryLockedError` if the lock is not acquired within `timeout_seconds`.
    """
    _require_drive(directory)  # acquiring the lock creates a file, and any missing directory
    try:
        lock = FileLock(directory / f"{MANIFEST_FILE_NAME}.lock").acquire(timeout_seconds)
    except Timeout:
        raise GalleryLockedError("Another running copy of the app is changing this gallery. Try again.") from None
    with lock:
        _roll_back_and_clean_up(directory)
        try:
            yield
        finally:
            with suppress(OSError):  # retried when the gallery is next opened
                _roll_back_and_clean_up(directory)


class GalleryLockedError(InputError):
    """Another process holds the gallery's lock."""


def recover_gallery(directory: Path) -> None:
    """Roll back an interrupted commit. Nothing is written if there is none, or if the gallery is locked."""
    if os.path.lexists(directory / STAGING_DIRECTORY_NAME):
        with suppress(GalleryLockedError), lock_gallery(directory, timeout_seconds=0):
            pass


def create_staging_directory(directory: Path) -> None:
    """Create the gallery's staging directory if it is missing. The caller must hold `lock_gallery`."""
    _require_drive(directory)
    (directory / STAGING_DIRECTORY_NAME).mkdir(0o700, exist_ok=True)


def _require_drive(directory: Path) -> None:
    """Raise `InputError` if `directory` is unavailable. An unfinished commit can make a gallery appear empty."""
    if not os.path.lexists(directory / STAGING_DIRECTORY_NAME):
        require_available(directory)


def commit_operations(directory: Path, operations: Sequence[FileOperation], manifest: GalleryManifest) -> None:
    """Execute `operations` and replace the manifest, atomically. The caller must hold `lock_gallery`."""
    create_staging_directory(directory)
    replace_file(
        directory / _STAGED_MANIFEST_PATH,
        manifest.to_bytes(),
        get_copy_permissions(directory / MANIFEST_FILE_NAME, directory),
    )
    replace_file(directory / _OPERATION_COUNTER_PATH, b"")
    replace_file(directory / _JOURNAL_PATH, json.dumps(operations).encode())
    for index, operation in enumerate(operations):
        os.truncate(directory / _OPERATION_COUNTER_PATH, index + 1)
        # It is not an error if a directory to create already exists, or if one to delete is not empty.
        is_directory_operation = not (operation.link_target or (operation.source and operation.target))
        if not _execute_operation(directory, operation) and not is_directory_operation:
            os.truncate(directory / _OPERATION_COUNTER_PATH, index)
            raise InputError(f"{' or '.join(filter(None, operation[:2]))} has changed meanwhile.")
    retry_while_in_use((directory / _STAGED_MANIFEST_PATH).replace, directory / MANIFEST_FILE_NAME)


def is_inside_gallery(directory: Path, relative_path: str) -> bool:
    """Return whether `relative_path` is below `directory`, with no symlink among its parents. It may be a symlink."""
    path = PurePath(relative_path)
    if path.anchor or ".." in path.parts or not path.parts:
        return False
    return Path(os.path.realpath(directory / path.parent)) == os.path.realpath(directory) / path.parent


def _execute_operation(directory: Path, operation: FileOperation) -> bool:
    """Execute `operation`. Return False, without executing it, if its preconditions do not hold."""
    source = directory / operation.source
    target = directory / operation.target
    if not all(is_inside_gallery(directory, relative_path) for relative_path in operation[:2] if relative_path):
        return False
    if (operation.source and not os.path.lexists(source)) or (operation.target and os.path.lexists(target)):
        return False
    if operation.target.startswith(f"{TRASH_DIRECTORY_NAME}/"):
        # The transaction's trash directory is private, because the removed files may come from a private directory.
        directory.joinpath(*PurePath(operation.target).parent.parts[:2]).mkdir(0o700, parents=True, exist_ok=True)
        target.parent.mkdir(parents=True, exist_ok=True)
    if not target.parent.is_dir():
        return False
    if operation.source and operation.target:
        retry_while_in_use(source.rename, target)
    elif operation.target and operation.link_target:
        target.symlink_to(operation.link_target, (target.parent / operation.link_target).is_dir())
    elif operation.target:
        _create_directory(target, operation.directory_mode)
    elif operation.link_target and source.is_symlink() and str(source.readlink()) == operation.link_target:
        retry_while_in_use(source.unlink)
    elif not operation.link_target and not source.is_symlink() and source.is_dir() and not any(source.iterdir()):
        retry_while_in_use(source.rmdir)
    else:
        return False
    return True


def _create_directory(path: Path, octal_mode: str) -> None:
    """Create `path` with exactly `octal_mode`, or with the default mode if that is empty."""
    path.mkdir(0o700 if octal_mode else 0o777)
    with suppress(OSError, ValueError):  # FAT file systems have no permissions
        if octal_mode:
            path.chmod(int(octal_mode, 8))


def _roll_back_and_clean_up(directory: Path) -> None:
    """Invert the started operations of an incomplete commit, and delete the staging directory."""
    if not os.path.lexists(directory / STAGING_DIRECTORY_NAME):
        return
    if (directory / STAGING_DIRECTORY_NAME).is_symlink() or (directory / _OPERATION_COUNTER_PATH).is_symlink():
        raise InputError(f"The app did not create {directory / STAGING_DIRECTORY_NAME}. Delete it to continue.")
    if (directory / _JOURNAL_PATH).exists():
        try:
            operations = [
                FileOperation(*map(str, record)) for record in json.loads((directory / _JOURNAL_PATH).read_bytes())
            ]
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"The record of an unfinished edit in {directory / STAGING_DIRECTORY_NAME} cannot be read."
            ) from error
        if (directory / _STAGED_MANIFEST_PATH).exists():
            started_count = (directory / _OPERATION_COUNTER_PATH).stat().st_size
            for index, operation in reversed([*enumerate(operations[:started_count])]):
                _execute_operation(directory, operation.inverse)
                os.truncate(directory / _OPERATION_COUNTER_PATH, index)
        _remove_empty_trash_directories(directory, operations)
        retry_while_in_use((directory / _JOURNAL_PATH).unlink)
    retry_while_in_use(shutil.rmtree, directory / STAGING_DIRECTORY_NAME)


def _remove_empty_trash_directories(directory: Path, operations: Sequence[FileOperation]) -> None:
    """Delete the trash directories that `operations` left empty, as after undoing a removal."""
    trash_paths = (
        relative_path
        for operation in operations
        for relative_path in operation[:2]
        if relative_path.startswith(f"{TRASH_DIRECTORY_NAME}/")
    )
    for parent_directory in sorted(
        {parent for relative_path in trash_paths for parent in PurePath(relative_path).parents}, reverse=True
    ):
        if is_inside_gallery(directory, str(parent_directory)):
            with suppress(OSError):
                (directory / parent_directory).rmdir()
