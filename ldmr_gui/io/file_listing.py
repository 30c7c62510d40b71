"""Recursive directory listing that handles links, cycles and system files."""

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ldmr_gui.io.raw import RAW_SUFFIXES
from ldmr_gui.utils.errors import describe_error
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

_SYSTEM_FILE_NAMES = {
    *("$recycle.bin", "recycler", "recycled", "system volume information", "found.000"),  # Windows
    *("thumbs.db", "ehthumbs.db", "desktop.ini"),
    *("__macosx", "network trash folder", "temporary items", "icon\r"),  # macOS
    *("lost+found", "lost.dir"),  # Linux and Android
    *("#recycle", "#snapshot", "@eadir", "@tmp", "@sharebin"),  # network drives
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode", "~snapshot", "trashbox"),
}
# Photo managers' packages. Their previews duplicate the photos, and their contents must not be modified.
_LIBRARY_SUFFIXES = (
    *(".photoslibrary", ".photolibrary", ".migratedphotolibrary", ".aplibrary", ".migratedaplibrary"),  # Apple
    *(".lrdata", ".lrlibrary", ".lrcat-data", ".cocatalog"),  # Lightroom and Capture One
)
_LIBRARY_NAMES = {"iphoto library", "ipod photo cache", "captureone"}
_ORIGINALS_NAMES = {"originals", "masters"}
DEVELOPED_SUFFIXES = {".jpg", ".jpeg", ".heic", ".heif", ".hif"}  # what cameras save beside a RAW file
LIBRARY_REASON = "another program's library or previews"
PAIRED_RAW_REASON = "a RAW file, whose JPEG or HEIC is read instead"
SIDECAR_SUFFIXES = (".xmp", ".aae")
_JUNCTION_REPARSE_TAG = 0xA0000003  # IO_REPARSE_TAG_MOUNT_POINT, which marks a Windows directory junction
_DIGITS_PATTERN = re.compile(r"(\d+)")


@dataclass(frozen=True)
class SkippedFile:
    """A file or directory that was not read, with a `reason` for display."""

    path: Path
    reason: str
    is_image: bool = True
    """False if `path` is not an image, in which case skipping it is not an error."""


type ListingCache = dict[str, tuple[list[str], list[Path | SkippedFile]]]
"""For each directory that has only regular files: their names, and the result of listing it. Threads may share it."""


def get_natural_sort_key(name: str) -> list[Any]:
    """Return a case-insensitive sort key that orders digit runs numerically, so that "2" precedes "10"."""
    parts: list[Any] = _DIGITS_PATTERN.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts


def is_hidden_or_system_file(name: str) -> bool:
    """Return whether `name` is a hidden file, a trash directory, or metadata of a system or file manager."""
    return name.startswith(".") or name.casefold() in _SYSTEM_FILE_NAMES


def is_library_directory(name: str) -> bool:
    """Return whether `name` is that of a directory in which another program keeps its library or previews."""
    return name.casefold().endswith(_LIBRARY_SUFFIXES) or name.casefold() in _LIBRARY_NAMES


def is_paired_raw_file(file: SkippedFile) -> bool:
    """Return whether `file` is a RAW file that was skipped in favor of its JPEG or HEIC."""
    return file.reason == PAIRED_RAW_REASON


def list_files(
    paths: Iterable[Path], progress: Progress = NULL_PROGRESS, cache: ListingCache | None = None
) -> Iterator[Path | SkippedFile]:
    """Yield the files in `paths`, recursing into directories in natural order and omitting system files and sidecars.

    Links to directories are followed last, the shallowest first, so a real path takes precedence over a link.
    A RAW file beside its JPEG is skipped. So is another program's library, unless it is in `paths`: then only its
    originals are listed.

    Every directory is read on each call. With `cache`, one whose file names are unchanged is not sorted again, and
    yields the same `Path` objects, which have their string and hash cached.
    """
    walker = _DirectoryWalker(progress, cache)
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (never raises an exception)
            yield from walker.walk_directory(path, 0)
        else:
            yield path
    yield from walker.walk_deferred_links()


