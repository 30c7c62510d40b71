"""The list of the faces in a group photo."""

from collections.abc import Callable

from PySide6.QtCore import Qt

from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel
from ldmr_gui.app.identify.prediction_model import ProbeFaceKey
from ldmr_gui.app.review.grid_view import ReviewGridView
from ldmr_gui.app.review.items import ReviewItem
from ldmr_gui.app.theme import theme


class FaceListView(ReviewGridView):
    """Lists the current probe's faces from left to right. It is hidden for one face, and in lecture mode."""

    def __init__(self, current_probe: CurrentProbeModel, get_item: Callable[[ProbeFaceKey], ReviewItem | None]) -> None:
        super().__init__("Faces in this image", get_item)
        self._current_probe = current_probe
        self._selected_key: ProbeFaceKey | None = None
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.current_key_changed.connect(self._select_face)
        current_probe.scene_changed.connect(self._update_faces)
        theme.changed.connect(self._update_faces)
        self._update_faces()

    def _select_face(self, key: ProbeFaceKey) -> None:
        self._selected_key = key  # otherwise `_update_faces` would replace a selection of several faces
        self._current_probe.select_face(key[1])

    def _update_faces(self) -> None:
        probe = self._current_probe.probe
        crops = self._current_probe.scene.crops
        face_indices = sorted(range(len(crops)), key=lambda index: crops[index].x)
        keys = [(probe.probe_id, index) for index in face_indices] if probe and len(crops) > 1 else []
        self.setVisible(bool(keys) and not theme.is_lecture_mode)
        if [keys] != self.grid_model.rows:
            self.show_filmstrip(keys)
        if self._current_probe.key != self._selected_key or not self.selected_keys:
            self._selected_key = self._current_probe.key
            self.select_keys([self._selected_key])
            self.scrollTo(self.currentIndex())
