"""A page of faces grouped by label, with the buttons that label them."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QCheckBox, QFrame, QWidget

from ldmr_gui.app.review.action_bar import ActionBar
from ldmr_gui.app.review.actions import ReviewActions
from ldmr_gui.app.review.grid_view import ReviewGridView
from ldmr_gui.app.review.items import UNLABELED_TEXT, ReviewSource
from ldmr_gui.app.widgets.factories import create_column, create_row
from ldmr_gui.app.widgets.labels import ElidedLabel
from ldmr_gui.io.file_listing import get_natural_sort_key
from ldmr_gui.utils.text import format_count


class ReviewPage(QFrame):
    """Groups the faces of a `ReviewSource` by label. Override `compute_groups` for another grouping."""

    def __init__(
        self,
        source: ReviewSource,
        actions: ReviewActions,
        header_widget: QWidget | None = None,
        extra_actions: Sequence[QAction] = (),
    ) -> None:
        """Create the page. The header starts with `header_widget` and ends with buttons for `extra_actions`."""
        super().__init__()
        self._source = source
        self.grid_view = ReviewGridView("Faces by person", source.get_item)
        self.grid_view.addActions(actions.selection_actions)
        self.grid_view.text_typed.connect(actions.prompt_label)
        self.unlabeled_only_checkbox = QCheckBox("Only unlabeled")
        self.summary_label = ElidedLabel(role="muted")
        self.summary_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.unlabeled_only_checkbox.toggled.connect(self.refresh_groups)
        leading_widgets = [header_widget] if header_widget else []
        bulk_bar = ActionBar([*actions.bulk_actions, *extra_actions], align_right=True)
        header = create_row(*leading_widgets, self.unlabeled_only_checkbox, (bulk_bar, 1), spacing=8)
        footer = create_row(ActionBar(actions.selection_actions), (self.summary_label, 1), spacing=8)
        self.setLayout(create_column(header, self.grid_view, footer))

    def compute_groups(self) -> dict[str, list[Hashable]]:
        """Return the keys by heading, with the unlabeled faces first, and update `summary_label`."""
        keys_by_person: dict[str, list[Hashable]] = defaultdict(list)
        keys = self._source.get_keys()
        for key in keys:
            keys_by_person[self._source.get_person(key)].append(key)
        unlabeled_keys = keys_by_person.pop("", [])
        self.summary_label.setText(f"{format_count(len(keys), 'face')}, {len(unlabeled_keys):,} unlabeled")
        people = [] if self.unlabeled_only_checkbox.isChecked() else sorted(keys_by_person, key=get_natural_sort_key)
        # The trailing space prevents a collision with a person whose name equals UNLABELED_TEXT.
        return {f"{UNLABELED_TEXT} ": unlabeled_keys} | {person: keys_by_person[person] for person in people}

    def refresh_groups(self) -> None:
        """Regroup the faces if the page is visible."""
        if self.isVisible():
            self.grid_view.show_groups(self.compute_groups())

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh_groups()
