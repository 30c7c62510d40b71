"""The names of an image's sidecars. PHOTO.jpg.xmp belongs to one file, and PHOTO.xmp to every image with that stem."""

import os
from collections.abc import Set
from pathlib import Path

from ldmr_gui.io.file_listing import DEVELOPED_SUFFIXES, SIDECAR_SUFFIXES
from ldmr_gui.io.images import IMAGE_SUFFIXES
from ldmr_gui.io.raw import RAW_SUFFIXES


def is_sidecar_name(file_name: str) -> bool:
    """Return whether `file_name` is that of an XMP sidecar, or of an AAE file with Apple's edits."""
    return file_name.lower().endswith(SIDECAR_SUFFIXES)


def get_image_stem(file_name: str) -> str:
    """Return PHOTO for each of PHOTO.jpg, PHOTO.jpg.xmp and PHOTO.xmp."""
    base_path = Path(Path(file_name).stem)
    has_two_suffixes = is_sidecar_name(file_name) and base_path.suffix.lower() in IMAGE_SUFFIXES
    return base_path.stem if has_two_suffixes else base_path.name


def find_sidecars(image_path: Path) -> list[Path]:
    """Return those of PHOTO.jpg.xmp and PHOTO.xmp that exist for `image_path`, in that order."""
    full_path = os.fspath(image_path)
    stem_path = full_path.removesuffix(image_path.suffix)
    sidecar_paths = [_find_xmp_file(full_path)]
    stem_sidecar = _find_xmp_file(stem_path) if image_path.suffix else None
    if stem_sidecar and not Path(stem_path).is_file():  # a.jpg.xmp belongs to a.jpg, and not to a.jpg.png
        sidecar_paths.append(stem_sidecar)
    return [path for path in sidecar_paths if path]


def has_ambiguous_stem(image_path: Path) -> bool:
    """Return whether different photos share the stem of `image_path`. A RAW file and its JPEG are one photo."""
    return len(_find_siblings(image_path, IMAGE_SUFFIXES - RAW_SUFFIXES)) > 1


def find_paired_raw_files(image_path: Path) -> list[Path]:
    """Return the RAW files that `list_files` skips in favor of `image_path`."""
    return _find_siblings(image_path, RAW_SUFFIXES) if image_path.suffix.lower() in DEVELOPED_SUFFIXES else []


def _find_siblings(image_path: Path, suffixes: Set[str]) -> list[Path]:
    """Return the file with the stem of `image_path` for each of `suffixes` that exists in lowercase or uppercase."""
    siblings = (
        next(filter(os.path.isfile, map(image_path.with_suffix, (suffix, suffix.upper()))), None)
        for suffix in sorted(suffixes)
    )
    return [path for path in siblings if path]


def _find_xmp_file(base_path: str) -> Path | None:
    return next((Path(base_path + suffix) for suffix in (".xmp", ".XMP") if os.path.lexists(base_path + suffix)), None)
