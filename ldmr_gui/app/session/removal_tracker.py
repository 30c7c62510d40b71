"""Tracks the removed people and forgotten photo directories whose data no private session may store."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.identify.probe import generate_probe_id
from ldmr_gui.app.session.records import Removal
from ldmr_gui.app.state.context import AppContext


class RemovalTracker(QObject):
    """Records each `Removal`, and follows its undo and redo."""

    changed = Signal()

    def __init__(self, context: AppContext, parent: QObject) -> None:
        super().__init__(parent)
        self._gallery_model = context.gallery_model
        self._removals: dict[Removal, int] = {}
        self._undone_removals: set[Removal] = set()
        self._gallery_model.changed.connect(self._update_undone_removals)
        context.gallery_editor.person_removed.connect(self._on_person_removed)
        context.gallery_editor.photo_directory_forgotten.connect(self._on_photo_directory_forgotten)

    def get_active_removals(self) -> dict[Removal, int]:
        """Map each removal that is not undone to the first probe id that it does not apply to."""
        return {removal: end_id for removal, end_id in self._removals.items() if removal not in self._undone_removals}

    def _on_person_removed(self, gallery_directory: Path, person: str, image_ids: frozenset[str]) -> None:
        self._add_removal(Removal(gallery_directory, person, image_ids))

    def _on_photo_directory_forgotten(
        self, gallery_directory: Path, photo_directory: Path, photo_ids: frozenset[str]
    ) -> None:
        self._add_removal(Removal(gallery_directory, photo_directory=photo_directory, photo_ids=photo_ids))

    def _add_removal(self, removal: Removal) -> None:
        self._removals[removal] = generate_probe_id()
        self._undone_removals.discard(removal)
        self.changed.emit()

    def _update_undone_removals(self) -> None:
        gallery = self._gallery_model.gallery
        if not gallery or self._gallery_model.loading_directory:
            return
        removals = {removal for removal in self._removals if removal.gallery_directory == gallery.directory}
        undone_removals = (self._undone_removals - removals) | {
            removal
            for removal in removals
            if removal.person in gallery.faces_by_person
            or removal.photo_directory in self._gallery_model.photo_directories
        }
        if undone_removals != self._undone_removals:
            self._undone_removals = undone_removals
            self.changed.emit()
