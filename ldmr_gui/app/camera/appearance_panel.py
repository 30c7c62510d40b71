"""The appearance log's panel, and the dialog that shows it after the stream has stopped."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QImage, QPixmap, QShowEvent
from PySide6.QtWidgets import QDialog, QMenu, QToolButton, QWidget

from ldmr_gui.app.camera.appearance_list import AppearanceListView
from ldmr_gui.app.camera.appearance_log_model import AppearanceLogModel
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_card,
    create_column,
    create_combo_box,
    create_panel,
    create_row,
    create_tool_button,
    set_accessible_name,
)
from ldmr_gui.app.widgets.file_dialogs import prompt_save_path
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.app.widgets.message_boxes import prompt_confirmation
from ldmr_gui.app.widgets.name_input import prompt_name
from ldmr_gui.utils.text import format_count, truncate_text

ENROLL_TOOLTIP = "Add this person's best frames to the gallery"
NO_FRAMES_TOOLTIP = "This appearance's frames are no longer in memory"


def prompt_log_export(parent: QWidget, log_model: AppearanceLogModel) -> None:
    """Prompt for a CSV path, and export the current log of `log_model` to it."""
    log = log_model.log
    path = prompt_save_path(parent, "appearances", (".csv",))
    if path:
        log_model.export_csv(log, path)


class AppearancePanel(QWidget):
    """Lists the current log of `log_model`, with the actions that correct, enroll, export and clear."""

    def __init__(self, log_model: AppearanceLogModel, has_export_button: bool = False) -> None:
        """Create the panel. `has_export_button` is for a window that lacks the Identify tab's Export menu."""
        super().__init__()
        self._log_model = log_model
        view = self.list_view = AppearanceListView()
        self.correct_action = create_action(
            view, "Label…", self._prompt_correction, "pencil-outline", "F2", "Label this person in the log"
        )
        self.correct_one_action = create_action(
            view, "Label only this appearance…", partial(self._prompt_correction, include_linked=False)
        )
        self.reject_action = create_action(view, "Reject", self._reject_name, shortcut="Del")
        self.enroll_action = create_action(view, "Enroll…", self._prompt_enrollment, "account-plus-outline")
        self.export_action = create_action(
            view, "Export…", partial(prompt_log_export, self, log_model), "table-arrow-right", "", "Export as CSV"
        )
        self.clear_action = create_action(view, "Clear the log…", self._confirm_clearing)
        for action in (self.correct_action, self.reject_action):
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self._more_menu = QMenu(self)
        self._more_menu.addActions([self.correct_one_action, self.reject_action, self.clear_action])
        more_button = create_tool_button(
            create_action(self, "More log actions", lambda: more_button.showMenu(), "dots-vertical")
        )
        more_button.setMenu(self._more_menu)
        more_button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self._text_buttons = [
            create_tool_button(action, show_text=True) for action in (self.correct_action, self.enroll_action)
        ]
        self.status_label = PlainLabel(role="small", word_wrap=True)
        self._export_button = create_tool_button(self.export_action, show_text=True)
        button_row = create_row(*self._text_buttons, self._export_button, None, more_button, spacing=0)
        self.setLayout(create_column(button_row, (view, 1), self.status_label, spacing=4))
        self._export_button.setVisible(has_export_button)

        log_model.changed.connect(self._refresh_panel)
        theme.changed.connect(self._on_theme_changed)
        view.entry_activated.connect(log_model.seek_to_entry)
        view.selectionModel().selectionChanged.connect(self._update_actions)
        self._on_theme_changed()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh_panel()

    def _on_theme_changed(self) -> None:
        styles = Qt.ToolButtonStyle
        for button in self._text_buttons:
            button.setToolButtonStyle(
                styles.ToolButtonTextOnly if theme.is_lecture_mode else styles.ToolButtonTextBesideIcon
            )
        self._export_button.setToolButtonStyle(
            styles.ToolButtonIconOnly if theme.is_lecture_mode else styles.ToolButtonTextBesideIcon
        )
        self.list_view.doItemsLayout()

    def _refresh_panel(self) -> None:
        if not self.isVisible():
            return
        log = self._log_model.log
        self.list_view.set_log(log)
        count_text = f"{format_count(len(log.entries), 'appearance')}, in memory only."
        self.status_label.setText(self._log_model.status_text or count_text)
        self._update_actions()

    def _update_actions(self) -> None:
        log = self._log_model.log
        entry = self.list_view.selected_entry
        label = log.resolve_label(entry) if entry else None
        linked_entries = log.list_linked_entries(entry) if entry else []
        has_snapshots = any(linked_entry.get_snapshots() for linked_entry in linked_entries)
        is_predicted_match = bool(entry and label and entry.appearance.match and entry.appearance.person == label.name)
        self.correct_action.setEnabled(bool(entry))
        self.correct_one_action.setEnabled(bool(entry))
        self.reject_action.setEnabled(bool(label and label.is_match))
        self.enroll_action.setEnabled(has_snapshots and not is_predicted_match)
        self.enroll_action.setToolTip(NO_FRAMES_TOOLTIP if entry and not has_snapshots else ENROLL_TOOLTIP)
        self.export_action.setEnabled(bool(log.entries) or self._log_model.is_live)
        self.clear_action.setEnabled(bool(log.entries))

    def _prompt_correction(self, include_linked: bool = True) -> None:
        log = self._log_model.log
        entry = self.list_view.selected_entry
        if not entry:
            return
        label = log.resolve_label(entry)
        entry_count = len(log.list_linked_entries(entry)) if include_linked else 1
        prompt_name(
            self,
            "Label",
            f"Who is {truncate_text(label.name, 60)}? This changes {format_count(entry_count, 'appearance')} in the "
            "log, and not the gallery.",
            self._log_model.people,
            lambda name: self._log_model.correct_name(log, entry, name, include_linked),
            label.name if label.is_match else "",
        )

    def _reject_name(self) -> None:
        entry = self.list_view.selected_entry
        if entry:
            self._log_model.correct_name(self._log_model.log, entry, "", include_linked=False)

    def _prompt_enrollment(self) -> None:
        log = self._log_model.log
        entry = self.list_view.selected_entry
        snapshots = log.select_enrollment_snapshots(entry) if entry else []
        if not entry or not snapshots:
            return
        label = log.resolve_label(entry)
        dialog = prompt_name(
            self,
            "Enroll",
            f"Add {format_count(len(snapshots), 'frame')} of {truncate_text(label.name, 60)} to the gallery, as:",
            self._log_model.people,
            partial(self._log_model.enroll_person, log, entry, snapshots),
            label.name if label.is_match else "",
        )
        dialog.add_preview(_create_thumbnail_row([snapshot.thumbnail_jpeg for snapshot in snapshots]))

    def _confirm_clearing(self) -> None:
        log = self._log_model.log
        loss = " Your corrections have not been exported." if log.has_unexported_corrections else ""
        prompt_confirmation(
            self, f"Clearing the log cannot be undone.{loss}", "Clear the log", partial(self._log_model.clear_log, log)
        )


