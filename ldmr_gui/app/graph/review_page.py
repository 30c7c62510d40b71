"""The Graph tab's review of propagated labels."""

from PySide6.QtGui import QShowEvent

from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.review.actions import ReviewActions
from ldmr_gui.app.review.page import ReviewPage


class GraphReviewPage(ReviewPage):
    """A `ReviewPage` of the propagated labels in ascending certainty, synchronized with the selected node."""

    def __init__(self, model: GraphModel, actions: ReviewActions) -> None:
        super().__init__(model, actions)
        self._model = model
        self._is_advance_pending = False
        self.grid_view.current_key_changed.connect(model.select_face)
        actions.annotations_submitted.connect(self._schedule_advance)
        model.labels_changed.connect(self._update_view)
        model.selection_changed.connect(self._show_selection)

    def showEvent(self, event: QShowEvent) -> None:
        self._is_advance_pending = self._model.selected_index is None
        self._update_view()

    def _schedule_advance(self) -> None:
        """Select the least certain pending face after the next propagation, if the page is visible."""
        self._is_advance_pending = self.isVisible()

    def _update_view(self) -> None:
        self.refresh_groups()
        result = self._model.propagation_result
        if self._is_advance_pending and result:
            pending_indices = result.pending_indices
            if pending_indices:
                self._model.select_face(pending_indices[0])
                self.grid_view.select_keys(pending_indices[:1])
        self._is_advance_pending = False
        self._show_selection()

    def _show_selection(self) -> None:
        if not self.isVisible():
            return
        current_key = self.grid_view.grid_model.get_key(self.grid_view.currentIndex())
        if self._model.selected_index != current_key:
            self.grid_view.select_keys([self._model.selected_index])
