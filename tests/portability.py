"""File system operations that skip the test on platforms that do not support them."""

import os

import pytest


def create_symlink_or_skip(path, target):
    """Create and return `path` as a symbolic link to `target`. Windows requires a privilege for this."""
    try:
        path.symlink_to(target, target_is_directory=(path.parent / target).is_dir())
    except OSError as error:
        pytest.skip(f"cannot create the symbolic link {path}: {error}")
    return path


def get_supported_path_or_skip(directory, name):
    """Return the nonexistent path `directory / name`, if the file system preserves `name` (str or bytes)."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        path = directory / os.fsdecode(name)
        path.mkdir()
    except (OSError, ValueError) as error:
        pytest.skip(f"the file system rejects the name {name!r}: {error}")
    is_preserved = os.fsdecode(name) in [child.name for child in directory.iterdir()]
    path.rmdir()
    if not is_preserved:
        pytest.skip(f"the file system alters the name {name!r}")
    return path
