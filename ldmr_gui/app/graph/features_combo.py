"""The combo box that selects a graph's features."""

from PySide6.QtWidgets import QComboBox

from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.widgets.factories import set_accessible_name
from ldmr_gui.graphs.features import FEATURE_LABELS


class FeaturesComboBox(QComboBox):
    """Lists the features that the built graph's models provide, and selects that graph's after each build."""

    def __init__(self, model: GraphModel, tooltip: str) -> None:
        super().__init__()
        self._model = model
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        set_accessible_name(self, "Features", tooltip)
        model.graph_changed.connect(self._list_features)
        model.build_worker.busy_changed.connect(self._on_busy_changed)

    def _on_busy_changed(self, is_busy: bool) -> None:
        if not is_busy:  # A canceled or failed job leaves the previous graph.
            self._list_features()

    def _list_features(self) -> None:
        self.clear()
        result = self._model.propagation_result
        if result:
            for name, label in FEATURE_LABELS.items():
                if name != "network" or result.build_result.gallery.preparer.models.network:
                    self.addItem(label.capitalize(), name)
            self.setCurrentIndex(self.findData(result.build_result.graph.features_))
