"""Copying images into one directory per person, to export labeled probes or to create a gallery."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ldmr_gui.gallery.availability import reset_availability
from ldmr_gui.gallery.directory_layout import casefold_name, sanitize_person_name
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.gallery.operations import EnrollmentImage
from ldmr_gui.gallery.transaction import require_writable
from ldmr_gui.io.file_listing import SkippedFile, is_hidden_or_system_file
from ldmr_gui.io.location_tags import strip_location_tags
from ldmr_gui.io.sidecar_paths import get_image_stem
from ldmr_gui.utils.atomic_files import create_file, iter_numbered_stems, iter_unused_paths
from ldmr_gui.utils.errors import InputError, describe_error
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress


def copy_images_by_person(
    output_directory: Path, images: Sequence[EnrollmentImage], progress: Progress = NULL_PROGRESS
) -> list[SkippedFile]:
    """Copy `images` into a subdirectory of `output_directory` for each person, and return the failures.

    An image is not copied if the person's subdirectory already has a file with identical bytes, location tags aside.
    A copy gets a numbered name if another file has its stem, since PHOTO.CR2 and PHOTO.xmp apply to every PHOTO.*.
    """
    require_writable(output_directory)

    @cache
    def index_person_directory(person_directory: Path) -> dict[int, list[Path]]:
        """Create `person_directory` if it is missing, and return its files grouped by size in bytes."""
        person_directory.mkdir(exist_ok=True)
        paths_by_size = defaultdict(list)
        for path in filter(Path.is_file, person_directory.iterdir()):
            paths_by_size[path.stat().st_size].append(path)
        return paths_by_size

    @cache
    def list_used_stems(person_directory: Path) -> set[str]:
        return {casefold_name(get_image_stem(path.name)) for path in person_directory.iterdir()}

    @cache
    def reserve_stem(person_directory: Path, stem: str, _source_directory: Path | None) -> str:
        """Return an unused stem. The cache gives the same one to the files of a pair from one source directory."""
        used_stems = list_used_stems(person_directory)
        new_stem = next(name for name in iter_numbered_stems(stem) if casefold_name(name) not in used_stems)
        used_stems.add(casefold_name(new_stem))
        return new_stem

    failures = []
    for index, image in enumerate(images):
        progress.report_step(index, len(images), "Copying images")
        try:
            file_name, data, permissions = image.read_source(output_directory)
            person_directory = output_directory / sanitize_person_name(image.person)
            same_size_paths = index_person_directory(person_directory)[len(data)]
            if not any(strip_location_tags(path.read_bytes()) == data for path in same_size_paths):
                path = person_directory / file_name
                source_directory = image.source.parent if isinstance(image.source, Path) else None
                path = path.with_stem(reserve_stem(person_directory, path.stem, source_directory))
                same_size_paths.append(create_file(path, data, permissions))
        except (OSError, InputError) as error:
            source_path = image.source if isinstance(image.source, Path) else Path(image.person)
            failures.append(SkippedFile(source_path, describe_error(error)))
    return failures


def create_gallery_directory(preferred_path: Path) -> Path:
    """Return an empty directory: `preferred_path`, or a numbered sibling if that path is in use."""
    require_writable(preferred_path)
    if preferred_path.is_dir() and all(is_hidden_or_system_file(path.name) for path in preferred_path.iterdir()):
        directory = preferred_path
    else:
        directory = next(iter_unused_paths(preferred_path))
        directory.mkdir()
    reset_availability(directory)
    return directory


def copy_gallery(gallery: Gallery, preferred_path: Path, progress: Progress = NULL_PROGRESS) -> Path:
    """Copy the enrolled images of `gallery` to a new gallery at or beside `preferred_path`, and return its path."""
    directory = create_gallery_directory(preferred_path)
    images = [EnrollmentImage(face.path, face.person) for face in gallery.entries]
    failures = copy_images_by_person(directory, images, progress)
    if failures:
        raise InputError(f"The copy in {directory} is not complete: {failures[0].reason}.")
    return directory
