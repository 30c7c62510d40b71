"""The list of probes, through which every change to a probe passes. No widgets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoStack

from ldmr_gui.app.call_queue import CallQueue
from ldmr_gui.app.identify.probe import Probe, ProbeScene
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.undo import UndoStep
from ldmr_gui.detection.framing import Framing
from ldmr_gui.face_analysis.extraction import NO_FACE_REASON, PreparedImage
from ldmr_gui.gallery.annotation_store import add_annotated_faces, extract_first_frame, needs_first_frame
from ldmr_gui.gallery.directory_layout import MAX_IMAGES
from ldmr_gui.gallery.known_files import read_display_geometry
from ldmr_gui.gallery.scanning import scan_images
from ldmr_gui.imaging.pages import remove_page_suffix
from ldmr_gui.io.file_listing import SkippedFile, list_files
from ldmr_gui.utils.concurrency import iter_batches
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, DEMO_PROBES_DIRECTORY
from ldmr_gui.utils.progress import Progress
from ldmr_gui.utils.text import format_count

BATCH_SIZE = 24

type ProbeChanges = Mapping[int, Probe | None]
"""The new probe for each probe id. None removes the probe from the list."""


class ProbeListModel(QObject):
    """Holds the probes in id order, reads them in the background, and records the user's edits as undo steps."""

    probes_changed = Signal(object)
    """Carries the `ProbeChanges`. It is also emitted for added probes."""
    activation_requested = Signal(int)
    """Carries the id of the probe that should become the current probe."""

    def __init__(self, context: AppContext, undo_stack: QUndoStack, parent: QObject) -> None:
        super().__init__(parent)
        self._gallery_model = context.gallery_model
        self._notifications = context.notifications
        self._undo_history = context.undo_history
        self._undo_stack = undo_stack
        self.probes_by_id: dict[int, Probe] = {}
        self.batch_worker = context.jobs.create_worker(show_progress=True)
        self.interactive_worker = context.jobs.create_worker()
        self._pending_reads = CallQueue(self._is_framing_known, self)
        self._discarded_ids: set[int] = set()
        self._gallery_model.loading_finished.connect(self._pending_reads.run_pending_calls)
        self._gallery_model.directory_changed.connect(lambda: self._restore_manual_crops(self.probes_by_id.values()))
        self._gallery_model.image_ids_upgraded.connect(
            lambda image_ids: self._restore_manual_crops(
                probe for probe in self.probes_by_id.values() if remove_page_suffix(probe.image_id) in image_ids
            )
        )
        self._gallery_model.models_changed.connect(self._retry_failed_detections)

    @property
    def is_reading(self) -> bool:
        return self._pending_reads.has_pending_calls or self.batch_worker.is_busy or self.interactive_worker.is_busy

    def add_files(self, paths: Sequence[Path]) -> None:
        """Add a probe for each image in `paths`, which are files or directories. Activate one from the first batch.

        An image that is already in the list keeps its probe, with its crops and occlusions.
        """
        is_demo_request = self._gallery_model.loading_directory == DEMO_GALLERY_DIRECTORY and all(
            path.is_relative_to(DEMO_PROBES_DIRECTORY) for path in paths
        )
        self._pending_reads.call_when_ready(partial(self._read_files, paths, is_demo_request))

    def _is_framing_known(self) -> bool:
        """Return False while another gallery is opening, because the gallery determines how probes are framed."""
        directory = self._gallery_model.loading_directory
        return not directory or self._gallery_model.is_open(directory)

    def _read_files(self, paths: Sequence[Path], is_demo_request: bool) -> None:
        def is_obsolete() -> bool:
            """Return whether another gallery has opened before the demo's probes were read."""
            return is_demo_request and not self._gallery_model.is_open(DEMO_GALLERY_DIRECTORY)

        if is_obsolete():
            return
        preparer = self._gallery_model.preparer
        remaining_capacity = MAX_IMAGES - len(self.probes_by_id)
        known_paths = {probe.source for probe in self.probes_by_id.values() if isinstance(probe.source, Path)}
        probe_ids_by_file: dict[tuple[Path, str] | None, int] = {}
        is_duplicate_flags: list[bool] = []

        def read_probes(progress: Progress) -> list[SkippedFile]:
            listed_files = list(islice(list_files(paths, progress), MAX_IMAGES + 1))
            if sum(not (isinstance(file, Path) and file in known_paths) for file in listed_files) > remaining_capacity:
                raise InputError(f"The list of probes takes at most {MAX_IMAGES:,} files. Choose fewer.")
            # `_restore_manual_crops` adds annotated faces later, since the gallery may change during the scan.
            scan_results = scan_images([path for path in listed_files if isinstance(path, Path)], preparer)
            skipped_files = [file for file in listed_files if isinstance(file, SkippedFile)]
            for batch in iter_batches(scan_results, BATCH_SIZE, progress, len(listed_files), "Reading probes"):
                skipped_files += [file for file in batch if isinstance(file, SkippedFile) and not file.is_image]
                progress.report_partial_result([probe for file in batch for probe in _create_probes(file)])
            return skipped_files

        def on_batch_read(probes: list[Probe]) -> None:
            is_first_batch = not is_duplicate_flags
            if is_first_batch:  # not earlier, because a queued job may have added probes since this one was submitted
                probe_ids_by_file.update({probe.file_key: probe.probe_id for probe in self.probes_by_id.values()})
            listed_probes = [self.probes_by_id.get(probe_ids_by_file.get(probe.file_key, 0), probe) for probe in probes]
            new_probes = [probe for probe in listed_probes if not self.is_current(probe)]
            is_duplicate_flags.extend(map(self.is_current, listed_probes))
            self.append_probes(new_probes, activate=False)
            if is_first_batch:
                self._activate_first_probe(listed_probes)

        def on_finished(skipped_files: list[SkippedFile]) -> None:
            duplicate_count = sum(is_duplicate_flags)
            has_summary = duplicate_count and len(is_duplicate_flags) > 1  # activating a single image shows enough
            summary = f"Already in the list: {format_count(duplicate_count, 'image')}." if has_summary else ""
            if skipped_files:
                self._notifications.post_summary(summary, skipped_files)
            elif summary:
                self._notifications.post_info(summary)
            elif not is_duplicate_flags:
                self._notifications.post_warning("No images were found there.")

        def deliver_result[Value](callback: Callable[[Value], None], value: Value) -> None:
            if not is_obsolete():
                callback(value)

        self.batch_worker.submit_job(
            read_probes,
            partial(deliver_result, on_finished),
            on_partial=partial(deliver_result, on_batch_read),
            queue_policy="keep",
        )

    def add_probe(self, probe: Probe) -> None:
        """Extract the faces of `probe` in the background, then append and activate it."""
        preparer = self._gallery_model.preparer
        self.interactive_worker.submit_job(
            lambda _: probe.extract_faces(preparer),
            lambda extracted_probe: self.append_probes([extracted_probe], activate=True),
            queue_policy="keep",
        )

    def push_changes(self, undo_text: str, changes: ProbeChanges, merge: bool = False) -> None:
        """Apply `changes` as one undo step. If `merge` is True, merge that step with the previous one."""
        if changes:
            old_probes = {probe_id: self.probes_by_id[probe_id] for probe_id in changes}
            step = UndoStep(
                undo_text,
                self._apply_and_activate,
                old_probes,
                changes,
                lambda: not old_probes.keys() <= self._discarded_ids,
            )
            self._undo_history.push_step(step, self._undo_stack, merge)

    def update_probe(self, probe: Probe) -> None:
        """Replace the probe that has the id of `probe` without an undo step, as for selecting a face."""
        self._apply_changes({probe.probe_id: probe})

    def redetect_faces(self, probe_ids: Iterable[int], framing: Framing, is_undoable: bool = True) -> None:
        """Recompute the crops of `probe_ids` with `framing`. The occlusions keep their face coordinates."""
        preparer = replace(self._gallery_model.preparer, framing=framing)

        def redetect_probe(probe: Probe) -> Probe:
            scene_without_crops = ProbeScene(occlusions=probe.scene.occlusions, image_shape=probe.scene.image_shape)
            reset_probe = replace(probe, scene=scene_without_crops, has_manual_crop=framing is not Framing.AUTO)
            return reset_probe.extract_faces(preparer)

        self._transform_probes(
            [self.probes_by_id[probe_id] for probe_id in probe_ids],
            redetect_probe,
            "detecting faces again" if is_undoable else "",
        )

    def remove_probes(self, probe_ids: Iterable[int]) -> None:
        """Remove `probe_ids` from the list as an undo step. No file is deleted."""
        removals = dict.fromkeys(probe_id for probe_id in probe_ids if probe_id in self.probes_by_id)
        self.push_changes(f"removing {format_count(len(removals), 'probe')} from the list", removals)

    def discard_probes(self, probe_ids: Iterable[int]) -> None:
        """Remove `probe_ids` from the list permanently, so that undo cannot restore them."""
        removals = dict.fromkeys(probe_ids)
        self._apply_changes(removals)
        self._discarded_ids |= removals.keys()
        self._undo_history.update_actions()

    def discard_demo_probes(self) -> None:
        """Discard the bundled probes that the user has not painted or cropped."""
        probes = self.probes_by_id.values()
        self.discard_probes(probe.probe_id for probe in probes if probe.is_demo_probe and not probe.has_work)

    def cancel_reading(self) -> None:
        """Cancel all deferred and running jobs that read probes or detect faces."""
        self._pending_reads.cancel_pending_calls()
        self.batch_worker.cancel_jobs()
        self.interactive_worker.cancel_jobs()

    def clear_probes(self) -> None:
        """Cancel reading, and remove all probes as one undo step."""
        self.cancel_reading()
        self.remove_probes(self.probes_by_id)

    def _apply_changes(self, changes: ProbeChanges) -> None:
        max_probe_id = next(reversed(self.probes_by_id), 0)
        is_sorted = True
        for probe_id, probe in changes.items():
            if not probe:
                self.probes_by_id.pop(probe_id, None)
            elif probe_id not in self._discarded_ids:
                is_sorted &= probe_id > max_probe_id or probe_id in self.probes_by_id
                self.probes_by_id[probe_id] = probe
                max_probe_id = max(max_probe_id, probe_id)
        if not is_sorted:
            self.probes_by_id = dict(sorted(self.probes_by_id.items()))
        self.probes_changed.emit(changes)

    def _apply_and_activate(self, changes: ProbeChanges) -> None:
        self._apply_changes(changes)
        if len(changes) == 1:
            probe_id = next(iter(changes))
            if probe_id in self.probes_by_id:
                self.activation_requested.emit(probe_id)

    def append_probes(self, probes: list[Probe], activate: bool) -> None:
        """Add `probes` without an undo step. If `activate` is True, activate the first, preferring one with a face."""
        self._apply_changes({probe.probe_id: probe for probe in probes})
        if activate:
            self._activate_first_probe(probes)
        if any(
            probe.error_message == NO_FACE_REASON or any(face.is_from_photo for face in probe.faces) for probe in probes
        ):
            self._notifications.face_models_recommended.emit()
        self._restore_manual_crops(probes)
        self._gallery_model.upgrade_image_ids()

    def _activate_first_probe(self, probes: list[Probe]) -> None:
        if probes:
            first_probe = next((probe for probe in probes if not probe.error_message), probes[0])
            self.activation_requested.emit(first_probe.probe_id)

    def _transform_probes(
        self, probes: Sequence[Probe], transform: Callable[[Probe], Probe], undo_text: str = ""
    ) -> None:
        """Apply `transform` to `probes` in the background, and drop the result for any that changed meanwhile.

        The change is an undo step unless `undo_text` is empty.
        """

        def apply_transform(progress: Progress) -> list[Probe]:
            return [transform(probe) for (probe,) in iter_batches(probes, 1, progress, len(probes), "Detecting faces")]

        def on_finished(new_probes: list[Probe]) -> None:
            changes = {
                new_probe.probe_id: new_probe
                for old_probe, new_probe in zip(probes, new_probes, strict=True)
                if self.is_current(old_probe)
            }
            if undo_text:
                self.push_changes(undo_text, changes)
            else:
                self._apply_changes(changes)

        if probes:
            self.batch_worker.submit_job(apply_transform, on_finished, queue_policy="keep")

    def is_current(self, probe: Probe) -> bool:
        """Return whether `probe` is the latest version of a probe in the list."""
        return self.probes_by_id.get(probe.probe_id) is probe

    def _restore_manual_crops(self, probes: Iterable[Probe]) -> None:
        """Add to `probes` the faces that the user cropped manually, which the gallery's annotations store.

        A probe of an animation switches to the first frame if only that one is annotated.
        """
        annotations = self._gallery_model.annotations
        preparer = self._gallery_model.preparer
        probes = list(probes)

        def select_first_frame(probe: Probe) -> Probe:
            image = extract_first_frame(probe.faces[0].path, probe.image_id, preparer)
            return replace(Probe.from_prepared(image), probe_id=probe.probe_id) if image else probe

        self._transform_probes(
            [
                probe
                for probe in probes
                if not (probe.has_work or probe.recognizer_config) and needs_first_frame(probe.faces, annotations)
            ],
            select_first_frame,
        )

        def restore_crops(probe: Probe) -> Probe:
            if not isinstance(probe.source, Path):
                return probe
            orientation = probe.orientation if probe.faces else read_display_geometry(probe.source, probe.page)[0]
            prepared_image = add_annotated_faces(
                PreparedImage(probe.source, probe.image_id, probe.faces, orientation=orientation), annotations, preparer
            )
            return replace(probe.replace_faces(prepared_image), has_manual_crop=True)

        self._transform_probes(
            [
                probe
                for probe in probes
                if not probe.recognizer_config
                and annotations.get_undetected_annotations(probe.image_id, probe.scene.crops, probe.orientation)
            ],
            restore_crops,
        )

    def _retry_failed_detections(self) -> None:
        """Run detection again on the probes in which no face was found."""
        self.redetect_faces(
            [probe_id for probe_id, probe in self.probes_by_id.items() if probe.error_message == NO_FACE_REASON],
            Framing.AUTO,
            is_undoable=False,
        )


def _create_probes(file: PreparedImage | SkippedFile) -> list[Probe]:
    """Return a probe for each page of `file` that has faces; one for an image without any, and none for a non-image."""
    if isinstance(file, PreparedImage):
        return [Probe.from_prepared(page) for page in file.split_pages()]
    return [Probe.from_prepared(file)] if file.is_image else []
