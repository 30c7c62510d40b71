"""The prediction and the user's annotation for each face of each probe. No widgets."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Qt, Signal

from ldmr_gui.app.call_queue import CallQueue
from ldmr_gui.app.identify.probe import Probe
from ldmr_gui.app.identify.probe_list_model import ProbeChanges, ProbeListModel
from ldmr_gui.app.identify.thumbnail_cache import ThumbnailCache
from ldmr_gui.app.review.items import ReviewItem
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.gallery.annotations import Annotation
from ldmr_gui.gallery.labels import ResolvedLabel, resolve_label
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.occlusion import occlude_face
from ldmr_gui.recognition.prediction import PREDICTION_BATCH_SIZE, FacePrediction
from ldmr_gui.utils.concurrency import iter_batches
from ldmr_gui.utils.progress import Progress

CSV_COLUMNS = (
    "probe",
    "person",
    "match",
    "confidence",
    "corrected",
    "painted",
    "method",
    "error",
    "source",
    "face_x",
    "face_y",
    "page",
)

type ProbeFaceKey = tuple[int, int]
"""A probe id, and the index of a face in that probe's `faces`."""


class PredictionRequest(NamedTuple):
    """One face to identify. `probe` is a snapshot, so a prediction that arrives after a change is detected as stale."""

    probe: Probe
    face_index: int

    @property
    def key(self) -> ProbeFaceKey:
        return self.probe.probe_id, self.face_index

    def create_occluded_face(self) -> Face:
        """Return the face with the probe's occlusions rendered on it."""
        face = self.probe.faces[self.face_index]
        return occlude_face(face, self.probe.scene.map_occlusions_to_crop(face.crop))


