"""The sub-page that shows LDMR's objective term by term, below the weighted sum that minimizes it."""

from functools import partial

import numpy as np
from PySide6.QtWidgets import QSizePolicy, QToolButton

from ldmr_gui.app.identify import diagnostics_text
from ldmr_gui.app.identify.diagnostics_model import DEFAULT_PARAMETERS, METHOD, DiagnosticsModel
from ldmr_gui.app.identify.diagnostics_pages import TracePage
from ldmr_gui.app.identify.diagnostics_sum import WeightedSumView
from ldmr_gui.app.identify.diagnostics_terms import BarChart, ParameterSlider, TermView
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    create_column,
    create_panel,
    create_row,
    create_separator,
    set_accessible_name,
)
from ldmr_gui.app.widgets.figure_export import exclude_from_figures
from ldmr_gui.classifiers.presentation import get_method_color
from ldmr_gui.recognition.diagnostics import LdmrTrace

SLIDER_SPECS = {  # parameter: (symbol, steps, tooltip)
    "alpha": (
        "α",
        (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100),
        "A higher alpha spreads the sum over more people, and leaves more in the error",
    ),
    "beta": ("β", (0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2), "A higher beta makes the people compete more"),
    "delta": ("δ", (0.2, 0.3, 0.5, 1, 2, 5, 10, 20, 50, 100), "A lower delta makes the weights differ more"),
}
_COMPONENT_I = "<b>D</b><sub>i</sub><b>x</b><sub>i</sub>"
_COMPONENT_J = "<b>D</b><sub>j</sub><b>x</b><sub>j</sub>"
ERROR_FORMULA = "‖mat(<b>y</b>−<b>Dx</b>)‖<sub>*</sub>"
ALPHA_FORMULA = f"+ ½<i>α</i> Σ<i>w</i><sub>i</sub>‖{_COMPONENT_I}‖²"
BETA_FORMULA = (
    f"+ ½<i>β</i> Σ<sub>i≠j</sub><i>w</i><sub>i</sub><i>w</i><sub>j</sub>({_COMPONENT_I})<sup>T</sup>{_COMPONENT_J}"
)
WEIGHT_FORMULA = "<i>w</i><sub>i</sub> = exp(<i>d</i><sub>i</sub>/<i>δ</i>)"


class ObjectivePage(TracePage):
    """Pointing at a term, or focusing it, highlights its bars and its images and explains it."""

    def __init__(self, model: DiagnosticsModel) -> None:
        super().__init__(model)
        self.highlighted_term: TermView | None = None
        self.sum_view = WeightedSumView()
        self.sliders = {name: ParameterSlider(name, *spec) for name, spec in SLIDER_SPECS.items()}
        self.reset_button = set_accessible_name(QToolButton(), "Reset alpha, beta and delta", "Restore their defaults")
        self.reset_button.setText("Reset α, β, δ")
        self.reset_button.setStyleSheet("padding: 0 4px")
        self.reset_button.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self.error_term = TermView(
            "Nuclear norm of the error",
            ERROR_FORMULA,
            create_panel(create_row(None, self.reset_button, None)),
            BarChart("Singular values"),
        )
        self.alpha_term = TermView(
            "Alpha term", ALPHA_FORMULA, self.sliders["alpha"], BarChart("People, nearest first")
        )
        self.beta_term = TermView("Beta term", BETA_FORMULA, self.sliders["beta"], BarChart("People, nearest first"))
        self.weight_term = TermView(
            "Class weights", WEIGHT_FORMULA, self.sliders["delta"], BarChart("Weights above 1", baseline=1)
        )
        self._describe_by_term = {
            self.error_term: diagnostics_text.describe_error_term,
            self.alpha_term: diagnostics_text.describe_alpha_term,
            self.beta_term: diagnostics_text.describe_beta_term,
            self.weight_term: diagnostics_text.describe_weights,
        }
        terms = self._describe_by_term
        term_row = create_row(*((term, term.formula_label.sizeHint().width() + 10) for term in terms), spacing=5)
        separator = create_separator()  # the weights are not a term of the sum
        separator.setMaximumHeight(10_000)
        term_row.insertWidget(len(terms) - 1, separator)
        self.setLayout(create_column((self.sum_view, 4), (term_row, 7), self.description_label, spacing=3))
        exclude_from_figures(self.description_label)  # It explains the pointer and the sliders.
        for term in terms:
            term.pointed.connect(partial(self._on_term_pointed, term))
            if term is not self.error_term:
                term.chart.bar_clicked.connect(model.selection.select_person)
        for name, slider in self.sliders.items():
            slider.value_selected.connect(lambda value, name=name: model.set_parameters({name: value}))
        self.reset_button.clicked.connect(lambda: model.set_parameters(DEFAULT_PARAMETERS))
        model.parameters_changed.connect(self._update_controls)
        model.selection.person_changed.connect(self.update_views)

    def draw_trace(self, trace: LdmrTrace | None) -> str:
        self._update_controls()
        highlighted_term = self.highlighted_term
        self.sum_view.set_trace(
            trace, highlighted_term in (self.alpha_term, self.beta_term), highlighted_term is self.error_term
        )
        for term in self._describe_by_term:
            term.is_highlighted = term is highlighted_term
            term.update()
            if not trace:
                term.value_label.setText("")
                term.chart.set_bars(np.empty(0), (), ())
        if not trace:
            return ""
        format_value = diagnostics_text.format_value
        for term, value in zip(self._describe_by_term, trace.term_values, strict=False):
            term.value_label.setText(format_value(value))
        self.weight_term.value_label.setText(f"{trace.weights.min():.3g}–{trace.weights.max():.3g}")
        singular_values = trace.spectrum.singular_values
        names = [f"Singular value {ordinal}" for ordinal in range(1, len(singular_values) + 1)]
        self.error_term.chart.set_bars(singular_values, names, [self._get_bar_color(self.error_term)] * len(names))
        color_by_person = {self.model.selection.person: theme.colors.text, trace.people[0]: get_method_color(METHOD)}
        for term, values in (
            (self.alpha_term, trace.alpha_terms),
            (self.beta_term, trace.beta_terms),
            (self.weight_term, trace.weights),
        ):
            colors = [color_by_person.get(person, self._get_bar_color(term)) for person in trace.people]
            term.chart.set_bars(values, trace.people, colors)
        if highlighted_term:
            return self._describe_by_term[highlighted_term](trace)
        return diagnostics_text.describe_objective(trace)

    def _get_bar_color(self, term: TermView) -> str:
        return theme.colors.muted if term.is_highlighted else theme.colors.neutral

    def _on_term_pointed(self, term: TermView, is_pointed: bool) -> None:
        if is_pointed or term is self.highlighted_term:
            self.highlighted_term = term if is_pointed else None
            self.update_views()

    def _update_controls(self) -> None:
        parameters = self.model.parameters
        for name, slider in self.sliders.items():
            slider.set_value(parameters[name])
        self.reset_button.setEnabled(parameters != DEFAULT_PARAMETERS)
        for term in self._describe_by_term:
            term.control.setFixedHeight(round(20 * theme.scale))
