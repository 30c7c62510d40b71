"""The panel beside the live image: the selected face's prediction, pages of details, and the captures."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QTabWidget, QWidget

from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel
from ldmr_gui.app.live.capture_controller import CaptureController
from ldmr_gui.app.live.face_panel import LiveFacePanel
from ldmr_gui.app.review.grid_view import ReviewGridView
from ldmr_gui.app.review.items import ReviewItem
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_card,
    create_column,
    create_row,
    create_tool_button,
    set_accessible_name,
    set_fixed_widths,
)
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel, set_style_role
from ldmr_gui.classifiers.result import format_confidence
from ldmr_gui.tracking.appearance_log import NameSource

PANEL_WIDTH_PX = 320
LECTURE_PANEL_WIDTH_PX = 400
NO_CAPTURES_TEXT = "Captures appear here. Nothing else is stored."


class CaptureStrip(QWidget):
    """A filmstrip of the captures, which can be enrolled or saved while the stream continues."""

    paint_requested = Signal(int)
    save_requested = Signal(int)

    def __init__(
        self,
        capture_controller: CaptureController,
        get_item: Callable[[int], ReviewItem | None],
        enroll_selection: Callable[[], object],
        context_actions: Sequence[QAction],
    ) -> None:
        """Create the filmstrip. `get_item` takes a probe id, and `context_actions` apply to the selection."""
        super().__init__()
        self._capture_controller = capture_controller
        self.filmstrip_view = ReviewGridView("Filmstrip of captures", get_item)
        self.filmstrip_view.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.filmstrip_view.addActions(context_actions)
        self.filmstrip_view.doubleClicked.connect(self._request_painting)
        self._actions = [
            create_action(
                self,
                "Paint",
                self._request_painting,
                "brush",
                tooltip="Stop, and open the capture to paint occlusions on it",
            ),
            create_action(
                self,
                "Enroll…",
                enroll_selection,
                "account-plus-outline",
                tooltip="Add the selected captures to the gallery",
            ),
            create_action(
                self, "Save…", self._request_saving, "content-save-outline", tooltip="Save the capture as an image file"
            ),
        ]
        self._placeholder_label = PlainLabel(NO_CAPTURES_TEXT, "muted", word_wrap=True)
        self._placeholder_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._stack = QStackedWidget()
        self._stack.addWidget(self._placeholder_label)
        self._stack.addWidget(self.filmstrip_view)
        button_column = create_column(*map(create_tool_button, self._actions), spacing=0)
        self.setLayout(create_row((self._stack, 1), button_column, spacing=2))
        self.filmstrip_view.selectionModel().selectionChanged.connect(self._update_actions)
        capture_controller.probe_added.connect(self._select_capture)
        theme.changed.connect(self._update_height)
        self._update_height()
        self.refresh_captures()

    def refresh_captures(self) -> None:
        """Show the current captures and their predictions."""
        probe_ids = self._capture_controller.probe_ids
        self.filmstrip_view.show_filmstrip(probe_ids)
        self._stack.setCurrentWidget(self.filmstrip_view if probe_ids else self._placeholder_label)
        self._update_actions()

    def _select_capture(self, probe_id: int) -> None:
        self.refresh_captures()
        self.filmstrip_view.select_keys([probe_id])
        self.filmstrip_view.scrollTo(self.filmstrip_view.currentIndex())

    def _update_height(self) -> None:
        self._stack.setFixedHeight(self.filmstrip_view.verticalHeader().defaultSectionSize() + 13)

    def _update_actions(self) -> None:
        for action in self._actions:
            action.setEnabled(bool(self.filmstrip_view.selected_keys))

    def _request_painting(self) -> None:
        for probe_id in self.filmstrip_view.selected_keys[:1]:
            self.paint_requested.emit(probe_id)

    def _request_saving(self) -> None:
        for probe_id in self.filmstrip_view.selected_keys:
            self.save_requested.emit(probe_id)


class LiveSidePanel(QWidget):
    """Replaces the prediction and details panels during a stream, so that the image gets most of the window."""

    def __init__(self, current_probe: CurrentProbeModel, capture_strip: CaptureStrip) -> None:
        super().__init__()
        self._current_probe = current_probe
        self.capture_strip = capture_strip
        self.headline_label = ElidedLabel(role="headline")
        self.headline_label.setAccessibleName("Prediction for the selected face")
        self.detail_label = ElidedLabel(role="muted")
        self.face_panel = LiveFacePanel(current_probe)
        self.tab_widget = set_accessible_name(QTabWidget(tabBarAutoHide=True), "Details of the live view")
        self.add_page(self.face_panel, "Face")
        text_column = create_column(self.headline_label, self.detail_label, spacing=0)
        self.setLayout(
            create_column(
                (create_card(text_column, (self.tab_widget, 1)), 1), create_card(capture_strip, margin=4), spacing=8
            )
        )
        for signal in (current_probe.prediction_changed, current_probe.frame_changed):
            signal.connect(self._update_labels)
        set_fixed_widths(self, PANEL_WIDTH_PX, LECTURE_PANEL_WIDTH_PX)

    def add_page(self, page: QWidget, title: str) -> None:
        """Add `page` as a tab below the prediction."""
        self.tab_widget.addTab(page, title)

    def showEvent(self, event: QShowEvent) -> None:
        self._update_labels()

    def _update_labels(self) -> None:
        if not self.isVisible():
            return
        current_probe = self._current_probe
        face = current_probe.live_frame.selected_face if current_probe.live_frame else None
        if face and face.prediction:
            face_index = current_probe.scene.selected_index
            face_count = len(current_probe.scene.crops)
            self.headline_label.setText(current_probe.get_face_label(face_index))
            set_style_role(self.headline_label, "match" if current_probe.get_live_match(face_index) else "headline")
            count_text = f"  ·  1 of {face_count} faces" if face_count > 1 else ""
            log_label = current_probe.get_log_label(face_index)
            confidence = format_confidence(face.prediction.confidence)
            detail = f"{confidence} confidence"
            if log_label and log_label.source is not NameSource.PREDICTION:
                detail = "Labeled in the log"
            elif log_label or current_probe.get_rejection_reason():
                detail = f"No match ({confidence})"
            self.detail_label.setText(detail + count_text)
        else:
            self.headline_label.setText("")
            self.detail_label.setText(current_probe.no_prediction_reason)
