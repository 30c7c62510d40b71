"""A short tutorial on a demo face. Its text reports the computed predictions, never hard-coded ones."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel
from ldmr_gui.app.identify.details_panel import DetailsPanel
from ldmr_gui.app.identify.diagnostics_model import ITERATIONS_PAGE, LOW_RANK_PAGE, OBJECTIVE_PAGE
from ldmr_gui.app.identify.probe import Probe
from ldmr_gui.app.identify.probe_list_model import ProbeListModel
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.tour.bar import TutorialStep
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.evaluation.defaults import SIDE_BY_SIDE_METHODS
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import create_block
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, DEMO_PROBES_DIRECTORY

TUTORIAL_PERSON = "Person 03"
TUTORIAL_IMAGE_PATH = DEMO_PROBES_DIRECTORY / TUTORIAL_PERSON / "10.png"
TUTORIAL_OCCLUSION = create_block(0.4, get_builtin_fill("white"), (0.5, 0.65))
TUTORIAL_PRESET_ID = "block"


def _format_prediction(person: str | None) -> str:
    """Return `person` and whether that prediction is correct, or an ellipsis if it is still pending."""
    if not person:
        return "…"
    return f"{person}, which is {'correct' if person == TUTORIAL_PERSON else 'wrong'}."


class IdentifyTutorial(QObject):
    """The tour's steps in the Identify tab. Restores the previous gallery, method and current probe afterward."""

    started = Signal()
    ended = Signal()
    text_changed = Signal()

    def __init__(
        self,
        context: AppContext,
        probe_list: ProbeListModel,
        current_probe: CurrentProbeModel,
        details_panel: DetailsPanel,
    ) -> None:
        super().__init__(details_panel)
        self._gallery_model = context.gallery_model
        self._recognition_model = context.recognition_model
        self._probe_list = probe_list
        self._current_probe = current_probe
        self._details_panel = details_panel
        self._step_index = 0
        self._probe_id = 0
        self._is_occlusion_pending = False
        self.saved_state: tuple[Path | None, str, int] | None = None
        """The gallery directory, method and probe id from before the tutorial. None while it is not running."""
        detail_signals = (
            details_panel.diagnostics_panel.model.changed,
            details_panel.comparison_panel.model.changed,
        )
        for signal in (current_probe.prediction_changed, current_probe.image_changed, *detail_signals):
            signal.connect(self._update_step)
        self._gallery_model.directory_changed.connect(self.abort_tutorial)

    @property
    def probe_id(self) -> int | None:
        """The id of the tutorial's own probe, or None while the tutorial is not running."""
        return self._probe_id if self.saved_state else None

    def start_tutorial(self) -> None:
        """Save the current state, open the demo gallery if necessary, and show the first step."""
        self.finish_tutorial()
        directory = self._gallery_model.gallery.directory if self._gallery_model.gallery else None
        probe = self._current_probe.probe
        previous_state = directory, self._recognition_model.method, probe.probe_id if probe else 0

        def show_first_step() -> None:
            self.saved_state = previous_state
            if self._recognition_model.method != CLASSIFIERS.default_name:
                self._recognition_model.set_method(CLASSIFIERS.default_name)
            tutorial_probe = Probe(TUTORIAL_IMAGE_PATH, TUTORIAL_IMAGE_PATH.name)
            self._probe_list.add_probe(tutorial_probe)
            self._probe_id = tutorial_probe.probe_id
            self.started.emit()

        if self._gallery_model.is_open(DEMO_GALLERY_DIRECTORY) and not self._gallery_model.loading_directory:
            show_first_step()
        else:
            self._gallery_model.open_gallery(DEMO_GALLERY_DIRECTORY, show_first_step)

    def finish_tutorial(self) -> None:
        """End the tutorial, and restore the saved method, probe and gallery."""
        if not self.saved_state:
            return
        directory, _, probe_id = self.saved_state
        self.abort_tutorial()
        if probe_id in self._probe_list.probes_by_id:
            self._probe_list.activation_requested.emit(probe_id)
        if directory and not self._gallery_model.is_open(directory):
            self._gallery_model.open_gallery(directory)

    def abort_tutorial(self) -> None:
        """End the tutorial and restore the saved method, without reopening the saved gallery or probe."""
        if not self.saved_state:
            return
        method = self.saved_state[1]
        self.saved_state = None
        self.ended.emit()
        self._details_panel.comparison_panel.model.restore_defaults()
        self._details_panel.tab_widget.setCurrentIndex(0)
        self._probe_list.discard_probes([self._probe_id])
        if method != self._recognition_model.method:
            self._recognition_model.set_method(method)

    def create_steps(self) -> list[TutorialStep]:
        """Return the steps, each of which also makes the tutorial's probe current."""
        return [
            TutorialStep(partial(self._activate_step, step_index, step), partial(self._get_step_text, step))
            for step_index, step in enumerate(self._create_steps())
        ]

    def _create_steps(self) -> list[TutorialStep]:
        details_panel = self._details_panel

        def show_decomposition() -> None:
            details_panel.tab_widget.setCurrentWidget(details_panel.decomposition_view)

        def show_comparison(preset_id: str = "") -> None:
            model = details_panel.comparison_panel.model
            model.restore_defaults()
            model.override_methods(SIDE_BY_SIDE_METHODS)
            model.set_preset(preset_id)
            details_panel.tab_widget.setCurrentWidget(details_panel.comparison_panel)

        def create_page_callback(name: str) -> Callable[[], None]:
            return lambda: details_panel.show_diagnostics_page(name)

        return [
            TutorialStep(show_decomposition, self._get_introduction_text),
            TutorialStep(show_decomposition, self._get_occlusion_text),
            TutorialStep(show_comparison, self._get_columns_text),
            TutorialStep(show_comparison, self._get_curves_text),
            TutorialStep(partial(show_comparison, TUTORIAL_PRESET_ID), self._get_preset_text),
            TutorialStep(create_page_callback(OBJECTIVE_PAGE), self._get_objective_text),
            TutorialStep(create_page_callback(LOW_RANK_PAGE), self._get_low_rank_text),
            TutorialStep(create_page_callback(ITERATIONS_PAGE), self._get_solver_text),
            TutorialStep(show_decomposition, self._get_summary_text),
        ]

    def _activate_step(self, step_index: int, step: TutorialStep) -> None:
        self._step_index = step_index
        if self._probe_id in self._probe_list.probes_by_id:
            self._probe_list.activation_requested.emit(self._probe_id)
        self._is_occlusion_pending = True
        step.activate()
        self._update_step()

    def _get_step_text(self, step: TutorialStep) -> str:
        probe = self._current_probe.probe
        if not probe or probe.probe_id != self._probe_id:
            return "The tour's face is not in view. Next returns to it."
        return step.get_text()

    def _update_step(self) -> None:
        if not self.saved_state:
            return
        probe = self._current_probe.probe
        is_probe_ready = probe and probe.probe_id == self._probe_id and self._current_probe.image is not None
        if probe and is_probe_ready and self._is_occlusion_pending:
            self._is_occlusion_pending = False
            if not self._step_index or not probe.scene.occlusions:  # after the first step, keep the user's occlusions
                self._current_probe.set_occlusions((TUTORIAL_OCCLUSION,) if self._step_index else ())
        self.text_changed.emit()

    def _format_current_prediction(self) -> str:
        return _format_prediction(
            self._current_probe.explanation.prediction.person if self._current_probe.explanation else None
        )

    def _get_introduction_text(self) -> str:
        method_label = self._current_probe.get_method_label()
        return (
            f"This image of {TUTORIAL_PERSON} is not in the gallery. LDMR writes it as a sum of gallery images, "
            f"and finds whose images fit best. {method_label} predicts {self._format_current_prediction()}"
        )

    def _get_occlusion_text(self) -> str:
        return (
            "Now the face is occluded, and no method is told where. Orange marks this method's estimate of the "
            "occlusion. You can paint at any point of the tour."
        )

    def _get_columns_text(self) -> str:
        columns = self._details_panel.comparison_panel.model.create_figure().columns
        introduction = "Each method gets the same occluded face."
        if not all(column.result or column.failure_reason for column in columns):
            return f"{introduction} …"
        is_correct = {column.label: column.result.person == TUTORIAL_PERSON for column in columns if column.result}
        correct_labels = "; ".join(label for label in is_correct if is_correct[label])
        wrong_labels = "; ".join(label for label in is_correct if not is_correct[label])
        return f"{introduction} Correct: {correct_labels or 'none'}. Wrong: {wrong_labels or 'none'}."

    def _get_curves_text(self) -> str:
        figure = self._details_panel.comparison_panel.model.create_figure()
        introduction = "The curves grow the occlusion. A method fails where its margin drops below zero."
        levels = {column.label: figure.get_failure_level(column) for column in figure.columns}
        failure_levels = {label: level for label, level in levels.items() if level is not None}
        if not figure.is_sweep_complete:
            return f"{introduction} …"
        if not failure_levels:
            return f"{introduction} None fails here."
        first_level = min(failure_levels.values())
        labels = " and ".join(label for label, level in failure_levels.items() if level == first_level)
        return f"{introduction} The first to fail, at {first_level:.0%}: {labels}."

    def _get_preset_text(self) -> str:
        figure = self._details_panel.comparison_panel.model.create_figure()
        result = figure.format_preset_result() if figure.preset else "Select one above the columns."
        return f"One face is no evidence, so a preset tests every demo face. {result}"

    def _get_objective_text(self) -> str:
        trace = self._details_panel.diagnostics_panel.model.trace
        return (
            "LDMR writes the probe as a weighted sum of gallery images plus an error. Move a slider to change the sum. "
            f"Nearest is {_format_prediction(trace.people[0] if trace else None)}"
        )

    def _get_low_rank_text(self) -> str:
        trace = self._details_panel.diagnostics_panel.model.trace
        if not trace:
            return "LDMR measures an error by the sum of its singular values. …"
        return (
            "LDMR measures an error by the sum of its singular values. The same pixels cost "
            f"{trace.spectrum.nuclear_norm:.0f} in this arrangement and {trace.spectrum.shuffled.nuclear_norm:.0f} "
            "shuffled; least squares charges both alike."
        )

    def _get_solver_text(self) -> str:
        trace = self._details_panel.diagnostics_panel.model.trace
        return (
            "Press Play to follow the solver from ridge regression to its solution. "
            f"It ends on {_format_prediction(trace.people[0] if trace else None)}"
        )

    def _get_summary_text(self) -> str:
        if self._recognition_model.has_network:
            method_text = "The default fuses LDMR and the network, and predicts"
        else:
            method_text = "With no face network installed, the default is LDMR alone. It predicts"
        return (
            f"{method_text} {self._format_current_prediction()} "
            "This face was picked to make the point; Robustness tests many."
        )
