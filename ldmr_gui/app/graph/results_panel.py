"""The panel of a built graph: its views, the labeled fraction slider, and the node inspector."""

from collections.abc import Iterator

from PySide6.QtCore import QSignalBlocker, QTimer
from PySide6.QtWidgets import QCheckBox, QTabWidget, QWidget

from ldmr_gui.app.graph.ablation_panel import AblationPanel
from ldmr_gui.app.graph.comparison import GraphComparisonPage
from ldmr_gui.app.graph.convergence_plot import GraphConvergencePlot
from ldmr_gui.app.graph.decomposition_page import DecompositionPage
from ldmr_gui.app.graph.graph_view import NodeLinkPage
from ldmr_gui.app.graph.inspector import NodeInspector
from ldmr_gui.app.graph.matrix_plot import WeightMatrixPlot, create_color_bar
from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.graph.propagation_result import GraphPropagationResult
from ldmr_gui.app.graph.review_page import GraphReviewPage
from ldmr_gui.app.graph.solver_page import BlockFractionPlot, SolverPage
from ldmr_gui.app.review.actions import ReviewActions
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_card,
    create_column,
    create_row,
    create_slider,
    create_tool_button,
    set_accessible_name,
)
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel
from ldmr_gui.evaluation.label_propagation import compute_labeled_fraction
from ldmr_gui.utils.text import format_count

SETUP_STEP_INTERVAL_MS = 10
_TERM_TEXTS = {
    "alpha": ("Affinity", "The term α tr(Z L₁ Zᵀ), which gives neighboring faces similar coefficients"),
    "beta": ("Repulsion", "The term β tr(Z L₂ Zᵀ). Its weights are positive, so despite its name it attracts too"),
}