class PredictionModel(QObject):
    """Identifies every face of every probe in the background. It is the Identify tab's `ReviewSource`."""

    changed = Signal()

    def __init__(self, context: AppContext, probe_list: ProbeListModel, parent: QObject) -> None:
        super().__init__(parent)
        self._gallery_model = context.gallery_model
        self._recognition_model = context.recognition_model
        self._notifications = context.notifications
        self._probe_list = probe_list
        self._edit_worker = context.gallery_editor.write_worker
        self._predictions: dict[ProbeFaceKey, FacePrediction] = {}
        self._probe_snapshots: dict[int, Probe] = {}
        self._pending_keys: dict[ProbeFaceKey, None] = {}
        """An ordered set of the faces whose prediction is missing, or older than their occlusions."""
        self._reserved_key: ProbeFaceKey | None = None
        self.call_queue = CallQueue(self._is_ready, self)
        self._worker = context.jobs.create_worker(show_progress=True)
        self._worker.cancelled.connect(self._abort_pending_calls)
        self._is_restarting = False
        self._thumbnail_cache = ThumbnailCache(context.jobs, self)
        self._thumbnail_cache.thumbnail_loaded.connect(self.changed)
        probe_list.probes_changed.connect(self._on_probes_changed)
        self._recognition_model.recognizer_changed.connect(self._restart_predictions)
        for signal in (self._gallery_model.annotations_changed, self._recognition_model.threshold_changed):
            signal.connect(self.changed)
        completion_signals = (
            self.changed,
            probe_list.batch_worker.busy_changed,
            probe_list.interactive_worker.busy_changed,
            self._edit_worker.busy_changed,
        )
        for signal in (*completion_signals, self._gallery_model.loading_finished):
            signal.connect(self._cancel_calls_if_fit_failed, Qt.ConnectionType.QueuedConnection)
            self.call_queue.recheck_on(signal)

    def get_prediction(self, key: ProbeFaceKey) -> FacePrediction | None:
        """Return the last prediction for the face `key`, or None if it has none yet."""
        return self._predictions.get(key)

    def get_annotation(self, key: ProbeFaceKey) -> Annotation | None:
        """Return the user's annotation of the face `key`, or None.

        A probe from an experiment has none, so that it shows the experiment's prediction even if it is labeled.
        """
        probe_id, face_index = key
        probe = self._probe_list.probes_by_id[probe_id]
        crop = probe.faces[face_index].crop if probe.faces else FULL_IMAGE_CROP
        if probe.recognizer_config:
            return None
        return self._gallery_model.annotations.find_annotation(probe.image_id, crop, probe.orientation)

    def get_keys(self) -> list[ProbeFaceKey]:
        """Return the key of every face of every probe. A probe without faces has one key, with face index 0."""
        return [
            (probe_id, face_index)
            for probe_id, probe in self._probe_list.probes_by_id.items()
            for face_index in range(len(probe.faces) or 1)
        ]

    def get_label(self, key: ProbeFaceKey) -> ResolvedLabel:
        """Return the label of a face at the current threshold, with the user's override."""
        face_prediction = self._predictions.get(key)
        return resolve_label(
            face_prediction.prediction if face_prediction else None,
            self.get_annotation(key),
            self._recognition_model.threshold,
        )

    def get_person(self, key: ProbeFaceKey) -> str:
        """Return the person in the resolved label of the face `key`."""
        return self.get_label(key).person

    def capture_items(self) -> list[ReviewItem]:
        """Return the review item of every face. The list is built now, because the predictions are mutable."""
        return [item for item in map(self.get_item, self.get_keys()) if item]

    def get_item(self, key: ProbeFaceKey) -> ReviewItem | None:
        """Return the review item for the face `key`, or None if that face no longer exists."""
        probe_id, face_index = key
        probe = self._probe_list.probes_by_id.get(probe_id)
        if not probe or face_index >= (len(probe.faces) or 1):
            return None
        if not probe.faces:
            return ReviewItem(
                probe.source,
                probe.name,
                probe.image_id,
                annotation=self.get_annotation(key),
                explanation=probe.error_message,
                get_thumbnail=partial(self._thumbnail_cache.get_thumbnail, probe) if probe.image_id else None,
            )
        face = probe.faces[face_index]
        face_prediction = self._predictions.get(key)
        threshold = self._recognition_model.threshold
        is_match = resolve_label(face_prediction.prediction if face_prediction else None, None, threshold).is_match
        return ReviewItem(
            probe.source,
            probe.name,
            probe.image_id,
            face,
            probe.scene.map_occlusions_to_crop(face.crop),
            self.get_annotation(key),
            predicted_person=face_prediction.person if face_prediction else "",
            is_match=is_match,
            is_confident=is_match,
            explanation=face_prediction.format_headline(threshold) if face_prediction else "Not identified yet",
            needs_explicit_crop=probe.has_manual_crop or len(probe.faces) > 1,
        )

    def iter_csv_rows(self) -> Iterator[Sequence[object]]:
        """Yield `CSV_COLUMNS`, then one row for each key of `get_keys`."""
        yield CSV_COLUMNS
        for key in self.get_keys():
            probe_id, face_index = key
            probe = self._probe_list.probes_by_id[probe_id]
            face_prediction = self._predictions.get(key)
            label = self.get_label(key)
            crop = probe.faces[face_index].crop if probe.faces else None
            yield (
                probe.source if isinstance(probe.source, Path) else probe.name,
                label.candidate,
                label.is_match if face_prediction or label.is_overridden else "",
                round(label.confidence, 4) if face_prediction and not label.is_overridden else "",
                label.person if label.is_overridden else "",
                bool(probe.scene.occlusions),
                probe.recognizer_config.method if probe.recognizer_config else self._recognition_model.method,
                "" if face_prediction or label.person else probe.error_message or "not identified yet",
                "user" if label.is_overridden else "guess" if face_prediction else "",
                *((round(crop.x, 4), round(crop.y, 4)) if crop else ("", "")),
                probe.page,
            )

    def call_when_ready(self, callback: Callable[[], object]) -> None:
        """Call `callback` once every face has an up-to-date prediction, and notify the user if it is deferred."""
        self._submit_pending_requests()
        self.call_queue.call_when_ready(callback)
        self._cancel_calls_if_fit_failed()
        if self.call_queue.has_pending_calls:
            self._notifications.post_info("That will run as soon as every probe has a prediction.")

    def set_reserved_key(self, key: ProbeFaceKey | None) -> None:
        """Exclude the face `key` from background jobs. The caller passes its prediction to `store_predictions`."""
        self._reserved_key = key
        self._submit_pending_requests()

    def store_predictions(self, results: Sequence[tuple[PredictionRequest, FacePrediction]]) -> None:
        """Store each prediction in `results`, unless its probe has changed since the request."""
        for request, face_prediction in results:
            if self._probe_list.is_current(request.probe):
                self._predictions[request.key] = face_prediction
                self._pending_keys.pop(request.key, None)
        self.changed.emit()

    def _on_probes_changed(self, changes: ProbeChanges) -> None:
        """Mark the changed faces as pending. If only the occlusions changed, keep the old predictions meanwhile."""
        for probe_id in changes:
            old_probe = self._probe_snapshots.pop(probe_id, None)
            new_probe = self._probe_list.probes_by_id.get(probe_id)
            has_same_faces = old_probe and new_probe and old_probe.faces == new_probe.faces
            if new_probe:
                self._probe_snapshots[probe_id] = new_probe
            if old_probe and new_probe and has_same_faces and old_probe.scene.occlusions == new_probe.scene.occlusions:
                continue
            for face_index in range(len(old_probe.faces) if old_probe else 0):
                self._pending_keys.pop((probe_id, face_index), None)
                if not has_same_faces:
                    self._predictions.pop((probe_id, face_index), None)
            self._pending_keys |= {
                (probe_id, face_index): None for face_index in range(len(new_probe.faces) if new_probe else 0)
            }
        self.changed.emit()
        self._submit_pending_requests()

    def _restart_predictions(self) -> None:
        self._is_restarting = True
        self._worker.cancel_jobs()
        self._is_restarting = False
        self._predictions.clear()
        self._pending_keys = {
            (probe_id, face_index): None
            for probe_id, probe in self._probe_list.probes_by_id.items()
            for face_index in range(len(probe.faces))
        }
        self.changed.emit()
        self._submit_pending_requests()

    def _submit_pending_requests(self) -> None:
        if self._worker.is_busy:
            return
        get_recognizer = self._recognition_model.recognizer_provider
        if not get_recognizer:
            return
        requests = [
            PredictionRequest(self._probe_list.probes_by_id[probe_id], face_index)
            for probe_id, face_index in self._pending_keys
            if (probe_id, face_index) != self._reserved_key
        ]

        def predict_faces(progress: Progress) -> None:
            for batch in iter_batches(requests, PREDICTION_BATCH_SIZE, progress, len(requests), "Identifying probes"):
                for recognizer_config, group in groupby(batch, lambda request: request.probe.recognizer_config):
                    face_by_request = {request: request.create_occluded_face() for request in group}
                    results = get_recognizer(recognizer_config).guess_many([*face_by_request.values()])
                    predictions = [
                        (request, FacePrediction.from_result(result, face.crop))
                        for (request, face), result in zip(face_by_request.items(), results, strict=True)
                    ]
                    progress.report_partial_result(predictions)

        if requests:
            self._worker.submit_job(
                predict_faces,
                lambda _: self._submit_pending_requests(),
                self._abort_pending_calls,
                self.store_predictions,
            )

    def _abort_pending_calls(self, reason: str = "") -> None:
        """Cancel the calls in `call_queue` and warn the user with `reason`, unless the job is only restarting."""
        has_pending_calls = self.call_queue.has_pending_calls
        if not self._is_restarting and (reason or has_pending_calls):
            prefix = "Not every probe has a prediction, so that was not done. " if has_pending_calls else ""
            self._notifications.post_warning(f"{prefix}{reason}")
            self.call_queue.cancel_pending_calls()

    def _has_pending_inputs(self) -> bool:
        return self._probe_list.is_reading or self._edit_worker.is_busy or self._recognition_model.is_preparing

    def _is_recognizer_missing(self) -> bool:
        gallery = self._gallery_model.gallery
        return bool(gallery and gallery.entries and not self._recognition_model.recognizer)

    def _is_ready(self) -> bool:
        has_pending_predictions = self._pending_keys and self._recognition_model.recognizer
        return not (self._has_pending_inputs() or self._is_recognizer_missing() or has_pending_predictions)

    def _cancel_calls_if_fit_failed(self) -> None:
        if self.call_queue.has_pending_calls and not self._has_pending_inputs() and self._is_recognizer_missing():
            self._abort_pending_calls(self._recognition_model.not_ready_reason)
