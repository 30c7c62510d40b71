"""The Graph tab."""

from functools import cached_property

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QProgressBar, QPushButton, QStackedWidget, QWidget

from ldmr_gui.app.base_tab import BaseTab, MenuEntries
from ldmr_gui.app.graph.convergence_plot import GraphConvergencePlot
from ldmr_gui.app.graph.export_menu import GraphExportMenu
from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.graph.results_panel import GraphResultsPanel
from ldmr_gui.app.review.actions import ReviewActions
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_button,
    create_card,
    create_column,
    create_combo_box,
    create_row,
    create_tool_button,
    set_accessible_name,
)
from ldmr_gui.app.widgets.file_dialogs import prompt_directory
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel, set_style_role
from ldmr_gui.app.widgets.parameters_dialog import ParametersDialog
from ldmr_gui.app.widgets.status_widgets import EmptyStateWidget
from ldmr_gui.graphs.convergence import ConvergenceReport
from ldmr_gui.graphs.registry import GRAPHS
from ldmr_gui.utils.provenance import Provenance
from ldmr_gui.utils.text import format_count

INITIAL_BUILD_DELAY_MS = 400  # lets the tab create its views first
_EMPTY_STATE_TEXTS = (
    "Label many faces from a few labels",
    "A graph links each face to those that explain it best, and labels propagate along the edges.\n"
    "Try it on the gallery with most labels hidden, or add a folder of unlabeled photos.",
)


class GraphTab(BaseTab):
    """The build controls above the empty state, the build progress or the results."""

    uses_method_bar = False

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        model = GraphModel(context, self)
        self.model = model
        self.review_actions = ReviewActions(context, self, model, lambda: self.results_panel.selected_indices)
        self.results_panel: GraphResultsPanel = GraphResultsPanel(model, self.review_actions)
        self.build_button = create_button(
            "Build graph", model.start_build, "graph-outline", "Link the faces", is_primary=True
        )
        self.initial_add_photos_button = self._create_add_photos_button()
        self.empty_state = EmptyStateWidget(
            "graph-outline", *_EMPTY_STATE_TEXTS, self.build_button, self.initial_add_photos_button
        )
        self._empty_card = create_card(self.empty_state)
        self._page_stack = QStackedWidget()
        for page in (self._empty_card, self.results_panel):
            self._page_stack.addWidget(page)

        self.method_combo = create_combo_box(
            "Graph", {name: GRAPHS.get_label(name) for name in GRAPHS}, "How the faces are linked"
        )
        self.method_combo.currentIndexChanged.connect(self._on_method_changed)
        tooltip = "Lambda, alpha, beta, the neighbor counts and the sparsification"
        self.parameters_button = create_button(
            "Graph parameters", lambda: self.parameters_dialog.show(), "tune", tooltip
        )
        self.rebuild_button = create_button("Rebuild", model.start_build, "refresh", "Build the graph again")
        self.add_photos_button = self._create_add_photos_button()
        self.remove_photos_button = create_tool_button(
            create_action(
                self, "Remove the unlabeled photos from the graph", lambda: model.set_directories([]), "close"
            )
        )
        self.sources_label = ElidedLabel(role="muted")
        self.skipped_button = create_button(
            "", self._report_skipped_files, "alert-outline", "Which files are not in the graph, and why"
        )
        self.export_menu = GraphExportMenu(model, self.results_panel, self.review_actions.copy_by_person_action, self)
        self._export_button = create_button(
            "Export", icon_name="export-variant", tooltip="Export the labels, the images, the graph or a view"
        )
        self._export_button.setMenu(self.export_menu)
        build_controls = (
            self.method_combo,
            self.parameters_button,
            self.rebuild_button,
            self.add_photos_button,
            self.remove_photos_button,
        )
        self.setLayout(
            create_column(
                create_row(*build_controls, (self.sources_label, 1), self.skipped_button, self._export_button),
                (self._page_stack, 1),
                spacing=8,
            )
        )
        model.state_changed.connect(self._update_controls)
        model.parameters_replaced.connect(self._show_method)
        self._update_controls()
        QTimer.singleShot(INITIAL_BUILD_DELAY_MS, self, model.consume_request)

    @cached_property
    def parameters_dialog(self) -> ParametersDialog:
        """Created on first use, like `progress_panel`, so that opening the tab does not block the UI."""
        dialog = ParametersDialog(self, create_button("Build", self.model.start_build, is_primary=True))
        dialog.form.values_changed.connect(self.model.set_parameters)
        self._show_parameters(dialog)
        return dialog

    @cached_property
    def progress_panel(self) -> _BuildProgressPanel:
        panel = _BuildProgressPanel(self.model)
        self._page_stack.addWidget(panel)
        return panel

    def get_provenance(self) -> Provenance:
        return self.model.create_provenance()

    def get_menu_entries(self) -> MenuEntries:
        return {
            "File": [[self.export_menu.menuAction()]],
            "Edit": [[*self.review_actions.selection_actions, *self.review_actions.bulk_actions]],
        }

    def _create_add_photos_button(self) -> QPushButton:
        tooltip = "Choose a folder of unlabeled photos"
        return create_button("Add unlabeled photos…", self._add_directory, "folder-plus-outline", tooltip)

    def _on_method_changed(self) -> None:
        self.model.set_method(self.method_combo.currentData())
        self._show_method()

    def _show_method(self) -> None:
        with QSignalBlocker(self.method_combo):
            self.method_combo.setCurrentIndex(self.method_combo.findData(self.model.method))
        if dialog := self.findChild(ParametersDialog):
            self._show_parameters(dialog)

    def _show_parameters(self, dialog: ParametersDialog) -> None:
        name = self.model.method
        dialog.show_method(self.model.create_graph(name), GRAPHS.get_label(name), GRAPHS.get_description(name))

    def _add_directory(self) -> None:
        directory = prompt_directory(self, "Folder of unlabeled photos")
        if directory:
            self.model.set_directories([*self.model.directories, directory])

    def _report_skipped_files(self) -> None:
        result = self.model.propagation_result
        if result:
            self.model.notifications.post_summary(
                "The exported labels list every file.", result.build_result.skipped_files
            )

    def _update_controls(self) -> None:
        model = self.model
        galleries = self.model.galleries
        is_busy = model.build_worker.is_busy
        result = model.propagation_result
        if is_busy and not model.is_refitting:
            self._page_stack.setCurrentWidget(self.progress_panel)
        else:
            self._page_stack.setCurrentWidget(self.results_panel if result else self._empty_card)
        if not galleries.gallery:
            self.empty_state.set_message("No gallery is open", galleries.placeholder_text)
        elif model.error_message:
            self.empty_state.set_message("The graph was not built", model.error_message)
        else:
            self.empty_state.set_message(*_EMPTY_STATE_TEXTS)
        for button in (self.build_button, self.initial_add_photos_button):
            button.setEnabled(galleries.gallery is not None)
        for control in (self.rebuild_button, self.add_photos_button, self._export_button):
            control.setVisible(result is not None)
            control.setEnabled(not is_busy)
        self.export_menu.setEnabled(result is not None and not is_busy)
        self.remove_photos_button.setVisible(bool(model.directories or model.request))
        skipped_count = len(result.build_result.skipped_files) if result else 0
        self.skipped_button.setVisible(bool(skipped_count))
        self.skipped_button.setText(f"{skipped_count:,} skipped")
        text, role = self._format_status()
        self.sources_label.setText(text)
        set_style_role(self.sources_label, role)

    def _format_status(self) -> tuple[str, str]:
        """Return the text and style role of `sources_label`."""
        model = self.model
        result = model.propagation_result
        if model.build_worker.is_busy and model.is_refitting:
            return "Solving…", "muted"
        if model.build_worker.is_busy or not result:
            sources = ["the gallery"]
            if model.request:
                sources.append("the chosen photos")
            sources += [directory.name for directory in model.directories]
            return f"From {' + '.join(sources)}", "muted"
        if model.is_stale:
            return "Out of date: press Rebuild", "warning"
        if not result.build_result.graph.convergence_.converged:
            return "The solver stopped early", "warning"
        text = f"{format_count(len(result.build_result.faces), 'face')}: gallery"
        if model.directories:
            text += f" + {format_count(len(model.directories), 'folder')}"
        elif model.request:
            text += " + photos"
        return text, "muted"


