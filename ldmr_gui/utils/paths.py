"""The locations of the bundled resources and of the per-user directories."""

from pathlib import Path

import platformdirs

APP_NAME = "ldmr-gui"

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The resources are inside the package in a wheel, and next to it in a source checkout.
RESOURCES_DIRECTORY = (
    _PACKAGE_DIRECTORY / "resources"
    if (_PACKAGE_DIRECTORY / "resources").is_dir()
    else _PACKAGE_DIRECTORY.parent / "resources"
)
DEMO_GALLERY_DIRECTORY = RESOURCES_DIRECTORY / "demo" / "gallery"
DEMO_PROBES_DIRECTORY = RESOURCES_DIRECTORY / "demo" / "probes"
FITTED_DIRECTORY = RESOURCES_DIRECTORY / "fitted"


def get_cache_directory() -> Path:
    """Return the per-user directory for files that can be recomputed."""
    return platformdirs.user_cache_path(APP_NAME, appauthor=False)


def get_config_directory() -> Path:
    """Return the per-user directory for settings."""
    return platformdirs.user_config_path(APP_NAME, appauthor=False)


def get_data_directory() -> Path:
    """Return the per-user directory for persistent application data."""
    return platformdirs.user_data_path(APP_NAME, appauthor=False)
