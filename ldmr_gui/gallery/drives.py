"""File system checks for the traces of an unplugged drive: a missing directory, or an empty mount point."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from ldmr_gui.io.file_listing import is_hidden_or_system_file


def has_content(directory: Path) -> bool:
    """Return whether `directory` exists, and holds a gallery manifest or any entry but hidden and system files."""
    try:
        with os.scandir(directory) as entries:
            return any(
                not is_hidden_or_system_file(entry.name) or fnmatchcase(entry.name, ".ldmr-*.json") for entry in entries
            )
    except PermissionError:  # the drive is present, and the caller's own access reports the error
        return True
    except OSError:
        return False


def find_mount_point(directory: Path) -> Path:
    """Return the mount point of the file system that holds `directory`."""
    path = directory.resolve()
    return next((ancestor for ancestor in (path, *path.parents) if os.path.ismount(ancestor)), Path(path.anchor))


def is_deleted(directory: Path, mount_point: Path | None) -> bool:
    """Return whether `directory` is missing although its drive is present.

    `mount_point` is the earlier result of `find_mount_point`, or None if it is unknown.
    """
    is_mounted = mount_point is None or os.path.ismount(mount_point)
    return is_mounted and not os.path.lexists(directory) and has_content(directory.parent)
