"""The dialog that previews predictions before they are accepted in bulk."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from ldmr_gui.app.review.grid_view import ReviewGridView
from ldmr_gui.app.review.items import ReviewItem
from ldmr_gui.app.widgets.factories import create_action, create_button, create_card, create_column, create_row
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.io.file_listing import get_natural_sort_key
from ldmr_gui.utils.text import format_count

HELP_TEXT = "These faces will get the labels beside them. Select any that are wrong, and exclude them."


class ConfirmPredictionsDialog(QDialog):
    """Shows `items` grouped by predicted label, and calls `on_accepted` with those that the user did not exclude."""

    def __init__(
        self, parent: QWidget, items: Sequence[ReviewItem], on_accepted: Callable[[list[ReviewItem]], object]
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Accept high-confidence labels")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.items = list(items)
        self.grid_view = ReviewGridView("Predictions to accept", lambda item: item)
        exclude_action = create_action(self.grid_view, "Exclude", self._exclude_selection, shortcut="Del")
        self.accept_button = create_button("Accept", self.accept, is_primary=True)
        self.accept_button.setDefault(True)
        exclude_button = create_button("Exclude", exclude_action.trigger, "close", exclude_action.toolTip())
        buttons = create_row(exclude_button, None, create_button("Cancel", self.reject), self.accept_button)
        self.setLayout(
            create_column(
                PlainLabel(HELP_TEXT, word_wrap=True), (create_card(self.grid_view), 1), buttons, margin=12, spacing=10
            )
        )
        self.resize(860, 560)
        self.accepted.connect(lambda: on_accepted(self.items))
        self._exclude_selection()

    def _exclude_selection(self) -> None:
        """Remove the selected items from `items`, and rebuild the groups."""
        excluded_items = set(self.grid_view.selected_keys)
        groups = defaultdict(list)
        self.items = [item for item in self.items if item not in excluded_items]
        for item in self.items:
            groups[item.predicted_person].append(item)
        self.grid_view.show_groups({person: groups[person] for person in sorted(groups, key=get_natural_sort_key)})
        self.accept_button.setText(f"Accept {format_count(len(self.items), 'label')}")
        self.accept_button.setEnabled(bool(self.items))
