"""Loading of the models, the gallery and the images that a command's arguments specify."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ldmr_gui.cli.output import TerminalProgress, print_warning
from ldmr_gui.detection.framing import Framing
from ldmr_gui.face_analysis.extraction import Preparer
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery.directory_layout import EXPECTED_LAYOUT_MESSAGE
from ldmr_gui.gallery.loader import Gallery, load_gallery
from ldmr_gui.io.file_listing import SkippedFile, list_files
from ldmr_gui.io.video_formats import is_video
from ldmr_gui.utils.errors import InputError

MAX_WARNINGS_PER_REASON = 10


class _SkipReporter:
    """Prints a warning for each skipped image, and for the first few other files with each reason."""

    def __init__(self) -> None:
        self._count_by_reason: Counter[str] = Counter()

    def report_file(self, skipped: SkippedFile) -> None:
        if not skipped.is_image:
            self._count_by_reason[skipped.reason] += 1
        if skipped.is_image or self._count_by_reason[skipped.reason] <= MAX_WARNINGS_PER_REASON:
            print_warning(f"skipped {skipped.path}: {skipped.reason}")

    def report_remainder(self) -> None:
        """Print the number of files that `report_file` did not name."""
        for reason, file_count in self._count_by_reason.items():
            if file_count > MAX_WARNINGS_PER_REASON:
                print_warning(f"skipped {file_count - MAX_WARNINGS_PER_REASON:,} more: {reason}")


def create_preparer(options: Namespace) -> Preparer:
    """Load the models that `options` specify, and return a `Preparer` with the requested framing."""
    with TerminalProgress() as progress:
        models = Models.load(options.face_model, options.face_network, options.channel_order, progress)
    return Preparer(models, Framing(options.framing))


def open_gallery(directory: Path, preparer: Preparer) -> Gallery:
    """Load the gallery, and print its skipped files and warnings to stderr. Raises `InputError` if it is empty."""
    with TerminalProgress() as progress:
        gallery = load_gallery(directory, preparer, progress)
    skip_reporter = _SkipReporter()
    for skipped in gallery.skipped:
        if skipped.path == gallery.directory:
            print_warning(f"{skipped.path}: {skipped.reason}")
        else:
            skip_reporter.report_file(skipped)
    skip_reporter.report_remainder()
    for path, warning in gallery.warnings.items():
        print_warning(f"{path} {warning}")
    limitations = preparer.models.limitations_message
    if limitations and any(entry.is_from_photo for entry in gallery.entries):
        print_warning(f"{limitations}; `ldmr download-model` fetches what is missing")
    if not gallery.entries:
        raise InputError(f"{directory} has no usable images.\n\n{EXPECTED_LAYOUT_MESSAGE}")
    return gallery


def process_images[ResultT](
    paths: Sequence[Path],
    process_files: Callable[[list[Path]], Iterator[ResultT | SkippedFile]],
    video_paths: list[Path] | None = None,
) -> Iterator[ResultT | SkippedFile]:
    """Yield the result of `process_files` for each image in `paths`, searching directories recursively.

    `process_files` must yield one result per path, in order. A non-image file that is found in a directory only causes
    a warning. If `video_paths` is given, videos are appended to it instead of being processed. Raises `InputError` if
    there is neither an image nor a video.
    """
    entries: list[Path | SkippedFile] = []
    for entry in list_files(paths):
        if video_paths is not None and isinstance(entry, Path) and is_video(entry):
            video_paths.append(entry)
        else:
            entries.append(entry)
    file_paths = [entry for entry in entries if isinstance(entry, Path)]
    results = process_files(file_paths)
    explicit_paths = set(paths)
    has_image = False
    skip_reporter = _SkipReporter()
    with TerminalProgress() as progress:
        for index, entry in enumerate(entries):
            progress.report_step(index, len(entries), "Images")
            result = next(results) if isinstance(entry, Path) else entry
            if isinstance(result, SkippedFile) and not result.is_image and result.path not in explicit_paths:
                skip_reporter.report_file(result)
            else:
                has_image = True
                yield result
    skip_reporter.report_remainder()
    if not has_image and not video_paths:
        raise InputError(f"There are no images in {', '.join(map(str, paths))}.")