def _create_thumbnail_row(thumbnail_jpegs: list[bytes]) -> QWidget:
    labels = [PlainLabel() for _ in thumbnail_jpegs]
    for label, thumbnail_jpeg in zip(labels, thumbnail_jpegs, strict=True):
        label.setPixmap(QPixmap.fromImage(QImage.fromData(thumbnail_jpeg)))
    return set_accessible_name(create_panel(create_row(*labels, None, spacing=4)), "Frames to enroll")


class AppearanceLogDialog(QDialog):
    """A non-modal window with an `AppearancePanel`, and a choice among the logs that are in memory."""

    def __init__(self, log_model: AppearanceLogModel, undo_actions: list[QAction], parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Appearance log")
        self._log_model = log_model
        self.panel = AppearancePanel(log_model, has_export_button=True)
        self.log_combo_box = create_combo_box("Source of the log", {}, "The camera or the video whose log is listed")
        self.log_combo_box.activated.connect(lambda index: log_model.select_log(log_model.logs[index]))
        self.addActions(undo_actions)
        self.setLayout(create_column(self.log_combo_box, create_card(self.panel), margin=10))
        self.resize(400, 520)
        log_model.changed.connect(self._update_log_choices)
        self._update_log_choices()

    def _update_log_choices(self) -> None:
        logs = self._log_model.logs
        titles = [truncate_text(log.title, 60) for log in logs]
        if titles != [self.log_combo_box.itemText(index) for index in range(self.log_combo_box.count())]:
            self.log_combo_box.clear()
            self.log_combo_box.addItems(titles)
        self.log_combo_box.setCurrentIndex(logs.index(self._log_model.log) if self._log_model.log in logs else -1)
        self.log_combo_box.setEnabled(not self._log_model.is_live)
