"""The tour's steps in the Graph tab. Their text reports the computed values, never hard-coded ones."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.tour.bar import TutorialStep

if TYPE_CHECKING:
    from ldmr_gui.app.graph.model import GraphModelState
    from ldmr_gui.app.graph.propagation_result import GraphPropagationResult
    from ldmr_gui.app.graph.results_panel import GraphResultsPanel
    from ldmr_gui.app.graph.tab import GraphTab

TUTORIAL_FACE_INDEX = 43
TUTORIAL_LABELED_FRACTION = 0.1
TUTORIAL_ZOOM_FACTOR = 3
_PENDING_TEXT = "…"

type _TextFormatter = Callable[[GraphResultsPanel, GraphPropagationResult], str]


class GraphTutorial(QObject):
    """Explains SPLRR on the open gallery on pixels, as in the paper. `show_tab` is first called by a step."""

    text_changed = Signal()

    def __init__(self, show_tab: Callable[[], GraphTab], parent: QObject) -> None:
        super().__init__(parent)
        self._show_tab = show_tab
        self._tab: GraphTab | None = None
        self._saved_state: GraphModelState | None = None
        self._pending_callback: Callable[[GraphResultsPanel], None] | None = None
        self._is_panel_connected = False

    def create_steps(self) -> list[TutorialStep]:
        return [
            TutorialStep(partial(self._activate_step, show_page), partial(self._get_step_text, format_text))
            for show_page, format_text in [
                (self._show_decomposition, _format_decomposition_text),
                (_play_solver, _format_solver_text),
                (self._play_propagation, _format_propagation_text),
                (_show_ablation, _format_ablation_text),
            ]
        ]

    def cancel_pending_step(self) -> None:
        """Do not show the page of a step that is still waiting for the graph."""
        self._pending_callback = None

    def restore_state(self) -> None:
        """Restore the tab's state from before the first step, if there was one."""
        self.cancel_pending_step()
        if self._tab and self._saved_state:
            self._tab.model.restore_state(self._saved_state)
        self._saved_state = None

    def _activate_step(self, show_page: Callable[[GraphResultsPanel], None]) -> None:
        tab = self._show_tab()
        if not self._tab:
            self._tab = tab
            tab.model.state_changed.connect(self._update_step)
            tab.model.labels_changed.connect(self.text_changed)
            tab.model.selection_changed.connect(self.text_changed)
        if not self._saved_state:
            self._saved_state = tab.model.reset_state(TUTORIAL_LABELED_FRACTION, features="pixels")
        if not (tab.model.propagation_result or tab.model.build_worker.is_busy):
            tab.model.start_build()
        self._pending_callback = show_page
        self._update_step()

    def _update_step(self) -> None:
        if self._tab and self._tab.model.propagation_result and self._pending_callback:
            panel = self._tab.results_panel
            if not self._is_panel_connected:
                self._is_panel_connected = True
                for model in (
                    panel.solver_page.trace_model,
                    panel.node_link_page.trace_model,
                    panel.ablation_panel.ablation,
                ):
                    model.changed.connect(self.text_changed)
            show_page = self._pending_callback
            self._pending_callback = None
            show_page(panel)
        self.text_changed.emit()

    def _get_step_text(self, format_text: _TextFormatter) -> str:
        if self._tab and self._tab.model.propagation_result:
            return format_text(self._tab.results_panel, self._tab.model.propagation_result)
        if self._tab and self._tab.model.build_worker.is_busy:
            return "Next is SPLRR, which labels many faces from a few. Its graph is being built…"
        return "This step needs a graph. Press Build graph."

    def _show_decomposition(self, panel: GraphResultsPanel) -> None:
        if self._tab and self._tab.model.selected_index is None:
            self._tab.model.select_face(TUTORIAL_FACE_INDEX)
        panel.tab_widget.setCurrentWidget(panel.decomposition_page)

    def _play_propagation(self, panel: GraphResultsPanel) -> None:
        if self._tab:
            self._tab.model.select_face(None)  # so that the zoom is centered on the graph
        page = panel.node_link_page
        panel.tab_widget.setCurrentWidget(page)
        page.plot.zoom_to_fit()
        page.plot.scale_view(TUTORIAL_ZOOM_FACTOR)
        page.player.play_from_start()


def _play_solver(panel: GraphResultsPanel) -> None:
    panel.tab_widget.setCurrentWidget(panel.solver_page)
    panel.solver_page.player.play_from_start()


def _show_ablation(panel: GraphResultsPanel) -> None:
    panel.tab_widget.setCurrentWidget(panel.comparison_page)


def _format_decomposition_text(panel: GraphResultsPanel, result: GraphPropagationResult) -> str:
    text = "Without any label, SPLRR writes each face as a weighted sum of all faces plus an error."
    face_indices = panel.selected_indices
    if not face_indices:
        return text
    other_indices = [index for index in panel.decomposition_page.term_indices if index != face_indices[0]]
    same_count = sum(result.true_labels[index] == result.true_labels[face_indices[0]] for index in other_indices)
    return f"{text} Above, {same_count} of the {len(other_indices)} other faces show the same person."


def _format_solver_text(panel: GraphResultsPanel, result: GraphPropagationResult) -> str:
    fractions = panel.solver_page.block_fractions
    first, last, sparsified = (
        [f"{fraction:.0%}" for fraction in fractions[[1, -2, -1]]] if len(fractions) else [_PENDING_TEXT] * 3
    )
    return (
        f"Z forms one block per person. Ignoring the diagonal, the blocks hold {first} of its energy after one "
        f"iteration, {last} at the end, and {sparsified} in W, which keeps the largest entries."
    )


def _format_propagation_text(panel: GraphResultsPanel, result: GraphPropagationResult) -> str:
    held_out_count = np.count_nonzero(result.is_held_out)
    correct_count = held_out_count - np.count_nonzero(result.is_misclassified)
    return (
        f"Only {np.count_nonzero(result.labeling.is_seed)} faces are given their labels, which propagate along the "
        f"edges. Of the {held_out_count} hidden labels, {correct_count} are predicted correctly."
    )


def _format_ablation_text(panel: GraphResultsPanel, result: GraphPropagationResult) -> str:
    return (
        "SPLRR adds an affinity and a repulsion term to the low-rank model; switch them above. "
        f"{panel.ablation_panel.summary_label.text()}"
    )
