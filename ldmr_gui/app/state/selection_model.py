"""The selection that all views share, and the requests that one tab sends to another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face, FaceId
from ldmr_gui.imaging.occlusion import Occlusion
from ldmr_gui.utils.array_types import ImageArray


@dataclass(frozen=True, eq=False)
class RecognizerConfig:
    """The recognizer with which an experiment identified a face. It applies to one probe, and changes no setting."""

    method: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    excluded_paths: frozenset[Path] = frozenset()
    """The gallery images to exclude from fitting."""


@dataclass(frozen=True, eq=False)
class ProbeRequest:
    """A request for the Identify tab to open a file or an image array, with optional occlusions."""

    source: Path | ImageArray
    crop: Crop | None = None
    occlusions: Sequence[Occlusion] = ()
    recognizer_config: RecognizerConfig | None = None
    page: int = 1


@dataclass(frozen=True, eq=False)
class GraphRequest:
    """A request for the Graph tab to build a graph of `faces` and the gallery's faces."""

    faces: Sequence[Face]
    explicit_crop_face_ids: frozenset[FaceId] = frozenset()
    people: frozenset[str] | None = None
    """The enrolled people to include, or None for all."""


class SelectionModel(QObject):
    """Holds the selected people and the predicted person, and relays requests between tabs."""

    people_changed = Signal()
    person_changed = Signal(object)
    predicted_person_changed = Signal()
    probe_requested = Signal(object)
    graph_requested = Signal()
    photos_requested = Signal()
    """Emitted when the user chooses to create a gallery from photos."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.people: tuple[str, ...] = ()
        """The people selected in the gallery."""
        self.predicted_person: str | None = None
        """The matched person in the Identify tab, if any."""
        self.probe_occlusions: Sequence[Occlusion] = ()
        """The occlusions on the Identify tab's current probe."""
        self.graph_request: GraphRequest | None = None
        """Stored because the Graph tab may not have been created yet."""

    @property
    def person(self) -> str | None:
        """The selected person, or None unless exactly one is selected."""
        return self.people[0] if len(self.people) == 1 else None

    def request_graph(self, request: GraphRequest) -> None:
        self.graph_request = request
        self.graph_requested.emit()

    def select_person(self, person: str | None) -> None:
        self.select_people([person] if person else [])

    def select_people(self, people: Sequence[str]) -> None:
        """Replace the selection with `people`."""
        if tuple(people) == self.people:
            return
        previous_person = self.person
        self.people = tuple(people)
        self.people_changed.emit()
        if self.person != previous_person:
            self.person_changed.emit(self.person)

    def set_predicted_person(self, person: str | None) -> None:
        if person != self.predicted_person:
            self.predicted_person = person
            self.predicted_person_changed.emit()
