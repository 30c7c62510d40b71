"""Joins the tabs' tutorials into one tour."""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import QObject

from ldmr_gui.app.base_tab import BaseTab
from ldmr_gui.app.graph.tutorial import GraphTutorial
from ldmr_gui.app.identify.tab import IdentifyTab
from ldmr_gui.app.tour.bar import TourBar, TutorialStep

if TYPE_CHECKING:
    from ldmr_gui.app.graph.tab import GraphTab


class TourController(QObject):
    """Runs the tour in `bar`, and shows each step's tab with `show_tab`."""

    def __init__(self, identify_tab: IdentifyTab, show_tab: Callable[[str], BaseTab], parent: QObject) -> None:
        super().__init__(parent)
        self._identify_tab = identify_tab
        self._show_tab = show_tab
        self.bar = TourBar()
        self._graph_tutorial = GraphTutorial(lambda: cast("GraphTab", show_tab("Graph")), self)
        self._graph_tutorial.text_changed.connect(self.bar.update_text)
        tutorial = identify_tab.tutorial
        tutorial.started.connect(self._show_steps)
        tutorial.ended.connect(self._clear_steps)
        tutorial.text_changed.connect(self.bar.update_text)
        self.bar.finish_requested.connect(self._finish_tour)

    def start_tour(self) -> None:
        """Show the first step, once the demo gallery is open."""
        self._show_tab("Identify")
        self._identify_tab.start_tutorial()

    def _finish_tour(self) -> None:
        self._show_tab("Identify")
        self._identify_tab.tutorial.finish_tutorial()

    def _show_steps(self) -> None:
        identify_steps = map(self._bind_to_identify_tab, self._identify_tab.tutorial.create_steps())
        self.bar.set_steps([*identify_steps, *self._graph_tutorial.create_steps()])

    def _clear_steps(self) -> None:
        self.bar.set_steps(())
        self._graph_tutorial.restore_state()

    def _bind_to_identify_tab(self, step: TutorialStep) -> TutorialStep:
        def activate_step() -> None:
            self._graph_tutorial.cancel_pending_step()
            self._show_tab("Identify")
            step.activate()

        return step._replace(activate=activate_step)
