"""The row of controls below the live image."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.identify.live_controller import LiveController
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_action, create_row, create_separator, create_tool_button
from ldmr_gui.app.widgets.labels import ElidedLabel


class LiveControls(QWidget):
    """The capture, reconstruction and comparison controls, which are visible and active only during a stream."""

    def __init__(self, live_controller: LiveController) -> None:
        super().__init__()
        self._stream = live_controller.stream
        capture_controller = live_controller.capture_controller
        self.capture_action = create_action(
            self,
            "Capture",
            capture_controller.trigger_capture,
            "camera-iris",
            "Ctrl+Return",
            "Keep this frame as a probe",
        )
        self.capture_action.setShortcuts([self.capture_action.shortcut(), QKeySequence("Ctrl+Enter")])
        self.capture_action.setAutoRepeat(False)
        self.countdown_action = self._create_toggle(
            "Countdown", "timer-outline", "T", "Count down three seconds before each capture"
        )
        self.burst_action = self._create_toggle(
            "Burst", "camera-burst", "U", "Capture for one second, and keep the frame with the clearest face"
        )
        self.reconstruction_action = self._create_toggle(
            "Reconstruct",
            "auto-fix",
            "X",
            "Show the face reconstructed from gallery images in place of the occluded region",
        )
        self.compare_action = self._create_toggle(
            "Compare", "compare", "D", "Show the Compare page and all other details for the selected face"
        )
        self.countdown_action.toggled.connect(lambda is_on: setattr(capture_controller, "uses_countdown", is_on))
        self.burst_action.toggled.connect(lambda is_on: setattr(capture_controller, "uses_burst", is_on))
        self.reconstruction_action.toggled.connect(live_controller.set_reconstruction_visible)
        self._toggle_actions = [
            self.countdown_action,
            self.burst_action,
            self.reconstruction_action,
            self.compare_action,
        ]
        self._toggle_buttons = [*map(create_tool_button, self._toggle_actions)]
        self.source_label = ElidedLabel(role="muted")
        self.source_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.setLayout(
            create_row(
                create_separator(),
                create_tool_button(self.capture_action, show_text=True),
                *self._toggle_buttons[:2],
                create_separator(),
                *self._toggle_buttons[2:],
                (self.source_label, 1),
                spacing=2,
            )
        )
        self.compare_action.toggled.connect(self._update_button_styles)
        theme.changed.connect(self._update_button_styles)
        self._stream.state_changed.connect(self._on_stream_state_changed)
        self._update_button_styles()
        self._on_stream_state_changed()

    def restore_defaults(self) -> None:
        """Switch all options off."""
        for action in self._toggle_actions:
            action.setChecked(False)

    def update_source_label(self) -> None:
        """Show the name of the stream's source, which is known only after the first frame."""
        source = self._stream.source
        self.source_label.setText(source.name if source else "")

    def _create_toggle(self, text: str, icon_name: str, shortcut: str, tooltip: str) -> QAction:
        action = create_action(self, text, lambda: None, icon_name, shortcut, tooltip)
        action.setCheckable(True)
        action.setAutoRepeat(False)
        return action

    def _update_button_styles(self) -> None:
        """Show only icons if the text would not fit: beside the details, or in lecture mode."""
        is_narrow = self.compare_action.isChecked() or theme.is_lecture_mode
        self.source_label.setHidden(self.compare_action.isChecked())
        styles = Qt.ToolButtonStyle
        for button in self._toggle_buttons:
            button.setToolButtonStyle(styles.ToolButtonIconOnly if is_narrow else styles.ToolButtonTextBesideIcon)

    def _on_stream_state_changed(self) -> None:
        self.setVisible(self._stream.is_active)
        self.capture_action.setEnabled(self._stream.is_active)
