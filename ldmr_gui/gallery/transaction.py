"""Gallery transactions, which are built in full, committed atomically, and can be undone.

No image is overwritten or deleted, and nothing outside the gallery is modified: a symlink is moved, not its target.
"""

import os
import stat
import uuid
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from ldmr_gui.gallery.cache import evict_directory, evict_from_all_caches, evict_images
from ldmr_gui.gallery.directory_layout import casefold_name, is_same_name, map_files_to_people
from ldmr_gui.gallery.journal import (
    STAGING_DIRECTORY_NAME,
    TRASH_DIRECTORY_NAME,
    FileOperation,
    commit_operations,
    create_staging_directory,
    is_inside_gallery,
    lock_gallery,
)
from ldmr_gui.gallery.known_files import read_image_ids
from ldmr_gui.gallery.loader import is_bundled
from ldmr_gui.gallery.manifest import CopyRecord, GalleryManifest, read_manifest
from ldmr_gui.io.file_listing import SkippedFile, is_hidden_or_system_file
from ldmr_gui.utils.atomic_files import escape_file_name, iter_unused_paths, replace_file, restrict_permissions
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress


class GalleryTransaction:
    """Accumulates file `operations` and the new `manifest`. The gallery is unchanged until the commit."""

    def __init__(self, directory: Path, progress: Progress) -> None:
        self.directory = directory
        self.progress = progress
        manifest = read_manifest(directory)
        self.person_by_path = map_files_to_people(directory, manifest.is_flat, progress)[0]
        """The person of each file before the transaction."""
        # Persist is_flat, because the layout can no longer be inferred once few top-level files remain.
        is_flat = manifest.is_flat or any(path.parent == directory for path in self.person_by_path)
        image_ids = read_image_ids(self.person_by_path if manifest.crops or manifest.file_ids_by_size else ())
        entry_keys_by_path = {path: (image_id, self.person_by_path[path]) for path, image_id in image_ids.items()}
        self.manifest = replace(manifest.upgrade_ids().resolve_crops(entry_keys_by_path)[0], is_flat=is_flat)
        self.copies = dict(manifest.copies)
        """The app's own copies, by their relative paths before the commit."""
        self.skipped_files: list[SkippedFile] = []
        self.operations: list[FileOperation] = []
        self.evicted_image_ids: set[str] = set()
        """The images of removed people, which the commit evicts from every face cache."""
        self._reserved_paths: set[str] = set()
        self._person_directories: dict[str, Path] = {}
        self._trash_directory = (
            directory / TRASH_DIRECTORY_NAME / f"{datetime.now():%Y-%m-%d %H.%M.%S} {uuid.uuid4().hex[:6]}"
        )

    @cached_property
    def _subdirectories(self) -> list[Path]:
        return [path for path in self.directory.iterdir() if not is_hidden_or_system_file(path.name) and path.is_dir()]

    def find_person_directory(self, person: str) -> Path | None:
        """Return the directory or symlink named `person`, preferring an exact match to a case-insensitive one."""
        matching_directories = [
            path for path in self._subdirectories if is_same_name(escape_file_name(path.name), person.strip())
        ]
        return min(matching_directories, key=lambda path: escape_file_name(path.name) != person, default=None)

    def ensure_person_directory(self, person: str, validate_name: Callable[[str], str]) -> Path:
        """Return a directory for the images of `person` that is not a symlink, queuing its creation if needed.

        A new directory is named `validate_name(person)`.
        """
        cached_directory = self._person_directories.get(casefold_name(person.strip()))
        if cached_directory:
            return cached_directory
        person_directory = self.find_person_directory(person)
        if not person_directory:
            person_directory = self.directory / validate_name(person)
            if os.path.lexists(person_directory):
                raise InputError(
                    f"The gallery has a file named {person_directory.name}, so it cannot have a directory of that name."
                )
            self.operations.append(FileOperation("", person_directory.name))
        elif not is_inside_gallery(self.directory, f"{person_directory.name}/image"):
            # The directory is a symlink: create a real directory of the same name, and move the symlink into it.
            temporary_path = self.move_path(person_directory, self.directory / f".{uuid.uuid4().hex}")
            self.operations += [
                FileOperation("", person_directory.name),
                FileOperation(temporary_path.name, f"{person_directory.name}/{person_directory.name}"),
            ]
            self._reserved_paths.add(casefold_name(str(person_directory / person_directory.name)))
        self._person_directories[casefold_name(person.strip())] = person_directory
        return person_directory

    def move_path(self, source: Path, preferred_path: Path) -> Path:
        """Queue a move of `source` to `preferred_path`, or to a numbered sibling if it exists. Return the target."""
        if not is_inside_gallery(self.directory, self._to_relative_path(source)):
            raise InputError(f"{source.name} is in a linked directory. The app changes nothing outside the gallery.")
        target = next(
            candidate
            for candidate in iter_unused_paths(preferred_path)
            if casefold_name(str(candidate)) not in self._reserved_paths
        )
        self._reserved_paths.add(casefold_name(str(target)))
        self.operations.append(FileOperation(self._to_relative_path(source), self._to_relative_path(target)))
        return target

    def rename_path(self, source: Path, target: Path) -> None:
        """Queue a rename through a temporary name, so that Ada can become ADA on case-insensitive file systems."""
        temporary_path = self.move_path(source, self.directory / f".{uuid.uuid4().hex}")
        self.operations.append(FileOperation(temporary_path.name, self._to_relative_path(target)))

    def remove_path(self, path: Path) -> None:
        """Queue a move of `path` to the gallery's trash directory."""
        self.move_path(path, self._trash_directory / self._to_relative_path(path))

    def remove_directory_if_empty(self, directory: Path) -> None:
        """Queue the deletion of `directory`, which is skipped if it is not empty at commit time."""
        directory_mode = f"{stat.S_IMODE(directory.stat().st_mode):o}"
        self.operations.append(FileOperation(self._to_relative_path(directory), "", directory_mode=directory_mode))

    def create_file(
        self, preferred_path: Path, data: bytes, permissions: int | None = None, record: CopyRecord | None = None
    ) -> None:
        """Write `data` to the staging directory, and queue its move to `preferred_path` or a numbered sibling.

        `record` lists the file in the manifest as the app's own copy.
        """
        staged_path = self.directory / STAGING_DIRECTORY_NAME / str(len(self.operations))
        create_staging_directory(self.directory)
        replace_file(staged_path, data, permissions)
        self.move_path(staged_path, preferred_path)
        if record:
            self.copies[self._to_relative_path(staged_path)] = record

    def finalize_manifest(self) -> None:
        """Store `copies` in `manifest` under their paths after the commit, omitting missing and removed files."""
        copies = {
            _apply_moves(path, self.operations): record
            for path, record in self.copies.items()
            if os.path.lexists(self.directory / path)
        }
        self.manifest = replace(
            self.manifest,
            copies={path: record for path, record in copies.items() if not path.startswith(TRASH_DIRECTORY_NAME)},
        )

    def finalize_operations(self) -> tuple[list[FileOperation], list[FileOperation]]:
        """Return the operations to commit, including symlink repairs, and the operations to invert for an undo.

        In the second list, a new file's source is in the trash directory, so that an undo moves the file there.
        """
        operations = [*_iter_symlink_repairs(self.directory, self.operations), *self.operations]
        trash_path = self._to_relative_path(self._trash_directory)
        undoable_operations = [
            operation._replace(source=f"{trash_path}/{operation.target}")
            if operation.source.startswith(STAGING_DIRECTORY_NAME)
            else operation
            for operation in operations
        ]
        return operations, undoable_operations

    def _to_relative_path(self, path: Path) -> str:
        return path.relative_to(self.directory).as_posix()