class GraphResultsPanel(QWidget):
    """The graph's views in tabs, beside the node inspector and above a summary of the propagation."""

    def __init__(self, model: GraphModel, actions: ReviewActions) -> None:
        super().__init__()
        self._model = model
        self._setup_steps = self._iter_setup_steps(model, actions)
        QTimer.singleShot(SETUP_STEP_INTERVAL_MS, self, self._run_setup_step)
        model.build_worker.busy_changed.connect(self._finish_setup)

    def _run_setup_step(self) -> None:
        if next(self._setup_steps, None):
            QTimer.singleShot(SETUP_STEP_INTERVAL_MS, self, self._run_setup_step)

    def _finish_setup(self, is_building: bool) -> None:
        """Run all remaining setup steps when a build ends, since its result needs every view."""
        if not is_building:
            for _ in self._setup_steps:
                pass

    def _iter_setup_steps(self, model: GraphModel, actions: ReviewActions) -> Iterator[object]:
        """Create the child widgets in steps, yielding after each so that the UI is not blocked."""
        # Each page joins the widget tree in its own step, because reparenting applies the style sheet to it.
        self.tab_widget = set_accessible_name(QTabWidget(), "Views of the graph")
        views_row = create_row((create_card(self.tab_widget), 1), spacing=8)
        layout = create_column((views_row, 1), spacing=8)
        self.setLayout(layout)
        self.decomposition_page = DecompositionPage(model)
        yield self._add_page(self.decomposition_page, "1. Decomposition", "X = XZ + E for the selected face")
        color_bar = create_color_bar()
        yield color_bar
        matrix_plot = WeightMatrixPlot(model, color_bar)
        yield matrix_plot
        block_plot = BlockFractionPlot()
        yield block_plot
        convergence_plot = GraphConvergencePlot()
        yield convergence_plot
        self.solver_page = SolverPage(model, matrix_plot, block_plot, convergence_plot)
        yield self._add_page(self.solver_page, "2. Coefficients", "Z at each iteration, and the edge weights")
        self.node_link_page = NodeLinkPage(model)
        yield self._add_page(self.node_link_page, "3. Propagation", "The graph, and the labels moving along its edges")
        self.ablation_panel = AblationPanel(model)
        yield self.ablation_panel
        self.comparison_page = GraphComparisonPage(model, self.ablation_panel)
        yield self._add_page(self.comparison_page, "4. Accuracy", "The effect of each term, and other graphs")
        self.review_page = GraphReviewPage(model, actions)
        yield self._add_page(self.review_page, "Review", "Accept, reject or correct the propagated labels")
        self.inspector = NodeInspector(model, actions)
        views_row.addWidget(self.inspector)
        self.tab_widget.setCurrentWidget(self.node_link_page)
        self.tab_widget.currentChanged.connect(self._update_inspector)
        yield self.inspector

        tooltip = (
            "The fraction of each person's labels that the graph is given, rounded to whole faces and at least one"
        )
        self.labeled_fraction_slider = create_slider(
            "Labels given", 1, 100, round(100 * model.labeled_fraction), tooltip
        )
        self.labeled_fraction_slider.valueChanged.connect(lambda percent: model.set_labeled_fraction(percent / 100))
        self.resample_button = create_tool_button(
            create_action(self, "Resample the given labels", model.resample_labels, "dice-multiple-outline")
        )
        self._labeled_fraction_label = PlainLabel(role="heading")
        self.score_label = ElidedLabel(role="title")
        self.details_label = ElidedLabel(role="muted")
        slider_column = create_column(
            self._labeled_fraction_label, create_row((self.labeled_fraction_slider, 1), self.resample_button), spacing=0
        )
        self.term_checkboxes = {
            name: set_accessible_name(QCheckBox(label), label, tooltip)
            for name, (label, tooltip) in _TERM_TEXTS.items()
        }
        for name, checkbox in self.term_checkboxes.items():
            checkbox.clicked.connect(lambda is_checked, name=name: model.set_term_enabled(name, is_checked))
        terms_column = create_column(*self.term_checkboxes.values(), spacing=0)
        score_column = create_column(self.score_label, self.details_label, spacing=0)
        layout.addWidget(create_card(create_row((slider_column, 1), terms_column, (score_column, 2), spacing=20)))
        self._update_inspector()
        theme.changed.connect(self._update_inspector)
        model.state_changed.connect(self._show_terms)
        model.labels_changed.connect(self._show_score)

    def _add_page(self, page: QWidget, label: str, tooltip: str) -> QWidget:
        self.tab_widget.setTabToolTip(self.tab_widget.addTab(page, label), tooltip)
        return page

    @property
    def selected_indices(self) -> list[int]:
        """The selected face indices: the review grid's if it is visible, and otherwise the selected node's."""
        face_index = self._model.selected_index
        if face_index is None:
            return []
        review_indices = self.review_page.grid_view.selected_keys if self.review_page.isVisible() else []
        return review_indices or [face_index]

    @property
    def current_plot(self) -> QWidget | None:
        """The visible plot, or None if the current page has none."""
        plots = (
            self.decomposition_page.figure_panel,
            self.solver_page.figure_panel,
            self.node_link_page.plot,
            self.comparison_page.plot,
            self.ablation_panel.plot,
        )
        return next((plot for plot in plots if plot.isVisible()), None)

    def _update_inspector(self) -> None:
        self.inspector.setFixedWidth(round(272 * theme.scale))
        self.inspector.setVisible(self.tab_widget.currentWidget() in (self.node_link_page, self.review_page))

    def _show_terms(self) -> None:
        """Check the built graph's terms, unless a job is about to change them."""
        if not self._model.build_worker.is_busy:
            for name, checkbox in self.term_checkboxes.items():
                checkbox.setEnabled(name in self._model.term_weights)
                checkbox.setChecked(name in self._model.enabled_terms)

    def _show_score(self) -> None:
        with QSignalBlocker(self.labeled_fraction_slider):
            self.labeled_fraction_slider.setValue(round(100 * self._model.labeled_fraction))
        result = self._model.propagation_result
        if result:
            gallery_labels = [face.person or None for face in result.faces]
            fraction = compute_labeled_fraction(gallery_labels, self._model.labeled_fraction)
            self._labeled_fraction_label.setText(f"Gallery labels given: {fraction:.0%}")
            headline, details = _format_summary(result)
            self.score_label.setText(headline)
            self.details_label.setText(details)


def _format_summary(result: GraphPropagationResult) -> tuple[str, str]:
    """Return the headline and the detail line that summarize `result`."""
    seed_count = int(result.labeling.is_seed.sum())
    held_out_count = int(result.is_held_out.sum())
    error_count = int(result.is_misclassified.sum())
    unlabeled_count = result.labels.count(None)
    propagated_count = len(result.labels) - seed_count - unlabeled_count
    counts_text = f"{seed_count:,} given · {propagated_count:,} propagated · {unlabeled_count:,} unlabeled"
    if not seed_count:
        return "No face is labeled yet", "Click a face and label it, and the label will propagate."
    if held_out_count:
        accuracy = 1 - error_count / held_out_count
        if any(result.labels[index] is None for index in result.is_held_out.nonzero()[0].tolist()):
            counts_text += ", scored by best candidate"
        return f"{accuracy:.1%} rank-1 accuracy on {format_count(held_out_count, 'hidden label')}", counts_text
    face_count = len(result.labels)
    return f"{face_count - unlabeled_count:,} of {format_count(face_count, 'face')} are labeled", counts_text
