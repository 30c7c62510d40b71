"""The page that compares graph methods by label propagation accuracy at each labeled fraction."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QCheckBox, QSpinBox, QStackedWidget, QWidget

from ldmr_gui.app.graph.comparison_model import GraphComparisonModel
from ldmr_gui.app.graph.features_combo import FeaturesComboBox
from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.theme import SERIES_COLORS, theme
from ldmr_gui.app.widgets.factories import create_button, create_column, create_row, set_accessible_name
from ldmr_gui.app.widgets.plot import BasePlot
from ldmr_gui.app.widgets.status_widgets import EmptyStateWidget
from ldmr_gui.graphs.registry import GRAPHS
from ldmr_gui.utils.provenance import Provenance

_SYMBOLS = ("o", "s", "t", "d", "t1", "p", "star")
_X_LABEL = "Labeled faces (%)"
_Y_LABEL = "Rank-1 accuracy (%)"
_EMPTY_STATE_TEXTS = (
    "Which graph labels best?",
    "Compare gives every checked graph the same features and the same labels.",
)


class GraphComparisonPlot(BasePlot):
    """Plots each graph method's mean accuracy, with error bars of one standard deviation."""

    def __init__(self, comparison: GraphComparisonModel) -> None:
        super().__init__("Accuracy of the graphs", _X_LABEL, _Y_LABEL)
        self._comparison = comparison
        self._legend = self.addLegend(offset=(-4, -4), verSpacing=-6)
        self.showGrid(y=True, alpha=0.4)
        self.tooltip_formatter = self._format_tooltip
        comparison.changed.connect(self.apply_theme)

    def get_provenance(self) -> Provenance:
        protocol = self._comparison.protocol
        return protocol.create_provenance(self._comparison.scores) if protocol else Provenance()

    def apply_theme(self) -> None:
        super().apply_theme()
        protocol = self._comparison.protocol
        scores = self._comparison.scores
        self.getPlotItem().clear()
        if not protocol:
            return
        self._legend.setLabelTextColor(theme.colors.text)
        self._legend.setBrush(theme.colors.card)
        features_text = protocol.describe_features(scores)
        self.set_labels(
            features_text[0].upper() + features_text[1:],
            f"{_X_LABEL}; mean ± SD of {protocol.split_count} splits",
            _Y_LABEL,
        )
        percents = 100 * np.array(scores[0].curve.labeled_fractions)
        self.getAxis("bottom").setTicks([[(percent, f"{percent:.0f}") for percent in percents]])
        for rank, score in enumerate(sorted(scores, key=lambda score: -score.curve.means.mean())):
            method_index = list(GRAPHS).index(score.config.method)
            color = SERIES_COLORS[method_index % len(SERIES_COLORS)]
            means = score.curve.means
            # Offset each curve horizontally, so that the error bars do not overlap.
            x = percents + 0.25 * (rank - (len(scores) - 1) / 2)
            self.addItem(pg.ErrorBarItem(x=x, y=means, height=2 * score.curve.standard_deviations, beam=0.4, pen=color))
            self.plot(
                x,
                means,
                name=score.config.label,
                pen=pg.mkPen(color, width=2),
                symbolSize=9,
                symbol=_SYMBOLS[method_index % len(_SYMBOLS)],
                symbolBrush=color,
                symbolPen=None,
            )

    def _format_tooltip(self, x: float, y: float) -> str:
        scores = self._comparison.scores
        if not scores:
            return ""
        fractions = scores[0].curve.labeled_fractions
        index = int(np.abs(100 * np.array(fractions) - x).argmin())
        lines = [
            f"{score.config.label}: {score.curve.means[index]:.1f} ± {score.curve.standard_deviations[index]:.1f}"
            for score in sorted(scores, key=lambda score: -score.curve.means[index])
        ]
        return "\n".join([f"{fractions[index]:.0%} labeled", *lines])


class GraphComparisonPage(QWidget):
    """Selects the graph methods and split count, and shows their comparison beside `ablation_panel`."""

    def __init__(self, model: GraphModel, ablation_panel: QWidget) -> None:
        super().__init__()
        self.comparison = GraphComparisonModel(model, self)
        self.plot = GraphComparisonPlot(self.comparison)
        self.empty_state = EmptyStateWidget("chart-line", *_EMPTY_STATE_TEXTS)
        self.method_checkboxes = {method: QCheckBox(GRAPHS.get_label(method)) for method in GRAPHS}
        for method, checkbox in self.method_checkboxes.items():
            checkbox.setToolTip(GRAPHS.get_description(method))
            checkbox.setChecked(True)
            checkbox.toggled.connect(self._update_controls)
        self.split_count_spinbox = set_accessible_name(
            QSpinBox(minimum=2, maximum=200, value=20, suffix=" splits"),
            "Splits",
            "The number of random splits into given and hidden labels",
        )
        self.compare_button = create_button(
            "Compare", self._start_or_cancel, tooltip="Build each checked graph and score it", is_primary=True
        )
        self._page_stack = QStackedWidget()
        self._page_stack.addWidget(self.empty_state)
        self._page_stack.addWidget(self.plot)
        self.features_combo = FeaturesComboBox(model, "The features that every compared graph uses")
        controls_column = create_column(
            *self.method_checkboxes.values(),
            self.features_combo,
            create_row(self.split_count_spinbox, self.compare_button),
            None,
            spacing=2,
        )
        self.setLayout(create_row((ablation_panel, 4), (self._page_stack, 5), controls_column, spacing=12))
        self.comparison.changed.connect(self._update_controls)

    def _get_selected_methods(self) -> list[str]:
        return [method for method, checkbox in self.method_checkboxes.items() if checkbox.isChecked()]

    def _start_or_cancel(self) -> None:
        if self.comparison.is_running:
            self.comparison.cancel_comparison()
        else:
            self.comparison.start_comparison(
                self._get_selected_methods(), self.features_combo.currentData(), self.split_count_spinbox.value()
            )

    def _update_controls(self) -> None:
        is_running = self.comparison.is_running
        error_message = self.comparison.error
        self.compare_button.setText("Stop" if is_running else "Compare")
        self.compare_button.setEnabled(is_running or bool(self._get_selected_methods()))
        self._page_stack.setCurrentIndex(bool(self.comparison.scores))
        if is_running:
            self.empty_state.set_message("Comparing…", "Each curve appears when its graph is done.")
        elif error_message:
            self.empty_state.set_message("Nothing was compared", error_message)
        else:
            self.empty_state.set_message(*_EMPTY_STATE_TEXTS)