@dataclass(frozen=True)
class CommittedTransaction:
    """The record of a commit, from which it can be undone."""

    directory: Path
    operations: Sequence[FileOperation]
    old_manifest: GalleryManifest
    new_manifest: GalleryManifest
    skipped_files: Sequence[SkippedFile] = ()
    evicted_image_ids: Set[str] = frozenset()

    @property
    def is_empty(self) -> bool:
        return not self.operations and self.old_manifest == self.new_manifest

    def undo(self) -> CommittedTransaction:
        """Commit the inverse of this transaction and return it. Undoing the result redoes this transaction."""
        operations = [operation.inverse for operation in reversed(self.operations)]
        with lock_gallery(self.directory):
            old_manifest = read_manifest(self.directory)
            new_manifest = old_manifest.revert_change(self.new_manifest, self.old_manifest)
            commit_operations(self.directory, operations, new_manifest)
        inverse = CommittedTransaction(
            self.directory, operations, old_manifest, new_manifest, evicted_image_ids=self.evicted_image_ids
        )
        _evict_removed_faces(inverse)
        return inverse


def run_transaction(
    directory: Path, build_transaction: Callable[[GalleryTransaction], object], progress: Progress = NULL_PROGRESS
) -> CommittedTransaction:
    """Lock the gallery in `directory`, call `build_transaction` on a new transaction, and commit it.

    `build_transaction` calls functions of `gallery.operations`. `progress` can cancel it, but not the commit.
    """
    require_writable(directory)
    with lock_gallery(directory):
        transaction = GalleryTransaction(directory, progress)
        old_manifest = transaction.manifest
        build_transaction(transaction)
        transaction.finalize_manifest()
        operations, undoable_operations = transaction.finalize_operations()
        _restrict_moved_files(directory, operations)
        commit_operations(directory, operations, transaction.manifest)
    committed_transaction = CommittedTransaction(
        directory,
        undoable_operations,
        old_manifest,
        transaction.manifest,
        transaction.skipped_files,
        transaction.evicted_image_ids,
    )
    _evict_removed_faces(committed_transaction)
    return committed_transaction


