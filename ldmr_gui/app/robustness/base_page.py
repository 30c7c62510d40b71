"""The base class of the experiment pages: run controls, export actions, progress, and the empty and error states."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMetaObject, QObject, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QProgressBar, QStackedWidget, QWidget

from ldmr_gui.app.robustness.model import ExperimentRun, ExperimentState, RobustnessModel
from ldmr_gui.app.state.experiment_config import ExperimentConfig, ExperimentId
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    LayoutItem,
    create_action,
    create_button,
    create_card,
    create_column,
    create_row,
    set_accessible_name,
)
from ldmr_gui.app.widgets.file_dialogs import prompt_and_save
from ldmr_gui.app.widgets.labels import ElidedLabel, FittedLabel
from ldmr_gui.app.widgets.status_widgets import EmptyStateWidget
from ldmr_gui.evaluation.defaults import TABLE_SUFFIXES
from ldmr_gui.evaluation.report import describe_comparison
from ldmr_gui.utils.provenance import Provenance

NOTE_HEIGHT_PX = 30  # two lines of small text


class ExperimentPage[Config: ExperimentConfig](QWidget):
    """A view of an experiment's model, `run`.

    A subclass creates its widgets, calls `build_layout`, and implements `get_config`, `show_config` and `show_results`.
    """

    changed = Signal()
    """The results changed, or the setup fields that the experiment uses."""

    def __init__(
        self, model: RobustnessModel, run: ExperimentRun[Config], icon: str, title: str, description: str
    ) -> None:
        super().__init__()
        self.model = model
        self._title = title
        self._description = description
        self._start_button = create_button("Run", self.start_experiment, "play", "Run this experiment", is_primary=True)
        self.empty_state = EmptyStateWidget(icon, title, description, self._start_button)
        self.run_button = create_button(
            "Run", self._start_or_cancel, "play", "Run this experiment, or stop it (F5)", True
        )
        create_action(self, "Run or cancel", self._start_or_cancel, shortcut="F5")
        self.export_actions: list[QAction] = []
        self.status_label = ElidedLabel(role="muted")
        self.warnings_label = ElidedLabel(role="small_warning")
        self.features_label = FittedLabel("small")
        self.features_label.setFixedHeight(NOTE_HEIGHT_PX)
        self._progress_bar = set_accessible_name(QProgressBar(), "Progress of the experiment")
        self._progress_bar.setFixedWidth(90)
        self._page_stack = QStackedWidget()
        self._connections: list[QMetaObject.Connection] = []
        self.set_run(run)

    def select_experiment(self, experiment_id: ExperimentId) -> None:
        """Switch to `experiment_id`, in a page that has several experiments."""

    def set_run(self, run: ExperimentRun[Config]) -> None:
        """Display `run` instead of the current model, which keeps running."""
        for connection in self._connections:
            QObject.disconnect(connection)
        self.run = run
        self._connections = [
            run.changed.connect(self._update_controls),
            run.config_restored.connect(self.show_config),
            run.progressed.connect(self._show_progress),
        ]

    def get_config(self) -> Config:
        """Return the values of the page's controls."""
        raise NotImplementedError

    def show_config(self, config: Config) -> None:
        """Set the page's controls to `config`."""
        raise NotImplementedError

    def show_results(self) -> None:
        """Display `run.results`. Called on every change of `run`, even if it has no results."""
        raise NotImplementedError

    def get_provenance(self) -> Provenance:
        return self.run.create_provenance()

    def set_description(self, title: str, description: str) -> None:
        """Set the texts of the empty state."""
        self._title = title
        self._description = description
        self._update_controls()

    def build_layout(self, controls: list[LayoutItem], results_widget: QWidget, csv_name: str) -> None:
        """Lay out `controls` above `results_widget`. `csv_name` is the default file name of the CSV export."""
        for text, suffixes in (
            ("Results as CSV…", (".csv",)),
            ("Table as LaTeX or Markdown…", TABLE_SUFFIXES),
        ):
            self.add_export_action(text, partial(prompt_and_save, self, csv_name, suffixes, self._write_report))
        self._page_stack.addWidget(create_card(self.empty_state))
        self._page_stack.addWidget(results_widget)
        toolbar = create_row(*controls, self.run_button, self._progress_bar, (self.status_label, 1), spacing=8)
        footer = create_row((self.warnings_label, 3), (self.features_label, 1))
        self.setLayout(create_column(toolbar, (self._page_stack, 1), footer, spacing=6))
        self._update_controls()

    def add_export_action(self, text: str, callback: Callable[[], object]) -> QAction:
        """Add an action that calls `callback` to the tab's Export menu, and return it."""
        self.export_actions.append(create_action(self, text, callback))
        return self.export_actions[-1]

    def start_experiment(self) -> None:
        """Start `run` with the controls' current values."""
        self.run_button.setFocus()
        self.run.start_experiment(self.get_config())

    def _start_or_cancel(self) -> None:
        if self.run.state is ExperimentState.RUNNING:
            self.run.cancel_experiment()
        else:
            self.start_experiment()

    def _write_report(self, path: Path) -> Path:
        return self.run.create_report().write_file(path)

    def _show_progress(self, completed_count: int, total_count: int, message: str) -> None:
        self._progress_bar.setRange(0, total_count)
        self._progress_bar.setValue(completed_count)
        self.status_label.setText(message)

    def _update_controls(self) -> None:
        run = self.run
        is_running = run.state is ExperimentState.RUNNING
        button_text = "Cancel" if is_running else "Run"
        if self.run_button.text() != button_text:
            self.run_button.setText(button_text)
            self.run_button.setAccessibleName(button_text)
            theme.set_icon(self.run_button, "stop" if is_running else "play")
        self._progress_bar.setVisible(is_running)
        self._start_button.setVisible(not is_running)
        if not is_running:
            self.status_label.setText(self._format_status())
        elif not run.first_test_set:
            self._show_progress(0, 0, "Selecting the probes")

        messages = list(run.warnings)
        if run.results and run.error_message:
            messages.insert(0, run.error_message)
        self.warnings_label.setText("\n".join(messages[:40]))
        self.warnings_label.setVisible(bool(messages))
        if run.state is ExperimentState.FAILED:
            self.empty_state.set_message("The experiment could not run", run.error_message)
        elif is_running:
            self.empty_state.set_message("Running…", "Results appear here as they arrive.")
        else:
            self.empty_state.set_message(self._title, self._description)
        comparison_note = describe_comparison(run.results)
        self.features_label.setText(f"Note: {comparison_note}." if comparison_note else "")
        self.show_results()
        self._page_stack.setCurrentIndex(1 if run.results else 0)
        self.changed.emit()

    def _format_status(self) -> str:
        run = self.run
        if run.state is ExperimentState.CANCELLED:
            return "Canceled. The partial results are kept." if run.results else "Canceled."
        return run.summary if run.results else ""
