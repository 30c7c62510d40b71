"""The base class of the LDMR page's sub-pages, the iteration player and the low-rank view."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from ldmr_gui.app.identify.diagnostics_model import DiagnosticsModel
from ldmr_gui.app.identify.diagnostics_plots import ConvergencePlot, ObjectivePlot, SpectrumPlot
from ldmr_gui.app.identify.diagnostics_text import describe_iteration, describe_spectrum
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_column, create_row, create_slider
from ldmr_gui.app.widgets.figure_export import exclude_from_figures
from ldmr_gui.app.widgets.file_dialogs import add_export_action
from ldmr_gui.app.widgets.image_view import ImageView, is_low_intensity, map_signed_to_gray, stretch_if_low_intensity
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.app.widgets.step_player import StepPlayer
from ldmr_gui.recognition.diagnostics import LdmrTrace

DESCRIPTION_LINE_COUNT = 2
DEFAULT_RANK = 3
PLAYBACK_DURATION_MS = 4000
MAX_STEP_DURATION_MS = 500


def _create_image_view(name: str, tooltip: str) -> ImageView:
    view = ImageView(name)
    view.setToolTip(tooltip)
    add_export_action(view, name)
    return view


class TracePage(QWidget):
    """Base class of the views of `model.trace`. Without a trace, the sentence gives the reason."""

    def __init__(self, model: DiagnosticsModel) -> None:
        super().__init__()
        self.model = model
        self.description_label = PlainLabel(word_wrap=True)
        self.description_label.setAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignTop)
        self.description_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        model.changed.connect(self.update_views)
        theme.changed.connect(self.update_views)

    def draw_trace(self, trace: LdmrTrace | None) -> str:
        """Show `trace`, or clear the views if it is None. Return the sentence that describes it."""
        raise NotImplementedError

    def update_views(self) -> None:
        """Redraw the page if it is visible."""
        if self.isVisible():
            label = self.description_label
            label.setMinimumHeight(DESCRIPTION_LINE_COUNT * label.fontMetrics().height())
            label.setText(self.draw_trace(self.model.trace) or self.model.status_message)

    def showEvent(self, event: QShowEvent) -> None:
        self.update_views()


class IterationsPage(TracePage):
    """Plays the solver's iterations: its reconstruction, its error variable, its objective and its convergence."""

    def __init__(self, model: DiagnosticsModel) -> None:
        super().__init__(model)
        self.reconstruction_view = _create_image_view("Reconstruction", "The weighted sum Dx at this iteration.")
        self.error_view = _create_image_view(
            "Error e", "The solver's error variable, which converges to y − Dx. Mid-gray is zero."
        )
        self.objective_plot = ObjectivePlot()
        self.convergence_plot = ConvergencePlot()
        self.player = StepPlayer("Iteration", "Step through the solver's iterations", MAX_STEP_DURATION_MS)
        self._iteration_label = PlainLabel(role="muted")
        view_row = create_row(
            (create_column(self.reconstruction_view, self.error_view, spacing=0), 3),
            (self.objective_plot, 5),
            (self.convergence_plot, 5),
        )
        player_row = create_row((self.player, 1), self._iteration_label)
        self.setLayout(create_column((view_row, 1), player_row, self.description_label, spacing=3))
        self.player.step_changed.connect(self.update_views)
        for plot in self.objective_plot, self.convergence_plot:
            plot.clicked.connect(lambda x, _: self.player.slider.setValue(round(x)))

    def draw_trace(self, trace: LdmrTrace | None) -> str:
        if not trace:
            self.player.set_step_count(1)
            self.reconstruction_view.set_image(None)
            self.error_view.set_image(None)
            self.objective_plot.set_objectives([], 0)
            self.convergence_plot.set_history(np.empty((0, 2)), 0)
            return ""
        last_iteration = len(trace.steps) - 1
        self.player.update_step_count(len(trace.steps))
        self.player.set_interval(min(MAX_STEP_DURATION_MS, PLAYBACK_DURATION_MS // max(last_iteration, 1)))
        iteration = self.player.step_index
        step = trace.steps[iteration]
        caption = "Dx, stretched" if is_low_intensity(step.reconstruction) else "Sum Dx"
        self.reconstruction_view.set_image(stretch_if_low_intensity(step.reconstruction), caption)
        self.error_view.set_image(map_signed_to_gray(step.error))
        self.objective_plot.set_objectives([solver_step.objective for solver_step in trace.steps], iteration)
        self.convergence_plot.set_history(trace.history, iteration)
        padded_iteration = str(iteration).rjust(len(str(last_iteration)), "\N{FIGURE SPACE}")
        self._iteration_label.setText(f"Iteration {padded_iteration} of {last_iteration}")
        return describe_iteration(trace, iteration)


class LowRankPage(TracePage):
    """Shows the error and its shuffled pixels, each beside its approximation at the selected rank."""

    def __init__(self, model: DiagnosticsModel) -> None:
        super().__init__(model)
        approximation_tooltip = "The best approximation of the image beside it at this rank, and the energy it holds."
        self.error_view = _create_image_view("Error e", "The probe minus the weighted sum Dx. Mid-gray is zero.")
        self.approximation_view = _create_image_view("Approximation", approximation_tooltip)
        self.shuffled_view = _create_image_view(
            "Shuffled", "The same pixels in a random order. The l1 and l2 norms cannot tell it from the error."
        )
        self.shuffled_approximation_view = _create_image_view("Approximation, shuffled", approximation_tooltip)
        self.spectrum_plot = SpectrumPlot()
        self.rank_slider = create_slider(
            "Rank", 1, DEFAULT_RANK, DEFAULT_RANK, "How many singular values the approximations keep"
        )
        self.rank_slider.setPageStep(1)
        image_grid = create_column(
            create_row(self.error_view, self.approximation_view, spacing=0),
            create_row(self.shuffled_view, self.shuffled_approximation_view, spacing=0),
            spacing=0,
        )
        self.setLayout(
            create_column(
                (create_row((image_grid, 4), (self.spectrum_plot, 5)), 1),
                create_row(exclude_from_figures(PlainLabel("Rank", "muted")), self.rank_slider),
                self.description_label,
                spacing=3,
            )
        )
        self.rank_slider.valueChanged.connect(self.update_views)
        self.spectrum_plot.clicked.connect(lambda x, _: self.rank_slider.setValue(round(x)))

    def draw_trace(self, trace: LdmrTrace | None) -> str:
        view_pairs = (self.error_view, self.approximation_view), (self.shuffled_view, self.shuffled_approximation_view)
        if not trace:
            for image_view, approximation_view in view_pairs:
                image_view.set_image(None)
                approximation_view.set_image(None, "")
            self.spectrum_plot.set_spectrum(None, 0)
            return ""
        self.rank_slider.setMaximum(len(trace.spectrum.singular_values))
        rank = self.rank_slider.value()
        spectra = trace.spectrum, trace.spectrum.shuffled
        for (image_view, approximation_view), spectrum in zip(view_pairs, spectra, strict=True):
            image_view.set_image(map_signed_to_gray(spectrum.image))
            approximation_view.set_image(
                map_signed_to_gray(spectrum.compute_approximation(rank)),
                f"Rank {rank}: {spectrum.compute_energy_fraction(rank):.0%}",
            )
        self.spectrum_plot.set_spectrum(trace.spectrum, rank)
        return describe_spectrum(trace.spectrum)
