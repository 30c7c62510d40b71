"""The images and plots that explain the current prediction."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QSizePolicy, QTabWidget, QWidget

from ldmr_gui.app.identify.comparison_model import MethodComparisonModel
from ldmr_gui.app.identify.comparison_panel import MethodComparisonPanel
from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel
from ldmr_gui.app.identify.decomposition_view import DecompositionView
from ldmr_gui.app.identify.diagnostics_model import ITERATIONS_PAGE, LOW_RANK_PAGE, OBJECTIVE_PAGE, DiagnosticsModel
from ldmr_gui.app.identify.diagnostics_panel import DiagnosticsPanel
from ldmr_gui.app.identify.result_plots import (
    FusionScoreBarPlot,
    PersonBarPlot,
    ResidualBarPlot,
)
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_card,
    create_column,
    create_panel,
    create_row,
    set_accessible_name,
)
from ldmr_gui.app.widgets.file_dialogs import export_figure
from ldmr_gui.app.widgets.labels import ElidedLabel
from ldmr_gui.app.widgets.throttle import Throttle
from ldmr_gui.classifiers.presentation import ReconstructionKind, get_reconstruction_kind
from ldmr_gui.classifiers.result import DecisionSource, Result

REDRAW_INTERVAL_MS = 90
# Session files store these ids, so they are fixed. Objective holds the content of two ids, and is stored as the first.
EXPLANATION_PAGE_ID = 0
COMPARISON_PAGE_ID = 2
DIAGNOSTICS_PAGES_BY_ID = {1: LOW_RANK_PAGE, 4: OBJECTIVE_PAGE, 3: OBJECTIVE_PAGE, 5: ITERATIONS_PAGE}
PAGE_TOOLTIPS = (
    "The probe as a reconstruction from gallery images plus an error.",
    "Several methods' predictions for the same probe.",
    "The terms, iterations and low-rank error of the published LDMR for this probe.",
)
DISTANCE_DECISION_TEXT = "The smallest distance decided."
DECISION_TEXTS = {
    DecisionSource.RESIDUAL: "The lowest residual decided.",
    DecisionSource.NETWORK: "The network's score decided alone. LDMR's was not counted.",
    DecisionSource.FUSION: "The sum of the network's score and LDMR's decided.",
}


def describe_decision(result: Result, kind: ReconstructionKind) -> str:
    """Return a sentence that names the score that decided `result`, which comes from a method of `kind`."""
    return DECISION_TEXTS[result.decided_by] if kind.has_residuals else DISTANCE_DECISION_TEXT


class DetailsPanel(QWidget):
    """Tabbed detail pages above the per-person bar plots, with a sentence that names the deciding score."""

    def __init__(self, context: AppContext, current_probe: CurrentProbeModel) -> None:
        super().__init__()
        self._current_probe = current_probe
        selection = context.selection
        self.fusion_score_plot = FusionScoreBarPlot(selection)
        self.residual_plot = ResidualBarPlot(selection)
        self.component_plot = PersonBarPlot(
            selection, "Component per person", "L2 norm", lambda result: result.component_sizes
        )
        self.fusion_score_plot.setToolTip("The evidence is the score from the network's embedding plus LDMR's score.")
        self.residual_plot.setToolTip(
            "A residual is the error that remains when one person's images explain the probe."
        )
        self.component_plot.setToolTip("A component is the part of the reconstruction from one person's images.")
        self.decomposition_view = DecompositionView(selection)
        self.comparison_panel = MethodComparisonPanel(MethodComparisonModel(context, current_probe, self))
        self.diagnostics_panel = DiagnosticsPanel(DiagnosticsModel(context, current_probe, self))

        self.tab_widget = set_accessible_name(QTabWidget(), "Details of the prediction")
        self.tab_widget.addTab(self.decomposition_view, "Explain")
        self.tab_widget.addTab(self.comparison_panel, "Compare")
        self.tab_widget.addTab(self.diagnostics_panel, "LDMR")
        for index, tooltip in enumerate(PAGE_TOOLTIPS):
            self.tab_widget.setTabToolTip(index, tooltip)
        self._bar_plots = create_panel(
            create_row(self.fusion_score_plot, self.residual_plot, self.component_plot, spacing=0)
        )
        self._bar_plots.setAccessibleName("Scores per person")
        self._bar_plots_card = create_card(self._bar_plots, margin=6)
        self.fusion_score_plot.hide()
        self.export_actions = [
            create_action(self, "This page as PNG, SVG or PDF…", self._export_current_page),
            create_action(self, "Bar plots as PNG, SVG or PDF…", lambda: export_figure(self._bar_plots, "Bar plots")),
        ]
        self.decision_label = ElidedLabel()
        self.decision_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        tabs_card = create_card(self.tab_widget, margin=6)
        # Otherwise the minimum height of a hidden page would take the bar plots' space.
        tabs_card.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self.setLayout(create_column((tabs_card, 4), self.decision_label, (self._bar_plots_card, 3), spacing=3))
        self.tab_widget.currentChanged.connect(self._update_layout)
        self._throttle = Throttle(self, REDRAW_INTERVAL_MS, self._update_views)
        current_probe.prediction_changed.connect(self._on_prediction_changed)
        self._update_views()

    @property
    def is_comparison_page(self) -> bool:
        return self.tab_widget.currentWidget() is self.comparison_panel

    @property
    def needs_whole_column(self) -> bool:
        """Whether the current page replaces the prediction panel. Such a page states its own predictions."""
        is_diagnostics_page = self.tab_widget.currentWidget() is self.diagnostics_panel
        return self.is_comparison_page or (is_diagnostics_page and theme.is_lecture_mode)

    def get_page_id(self) -> int:
        """Return the stored id of the current page."""
        if self.tab_widget.currentWidget() is self.diagnostics_panel:
            page_name = self.diagnostics_panel.page_name
            return next(page_id for page_id, name in DIAGNOSTICS_PAGES_BY_ID.items() if name == page_name)
        return COMPARISON_PAGE_ID if self.is_comparison_page else EXPLANATION_PAGE_ID

    def set_page_id(self, page_id: int) -> None:
        """Show the page with the stored id `page_id`. An unknown id is ignored."""
        if page_id in DIAGNOSTICS_PAGES_BY_ID:
            self.show_diagnostics_page(DIAGNOSTICS_PAGES_BY_ID[page_id])
        elif page_id == COMPARISON_PAGE_ID:
            self.tab_widget.setCurrentWidget(self.comparison_panel)
        elif page_id == EXPLANATION_PAGE_ID:
            self.tab_widget.setCurrentWidget(self.decomposition_view)

    def show_diagnostics_page(self, page_name: str) -> None:
        """Show the diagnostics panel at `page_name`, which is one of `diagnostics_model.PAGES`."""
        self.diagnostics_panel.show_page(page_name)
        self.tab_widget.setCurrentWidget(self.diagnostics_panel)

    def _update_layout(self) -> None:
        """Show the bar plots only below the Explain page, since the other pages are about other methods."""
        is_explanation_page = self.tab_widget.currentWidget() is self.decomposition_view
        self._bar_plots_card.setVisible(is_explanation_page)
        self.decision_label.setVisible(is_explanation_page)
        self._update_export_actions()

    def showEvent(self, event: QShowEvent) -> None:
        self._update_export_actions()

    def hideEvent(self, event: QHideEvent) -> None:
        self._update_export_actions()

    def _update_export_actions(self) -> None:
        for action, widget in zip(self.export_actions, (self.tab_widget, self._bar_plots), strict=True):
            action.setEnabled(self._current_probe.explanation is not None and widget.isVisible())

    def _export_current_page(self) -> None:
        figure_by_page = {
            self.comparison_panel: self.comparison_panel.figure_view,
            self.diagnostics_panel: self.diagnostics_panel.page_stack,
        }
        page = figure_by_page.get(self.tab_widget.currentWidget(), self.decomposition_view)
        export_figure(page, self.tab_widget.tabText(self.tab_widget.currentIndex()))

    def _on_prediction_changed(self) -> None:
        if self._current_probe.explanation:
            self._throttle.schedule_call()
        elif self.residual_plot.result:
            self._update_views()

    def _update_views(self) -> None:
        result = self._current_probe.explanation.result if self._current_probe.explanation else None
        method = self._current_probe.method
        kind = get_reconstruction_kind(method)
        if result:
            self.decision_label.setText(describe_decision(result, kind))
            has_fusion_scores = result.contributions is not None
            self.fusion_score_plot.setVisible(has_fusion_scores)
            self.residual_plot.quantity_name = "Residual" if kind.has_residuals else "Distance"
            self.component_plot.setVisible(kind.has_residuals)
            self.component_plot.set_labels("Component" if has_fusion_scores else "Component per person", "L2 norm")
        else:
            self.decision_label.clear()
        self._update_export_actions()
        self.decomposition_view.set_result(result, method)
        for plot in self.fusion_score_plot, self.residual_plot, self.component_plot:
            plot.set_result(result)
