"""Queuing file operations so that every sidecar stays with its own image, and never applies to another one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

from ldmr_gui.gallery.directory_layout import casefold_name
from ldmr_gui.gallery.transaction import GalleryTransaction
from ldmr_gui.io.file_listing import DEVELOPED_SUFFIXES
from ldmr_gui.io.images import IMAGE_SUFFIXES
from ldmr_gui.io.raw import RAW_SUFFIXES
from ldmr_gui.io.sidecar_paths import get_image_stem, is_sidecar_name
from ldmr_gui.utils.atomic_files import get_copy_permissions, iter_numbered_stems


class SidecarMover:
    """Moves, removes and creates images in `transaction`, together with their sidecars and paired RAW files.

    It lists each directory once, so use an instance for only one operation.
    """

    def __init__(self, transaction: GalleryTransaction) -> None:
        self._transaction = transaction
        self._names_by_directory: dict[Path, dict[str, set[str]]] = {}

    def move_files(self, paths: Iterable[Path], target_directory: Path) -> None:
        """Queue moving `paths` to `target_directory`. A PHOTO.xmp that a remaining image also uses is copied."""
        for stem, moved_paths, shared_paths in self._iter_file_groups(paths):
            suffixes = {path: path.name.removeprefix(get_image_stem(path.name)) for path in moved_paths + shared_paths}
            new_stem = self._reserve_stem(target_directory, stem, list(suffixes.values()))
            for path in moved_paths:
                self._transaction.move_path(path, target_directory / (new_stem + suffixes[path]))
            for path in shared_paths:
                permissions = get_copy_permissions(path, self._transaction.directory)
                target = target_directory / (new_stem + suffixes[path])
                self._transaction.create_file(target, path.read_bytes(), permissions)

    def remove_files(self, paths: Iterable[Path]) -> None:
        """Queue moving `paths` to the trash. A PHOTO.xmp that a remaining image also uses is kept."""
        for _, moved_paths, _ in self._iter_file_groups(paths):
            for path in moved_paths:
                self._transaction.remove_path(path)

    def reserve_path(self, path: Path) -> Path:
        """Return `path` for a new image, or a numbered sibling if it exists or an existing sidecar would apply."""
        return path.with_stem(self._reserve_stem(path.parent, path.stem, [path.suffix]))

    def _iter_file_groups(self, paths: Iterable[Path]) -> Iterator[tuple[str, list[Path], list[Path]]]:
        """Yield each stem of `paths`, the files to move, and the sidecars that are shared with a remaining image."""
        names_by_stem = defaultdict(set)
        all_names = defaultdict(set)
        for path in paths:
            all_names[path.parent].add(path.name)
            names_by_stem[path.parent, get_image_stem(path.name)].add(path.name)
        for (directory, stem), moved_names in names_by_stem.items():
            existing_names = self._get_names(directory, stem)
            other_names = existing_names - moved_names
            if _filter_by_suffix(moved_names, DEVELOPED_SUFFIXES) and not _filter_by_suffix(
                other_names, DEVELOPED_SUFFIXES
            ):
                moved_names |= _filter_by_suffix(other_names, RAW_SUFFIXES) - all_names[directory]
            remaining_images = _filter_by_suffix(other_names - moved_names, IMAGE_SUFFIXES)
            is_stem_shared = stem in map(get_image_stem, remaining_images)
            shared_paths = []
            for name in sorted(filter(is_sidecar_name, other_names)):
                base_name = Path(name).stem
                if base_name in moved_names or (base_name == stem and not is_stem_shared):
                    moved_names.add(name)
                elif base_name == stem and (directory / name).is_file():
                    shared_paths.append(directory / name)
            existing_names -= moved_names
            yield stem, [directory / name for name in sorted(moved_names)], shared_paths

    def _reserve_stem(self, directory: Path, stem: str, suffixes: list[str]) -> str:
        """Reserve and return the first of `stem`, "stem (2)" and so on that no file in `directory` has.

        Any file with the same stem is a conflict, because PHOTO.xmp and PHOTO.nef apply to every PHOTO.*.
        """
        candidates = iter_numbered_stems(stem)
        new_stem = next(candidate for candidate in candidates if not self._get_names(directory, candidate))
        self._get_names(directory, new_stem).update(new_stem + suffix for suffix in suffixes)
        return new_stem

    def _get_names(self, directory: Path, stem: str) -> set[str]:
        """Return the mutable set of file names with `stem`, ignoring case, after the queued operations."""
        if directory not in self._names_by_directory:
            names = {path.name for path in directory.iterdir()} if directory.is_dir() else set()
            for operation in self._transaction.operations:
                for relative_path, update_names in ((operation.source, names.discard), (operation.target, names.add)):
                    path = self._transaction.directory / relative_path
                    if path.parent == directory:
                        update_names(path.name)
            self._names_by_directory[directory] = defaultdict(set)
            for name in names:
                self._names_by_directory[directory][casefold_name(get_image_stem(name))].add(name)
        return self._names_by_directory[directory][casefold_name(stem)]


def _filter_by_suffix(file_names: Iterable[str], suffixes: Set[str]) -> set[str]:
    return {name for name in file_names if Path(name).suffix.lower() in suffixes}