class _DirectoryWalker:
    """A depth-first traversal that visits each directory once."""

    def __init__(self, progress: Progress, cache: ListingCache | None) -> None:
        self._progress = progress
        self._cache = cache
        self._visited_ids: set[Hashable] = set()
        self._ancestor_directories: set[Path] = set()
        self._deferred_links: dict[int, dict[Path, list[Path]]] = defaultdict(lambda: defaultdict(list))
        """Links to directories, by depth and then by resolved target."""

    def walk_directory(self, root: Path, root_depth: int) -> Iterator[Path | SkippedFile]:
        """Yield the files below `root`, and queue links to directories for `walk_deferred_links`."""
        if not root_depth:
            self._ancestor_directories.update(root.resolve().parents)
        stack = [(root, root_depth, self._scan_directory(root))]
        while stack:
            directory, depth, entries = stack[-1]
            for entry in entries:
                if not isinstance(entry, os.DirEntry):
                    yield entry
                    continue
                path = directory / entry.name
                if entry.is_file(follow_symlinks=False):
                    yield path
                elif is_library_directory(entry.name):
                    yield SkippedFile(path, LIBRARY_REASON, is_image=False)
                elif entry.is_dir(follow_symlinks=False) and not _is_junction(entry):
                    stack.append((path, depth + 1, self._scan_directory(path)))
                    break
                elif os.path.isdir(path):  # noqa: PTH112
                    self._deferred_links[depth + 1][path.resolve()].append(path)
                elif os.path.isfile(path):  # noqa: PTH113
                    yield path
                else:
                    yield SkippedFile(path, "a broken link, or not an ordinary file", is_image=False)
            else:
                stack.pop()

    def walk_deferred_links(self) -> Iterator[Path | SkippedFile]:
        """Yield the files below the queued links, in order of increasing link depth."""
        while self._deferred_links:
            depth = min(self._deferred_links)
            links_by_target = self._deferred_links.pop(depth)
            # A link to a subdirectory takes precedence over a link to its ancestor.
            ancestors = {ancestor for target in links_by_target for ancestor in target.parents}
            for target in sorted(
                links_by_target, key=lambda target: (target in ancestors, target in ancestors and -len(target.parts))
            ):
                links = links_by_target[target]
                first_link, *other_links = links
                if target in self._ancestor_directories:
                    yield from (SkippedFile(link, "a link to a directory above this one", False) for link in links)
                    continue
                # Links with the same depth and target have equal precedence, so the files are listed under each.
                for entry in self.walk_directory(first_link, depth):
                    yield entry
                    if isinstance(entry, Path):
                        yield from (link / entry.relative_to(first_link) for link in other_links)
                    elif entry.path == first_link:
                        yield from (SkippedFile(link, entry.reason, entry.is_image) for link in other_links)

    def _scan_directory(self, directory: Path) -> Iterator[os.DirEntry[str] | Path | SkippedFile]:
        """Return the entries of `directory` in natural order, or one `SkippedFile` if it is visited or unreadable."""
        self._progress.report_step(0, 0, "Looking for images")
        try:
            stat_result = directory.stat()
            # Some network drives give everything the inode 0.
            directory_id = (stat_result.st_dev, stat_result.st_ino) if stat_result.st_ino else directory.resolve()
            if directory_id in self._visited_ids:
                return iter(
                    [SkippedFile(directory, "this directory was already read under another name", is_image=False)]
                )
            self._visited_ids.add(directory_id)
            with os.scandir(directory) as listing:
                entries = list(listing)
            file_names = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
            if self._cache is None or len(file_names) < len(entries):
                return _select_entries(directory, entries)
        except OSError as error:
            return iter([SkippedFile(directory, describe_error(error).lower())])
        cached_names, files = self._cache.get(str(directory), (None, []))
        if cached_names != file_names:
            files = [
                entry if isinstance(entry, SkippedFile) else directory / entry.name
                for entry in _select_entries(directory, entries)
            ]
            self._cache[str(directory)] = file_names, files
        return iter(files)


def _select_entries(directory: Path, entries: list[os.DirEntry[str]]) -> Iterator[os.DirEntry[str] | SkippedFile]:
    """Return the `entries` of `directory` that `list_files` visits or reports, in natural order."""
    entries = [entry for entry in entries if not is_hidden_or_system_file(entry.name) and not _is_sidecar(entry)]
    entries.sort(key=lambda entry: (get_natural_sort_key(entry.name), entry.name))
    if is_library_directory(directory.name):
        originals = [entry for entry in entries if entry.name.casefold() in _ORIGINALS_NAMES]
        return iter(originals) if originals else iter([SkippedFile(directory, LIBRARY_REASON, is_image=False)])
    return _skip_paired_raw_files(directory, entries)


def _skip_paired_raw_files(
    directory: Path, entries: list[os.DirEntry[str]]
) -> Iterator[os.DirEntry[str] | SkippedFile]:
    """Yield `entries`, with a `SkippedFile` for each RAW file that has a JPEG or HEIC with the same stem."""
    split_names = [entry.name.casefold().rpartition(".") for entry in entries]
    developed_stems = {stem for stem, dot, extension in split_names if dot + extension in DEVELOPED_SUFFIXES}
    for entry, (stem, dot, extension) in zip(entries, split_names, strict=True):
        is_paired = dot + extension in RAW_SUFFIXES and stem in developed_stems and not entry.is_dir()
        yield SkippedFile(directory / entry.name, PAIRED_RAW_REASON, is_image=False) if is_paired else entry


def _is_junction(entry: os.DirEntry[str]) -> bool:
    return os.name == "nt" and getattr(entry.stat(follow_symlinks=False), "st_reparse_tag", 0) == _JUNCTION_REPARSE_TAG


def _is_sidecar(entry: os.DirEntry[str]) -> bool:
    return entry.name[-4:].lower() in SIDECAR_SUFFIXES and not entry.is_dir(follow_symlinks=False)
