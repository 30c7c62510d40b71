"""A play button and a slider over a sequence of steps."""

from PySide6.QtCore import QSignalBlocker, QTimer, Signal
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_action, create_row, create_slider, create_tool_button


class StepPlayer(QWidget):
    """Selects one of several steps, and plays them in order, one per `interval_ms`. It rests on the last step."""

    step_changed = Signal()

    def __init__(self, name: str, tooltip: str, interval_ms: int) -> None:
        super().__init__()
        self._is_playback_pending = False
        self._timer = QTimer(self, interval=interval_ms)
        self._timer.timeout.connect(self._advance_step)
        self._play_action = create_action(self, "Play", self._toggle_playback, "play", tooltip="Play or pause")
        self.play_button = create_tool_button(self._play_action)
        self.slider = create_slider(name, 0, 0, 0, tooltip)
        self.slider.setPageStep(1)
        self.slider.valueChanged.connect(self.step_changed)
        self.slider.actionTriggered.connect(lambda: self._set_playing(False))
        self.setLayout(create_row(self.play_button, (self.slider, 1)))
        self.set_step_count(1)

    @property
    def step_index(self) -> int:
        return self.slider.value()

    @property
    def is_at_last_step(self) -> bool:
        return self.slider.value() == self.slider.maximum()

    def set_step_count(self, step_count: int) -> None:
        """Select the last of `step_count` steps without emitting `step_changed`, or start a pending playback."""
        self._set_playing(False)
        with QSignalBlocker(self.slider):
            self.slider.setValue(self.slider.maximum())
        self.update_step_count(step_count)
        if self._is_playback_pending:
            self.play_from_start()

    def update_step_count(self, step_count: int) -> None:
        """Set `step_count` without emitting `step_changed` or pausing. The last step stays selected if it was."""
        was_at_last_step = self.is_at_last_step
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(step_count - 1)
            if was_at_last_step:
                self.slider.setValue(step_count - 1)
        self.setEnabled(step_count > 1)

    def set_interval(self, interval_ms: int) -> None:
        """Set the duration of one step."""
        if interval_ms != self._timer.interval():  # setting it restarts a running timer
            self._timer.setInterval(interval_ms)

    def play_from_start(self) -> None:
        """Play from the first step, as soon as there are several steps."""
        self._is_playback_pending = not self.slider.maximum()
        if not self._is_playback_pending:
            self.slider.setValue(0)
            self._set_playing(True)

    def hideEvent(self, event: QHideEvent) -> None:
        self._is_playback_pending = False
        self._set_playing(False)
        self.slider.setValue(self.slider.maximum())

    def _toggle_playback(self) -> None:
        if self.is_at_last_step:
            self.play_from_start()
        else:
            self._set_playing(not self._timer.isActive())

    def _advance_step(self) -> None:
        self.slider.setValue(self.step_index + 1)
        self._set_playing(not self.is_at_last_step)

    def _set_playing(self, is_playing: bool) -> None:
        if is_playing == self._timer.isActive():
            return
        if is_playing:
            self._timer.start()
        else:
            self._timer.stop()
        self._play_action.setText("Pause" if is_playing else "Play")
        theme.set_icon(self._play_action, "pause" if is_playing else "play")
