"""Removing this app's face regions from the sidecars of whole directories."""

from collections.abc import Iterable
from pathlib import Path

from ldmr_gui.gallery.availability import UNAVAILABLE_REASON, is_available
from ldmr_gui.gallery.cache import evict_from_all_caches
from ldmr_gui.gallery.directory_layout import is_same_name, sanitize_person_name
from ldmr_gui.io.file_listing import SkippedFile, is_paired_raw_file, list_files
from ldmr_gui.io.xmp import withdraw_regions
from ldmr_gui.utils.errors import InputError, describe_error
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress


def withdraw_directory_regions(
    directories: Iterable[Path], person: str | None, progress: Progress = NULL_PROGRESS
) -> tuple[int, list[SkippedFile]]:
    """Remove this app's regions for `person`, or for everybody if it is None, from the sidecars in `directories`.

    Returns the number of removed regions, and the files and directories that failed.
    """

    def matches_name(name: str) -> bool:
        return person is None or is_same_name(sanitize_person_name(name), sanitize_person_name(person))

    entries: list[Path | SkippedFile] = []
    for directory in directories:
        if is_available(directory):
            entries += list_files([directory], progress)
        else:
            entries.append(SkippedFile(directory, f"it {UNAVAILABLE_REASON}"))
    failures = [entry for entry in entries if isinstance(entry, SkippedFile) and entry.is_image]
    paths = [entry for entry in entries if isinstance(entry, Path)]
    paths += [entry.path for entry in entries if isinstance(entry, SkippedFile) and is_paired_raw_file(entry)]
    region_counts: dict[Path, int] = {}
    try:
        for index, path in enumerate(paths):
            progress.report_step(index, len(paths), "Updating sidecars")
            try:
                region_counts[path] = withdraw_regions(path, matches_name)
            except (InputError, OSError) as error:
                failures.append(SkippedFile(path, describe_error(error)))
    finally:  # the face caches also hold the names in each photo's sidecars
        stems = {path.with_suffix("") for path, region_count in region_counts.items() if region_count}
        evict_from_all_caches({path for path in paths if path.with_suffix("") in stems})
    return sum(region_counts.values()), failures
