"""The Identify tab's Export menu."""

from collections.abc import Sequence

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QToolButton, QWidget

from ldmr_gui.app.camera.appearance_panel import prompt_log_export
from ldmr_gui.app.identify.live_controller import LiveController
from ldmr_gui.app.identify.prediction_exporter import PredictionExporter
from ldmr_gui.app.identify.prediction_model import PredictionModel
from ldmr_gui.app.identify.probe_list_model import ProbeListModel
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_action, create_tool_button
from ldmr_gui.app.widgets.file_dialogs import prompt_save_path

CSV_SHORTCUT = "Ctrl+E"


class IdentifyExportMenu(QMenu):
    """Lists every output of the tab. `CSV_SHORTCUT` exports the log during a stream, and otherwise the predictions."""

    def __init__(
        self,
        context: AppContext,
        probe_list: ProbeListModel,
        prediction_model: PredictionModel,
        live_controller: LiveController,
        tab: QWidget,
    ) -> None:
        super().__init__("&Export", tab)
        self._tab = tab
        self._probe_list = probe_list
        self._prediction_model = prediction_model
        self._stream = live_controller.stream
        self._log_model = live_controller.log_model
        self._prediction_exporter = PredictionExporter(context, self)
        self.predictions_action = create_action(tab, "Predictions as CSV…", self._export_predictions)
        self.log_action = create_action(tab, "Appearance log as CSV…", lambda: prompt_log_export(tab, self._log_model))
        self.addActions([self.predictions_action, self.log_action])
        self.menuAction().setToolTip("Export predictions, images, figures or a video")
        theme.set_icon(self.menuAction(), "export-variant")
        self._stream.state_changed.connect(self._update_shortcuts)
        for signal in (probe_list.probes_changed, self._log_model.changed, self._stream.state_changed):
            signal.connect(self._update_actions)
        self._update_shortcuts()
        self._update_actions()

    def add_group(self, actions: Sequence[QAction]) -> None:
        """Append `actions` after a separator."""
        self.addSeparator()
        self.addActions(list(actions))

    def create_button(self) -> QToolButton:
        """Return a button that opens this menu."""
        button = create_tool_button(self.menuAction(), show_text=True)
        button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        return button

    def _update_shortcuts(self) -> None:
        is_live = self._stream.is_active
        self.predictions_action.setShortcut(QKeySequence("" if is_live else CSV_SHORTCUT))
        self.log_action.setShortcut(QKeySequence(CSV_SHORTCUT if is_live else ""))

    def _update_actions(self) -> None:
        self.predictions_action.setEnabled(bool(self._probe_list.probes_by_id))
        self.log_action.setEnabled(self._stream.is_active or bool(self._log_model.log.entries))

    def _export_predictions(self) -> None:
        path = prompt_save_path(self._tab, "predictions", (".csv",))
        if path:
            self._prediction_exporter.export_csv(path, self._prediction_model)
