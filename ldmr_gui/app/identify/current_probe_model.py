"""The current probe or video frame: its image, its occlusions and its prediction. No widgets."""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoStack

from ldmr_gui.app.identify.prediction_model import PredictionModel, PredictionRequest, ProbeFaceKey
from ldmr_gui.app.identify.probe import Probe, ProbeScene
from ldmr_gui.app.identify.probe_list_model import ProbeListModel
from ldmr_gui.app.live.rendering import LiveFrame
from ldmr_gui.app.review.items import UNLABELED_TEXT
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.undo import UndoStep
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.classifiers.result import Verdict
from ldmr_gui.face_analysis.extraction import MAX_READ_SIDE_PIXELS
from ldmr_gui.imaging.crops import FACE_SHAPE, Crop
from ldmr_gui.imaging.face import Face, crop_face
from ldmr_gui.imaging.occlusion import Occlusion, OcclusionRenderer, create_face_renderer
from ldmr_gui.io.file_listing import SkippedFile
from ldmr_gui.io.images import DEFAULT_MAX_SIDE
from ldmr_gui.recognition.explanation import Explanation, explain_face
from ldmr_gui.recognition.prediction import FacePrediction
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.recognition.rejection import describe_rejection
from ldmr_gui.tracking.appearance_log import EntryLabel
from ldmr_gui.tracking.live_recognizer import TrackedFace, TrackedFrame
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.parameters import get_parameter_values
from ldmr_gui.utils.progress import Progress
from ldmr_gui.utils.provenance import Provenance

NO_PROBE_TEXT = "Drop an image here, open or paste one, or turn on the camera."


class PredictionStatus(Enum):
    """Whether the current face has a prediction, is waiting for one, or cannot have one."""

    READY = auto()
    PENDING = auto()
    UNAVAILABLE = auto()


