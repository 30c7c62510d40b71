"""The true identity of the current face, against which the Compare page marks predictions. No widgets."""

from enum import Enum
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.classifiers.result import Prediction
from ldmr_gui.imaging.face import Face
from ldmr_gui.recognition.recognizer import Recogniser


class IdentitySource(Enum):
    """Where a true identity comes from, in order of precedence."""

    SELECTION = "selected"
    LABEL = "your label"
    DIRECTORY = "folder name"
    PREDICTION = "assumed"
    """The main method's match for the face without its occlusions."""


class TrueIdentity(NamedTuple):
    """An enrolled person and the source of that claim. Both are empty if the identity is unknown."""

    person: str = ""
    source: IdentitySource | None = None


class TrueIdentityModel(QObject):
    """Resolves the true identity of the current face. No classifier ever receives it."""

    changed = Signal()

    def __init__(self, context: AppContext, current_probe: CurrentProbeModel, parent: QObject) -> None:
        super().__init__(parent)
        self._recognition = context.recognition_model
        self._current_probe = current_probe
        self._worker = context.jobs.create_worker()
        self._face_key: object = None
        self._selected_person = ""
        self._track_id: int | None = None
        self._unoccluded_prediction: Prediction | None = None
        self._requested_prediction: tuple[Face, Recogniser] | None = None
        self.identity = TrueIdentity()
        self.automatic_identity = TrueIdentity()
        """The identity that applies unless the user selects one."""
        current_probe.prediction_changed.connect(self._on_prediction_changed)

    @property
    def people(self) -> tuple[str, ...]:
        """The people whom the current recognizer can predict."""
        explanation = self._current_probe.explanation
        return explanation.result.people if explanation else ()

    def select_person(self, person: str) -> None:
        """Declare that the current face is `person`. An empty name restores `automatic_identity`."""
        self._selected_person = person
        self.update_identity()

    def update_identity(self) -> None:
        """Resolve the identity again, and emit `changed` if it differs."""
        face_key = self._current_probe.live_token or self._current_probe.key
        if face_key != self._face_key:
            self._worker.cancel_jobs()
            self._face_key = face_key
            self._selected_person = ""
            self._unoccluded_prediction = None
            self._requested_prediction = None
            self._track_id = None
        automatic_identity = self._resolve_automatic_identity()
        is_selected = self._selected_person in self.people
        identity = TrueIdentity(self._selected_person, IdentitySource.SELECTION) if is_selected else automatic_identity
        if (identity, automatic_identity) != (self.identity, self.automatic_identity):
            self.identity = identity
            self.automatic_identity = automatic_identity
            self.changed.emit()

    def _resolve_automatic_identity(self) -> TrueIdentity:
        current_probe = self._current_probe
        probe = current_probe.probe
        people = self.people
        if not people:
            return TrueIdentity()
        log_label = current_probe.get_log_label(current_probe.scene.selected_index)
        if log_label and log_label.name in people:  # otherwise it may be the number of an unknown person
            return TrueIdentity(log_label.name, IdentitySource.LABEL)
        label = current_probe.get_annotated_name(current_probe.scene.selected_index)
        if label:
            return TrueIdentity(label, IdentitySource.LABEL) if label in people else TrueIdentity()
        if probe and isinstance(probe.source, Path) and len(probe.faces) == 1 and probe.source.parent.name in people:
            return TrueIdentity(probe.source.parent.name, IdentitySource.DIRECTORY)
        self._update_unoccluded_prediction()
        prediction = self._unoccluded_prediction
        if prediction and prediction.confidence >= self._recognition.threshold and prediction.person in people:
            return TrueIdentity(prediction.person, IdentitySource.PREDICTION)
        return TrueIdentity()

    def _on_prediction_changed(self) -> None:
        if not self._current_probe.explanation:  # the next face may be another one with the same track id
            self._track_id = None

    def _update_unoccluded_prediction(self) -> None:
        """Predict the face without its occlusions. An occluded live face keeps that prediction while it is tracked."""
        current_probe = self._current_probe
        explanation = current_probe.explanation
        live_face = current_probe.live_frame.selected_face if current_probe.live_frame else None
        if not explanation:
            return
        if not live_face:
            self._request_prediction(current_probe.get_unoccluded_face(explanation))
        elif not current_probe.get_live_occlusions():
            self._worker.cancel_jobs()
            self._track_id = live_face.track_id
            self._unoccluded_prediction = explanation.prediction.prediction
        elif live_face.track_id != self._track_id:
            self._track_id = live_face.track_id
            self._unoccluded_prediction = None
            self._request_prediction(current_probe.get_unoccluded_face(explanation))

    def _request_prediction(self, face: Face) -> None:
        recognizer = self._current_probe.recognizer
        if recognizer and self._requested_prediction != (face, recognizer):
            self._requested_prediction = face, recognizer
            self._worker.submit_job(lambda _: recognizer.guess(face), self._on_prediction_computed)

    def _on_prediction_computed(self, prediction: Prediction) -> None:
        self._unoccluded_prediction = prediction
        self.update_identity()