def require_writable(directory: Path) -> None:
    """Raise `InputError` if `directory` is inside the bundled, read-only resources."""
    if is_bundled(directory):
        raise InputError("The demo gallery is read-only. Make a copy of it first.")


def _restrict_moved_files(directory: Path, operations: Sequence[FileOperation]) -> None:
    """Make the files that `operations` move out of a private directory private themselves."""
    for source, target, *_ in operations:
        is_internal = source.startswith(STAGING_DIRECTORY_NAME) or target.startswith(TRASH_DIRECTORY_NAME)
        if source and target and not is_internal:
            restrict_permissions(directory / source, directory)


def _evict_removed_faces(transaction: CommittedTransaction) -> None:
    """Evict the images, people and photo directories that `transaction` removed from the face caches."""
    removed_paths = {
        transaction.directory / operation.source
        for operation in transaction.operations
        if operation.target.startswith(TRASH_DIRECTORY_NAME)
    }
    if removed_paths:
        evict_images(transaction.directory, removed_paths)
        if transaction.evicted_image_ids:
            evict_from_all_caches(image_ids=transaction.evicted_image_ids)
    for directory in {*transaction.old_manifest.photo_directories} - {*transaction.new_manifest.photo_directories}:
        evict_directory(Path(directory))


def _apply_moves(relative_path: str, operations: Sequence[FileOperation]) -> str:
    """Return the path that the file at `relative_path` has after the renames among `operations`."""
    for source, target, *_ in operations:
        if source and target and f"{relative_path}/".startswith(f"{source}/"):
            relative_path = target + relative_path.removeprefix(source)
    return relative_path


def _iter_symlink_repairs(directory: Path, operations: Sequence[FileOperation]) -> Iterator[FileOperation]:
    """Yield operations that recreate each symlink that `operations` would break by moving it or its target."""
    moves = [
        operation
        for operation in operations
        if operation.source and operation.target and not operation.source.startswith(STAGING_DIRECTORY_NAME)
    ]
    root = Path(os.path.realpath(directory))

    def get_path_after_moves(path: Path) -> Path:
        return root / _apply_moves(path.relative_to(root).as_posix(), moves) if path.is_relative_to(root) else path

    if not moves:
        return
    for link_path in _iter_symlinks(root):
        link_text = link_path.readlink()
        new_link_path = get_path_after_moves(link_path)
        old_target = link_path.parent / link_text
        old_target = Path(os.path.normpath(Path(os.path.realpath(old_target.parent), old_target.name)))
        new_target = get_path_after_moves(old_target)
        is_unaffected = new_target == old_target and (link_text.is_absolute() or new_link_path == link_path)
        if is_unaffected or new_link_path.is_relative_to(root / TRASH_DIRECTORY_NAME):
            continue
        new_link_text = (
            str(new_target) if link_text.is_absolute() else os.path.relpath(new_target, new_link_path.parent)
        )
        if new_link_text != str(link_text):
            relative_path = link_path.relative_to(root).as_posix()
            yield FileOperation(relative_path, "", str(link_text))
            yield FileOperation("", relative_path, new_link_text)


def _iter_symlinks(directory: Path) -> Iterator[Path]:
    for parent, directories, files in os.walk(directory):
        directories[:] = [name for name in directories if not is_hidden_or_system_file(name)]
        yield from filter(Path.is_symlink, (Path(parent, name) for name in (*directories, *files)))