class CurrentProbeModel(QObject):
    """Holds the displayed probe or frame, and recomputes `explanation` whenever its selected face changes."""

    image_changed = Signal()
    detail_image_loaded = Signal()
    frame_changed = Signal()
    """`live_frame` was replaced, with `image` and the crops. Only a stream's first frame emits `image_changed`."""
    scene_changed = Signal()
    prediction_changed = Signal()

    def __init__(
        self,
        context: AppContext,
        probe_list: ProbeListModel,
        prediction_model: PredictionModel,
        undo_stack: QUndoStack,
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._recognition_model = context.recognition_model
        self._selection = context.selection
        self._undo_history = context.undo_history
        self._probe_list = probe_list
        self._prediction_model = prediction_model
        self._undo_stack = undo_stack
        self.probe: Probe | None = None
        self.image: ImageArray | None = None
        self.detail_image: ImageArray | None = None
        """`image` at the file's resolution, once `request_detail_image` has loaded it."""
        self._is_detail_requested = False
        self._provisional_face: Face | None = None
        """A small face that was cropped from `image` while `detail_image` was loading."""
        self.scene = ProbeScene()
        self.live_token: object | None = None
        """Identifies one run of a camera or video, which supplies the images, crops and predictions. Otherwise None."""
        self.explanation: Explanation | None = None
        self.recognizer: Recogniser | None = None
        """The recognizer that computed `explanation`."""
        self.live_frame: LiveFrame | None = None
        """The displayed frame of a camera or video."""
        self.live_label_provider: Callable[[TrackedFrame, TrackedFace], EntryLabel | None] = lambda *_: None
        """Returns the appearance log's label for a live face, if it replaces the prediction."""
        self._error_message = ""
        self._renderer_cache: tuple[Face, OcclusionRenderer] | None = None
        self._read_worker = context.jobs.create_worker()
        self._detail_worker = context.jobs.create_worker()
        self._prediction_worker = context.jobs.create_worker()
        self._refinement_worker = context.jobs.create_worker()
        self._recognition_model.recognizer_changed.connect(self._restart_prediction)
        probe_list.probes_changed.connect(self._on_probes_changed)

    @property
    def key(self) -> ProbeFaceKey | None:
        """The key of the selected face, or None if there is no current probe."""
        return (self.probe.probe_id, self.scene.selected_index) if self.probe else None

    @property
    def status(self) -> PredictionStatus:
        if self.explanation:
            return PredictionStatus.READY
        is_pending = self._prediction_worker.is_busy or (
            self._recognition_model.is_preparing and not self._recognition_model.recognizer
        )
        return PredictionStatus.PENDING if is_pending else PredictionStatus.UNAVAILABLE

    @property
    def no_prediction_reason(self) -> str:
        """The message to show the user while `explanation` is None."""
        if not self._recognition_model.recognizer:
            return self._recognition_model.not_ready_reason
        if self.live_token:
            return self._error_message or ("Identifying…" if self.scene.crops else "No face in view.")
        if not self.probe:
            return NO_PROBE_TEXT
        probe_error = self.probe.error_message
        return f"{probe_error[:1].upper()}{probe_error[1:]}." if probe_error else self._error_message or "Identifying…"

    @property
    def method(self) -> str:
        """The name of the method that identifies the current probe, which may have one of its own."""
        config = self.probe.recognizer_config if self.probe else None
        return config.method if config else self._recognition_model.method

    def create_provenance(self) -> Provenance:
        """Return the provenance of the current probe's prediction."""
        provenance = self._recognition_model.create_provenance()
        config = self.probe.recognizer_config if self.probe else None
        if not config:
            return provenance
        parameters = {config.method: get_parameter_values(CLASSIFIERS.create(config.method, **config.parameters))}
        return replace(provenance, parameters=parameters, settings={**provenance.settings, "method": config.method})

    def get_method_label(self) -> str:
        """Return the display name of `method`."""
        return self._recognition_model.get_method_label(self.method)

    def get_annotated_name(self, face_index: int) -> str:
        """Return the user's label that overrides the prediction for `face_index`, or "" if there is none."""
        if not self.probe or not self._probe_list.is_current(self.probe):
            return ""
        label = self._prediction_model.get_label((self.probe.probe_id, face_index))
        return (label.person or UNLABELED_TEXT) if label.is_overridden else ""

    def get_face_label(self, face_index: int) -> str:
        """Return the text for the box of `face_index`: the user's label, else the prediction, else ""."""
        if log_label := self.get_log_label(face_index):
            return log_label.name
        prediction = self._get_prediction(face_index)
        return self.get_annotated_name(face_index) or (
            prediction.format_headline(self._recognition_model.threshold) if prediction else ""
        )

    def is_face_matched(self, face_index: int) -> bool:
        """Return whether the label of `face_index` names a person: the user's label, or a match."""
        if not self.probe:
            return bool(self.get_live_match(face_index))
        if annotated_name := self.get_annotated_name(face_index):
            return annotated_name != UNLABELED_TEXT
        prediction = self._get_prediction(face_index)
        return bool(prediction and prediction.confidence >= self._recognition_model.threshold)

    def _get_prediction(self, face_index: int) -> FacePrediction | None:
        if self.explanation and face_index == self.scene.selected_index:
            return self.explanation.prediction
        if self.probe:
            return self._prediction_model.get_prediction((self.probe.probe_id, face_index))
        return self._get_live_prediction(face_index)

    def get_rejection_reason(self) -> str:
        """Return why the selected face is unknown, or "" if it is at least a probable match or has no explanation."""
        explanation = self.explanation
        threshold = self._recognition_model.threshold
        if (
            not explanation
            or Verdict.from_confidence(explanation.prediction.confidence, threshold) is not Verdict.NO_MATCH
        ):
            return ""
        has_own_confidence = not self.recognizer or self.recognizer.classifier.has_open_set_confidence
        return describe_rejection(explanation, threshold, has_own_confidence)

    def get_unoccluded_face(self, explanation: Explanation) -> Face:
        """Return the selected face, which `explanation` belongs to, without its occlusions."""
        scene = self.scene
        if self.probe and self.probe.faces:
            return self.probe.faces[scene.selected_index]
        if scene.occlusions and scene.selected_crop and self.image is not None:
            return crop_face(self.image, scene.selected_crop, landmarks=explanation.face.landmarks)
        return explanation.face

    def get_live_occlusions(self) -> tuple[Occlusion, ...]:
        """Return the occlusions on the selected face of `live_frame`."""
        return () if self.live_frame and self.live_frame.is_selection_temporary else self.scene.occlusions

    def get_live_match(self, face_index: int) -> str:
        """Return the person whom the live face at `face_index` matches at the current threshold, or ""."""
        prediction = self._get_live_prediction(face_index)
        threshold = self._recognition_model.threshold
        is_match = prediction and Verdict.from_confidence(prediction.confidence, threshold) is Verdict.MATCH
        return prediction.person if prediction and is_match and not self.get_log_label(face_index) else ""

    def get_log_label(self, face_index: int) -> EntryLabel | None:
        """Return the appearance log's number or correction for the live face at `face_index`, if it has one."""
        tracked_frame = self.live_frame.tracked_frame if self.live_frame else None
        if not tracked_frame or not tracked_frame.faces:
            return None
        return self.live_label_provider(tracked_frame, tracked_frame.faces[face_index])

    def _get_live_prediction(self, face_index: int) -> FacePrediction | None:
        faces = self.live_frame.tracked_frame.faces if self.live_frame else ()
        return faces[face_index].prediction if faces else None

    def activate_probe(self, probe_id: int | None, is_live: bool = False) -> None:
        """Make `probe_id` the current probe, then read its image and identify it in the background.

        None or an unknown id clears the current probe. `is_live` starts a new run of a camera or video.
        """
        self._read_worker.cancel_jobs()
        probe = self._probe_list.probes_by_id.get(probe_id or 0)
        self.probe = probe
        self.image = None
        self._detail_worker.cancel_jobs()
        self.detail_image = None
        self._is_detail_requested = False
        self._provisional_face = None
        self.live_frame = None
        self.live_token = object() if is_live else None
        self.scene = probe.scene if probe else ProbeScene()
        self._restart_prediction()
        if probe and not probe.read_error:
            self._read_worker.submit_job(lambda _: probe.read_image(), self.set_image, self._on_read_failed)
        self._undo_history.update_actions()
        self.image_changed.emit()
        self._set_scene(self.scene)

    def set_image(self, image: ImageArray) -> None:
        self.image = image
        self.image_changed.emit()

    def request_detail_image(self) -> None:
        """Load `detail_image` in the background, unless `image` is too small to have been downscaled."""
        probe = self.probe
        # `read_picture` may return a side that is 25% below its limit.
        is_downscaled = self.image is not None and max(self.image.shape) >= 0.7 * DEFAULT_MAX_SIDE
        if probe and is_downscaled and not self._is_detail_requested:
            self._is_detail_requested = True
            self._detail_worker.submit_job(lambda _: probe.read_image(MAX_READ_SIDE_PIXELS), self._set_detail_image)

    def _set_detail_image(self, detail_image: ImageArray) -> None:
        self.detail_image = detail_image
        probe = self.probe
        if probe and self._provisional_face in probe.faces:
            faces = tuple(
                self._crop_face(probe, detail_image, face.crop) if face is self._provisional_face else face
                for face in probe.faces
            )
            self._probe_list.update_probe(replace(probe, faces=faces))
        self.detail_image_loaded.emit()

    def set_live_frame(self, live_frame: LiveFrame, explanation: Explanation | None) -> None:
        """Replace the image, the crops and the predictions together.

        `explanation` is for the selected face in a recent frame. The track's voted prediction replaces its own.
        """
        is_first_frame = self.live_frame is None
        had_faces = bool(self.scene.crops)
        self.live_frame = live_frame
        self.image = live_frame.tracked_frame.frame.image
        crops = tuple(face.crop for face in live_frame.tracked_frame.faces)
        self.scene = replace(self.scene, crops=crops, selected_index=live_frame.selected_index)
        prediction = self._get_live_prediction(live_frame.selected_index)
        explanation = replace(explanation, prediction=prediction) if explanation and prediction else None
        if not _is_same_explanation(explanation, self.explanation) or had_faces != bool(crops):
            self._set_explanation(explanation, self._recognition_model.recognizer)
        if is_first_frame:
            self.image_changed.emit()
        self.frame_changed.emit()

    def set_error(self, message: str) -> None:
        """Replace the explanation with the error `message`, and release the face to the `PredictionModel`."""
        self._prediction_model.set_reserved_key(None)
        self._set_explanation(None, error_message=message)

    def set_occlusions(self, occlusions: tuple[Occlusion, ...], merge: bool = False) -> None:
        """Replace the occlusions as an undo step. If `merge` is True, merge that step with the previous one."""
        if self.image is None or occlusions == self.scene.occlusions:
            return
        undo_text = "editing the occlusions" if occlusions else "clearing the occlusions"
        probe = self.probe
        live_token = self.live_token
        if probe:
            scene = replace(self.scene, occlusions=occlusions, image_shape=self.image.shape)
            self._probe_list.push_changes(undo_text, {probe.probe_id: replace(probe, scene=scene)}, merge)
        elif live_token:
            step = UndoStep(
                undo_text,
                self._set_live_occlusions,
                self.scene.occlusions,
                occlusions,
                lambda: self.live_token is live_token,
            )
            self._undo_history.push_step(step, self._undo_stack, merge)

    def select_face(self, face_index: int) -> None:
        """Select `face_index` of the current probe. The occlusions keep their position in the image."""
        if self.probe and face_index != self.scene.selected_index:
            scene = replace(
                self.scene,
                selected_index=face_index,
                occlusions=self.scene.map_occlusions_to_crop(self.scene.crops[face_index]),
            )
            self._probe_list.update_probe(replace(self.probe, scene=scene))

    def move_crop(self, crop: Crop, merge: bool = False) -> None:
        """Replace the selected crop as an undo step. If `merge` is True, merge that step with the previous one."""
        probe = self.probe
        if not probe or self.image is None or crop == self.scene.selected_crop:
            return
        selected_index = self.scene.selected_index
        needs_detail = crop.height * self.image.shape[0] < FACE_SHAPE[0]
        image = self.detail_image if needs_detail and self.detail_image is not None else self.image
        face = self._crop_face(probe, image, crop)
        if needs_detail and self.detail_image is None:
            self._provisional_face = face
            self.request_detail_image()
        faces = (*probe.faces[:selected_index], face, *probe.faces[selected_index + 1 :])
        occlusions = replace(self.scene, image_shape=self.image.shape).map_occlusions_to_crop(crop)
        scene = ProbeScene(tuple(probe_face.crop for probe_face in faces), selected_index, occlusions, self.image.shape)
        cropped_probe = replace(probe, scene=scene, faces=faces, has_manual_crop=True)
        self._probe_list.push_changes("cropping", {probe.probe_id: cropped_probe}, merge)

    @staticmethod
    def _crop_face(probe: Probe, image: ImageArray, crop: Crop) -> Face:
        path = probe.source if isinstance(probe.source, Path) else Path()
        return crop_face(image, crop, path=path, image_id=probe.image_id, orientation=probe.orientation)

    def _set_live_occlusions(self, occlusions: tuple[Occlusion, ...]) -> None:
        self._set_scene(replace(self.scene, occlusions=occlusions))

    def _set_scene(self, scene: ProbeScene) -> None:
        self.scene = scene
        self._selection.probe_occlusions = scene.occlusions
        self.scene_changed.emit()

    def _on_probes_changed(self) -> None:
        old_probe = self.probe
        if not old_probe or self._probe_list.is_current(old_probe):
            return
        new_probe = self._probe_list.probes_by_id.get(old_probe.probe_id)
        if not new_probe or (new_probe.read_error, new_probe.page) != (old_probe.read_error, old_probe.page):
            self.activate_probe(old_probe.probe_id)
            return
        self.probe = new_probe
        self.scene = new_probe.scene
        if new_probe.faces and new_probe.scene.selected_index == old_probe.scene.selected_index:
            self._request_prediction(allow_draft=True)
        else:
            self._restart_prediction()
        self._set_scene(new_probe.scene)

    def _on_read_failed(self, reason: str) -> None:
        if self.probe:
            self._probe_list.update_probe(self.probe.replace_faces(SkippedFile(Path(), reason)))

    def _restart_prediction(self) -> None:
        """Discard the current explanation immediately, and request a new one."""
        self._prediction_worker.cancel_jobs()
        self._request_prediction()
        self._set_explanation(None)

    def _request_prediction(self, allow_draft: bool = False) -> None:
        """Identify the selected face in the background.

        If `allow_draft` is True, the explanation may be a draft, which is refined once the probe stops changing.
        """
        self._refinement_worker.cancel_jobs()
        self._prediction_model.set_reserved_key(self.key)
        probe = self.probe
        if not probe or not probe.faces:
            return
        get_recognizer = self._recognition_model.recognizer_provider
        if not get_recognizer:
            return
        request = PredictionRequest(probe, probe.scene.selected_index)
        face = probe.faces[probe.scene.selected_index]
        if not self._renderer_cache or self._renderer_cache[0] is not face:
            self._renderer_cache = face, create_face_renderer(face)
        renderer = self._renderer_cache[1]
        occlusions = probe.scene.occlusions

        def compute_explanation(_: Progress) -> tuple[Explanation, Recogniser]:
            recognizer = get_recognizer(probe.recognizer_config)
            occluded_face = face.replace_pixels(renderer.render_image(occlusions)) if occlusions else face
            return explain_face(recognizer, occluded_face, allow_draft), recognizer

        def on_explanation_computed(job_result: tuple[Explanation, Recogniser]) -> None:
            explanation, recognizer = job_result
            if not explanation.is_draft:
                self._prediction_model.store_predictions([(request, explanation.prediction)])
            elif self._probe_list.is_current(probe):
                self._refinement_worker.submit_job(
                    lambda _: (explain_face(recognizer, explanation.face), recognizer),
                    on_explanation_computed,
                    self.set_error,
                )
            self._set_explanation(explanation, recognizer)

        self._prediction_worker.submit_job(
            compute_explanation, on_explanation_computed, self.set_error, queue_policy="collapse"
        )

    def _set_explanation(
        self, explanation: Explanation | None, recognizer: Recogniser | None = None, error_message: str = ""
    ) -> None:
        self.explanation = explanation
        self.recognizer = recognizer
        self._error_message = error_message
        self.prediction_changed.emit()


def _is_same_explanation(explanation: Explanation | None, other: Explanation | None) -> bool:
    """Return whether both have the same result, person and confidence, or both are None."""
    if not explanation or not other:
        return explanation is other
    return explanation.result is other.result and explanation.prediction.prediction == other.prediction.prediction
