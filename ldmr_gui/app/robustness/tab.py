"""The Robustness tab."""

from pkgutil import resolve_name
from typing import cast

from PySide6.QtCore import QSignalBlocker, QTimer
from PySide6.QtWidgets import QMenu, QStackedWidget, QTabBar

from ldmr_gui.app.base_tab import BaseTab, MenuEntries
from ldmr_gui.app.robustness.base_page import ExperimentPage
from ldmr_gui.app.robustness.model import RobustnessModel
from ldmr_gui.app.robustness.setup_bar import ExperimentSetupBar
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.experiment_config import ExperimentId
from ldmr_gui.app.widgets.factories import create_button, create_column, create_row, set_accessible_name

CLASS_PATHS_BY_LABEL = {
    "Accuracy curves": "curves_page:OcclusionCurvesPage",
    "Occlusion sensitivity": "sensitivity_page:OcclusionSensitivityPage",
    "Open-set ROC": "open_set_page:OpenSetPage",
    "Sweep": "sweep_page:SweepPage",
    "LDMR paper": "paper_page:PaperPage",
}
PAGE_TOOLTIPS = (
    "Rank-1 accuracy, the fraction of probes whose top-ranked person is correct, against the occlusion ratio",
    "How the prediction for one probe depends on the size and position of the occlusion",
    "The true against the false positive identification rate (TPIR, FPIR) at each threshold",
    "Rank-1 accuracy against the gallery size, one parameter, or a grid of α, β and δ",
    "The protocols of the LDMR paper's tables and figures",
)
PAGE_INDICES = {
    ExperimentId.ACCURACY_CURVES: 0,
    ExperimentId.SINGLE_FACE: 1,
    ExperimentId.IMPOSTORS: 2,
    ExperimentId.GALLERY_SIZE: 3,
    ExperimentId.PARAMETER_SWEEP: 3,
    ExperimentId.PARAMETER_SEARCH: 3,
    ExperimentId.PAPER: 4,
}


class RobustnessTab(BaseTab):
    """The setup bar above the experiments' pages.

    A page is created when it is first shown, so that opening the tab does not block the UI.
    """

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self.model = RobustnessModel(context, self)
        self.setup_bar = ExperimentSetupBar(self.model)
        self.tab_bar = set_accessible_name(QTabBar(expanding=False), "Experiments")
        for label, tooltip in zip(CLASS_PATHS_BY_LABEL, PAGE_TOOLTIPS, strict=True):
            self.tab_bar.setTabToolTip(self.tab_bar.addTab(label), tooltip)
        self.export_menu = QMenu("&Export", self)
        self.export_button = create_button("Export", None, "export-variant", "Save this page's figures or results")
        self.export_button.setMenu(self.export_menu)
        self.export_button.setEnabled(False)
        self._page_stack = QStackedWidget()
        self._pages: dict[int, ExperimentPage] = {}
        header_row = create_row((self.tab_bar, 1), self.export_button)
        self.setLayout(create_column(self.setup_bar, header_row, (self._page_stack, 1), spacing=8))
        self.tab_bar.currentChanged.connect(self._show_current_page)
        self._results_model = context.experiment_results
        self._results_model.results_replaced.connect(self._show_latest_result)
        self._show_latest_result()

    def get_menu_entries(self) -> MenuEntries:
        return {"File": [[self.export_menu.menuAction()]]}

    def show_page(self, experiment_id: ExperimentId) -> ExperimentPage:
        """Switch to the experiment `experiment_id`, and return its page."""
        self.tab_bar.setCurrentIndex(PAGE_INDICES[experiment_id])
        page = self._show_current_page()
        page.select_experiment(experiment_id)
        return page

    def _show_latest_result(self) -> None:
        """Switch to the last experiment in the result store, such as a saved demo's, and restore its setup."""
        if self._results_model.results_by_id:
            experiment_id = list(self._results_model.results_by_id)[-1]
            self.model.set_setup(self._results_model.results_by_id[experiment_id].setup)
            with QSignalBlocker(self.tab_bar):
                self.tab_bar.setCurrentIndex(PAGE_INDICES[experiment_id])
        QTimer.singleShot(15, self, self._show_current_page)

    def _show_current_page(self) -> ExperimentPage:
        index = self.tab_bar.currentIndex()
        if index not in self._pages:
            page = resolve_name(f"{__package__}.{list(CLASS_PATHS_BY_LABEL.values())[index]}")(self.model)
            self._pages[index] = page
            self._page_stack.addWidget(page)
            page.changed.connect(self._update_controls)
            page.run.restore_result()
        self._page_stack.setCurrentWidget(self._pages[index])
        self._update_controls()
        return self._pages[index]

    def _update_controls(self) -> None:
        page = cast(ExperimentPage, self._page_stack.currentWidget())
        self.setup_bar.disable_unused_fields(page.run.get_unused_fields(page.get_config()))
        if self.export_menu.actions() != page.export_actions:
            self.export_menu.clear()
            self.export_menu.addActions(page.export_actions)
        self.export_button.setEnabled(bool(page.run.results))
        self.export_menu.setEnabled(bool(page.run.results))
