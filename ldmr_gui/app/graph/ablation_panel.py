"""The panel that shows the measured effect of SPLRR's structure terms."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.graph.analysis_models import ABLATION_SPLIT_COUNT, AblationModel
from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_button, create_column
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.app.widgets.plot import BasePlot
from ldmr_gui.evaluation.graph_ablation import (
    WEIGHT_NAMES_BY_VARIANT,
    AblationEffect,
    compute_effects,
)
from ldmr_gui.evaluation.label_propagation import compute_labeled_fraction

_X_LABEL = "Change in accuracy (points)"


class AblationPlot(BasePlot):
    """Plots each variant's difference from the baseline with its confidence interval."""

    def __init__(self) -> None:
        super().__init__("Structure terms", _X_LABEL)
        self.setToolTip(f"Mean and paired 95% confidence interval over {ABLATION_SPLIT_COUNT} choices of labeled faces")
        self.effects: dict[str, AblationEffect] = {}
        self._current_variant = ""
        self.invertY(True)

    def show_effects(self, effects: dict[str, AblationEffect], current_variant: str) -> None:
        """Plot `effects`, with `current_variant` in the accent color."""
        self.effects = effects
        self._current_variant = current_variant
        self.apply_theme()

    def apply_theme(self) -> None:
        super().apply_theme()
        self.getPlotItem().clear()
        self.addItem(pg.InfiniteLine(0, pen=pg.mkPen(theme.colors.neutral, style=Qt.PenStyle.DashLine)))
        for row, (variant, effect) in enumerate(self.effects.items()):
            color = theme.colors.accent if variant == self._current_variant else theme.colors.muted
            interval = [effect.difference - effect.half_width, effect.difference + effect.half_width]
            self.plot(interval, [row, row], pen=pg.mkPen(color, width=3))
            self.plot([effect.difference], [row], symbol="o", symbolSize=11, symbolBrush=color, symbolPen=None)
        labels = (f"{variant} {effect.accuracy:.2f}%" for variant, effect in self.effects.items())
        self.getAxis("left").setTicks([list(enumerate(labels))])
        # The axis spans at least one point each way, so that a small effect looks small.
        x_limit = max([1, *(abs(effect.difference) + effect.half_width for effect in self.effects.values())])
        self.getViewBox().setRange(
            xRange=(-x_limit, x_limit), yRange=(-0.5, len(WEIGHT_NAMES_BY_VARIANT) - 0.5), padding=0.04
        )


class AblationPanel(QWidget):
    """Shows the ablation at the measured labeled fraction that is nearest to the current one."""

    def __init__(self, model: GraphModel) -> None:
        super().__init__()
        self._model = model
        self.ablation = AblationModel(model, self)
        self.plot = AblationPlot()
        self.summary_label = PlainLabel(word_wrap=True)
        self.measure_button = create_button(
            "Measure", self.ablation.start_job, tooltip="Solve the graph with each combination of the two terms"
        )
        self.setLayout(create_column((self.plot, 1), self.summary_label, self.measure_button))
        self.ablation.changed.connect(self._update_view)
        model.labels_changed.connect(self._update_view)
        model.graph_changed.connect(lambda: self.setVisible(bool(model.term_weights)))

    def showEvent(self, event: QShowEvent) -> None:
        self.ablation.set_active(True)
        self._update_view()

    def hideEvent(self, event: QHideEvent) -> None:
        self.ablation.set_active(False)

    def _update_view(self) -> None:
        result = self._model.propagation_result
        curves = self.ablation.result
        if not result or (curves and not self.isVisible()):
            return
        self.measure_button.setVisible(self.ablation.can_start)
        if not curves:
            if self.plot.effects or self.isVisible():
                self.plot.show_effects({}, "")
            self.summary_label.setText(self._format_status())
            return
        fractions = np.array(curves["Both"].labeled_fractions)
        current_fraction = compute_labeled_fraction(result.true_labels, self._model.labeled_fraction)
        fraction_index = int(np.abs(fractions - current_fraction).argmin())
        effects = compute_effects(curves, fraction_index)
        variant_by_names = {names: variant for variant, names in WEIGHT_NAMES_BY_VARIANT.items()}
        self.plot.show_effects(effects, variant_by_names[self._model.enabled_terms])
        self.summary_label.setText(_format_effect(effects["Both"], fractions[fraction_index]))

    def _format_status(self) -> str:
        if not self._model.term_weights:
            return "Only SPLRR has the affinity and repulsion terms."
        if self.ablation.is_running:
            return "Solving with each combination of the terms…"
        return self.ablation.error_message or "Measuring solves the graph four times."


def _format_effect(effect: AblationEffect, labeled_fraction: float) -> str:
    """Return a sentence on `effect`, which is that of both terms together."""
    if abs(effect.difference) <= effect.half_width:
        verdict = "have no clear effect"
    else:
        verdict = "raise accuracy" if effect.difference > 0 else "lower accuracy"
    difference_text = f"{effect.difference:+.2f} ± {effect.half_width:.2f} points".replace(" ", "\N{NO-BREAK SPACE}")
    return f"With {labeled_fraction:.0%} labeled, they {verdict}: {difference_text}."
