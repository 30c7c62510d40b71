"""Images that wait to be enrolled, and the results of their checks. No widgets."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from pathlib import Path

import cv2
from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.state.gallery_model import GalleryModel
from ldmr_gui.app.workers import Worker
from ldmr_gui.face_analysis.extraction import Preparer
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.gallery.operations import EnrollmentImage
from ldmr_gui.imaging.face import Face
from ldmr_gui.io.file_listing import SkippedFile
from ldmr_gui.io.images import read_picture
from ldmr_gui.recognition.enrollment_checks import check_enrollment, find_image_problem
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.concurrency import iter_batches, parallel_map
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress

MIN_BATCH_SIZE = 8
MAX_BATCH_COUNT = 100  # After each batch, the views iterate over all staged images.
THUMBNAIL_SIZE_PX = 192
PROGRESS_TEXT = "Checking the images"


@dataclass(frozen=True, eq=False)
class ImageInspection:
    """The result of checking one image: its face, a thumbnail, and its quality problem or ""."""

    face: Face | None
    thumbnail: ImageArray | None
    problem: str = ""
    read_error: str = ""
    """Why the file cannot be enrolled at all."""


@dataclass(eq=False)
class StagedImage:
    """An image that is pending enrollment. Only `EnrollmentStaging` modifies its fields."""

    enrollment_image: EnrollmentImage
    title: str
    face: Face | None = None
    """The face to check. If None, the main face in the source is detected."""
    inspection: ImageInspection | None = None
    """None until the image has been checked."""
    is_included: bool = True

    @property
    def problem(self) -> str:
        return self.inspection.problem if self.inspection else ""

    @property
    def is_readable(self) -> bool:
        return not (self.inspection and self.inspection.read_error)


@dataclass(frozen=True)
class _DuplicateCheckGroup:
    """The inputs of one duplicate check. Every new name has the same `enrolled_person`, so typing starts no job."""

    enrolled_person: str
    images: tuple[StagedImage, ...]


class EnrollmentStaging(QObject):
    """Checks staged images in jobs on `worker`. An image with a problem is excluded until the user includes it."""

    changed = Signal()
    checks_finished = Signal()
    """Every check has ended."""

    def __init__(self, gallery_model: GalleryModel, worker: Worker, parent: QObject) -> None:
        super().__init__(parent)
        self._gallery_model = gallery_model
        self._worker = worker
        self.gallery: Gallery | None = None
        """The destination, which may no longer be the open gallery. None if it has not been created yet."""
        self.images: list[StagedImage] = []
        self.error = ""
        """Why a check failed. The images can still be saved."""
        self._duplicate_by_group: dict[_DuplicateCheckGroup, str | None] = {}
        self._confirmed_names: set[str] = set()
        gallery_model.changed.connect(self._on_gallery_changed)
        gallery_model.models_changed.connect(self._recheck_flagged_images)

    @property
    def is_checking(self) -> bool:
        return self._worker.is_busy

    @property
    def included_images(self) -> list[StagedImage]:
        return [image for image in self.images if image.is_included]

    @property
    def duplicates(self) -> dict[str, str]:
        """Maps each staged name to the other enrolled person whom its images seem to show."""
        return {
            person: duplicate
            for person, group in self._group_images().items()
            if (duplicate := self._duplicate_by_group.get(group)) and person not in self._confirmed_names
        }

    @property
    def has_warnings(self) -> bool:
        return bool(self.error or self.duplicates) or any(image.problem for image in self.images)

    def reset_staging(self, gallery: Gallery | None = None) -> None:
        """Drop every image, and make `gallery` the destination."""
        self.gallery = gallery
        self.images = []
        self.error = ""
        self._duplicate_by_group.clear()
        self._confirmed_names.clear()
        self._worker.cancel_jobs()
        self.changed.emit()

    def set_gallery(self, gallery: Gallery | None) -> None:
        """Make `gallery` the destination of the staged images."""
        self.gallery = gallery
        self._duplicate_by_group.clear()
        self._run_next_check()

    def add_images(self, images: Iterable[StagedImage]) -> None:
        self.images = [*self.images, *images]
        self.error = ""
        self._run_next_check()

    def add_files(self, paths: Iterable[Path], person: str) -> None:
        """Stage those of `paths` that are not staged yet."""
        staged_paths = {
            image.enrollment_image.source for image in self.images if isinstance(image.enrollment_image.source, Path)
        }
        self.add_images(
            StagedImage(EnrollmentImage(path, person), path.name) for path in paths if path not in staged_paths
        )

    def remove_frames(self) -> None:
        """Drop the images that have no file."""
        self.images = [image for image in self.images if isinstance(image.enrollment_image.source, Path)]
        self._run_next_check()

    def set_included(self, images: Iterable[StagedImage], is_included: bool) -> None:
        for image in images:
            image.is_included = is_included and image.is_readable
        self.changed.emit()

    def set_person(self, person: str, old_person: str | None = None) -> None:
        """Assign the images of `old_person` to `person`, or all images if `old_person` is None."""
        for image in self.images:
            if old_person in (None, image.enrollment_image.person):
                image.enrollment_image = replace(image.enrollment_image, person=person)
        self._run_next_check()

    def confirm_name(self, person: str) -> None:
        """Stop reporting `person` as a duplicate."""
        self._confirmed_names.add(person)
        self.changed.emit()

    def _group_images(self) -> dict[str, _DuplicateCheckGroup]:
        images_by_person = defaultdict(list)
        for image in self.images:
            images_by_person[image.enrollment_image.person].append(image)
        enrolled_people = self.gallery.faces_by_person if self.gallery else {}
        return {
            person: _DuplicateCheckGroup(person if person in enrolled_people else "", tuple(images))
            for person, images in images_by_person.items()
        }

    def _run_next_check(self) -> None:
        """Submit a job for whatever is unchecked, unless one is running. The end of each job calls this again."""
        gallery = self.gallery
        if not (self._worker.is_busy or self.error):
            groups = [group for group in self._group_images().values() if group not in self._duplicate_by_group]
            images = [image for image in self.images if not image.inspection]
            if images:
                models = self._gallery_model.preparer.models
                preparer = (
                    replace(gallery.preparer, framing=gallery.framing, models=models) if gallery else Preparer(models)
                )
                inspect = partial(_inspect_images, images, preparer)
                self._worker.submit_job(inspect, lambda _: self._run_next_check(), self._on_failed, self._on_inspected)
            elif gallery and groups:
                self._worker.submit_job(
                    partial(_find_duplicates, groups, gallery), self._on_duplicates_found, self._on_failed
                )
        self.changed.emit()
        if self.images and not self._worker.is_busy:
            self.checks_finished.emit()

    def _on_inspected(self, batch: Sequence[tuple[StagedImage, ImageInspection]]) -> None:
        for image, inspection in batch:
            image.inspection = inspection
            image.is_included &= not inspection.problem
        self.changed.emit()

    def _on_duplicates_found(self, duplicate_by_group: dict[_DuplicateCheckGroup, str | None]) -> None:
        self._duplicate_by_group |= duplicate_by_group
        self._run_next_check()

    def _on_failed(self, reason: str) -> None:
        self.error = reason
        self._run_next_check()

    def _on_gallery_changed(self) -> None:
        if self.gallery and self._gallery_model.is_open(self.gallery.directory):
            self.set_gallery(self._gallery_model.gallery)

    def _recheck_flagged_images(self) -> None:
        """Inspect again the excluded images that have a problem, since a new detector may find their faces."""
        flagged_images = [image for image in self.images if image.problem and not image.is_included]
        for image in flagged_images:
            image.inspection = None
            image.is_included = True
        if flagged_images:
            self._run_next_check()


def _inspect_images(images: Sequence[StagedImage], preparer: Preparer, progress: Progress) -> None:
    inspections = zip(images, parallel_map(partial(_inspect_image, preparer=preparer), images), strict=True)
    batch_size = max(MIN_BATCH_SIZE, ceil(len(images) / MAX_BATCH_COUNT))
    for batch in iter_batches(inspections, batch_size, progress, len(images), PROGRESS_TEXT):
        progress.report_partial_result(batch)


def _inspect_image(image: StagedImage, preparer: Preparer) -> ImageInspection:
    source = image.enrollment_image.source
    face = image.face
    if face is None and isinstance(source, Path):
        prepared = preparer.prepare_file(source)
        if isinstance(prepared, SkippedFile):
            return ImageInspection(None, None, "unusable", prepared.reason)
        face = next(iter(prepared.faces), None)
    return ImageInspection(
        face, face.tight_color if face else _create_thumbnail(source), find_image_problem(face) or ""
    )


def _create_thumbnail(source: Path | ImageArray) -> ImageArray | None:
    with suppress(InputError, OSError):
        pixels = read_picture(source, THUMBNAIL_SIZE_PX) if isinstance(source, Path) else source
        scale = min(1, THUMBNAIL_SIZE_PX / max(pixels.shape[:2]))
        size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
        return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return None


def _find_duplicates(
    groups: Sequence[_DuplicateCheckGroup], gallery: Gallery, progress: Progress
) -> dict[_DuplicateCheckGroup, str | None]:
    duplicate_by_group = {}
    for index, group in enumerate(groups):
        progress.report_step(index, len(groups), "Comparing with the gallery")
        faces = [image.inspection.face for image in group.images if image.inspection]
        report = check_enrollment(faces, group.enrolled_person, gallery.entries, gallery.preparer.models)
        duplicate_by_group[group] = report.duplicate_person
    return duplicate_by_group
