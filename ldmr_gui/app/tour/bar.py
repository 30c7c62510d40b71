"""The banner that displays the tour's current step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from ldmr_gui.app.widgets.factories import create_action, create_button, create_row, create_tool_button
from ldmr_gui.app.widgets.labels import FittedLabel, PlainLabel, set_style_role


class TutorialStep(NamedTuple):
    """One step: `activate` shows its view, and `get_text` returns its text for the current results."""

    activate: Callable[[], object]
    get_text: Callable[[], str]


class TourBar(QFrame):
    """Displays one of a sequence of steps, with Back and Next buttons. It is hidden while it has no steps."""

    finish_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._steps: Sequence[TutorialStep] = ()
        self._step_index = 0
        self._step_label = PlainLabel(role="heading")
        self.text_label = FittedLabel()
        self.back_button = create_button("Back", lambda: self._show_step(self._step_index - 1))
        self.next_button = create_button("Next", lambda: self._show_step(self._step_index + 1), is_primary=True)
        self.close_button = create_tool_button(create_action(self, "End the tour", self.finish_requested.emit, "close"))
        layout = create_row(
            self._step_label, (self.text_label, 1), self.back_button, self.next_button, self.close_button, spacing=10
        )
        layout.setContentsMargins(12, 0, 4, 0)
        self.setLayout(layout)
        set_style_role(self, "info_banner")
        self.hide()

    def set_steps(self, steps: Sequence[TutorialStep]) -> None:
        """Show the first of `steps`, or hide the bar if `steps` is empty."""
        self._steps = steps
        self.setVisible(bool(steps))
        if steps:
            self._show_step(0)

    def update_text(self) -> None:
        """Display the current step's text for the current results."""
        if self._steps:
            self.text_label.setText(self._steps[self._step_index].get_text())

    def _show_step(self, step_index: int) -> None:
        """Activate the step at `step_index`. An index past the last step finishes the tour."""
        if step_index == len(self._steps):
            self.finish_requested.emit()
            return
        self._step_index = step_index
        self._steps[step_index].activate()
        self._step_label.setText(f"{step_index + 1} of {len(self._steps)}")
        self.back_button.setEnabled(step_index > 0)
        self.next_button.setText("Finish" if step_index == len(self._steps) - 1 else "Next")
        self.next_button.setFocus()
        self.update_text()