class _BuildProgressPanel(QWidget):
    """Shows the progress and live convergence of a build."""

    def __init__(self, model: GraphModel) -> None:
        super().__init__()
        self.status_label = PlainLabel(role="muted")
        self.progress_bar = set_accessible_name(QProgressBar(), "Progress")
        self.plot = GraphConvergencePlot()
        self.cancel_button = create_button("Cancel", model.build_worker.cancel_jobs, tooltip="Stop building")
        title_label = PlainLabel("Building the graph", "title")
        for label in (title_label, self.status_label):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        center_column = create_column(
            None,
            title_label,
            self.status_label,
            self.progress_bar,
            (self.plot, 6),
            create_row(None, self.cancel_button, None),
            None,
            spacing=12,
        )
        self.setLayout(create_column(create_card(create_row(None, (center_column, 3), None))))
        model.build_worker.busy_changed.connect(self._on_busy_changed)
        model.build_worker.progress_changed.connect(self._show_progress)
        model.convergence_updated.connect(self._show_convergence)
        self._on_busy_changed(True)

    def _show_convergence(self, convergence: ConvergenceReport) -> None:
        if self.isVisible():
            self.plot.show_convergence(convergence)

    def _on_busy_changed(self, is_busy: bool) -> None:
        if is_busy:
            self.plot.show_convergence(ConvergenceReport())
            self._show_progress(0, 0, "Starting")

    def _show_progress(self, completed_count: int, total_count: int, message: str) -> None:
        self.status_label.setText(f"{message}…")
        self.progress_bar.setRange(0, total_count)
        self.progress_bar.setValue(completed_count)
