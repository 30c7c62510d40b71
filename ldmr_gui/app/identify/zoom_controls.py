"""The buttons and menu actions that zoom the probe canvas."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.identify.canvas import ProbeCanvas
from ldmr_gui.app.widgets.factories import create_action, create_row, create_tool_button
from ldmr_gui.app.widgets.zoom_controller import ZOOM_STEP

PAN_HELP_TEXT = "To pan, drag with the right or middle button, or press Shift and an arrow key."


class ZoomControls(QWidget):
    """Zoom out, the current zoom, and zoom in. The shortcuts of `zoom_actions` are active while it is visible."""

    def __init__(self, canvas: ProbeCanvas) -> None:
        super().__init__()
        self._canvas = canvas
        controller = canvas.zoom_controller
        self.zoom_in_action = create_action(
            self, "Zoom in", lambda: canvas.zoom_by(ZOOM_STEP), "magnify-plus-outline", "Ctrl++"
        )
        self.zoom_in_action.setShortcuts([self.zoom_in_action.shortcut(), QKeySequence("Ctrl+=")])
        self.zoom_in_action.setToolTip(f"{self.zoom_in_action.toolTip()}. {PAN_HELP_TEXT}")
        self.zoom_out_action = create_action(
            self, "Zoom out", lambda: canvas.zoom_by(1 / ZOOM_STEP), "magnify-minus-outline", "Ctrl+-"
        )
        self.fit_action = create_action(self, "Zoom to fit", controller.reset_zoom, shortcut="Ctrl+0")
        self.face_action = create_action(self, "Zoom to the face", canvas.zoom_to_face, shortcut="Z")
        self.zoom_actions = [self.zoom_in_action, self.zoom_out_action, self.fit_action, self.face_action]
        fit_button = create_tool_button(self.fit_action)
        fit_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextOnly)
        self.setLayout(
            create_row(
                create_tool_button(self.zoom_out_action), fit_button, create_tool_button(self.zoom_in_action), spacing=0
            )
        )
        controller.changed.connect(self._update_actions)
        self._update_actions()

    def _update_actions(self) -> None:
        controller = self._canvas.zoom_controller
        self.zoom_in_action.setEnabled(controller.is_enabled and controller.zoom < controller.max_zoom)
        self.zoom_out_action.setEnabled(controller.zoom > 1)
        self.fit_action.setEnabled(controller.zoom > 1)
        self.face_action.setEnabled(controller.is_enabled)
        # The text has a constant width, so that the buttons do not move.
        text = f"{controller.zoom:.1f}×" if controller.zoom < 9.95 else f"\N{PUNCTUATION SPACE}{controller.zoom:.0f}×"
        self.fit_action.setIconText(text)
