"""Widgets for typing or selecting a person's name."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QWidget

from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_button, create_column, create_row, set_accessible_name
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.app.widgets.overlay_dialog import OverlayDialog
from ldmr_gui.gallery.directory_layout import find_matching_person, validate_person_name
from ldmr_gui.utils.errors import InputError


class NameInput(QWidget):
    """An editable combo box of `people` that validates on each edit. `name` is empty while the text is invalid."""

    changed = Signal()

    def __init__(self, people: Sequence[str], initial_text: str = "", duplicate_warning: str = "") -> None:
        super().__init__()
        self._duplicate_warning = duplicate_warning
        self.name = ""
        self.combo_box = set_accessible_name(
            QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert), "Name"
        )
        self.combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.combo_box.setMinimumContentsLength(24)
        self.combo_box.setCompleter(None)  # type: ignore[arg-type]  # It would complete a new "Ann" to "Anna".
        line_edit = self.combo_box.lineEdit()
        if line_edit:
            line_edit.setPlaceholderText("Type a name")
        self.warning_label = PlainLabel("", "warning", word_wrap=True)
        self.warning_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.warning_label.setMinimumHeight(round(34 * theme.scale))  # Reserves two lines, so the layout is stable.
        self.setLayout(create_column(self.combo_box, self.warning_label, spacing=4))
        self.setFocusProxy(self.combo_box)
        self.combo_box.editTextChanged.connect(self._validate_name)
        self.reset_input(people, initial_text)

    def reset_input(self, people: Sequence[str], initial_text: str = "") -> None:
        """Replace the choices with `people` and the text with `initial_text`, and clear the warning."""
        self._people = people
        self.combo_box.clear()
        self.combo_box.addItems(list(people))
        self.combo_box.setEditText(initial_text)
        self._validate_name(initial_text, show_warning=False)

    def _validate_name(self, text: str, show_warning: bool = True) -> None:
        existing_person = find_matching_person(text, self._people)
        try:
            self.name = existing_person or validate_person_name(text)
            warning = self._duplicate_warning if existing_person else ""
        except InputError as error:
            self.name = existing_person
            warning = "" if existing_person or not text else str(error)
        self.warning_label.setText(warning if show_warning else "")
        self.changed.emit()


class NameDialog(OverlayDialog):
    """A dialog around `name_input`, whose OK button is enabled only while the name is valid."""

    def __init__(self, parent: QWidget, title: str, prompt: str, name_input: NameInput) -> None:
        layout = create_column(
            PlainLabel(title, "title"), PlainLabel(prompt, word_wrap=True), name_input, margin=14, spacing=10
        )
        super().__init__(parent, title, layout)
        self._layout = layout
        self.card.setMinimumWidth(round(380 * theme.scale))
        self.name_input = name_input
        self.ok_button = create_button("OK", self.accept, is_primary=True)
        self.ok_button.setEnabled(bool(name_input.name))
        name_input.changed.connect(lambda: self.ok_button.setEnabled(bool(name_input.name)))
        layout.addLayout(create_row(None, create_button("Cancel", self.reject), self.ok_button))
        self.ok_button.setDefault(True)
        self.setFocusProxy(name_input.combo_box)

    def add_preview(self, preview: QWidget) -> None:
        """Show `preview` above the prompt."""
        self._layout.insertWidget(1, preview)


def prompt_name(
    parent: QWidget,
    title: str,
    prompt: str,
    people: Sequence[str],
    on_accepted: Callable[[str], object],
    initial_text: str = "",
    duplicate_warning: str = "",
    cursor_at_end: bool = False,
) -> NameDialog:
    """Open and return a name dialog without blocking, and call `on_accepted` with the validated name."""
    dialog = NameDialog(parent, title, prompt, NameInput(people, initial_text, duplicate_warning))
    dialog.accepted.connect(lambda: on_accepted(dialog.name_input.name))
    dialog.open()
    line_edit = dialog.name_input.combo_box.lineEdit()
    if cursor_at_end and line_edit:
        line_edit.end(False)
    elif line_edit:
        line_edit.selectAll()
    return dialog
