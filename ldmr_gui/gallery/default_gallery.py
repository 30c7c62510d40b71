"""The per-user gallery that receives enrollments unless another writable gallery is open."""

from pathlib import Path

from ldmr_gui.gallery.availability import reset_availability
from ldmr_gui.gallery.drives import has_content
from ldmr_gui.utils.paths import get_data_directory

DEFAULT_GALLERY_NAME = "My gallery"  # Users' data is stored under this name, so it is fixed.


def get_default_gallery_directory() -> Path:
    """Return the default gallery's directory, which may not exist yet."""
    return get_data_directory() / DEFAULT_GALLERY_NAME


def has_default_gallery() -> bool:
    """Return whether anything has been stored in the default gallery."""
    return has_content(get_default_gallery_directory())


def ensure_default_gallery() -> Path:
    """Return the default gallery's directory. If it is missing, create it with access for its owner only."""
    directory = get_default_gallery_directory()
    if not has_content(directory):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        reset_availability(directory)
    return directory
