"""The open gallery, its annotations and the face models."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from ldmr_gui.app.settings import AppSettings
from ldmr_gui.app.state.availability_monitor import AvailabilityMonitor
from ldmr_gui.app.state.model_loader import LOADING_TEXT, ModelLoader
from ldmr_gui.app.state.notifications import Notification, NotificationCenter
from ldmr_gui.app.workers import JobManager
from ldmr_gui.face_analysis.extraction import Preparer
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery.annotation_store import AnnotationStore
from ldmr_gui.gallery.annotations import Annotations
from ldmr_gui.gallery.availability import UNAVAILABLE_REASON, call_if_available
from ldmr_gui.gallery.directory_layout import get_unsorted_reason
from ldmr_gui.gallery.known_files import find_id_upgrades
from ldmr_gui.gallery.loader import Gallery, compute_gallery_fingerprint, load_gallery
from ldmr_gui.gallery.manifest import MANIFEST_FILE_NAME, read_photo_directories
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY
from ldmr_gui.utils.progress import Progress

POLL_INTERVAL_SECONDS = 2.0
MAX_POLL_TIME_FRACTION = 1 / 30  # the maximum fraction of wall-clock time spent polling for changes
MAX_RECENT_GALLERIES = 8


class GalleryModel(QObject):
    """Loads the gallery in the background, and reloads it when its files change. `GalleryEditor` modifies it."""

    changed = Signal()
    directory_changed = Signal()
    """Emitted before `changed` when a different directory has been opened."""
    loading_finished = Signal()
    annotations_changed = Signal()
    sidecars_changed = Signal()
    image_ids_upgraded = Signal(object)
    """Carries the set of image ids whose annotations had been stored under a file id."""
    photo_counts_changed = Signal()
    models_changed = Signal()
    download_requested = Signal()
    network_file_requested = Signal()
    unsorted_directory_detected = Signal(object, str)
    """Carries a directory that was not opened because it appears to hold unsorted photos, and the reason."""

    def __init__(
        self, jobs: JobManager, settings: AppSettings, notifications: NotificationCenter, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._jobs = jobs
        self._settings = settings
        self._notifications = notifications
        self._open_error: Notification | None = None
        self.gallery: Gallery | None = None
        self.annotations = Annotations()
        self.photo_directories: tuple[Path, ...] = ()
        """The photo directories listed in the gallery's manifest."""
        self.photo_counts: Mapping[str, int] | None = None
        """The number of photos in which each person is labeled, or None until the photos have been scanned."""
        self.annotation_stores: dict[Path, AnnotationStore] = {}
        """One store for each gallery opened so far, because its annotations may still be unsaved."""
        self.preparer = Preparer(Models())
        self.model_loader = ModelLoader(jobs, self)
        self.model_loader.fallback_required.connect(self._apply_models)
        self.availability_monitor = AvailabilityMonitor(jobs, notifications, self)
        self.availability_monitor.directory_restored.connect(self._on_directory_restored)
        self._deferred_open_calls: dict[Path, Callable[[], None]] = {}
        """The last call of `open_gallery`, by directory, if that directory was unavailable."""
        self.loading_directory: Path | None = None
        self._on_opened: Callable[[], object] | None = None
        self._allow_unsorted = False
        self._fingerprint = 0
        self._load_worker = jobs.create_worker(show_progress=True)
        self._poll_worker = jobs.create_worker()
        self._upgrade_worker = jobs.create_worker()
        self._load_worker.cancelled.connect(self._finish_loading)
        self._poll_timer = QTimer(self, singleShot=True)
        self._poll_timer.timeout.connect(self._poll_for_changes)

    @property
    def placeholder_text(self) -> str:
        """The text that views display while no gallery is open."""
        if not self.loading_directory:
            return "Open a gallery to begin."
        if self.model_loader.is_starting:
            return f"{LOADING_TEXT}…"
        return "Opening the gallery…\nThis is slow only the first time."

    @property
    def people(self) -> list[str]:
        """The enrolled people, followed by those who appear only in annotations."""
        return [*dict.fromkeys([*(self.gallery.people if self.gallery else ()), *sorted(self.annotations.people)])]

    @property
    def recent_directories(self) -> list[Path]:
        return [Path(path) for path in self._settings.get_value("recent", list[Any]()) if isinstance(path, str)]

    def get_image_ids(self, person: str) -> frozenset[str]:
        """Return the ids of the images in which `person` is enrolled or labeled."""
        faces = self.gallery.faces_by_person.get(person, ()) if self.gallery else ()
        labeled_ids = (annotation.image_id for annotation in self.annotations if annotation.person == person)
        return frozenset([*(face.image_id for face in faces), *labeled_ids])

    def ensure_annotation_store(self, directory: Path) -> AnnotationStore:
        """Return the store of the gallery in `directory`, creating it on first use."""
        return self.annotation_stores.setdefault(directory, AnnotationStore(directory))

    def is_open(self, directory: Path) -> bool:
        return bool(self.gallery and self.gallery.directory == directory)

    def open_gallery(
        self, directory: Path, on_opened: Callable[[], object] | None = None, allow_unsorted: bool = False
    ) -> None:
        """Load the gallery in `directory` in the background, then call `on_opened`.

        The current gallery stays open while loading, and if loading fails. `allow_unsorted` opens `directory` even if
        it appears to hold unsorted photos. If `directory` is unavailable, it is opened when it returns, provided that
        no other gallery is open.
        """
        preparer = self.preparer
        previous_gallery = self.gallery
        directory = directory.absolute()
        store = self.ensure_annotation_store(directory)
        if directory != DEMO_GALLERY_DIRECTORY and not self.is_open(directory):  # neither a fallback nor a reload
            self._notifications.withdrawn.emit(self._open_error)
        self.loading_directory = directory
        self._on_opened = on_opened
        self._allow_unsorted = allow_unsorted
        self._deferred_open_calls = {}
        skips_layout_check = allow_unsorted or directory in self.recent_directories

        def load_directory(progress: Progress) -> tuple[int, Gallery, tuple[Path, ...]] | str:
            """Return the arguments of `_set_gallery`, or the reason why the directory appears unsorted."""
            if not (skips_layout_check or (directory / MANIFEST_FILE_NAME).exists()):
                unsorted_reason = get_unsorted_reason(directory, progress)
                if unsorted_reason:
                    return unsorted_reason
            fingerprint = compute_gallery_fingerprint(directory, progress, previous_gallery)
            gallery = load_gallery(directory, preparer, progress, previous_gallery)
            store.reload_annotations()
            return fingerprint, gallery, read_photo_directories(directory)

        def on_finished(result: tuple[int, Gallery, tuple[Path, ...]] | str | None) -> None:
            if result is None and self.gallery and not self.is_open(directory):
                on_failed(f"{directory} {UNAVAILABLE_REASON}.")
            elif result is None:
                self._deferred_open_calls = {
                    directory: partial(self.open_gallery, directory, on_opened, allow_unsorted)
                }
                self.availability_monitor.report_unavailable(directory)
                self._finish_loading()
            elif isinstance(result, str):
                self._finish_loading()
                self.unsorted_directory_detected.emit(directory, result)
            else:
                self._set_gallery(*result)

        def on_failed(message: str) -> None:
            self._open_error = Notification(message, is_warning=True)
            self._notifications.posted.emit(self._open_error)
            self._finish_loading()

        if not self.model_loader.is_starting:  # Otherwise, `_apply_models` opens the gallery.
            self._load_worker.submit_job(partial(call_if_available, directory, load_directory), on_finished, on_failed)
        if not self.gallery:
            self.changed.emit()

    def reload_gallery(self) -> None:
        """Reload the gallery that is loading or open, if there is one."""
        directory = self.loading_directory or (self.gallery and self.gallery.directory)
        if directory:
            self.open_gallery(
                directory, self._on_opened, allow_unsorted=self.is_open(directory) or self._allow_unsorted
            )

    def refresh_annotations(self) -> None:
        """Update `annotations` from the open gallery's store, and emit `annotations_changed` if they differ."""
        if not self.gallery:
            return
        annotations = self.annotation_stores[self.gallery.directory].annotations
        if annotations is not self.annotations:
            self.annotations = annotations
            self.annotations_changed.emit()

    def upgrade_image_ids(self) -> None:
        """Apply, in the background, the annotations that earlier formats stored for the files scanned so far."""
        if not self.gallery or self.gallery.is_demo:
            return
        store = self.annotation_stores[self.gallery.directory]
        annotations = self.annotations

        def upgrade_store(_: Progress) -> set[str]:
            image_ids = {upgrade.image_id for upgrade in find_id_upgrades(annotations.file_ids_by_size).values()}
            if image_ids:
                store.reload_annotations()
            return image_ids

        def on_finished(image_ids: set[str]) -> None:
            if image_ids:
                self.refresh_annotations()
                self.image_ids_upgraded.emit(image_ids)

        self._upgrade_worker.submit_job(upgrade_store, on_finished, queue_policy="collapse")

    def set_photo_counts(self, photo_counts: Mapping[str, int] | None) -> None:
        self.photo_counts = photo_counts
        self.photo_counts_changed.emit()

    def set_models(self, models: Models) -> None:
        """Use `models` from now on, in place of any that are still loading."""
        self.preparer = replace(self.preparer, models=models)  # Set first: the slots of `model_loader` read it.
        self.model_loader.discard_request()
        self._apply_models(models)

    def _apply_models(self, models: Models) -> None:
        self.preparer = replace(self.preparer, models=models)
        self.models_changed.emit()
        self.reload_gallery()

    def _set_gallery(self, fingerprint: int, gallery: Gallery, photo_directories: tuple[Path, ...]) -> None:
        for directory in set(self.photo_directories) - set(photo_directories) - self.annotation_stores.keys():
            self.availability_monitor.stop_watching(directory)
        self.photo_directories = photo_directories
        on_opened = self._on_opened
        is_new_directory = not self.is_open(gallery.directory)
        self.gallery = gallery
        self.preparer = gallery.preparer
        self._fingerprint = fingerprint
        self.loading_directory = None
        self._on_opened = None
        if not gallery.is_demo:
            recent_directories = dict.fromkeys([gallery.directory, *self.recent_directories])
            self._settings.set_value(
                "recent", [str(directory) for directory in recent_directories][:MAX_RECENT_GALLERIES]
            )
            self._poll_timer.start(int(1000 * POLL_INTERVAL_SECONDS))
        self.refresh_annotations()
        if is_new_directory:
            self.directory_changed.emit()
        self.changed.emit()
        self.loading_finished.emit()
        if on_opened:
            on_opened()

    def _finish_loading(self) -> None:
        self.loading_directory = None
        self._on_opened = None
        if not self.gallery:
            self.changed.emit()
        self.loading_finished.emit()

    def _on_directory_restored(self, directory: Path) -> None:
        open_gallery = self._deferred_open_calls.pop(directory, None)
        if open_gallery and (not self.gallery or self.is_open(directory)):
            open_gallery()

    def _poll_for_changes(self) -> None:
        """Reload the gallery if its fingerprint has changed. File watchers miss in-place edits and network drives."""
        if not self.gallery or self.gallery.is_demo:
            return
        gallery = self.gallery
        start_time = time.monotonic()

        def compute_fingerprint(progress: Progress) -> int:
            self.annotation_stores[gallery.directory].reload_annotations()
            return compute_gallery_fingerprint(gallery.directory, progress, gallery)

        def reload_if_changed(fingerprint: int | None) -> None:
            self._poll_timer.start(
                int(1000 * max(POLL_INTERVAL_SECONDS, (time.monotonic() - start_time) / MAX_POLL_TIME_FRACTION))
            )
            self.refresh_annotations()
            if fingerprint is None:
                if not self.availability_monitor.is_watching(gallery.directory):
                    self.availability_monitor.report_unavailable(gallery.directory)
            elif (
                gallery is self.gallery
                and fingerprint != self._fingerprint
                and not (self.loading_directory or self._jobs.is_writing)
            ):
                self._fingerprint = fingerprint
                self.reload_gallery()

        self._poll_worker.submit_job(
            partial(call_if_available, gallery.directory, compute_fingerprint), reload_if_changed
        )
