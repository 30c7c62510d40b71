"""The mapping from the files of a gallery directory to people, and the validation of person names."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from pathvalidate import ValidationError, sanitize_filename, validate_filename

from ldmr_gui.io.file_listing import (
    ListingCache,
    SkippedFile,
    is_hidden_or_system_file,
    is_library_directory,
    list_files,
)
from ldmr_gui.io.images import IMAGE_SUFFIXES
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

MAX_IMAGES = 50_000
EXPECTED_LAYOUT_MESSAGE = """A gallery has one directory for each person:

    My gallery/
        Ada/   1.jpg  2.jpg
        Ben/   holiday.png

or file names that say who is shown, such as ada_01.jpg and ben_01.jpg."""

_CAMERA_PREFIX_REGEX = (
    r"img|image|dsc[fn]?|pxl|p|photo|picture|pic|scan|screenshot|frame|capture|gopr|mvimg|whatsapp image"
)
_ALBUM_WORDS_REGEX = (
    r"misc(ellaneous)?|others?|various|unsorted|new folder|untitled|backups?|exports?|edited|originals|albums?|dcim|"
    r"camera( roll| uploads)?|(i?phone|my|old|whatsapp) (photos|pictures|images)|photos|pictures|pics|images|scans|"
    r"screenshots|downloads|family|friends|holidays?|vacations?|trips?|wedding|birthday|christmas|party"
)
_DATED_TITLE_REGEX = r".*[^\W\d_][\W_]+(19[5-9]|20[0-4])\d"
# Examples: 2019, 2019-05 Rome, 20190512, a camera's 100CANON, Misc, Holiday 2020, Italy 2019
_ALBUM_NAME_PATTERN = re.compile(
    rf"((19|20)\d\d([01]\d[0-3]\d)?|(?-i:1\d\d[A-Z_]{{5}})|{_ALBUM_WORDS_REGEX}|{_DATED_TITLE_REGEX})([\W_].*)?",
    re.IGNORECASE,
)
MIN_UNSORTED_IMAGE_COUNT = 20  # fewer top-level images than this may be probes
_UNSORTED_HINT = "For unsorted photos, use `ldmr group`, or Start from photos in the window"


class UnsortedDirectoryError(InputError):
    """The directory contains images that are not organized by person."""


def map_files_to_people(
    directory: Path,
    is_flat: bool = False,
    progress: Progress = NULL_PROGRESS,
    listing_cache: ListingCache | None = None,
) -> tuple[dict[Path, str], list[SkippedFile]]:
    """Return the person of each file in `directory`, and the files that were skipped.

    A file in a subdirectory belongs to the person that the subdirectory names. Top-level files are labeled from their
    file names if `is_flat` is True, or if those names cover most files and at least two people.
    """
    if not directory.is_dir():
        raise InputError(
            f"{directory} is not a directory." if directory.exists() else f"The directory {directory} does not exist."
        )
    depth = len(directory.parts)
    person_by_path: dict[Path, str] = {}
    top_level_paths: list[Path] = []
    skipped: list[SkippedFile] = []
    for entry in list_files([directory], progress, listing_cache):
        if isinstance(entry, SkippedFile):
            skipped.append(entry)
        elif len(parts := entry.parts) > depth + 1:
            person_by_path[entry] = escape_file_name(parts[depth])
        else:
            top_level_paths.append(entry)
        if len(person_by_path) + len(top_level_paths) > MAX_IMAGES:
            raise InputError(f"{directory} holds more than {MAX_IMAGES:,} files, which is the limit for a gallery.")

    parsed_people = _parse_people_from_file_names(top_level_paths)
    other_file_count = len(person_by_path) + sum(
        path.suffix.lower() in IMAGE_SUFFIXES for path in top_level_paths if path not in parsed_people
    )
    if not is_flat and (len(set(parsed_people.values())) < 2 or len(parsed_people) <= other_file_count):
        parsed_people = {}
    if (
        not person_by_path
        and not parsed_people
        and any(path.suffix.lower() in IMAGE_SUFFIXES for path in top_level_paths)
    ):
        raise UnsortedDirectoryError(
            f"The images in {directory} are not sorted by person. {_UNSORTED_HINT}.\n\n{EXPECTED_LAYOUT_MESSAGE}"
        )
    warning = _get_album_name_warning(person_by_path)
    if warning:
        reason = f"no file, but its {warning}, and are treated as people anyway. {_UNSORTED_HINT}"
        skipped.append(SkippedFile(directory, reason, is_image=False))
    skipped += [
        SkippedFile(path, "not inside a person's directory", path.suffix.lower() in IMAGE_SUFFIXES)
        for path in top_level_paths
        if path not in parsed_people
    ]
    return person_by_path | parsed_people, skipped


def get_unsorted_reason(directory: Path, progress: Progress = NULL_PROGRESS) -> str:
    """Return a sentence explaining why `directory` holds unsorted photos, or "" if it may be a gallery.

    No image is read.
    """
    try:
        person_by_path, skipped = map_files_to_people(directory, progress=progress)
    except UnsortedDirectoryError:
        person_by_path = {}
        skipped = []
    else:
        warning = _get_album_name_warning(person_by_path)
        if warning:
            return f"Its {warning}."
        top_level_image_count = sum(file.is_image and file.path.parent == directory for file in skipped)
        if top_level_image_count < max(MIN_UNSORTED_IMAGE_COUNT, 2 * len(person_by_path)):
            return ""
    return f"{'Most of its' if person_by_path else 'Its'} images are not sorted by person."


def _get_album_name_warning(person_by_path: Mapping[Path, str]) -> str:
    """Return a warning clause if more than half of the person names look like album names, otherwise ""."""
    names = dict.fromkeys(person_by_path.values())
    album_names = [name for name in names if _ALBUM_NAME_PATTERN.fullmatch(name)]
    return (
        f"directories ({', '.join(album_names[:3])}) do not look like people"
        if 2 * len(album_names) > len(names)
        else ""
    )


def count_images(paths: Sequence[Path]) -> int:
    """Count the images under `paths` by suffix alone, so that an oversized job is rejected before any file is read."""
    return sum(isinstance(entry, Path) and entry.suffix.lower() in IMAGE_SUFFIXES for entry in list_files(paths))


def get_person_from_path(path: Path, gallery_directory: Path) -> str:
    """Return the person of `path`, from its top-level subdirectory or its file name; "" if there is none."""
    return (
        escape_file_name(path.relative_to(gallery_directory).parts[0])
        if path.parent != gallery_directory
        else _parse_person_from_file_name(path) or ""
    )


def validate_person_name(raw_name: str) -> str:
    """Return `raw_name` stripped and NFC-normalized, as it is stored.

    The name becomes a directory name, so `InputError` is raised unless it is valid on every platform.
    """
    name = unicodedata.normalize("NFC", raw_name).strip()
    if not name:
        raise InputError("Type a name.")
    if is_hidden_or_system_file(name):
        raise InputError("A directory of that name would be hidden. Start the name with a letter or a digit.")
    if is_library_directory(name):
        raise InputError("Another program uses that name for its library, so the directory would be skipped.")
    try:
        validate_filename(name, platform="universal", max_len=255)
    except ValidationError as error:
        messages = {
            "RESERVED_NAME": "Windows reserves that name, so it cannot name a directory.",
            "INVALID_LENGTH": "That name is too long for a directory.",
        }
        default_message = 'The name becomes a directory, so it cannot hold / \\ : * ? " < > | or end with a dot.'
        raise InputError(messages.get(error.reason.name, default_message)) from None
    return name


def sanitize_person_name(name: str) -> str:
    """Convert an existing `name`, which another platform may have allowed, to a portable directory name."""
    return sanitize_filename(name, "_", platform="universal").lstrip(".") or "_"


def casefold_name(name: str) -> str:
    """Normalize `name` for case-insensitive comparison, as the macOS and Windows file systems do."""
    return unicodedata.normalize("NFC", name).casefold()


def is_same_name(name: str, other_name: str) -> bool:
    return casefold_name(name) == casefold_name(other_name)


def find_matching_person(name: str, people: Sequence[str]) -> str:
    """Return the item of `people` that equals `name`, preferably exactly, else ignoring case; "" if there is none."""
    return name if name in people else next((person for person in people if is_same_name(person, name.strip())), "")


def _parse_people_from_file_names(paths: list[Path]) -> dict[Path, str]:
    """Return the person of each path that names one. Names that differ only in case take the first spelling."""
    person_by_path = {}
    spellings: dict[str, str] = {}
    for path in paths:
        person = _parse_person_from_file_name(path)
        if person:
            person_by_path[path] = spellings.setdefault(person.casefold(), person)
    return person_by_path


def _parse_person_from_file_name(path: Path) -> str | None:
    """Return the person in a file name such as ada_01.jpg; None if there is none, or only a camera prefix."""
    is_image = path.suffix.lower() in IMAGE_SUFFIXES
    stem = escape_file_name(path.stem if is_image else path.name)
    numbered_regex = r"(.*?[^\W\d_].*?)(?:[ _-]+\(?\d+\)?)+|(.*[^\W\d_])\d+"  # ada_01, Ada (2), ada1
    name_match = re.fullmatch(r"([^\W\d_]+\d+)[._][^\W\d_].*", stem)  # subject01.happy
    if not name_match and is_image:
        name_match = re.fullmatch(numbered_regex, stem)
    person = name_match and (name_match[1] or name_match[2])
    if not person or re.fullmatch(rf"(?:{_CAMERA_PREFIX_REGEX})(?:[\W_\d].*)?", person, re.IGNORECASE):
        return None
    return person
