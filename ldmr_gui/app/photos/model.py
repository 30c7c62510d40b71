"""The state of the Photos tab. No widgets."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from ldmr_gui.app.call_queue import CallQueue
from ldmr_gui.app.review.items import UNLABELED_TEXT, ReviewItem
from ldmr_gui.app.state import gallery_model
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.workers import QueuePolicy
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery.annotations import Annotations
from ldmr_gui.gallery.availability import UNAVAILABLE_REASON
from ldmr_gui.gallery.photo_collection import compute_listing_fingerprint, list_photos, read_photos
from ldmr_gui.imaging.face import FaceId
from ldmr_gui.imaging.pages import format_page_name, remove_page_suffix
from ldmr_gui.recognition.cluster_overrides import ClusterOverrides
from ldmr_gui.recognition.suggestions import FaceClusters, FacePartition, partition_faces
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.progress import Progress


class _ScanInputs(NamedTuple):
    """The values whose change invalidates a scan."""

    gallery_directory: Path
    photo_directories: tuple[Path, ...]
    models: Models


def _create_item(partition: FacePartition, annotations: Annotations, key: FaceId) -> ReviewItem:
    face = partition.face_clusters.faces[key]
    suggested_label = partition.suggested_labels.get(key, "")
    if key in partition.xmp_face_ids:
        explanation = f"Suggested by XMP: {suggested_label}"
    elif suggested_label:
        explanation = f"Suggested by similarity: {suggested_label}"
    else:
        explanation = UNLABELED_TEXT
    return ReviewItem(
        face.path,
        format_page_name(escape_file_name(face.path.name), face.page),
        face.image_id,
        face,
        annotation=annotations.find_annotation(face.image_id, face.crop, face.orientation),
        predicted_person=suggested_label,
        is_confident=bool(suggested_label),
        explanation=explanation,
        needs_explicit_crop=face.image_id in partition.face_clusters.photos.ambiguous_image_ids,
    )


class PhotosModel(QObject):
    """Scans the gallery's photo directories, clusters their faces and partitions them by annotation.

    It implements `ReviewSource`, with `FaceId` keys.
    """

    state_changed = Signal()
    partition_changed = Signal()

    def __init__(self, context: AppContext, parent: QObject) -> None:
        super().__init__(parent)
        self._gallery_model = context.gallery_model
        self._notifications = context.notifications
        self._jobs = context.jobs
        self.partition: FacePartition | None = None
        self._cluster_edits = context.cluster_edits
        self.error_message = ""
        self._partition_inputs: tuple[Annotations, ClusterOverrides] = (
            self._gallery_model.annotations,
            self.cluster_overrides,
        )
        self._clusters: FaceClusters | None = None
        self._scan_inputs: _ScanInputs | None = None
        self._listing_fingerprint: int | None = None
        self.scan_worker = context.jobs.create_worker(show_progress=True)
        self._partition_worker = context.jobs.create_worker()
        self._poll_worker = context.jobs.create_worker()
        self._call_queue = CallQueue(lambda: not self.is_partitioning, self)
        self._call_queue.recheck_on(self._partition_worker.busy_changed, self.partition_changed)
        self._poll_timer = QTimer(self, singleShot=True)
        self._poll_timer.timeout.connect(self._poll_directories)
        self.scan_worker.busy_changed.connect(self.state_changed)
        self._gallery_model.changed.connect(self._on_gallery_changed)
        self._gallery_model.sidecars_changed.connect(self.scan_photos)
        self._gallery_model.annotations_changed.connect(lambda: self._update_partition())
        self._cluster_edits.changed.connect(self._on_cluster_edits_changed)
        self._on_gallery_changed()

    @property
    def cluster_overrides(self) -> ClusterOverrides:
        """The user's cluster assignments in the open gallery."""
        gallery = self._gallery_model.gallery
        return self._cluster_edits.get_overrides(gallery.directory if gallery else None)

    @property
    def is_partitioning(self) -> bool:
        """Whether a job is updating `partition` to reflect the latest annotations and cluster overrides."""
        annotations, overrides = self._partition_inputs
        return self._partition_worker.is_busy and not (
            self.partition and annotations is self._gallery_model.annotations and overrides is self.cluster_overrides
        )

    def scan_photos(self) -> None:
        """Read and cluster the photos in a background job. `partition` is unchanged until the result is ready."""
        if not (self._scan_inputs and self._scan_inputs.photo_directories and self._scan_inputs.models.network):
            return
        gallery_directory, photo_directories, models = self._scan_inputs
        annotations = self._gallery_model.annotations
        previous_photos = self._clusters.photos if self._clusters else None
        self.error_message = ""

        def cluster_photos(progress: Progress) -> FaceClusters:
            listing = list_photos(photo_directories, gallery_directory, progress)
            progress.report_partial_result(compute_listing_fingerprint(listing))
            return FaceClusters(read_photos(listing, models, annotations, progress, previous_photos), models, progress)

        self.scan_worker.submit_job(cluster_photos, self._on_scan_finished, self._on_job_failed, self._schedule_poll)

    def set_cluster_overrides(self, overrides: ClusterOverrides) -> None:
        """Replace the user's cluster assignments, and update `partition`."""
        gallery = self._gallery_model.gallery
        self._cluster_edits.set_overrides(gallery.directory if gallery else None, overrides)

    def get_exclusive_image_ids(self, directory: Path) -> frozenset[str]:
        """Return the ids of the images with cluster overrides that no photo directory but `directory` contains."""
        faces_by_image_id = self._clusters.photos.faces_by_image_id if self._clusters else {}
        other_directories = [path for path in self._gallery_model.photo_directories if path != directory]
        return frozenset(
            key.image_id
            for key in self.cluster_overrides
            for face in faces_by_image_id.get(remove_page_suffix(key.image_id), ())
            if not any(map(face.path.is_relative_to, other_directories))
        )

    def get_keys(self) -> list[FaceId]:
        return list(self.partition.face_clusters.faces) if self.partition else []

    def get_person(self, key: FaceId) -> str:
        """Return the label of the face `key`, or "" if it has none."""
        item = self.get_item(key)
        return item.person if item else ""

    def get_item(self, key: FaceId) -> ReviewItem | None:
        """Return the review item of the face `key`, or None if `partition` does not contain it."""
        partition = self.partition
        if not (partition and key in partition.face_clusters.faces):
            return None
        return _create_item(partition, self._gallery_model.annotations, key)

    def capture_items(self) -> Iterable[ReviewItem]:
        """Return a lazy iterator over the current partition's items, with the current annotations."""
        partition = self.partition
        if not partition:
            return ()
        return map(partial(_create_item, partition, self._gallery_model.annotations), self.get_keys())

    def call_when_ready(self, callback: Callable[[], object]) -> None:
        """Run `callback` once `is_partitioning` is false."""
        self._call_queue.call_when_ready(callback)

    def _on_cluster_edits_changed(self) -> None:
        self._update_partition()

    def _on_gallery_changed(self) -> None:
        gallery = self._gallery_model.gallery
        previous_inputs = self._scan_inputs
        self._scan_inputs = (
            _ScanInputs(gallery.directory, self._gallery_model.photo_directories, gallery.preparer.models)
            if gallery
            else None
        )
        if self._scan_inputs != previous_inputs:
            self._poll_timer.stop()
            for worker in (self.scan_worker, self._partition_worker, self._poll_worker):
                worker.cancel_jobs()
            self._clusters = None
            self.error_message = ""
            self.scan_photos()
            self._set_partition(None)
        self._update_partition(queue_policy="collapse")
        self.state_changed.emit()

    def _on_scan_finished(self, clusters: FaceClusters) -> None:
        self._clusters = clusters
        self._gallery_model.upgrade_image_ids()
        monitor = self._gallery_model.availability_monitor
        for skipped_file in clusters.photos.skipped:
            if skipped_file.reason == UNAVAILABLE_REASON and not monitor.is_watching(skipped_file.path):
                monitor.report_unavailable(skipped_file.path)
        self._update_partition()
        self.state_changed.emit()

    def _update_partition(self, queue_policy: QueuePolicy = "cancel") -> None:
        """Recompute `partition` in a background job. `queue_policy` is passed to `submit_job`."""
        gallery = self._gallery_model.gallery
        if not (self._clusters and self._scan_inputs and gallery):
            return
        # When another gallery opens, `annotations_changed` is emitted before `_scan_inputs` is updated.
        if gallery.directory != self._scan_inputs.gallery_directory:
            return
        clusters = self._clusters
        entries = gallery.entries
        annotations = self._gallery_model.annotations
        overrides = self.cluster_overrides

        def on_finished(partition: FacePartition) -> None:
            self._partition_inputs = (annotations, overrides)
            self._set_partition(partition)

        self._partition_worker.submit_job(
            lambda progress: partition_faces(clusters, entries, annotations, overrides, progress),
            on_finished,
            self._on_job_failed,
            queue_policy=queue_policy,
        )

    def _set_partition(self, partition: FacePartition | None) -> None:
        self.partition = partition
        self.state_changed.emit()
        self.partition_changed.emit()

    def _on_job_failed(self, error_message: str) -> None:
        self.error_message = error_message
        if self.partition:
            self._notifications.post_warning(f"The photos were not rescanned. {error_message}")
        self.state_changed.emit()

    def _schedule_poll(self, fingerprint: int, min_delay_seconds: float = 0) -> None:
        """Store the directory listing's `fingerprint`, and start the timer for the next poll."""
        self._listing_fingerprint = fingerprint
        self._poll_timer.start(int(1000 * max(gallery_model.POLL_INTERVAL_SECONDS, min_delay_seconds)))

    def _poll_directories(self) -> None:
        """List the photo directories in a background job, and rescan them if the listing's fingerprint changed."""
        if not self._scan_inputs or self._listing_fingerprint is None:
            return
        if self.scan_worker.is_busy:
            self._schedule_poll(self._listing_fingerprint)
            return
        gallery_directory, photo_directories, _ = self._scan_inputs
        start_time = time.monotonic()

        def rescan_if_changed(fingerprint: int) -> None:
            if fingerprint != self._listing_fingerprint:
                self.scan_photos()
            self._schedule_poll(fingerprint, (time.monotonic() - start_time) / gallery_model.MAX_POLL_TIME_FRACTION)

        self._poll_worker.submit_job(
            lambda progress: compute_listing_fingerprint(list_photos(photo_directories, gallery_directory, progress)),
            rescan_if_changed,
            self._on_job_failed,
        )
