"""The grouping of dropped files and directories by person, for enrollment. No Qt."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ldmr_gui.io.file_listing import SkippedFile, list_files
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress

MAX_FILE_COUNT = 2000


@dataclass(frozen=True)
class ImageGroup:
    """The files of one directory, whose `name` is the suggested label. It is "" for individually selected files."""

    name: str
    paths: Sequence[Path]


def list_image_groups(paths: Sequence[Path], progress: Progress) -> tuple[list[ImageGroup], list[SkippedFile]]:
    """Return a group for each directory in `paths`, and the skipped entries.

    If `paths` is a single directory, each of its subdirectories is also a group, as in a gallery.
    """
    paths_by_name: dict[str, list[Path]] = defaultdict(list)
    skipped_files = []
    root_entries = ((root, entry) for root in paths for entry in list_files([root], progress))
    entries = list(islice(root_entries, MAX_FILE_COUNT + 1))
    if len(entries) > MAX_FILE_COUNT:
        raise InputError(
            f"At most {MAX_FILE_COUNT:,} files can be added at once. For more, use Open gallery or Start from photos."
        )
    for root, entry in entries:
        if isinstance(entry, SkippedFile):
            skipped_files.append(entry)
            continue
        relative_parts = entry.relative_to(root).parts
        root_name = root.name if relative_parts else ""
        name = relative_parts[0] if len(paths) == 1 and len(relative_parts) > 1 else root_name
        paths_by_name[escape_file_name(name)].append(entry)
    return [ImageGroup(name, group_paths) for name, group_paths in paths_by_name.items()], skipped_files
