"""The LDMR page, which explains the published method by its own numbers for the current probe."""

from functools import cached_property

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QSizePolicy, QStackedWidget, QTabBar, QWidget

from ldmr_gui.app.identify.diagnostics_model import (
    DEFAULT_PARAMETERS,
    ITERATIONS_PAGE,
    OBJECTIVE_PAGE,
    PAGES,
    DiagnosticsModel,
)
from ldmr_gui.app.identify.diagnostics_objective import ObjectivePage
from ldmr_gui.app.identify.diagnostics_pages import IterationsPage, LowRankPage, TracePage
from ldmr_gui.app.widgets.factories import create_column, create_row, set_accessible_name
from ldmr_gui.app.widgets.labels import ElidedLabel, set_style_role


class DiagnosticsPanel(QWidget):
    """The view of a `DiagnosticsModel`, which is active while the view is visible. Pages are built on first use."""

    def __init__(self, model: DiagnosticsModel) -> None:
        super().__init__()
        self.model = model
        self.tab_bar = set_accessible_name(QTabBar(expanding=False, drawBase=False), "Pages of LDMR")
        self.page_stack = QStackedWidget()
        set_style_role(self.tab_bar, "pills")
        for name in PAGES:
            self.tab_bar.addTab(name)
        self.nearest_label = ElidedLabel(role="muted")
        self.nearest_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        header = create_row(self.tab_bar, (self.nearest_label, 1))
        self.setLayout(create_column(header, (self.page_stack, 1), margin=3, spacing=6))
        # Otherwise this panel's size hint would set the size of the other pages in the tab widget.
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.tab_bar.currentChanged.connect(self._update_current_page)
        model.changed.connect(self._update_nearest_label)

    @cached_property
    def objective_page(self) -> ObjectivePage:
        return ObjectivePage(self.model)

    @cached_property
    def iterations_page(self) -> IterationsPage:
        return IterationsPage(self.model)

    @cached_property
    def low_rank_page(self) -> LowRankPage:
        return LowRankPage(self.model)

    @property
    def page_name(self) -> str:
        """The selected one of `PAGES`."""
        return PAGES[self.tab_bar.currentIndex()]

    def show_page(self, name: str) -> None:
        """Select the page `name`, which is one of `PAGES`."""
        self.tab_bar.setCurrentIndex(PAGES.index(name))

    def showEvent(self, event: QShowEvent) -> None:
        self.model.start_updates()
        self._update_current_page()

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self.model.stop_updates()

    def _update_nearest_label(self) -> None:
        trace = self.model.trace
        method_label = "Published LDMR" if self.model.parameters == DEFAULT_PARAMETERS else "Adjusted LDMR"
        self.nearest_label.setText(f"{method_label}: {trace.people[0]} is nearest" if trace else method_label)

    def _update_current_page(self) -> None:
        if not self.isVisible():
            return
        page: TracePage
        if self.page_name == OBJECTIVE_PAGE:
            page = self.objective_page
        else:
            page = self.iterations_page if self.page_name == ITERATIONS_PAGE else self.low_rank_page
        if self.page_stack.indexOf(page) < 0:
            self.page_stack.addWidget(page)
        self.page_stack.setCurrentWidget(page)
