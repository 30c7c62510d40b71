"""Whether a gallery or photo directory is available, or temporarily absent with its drive.

An empty mount point differs from a new, empty gallery only in having had content before. This process records that for
the directories that it checks, and the face cache records it across restarts.
"""

from collections.abc import Callable
from pathlib import Path

from ldmr_gui.gallery.cache import delete_cache, has_cached_content
from ldmr_gui.gallery.drives import has_content
from ldmr_gui.utils.errors import InputError

UNAVAILABLE_REASON = "does not exist or is empty, as when its drive is unplugged"

_populated_directories: set[Path] = set()


def is_available(directory: Path) -> bool:
    """Return False if `directory` is missing, or is empty after having had content."""
    if has_content(directory):
        _populated_directories.add(directory.absolute())
        return True
    return directory.is_dir() and not (directory.absolute() in _populated_directories or has_cached_content(directory))


def require_available(directory: Path) -> None:
    """Raise `InputError` unless `is_available(directory)`."""
    if not is_available(directory):
        raise InputError(f"{directory} {UNAVAILABLE_REASON}.")


def call_if_available[Result](directory: Path, function: Callable[..., Result], *arguments: object) -> Result | None:
    """Return `function(*arguments)`, or None if `directory` is unavailable when that call returns or fails.

    The check follows the call, since a drive can be unplugged during it. A file at `directory` is an ordinary error.
    """
    try:
        result = function(*arguments)
    except InputError, OSError:
        if is_available(directory) or directory.is_file():
            raise
        return None
    return result if is_available(directory) else None


def reset_availability(directory: Path) -> None:
    """Discard the records of the earlier content of `directory`, so that it can become a new, empty gallery."""
    _populated_directories.discard(directory.absolute())
    delete_cache(directory)
