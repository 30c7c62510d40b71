"""The plot of the cumulative match characteristic (CMC) of every compared method."""

from dataclasses import replace

from PySide6.QtCore import QPointF

from ldmr_gui.app.robustness.cmc_model import CmcModel
from ldmr_gui.app.robustness.series_plot import TablePlot
from ldmr_gui.evaluation.cmc import CMC_METRIC, create_cmc_table
from ldmr_gui.utils.provenance import Provenance

CMC_TOOLTIP = "The cumulative match characteristic: how often the correct person is among the first k candidates."


class CmcPlot(TablePlot):
    """Overlays the curves of `model`. The plot is narrow, so its legend is below it."""

    def __init__(self, model: CmcModel) -> None:
        super().__init__("CMC")
        self._model = model
        self.setToolTip(CMC_TOOLTIP)
        self.legend.setColumnCount(2)
        model.changed.connect(self._show_curves)

    def get_provenance(self) -> Provenance:
        return self._model.create_report().provenance if self._model.curves else Provenance()

    def resize_legend(self) -> None:
        self.legend.resize(self.legend.layout.preferredSize())
        self.getPlotItem().setContentsMargins(2, 0, 10, self.legend.geometry().height())
        self._update_legend_position()

    def _update_legend_position(self) -> None:
        self.legend.setPos(QPointF(0, self.getPlotItem().contentsRect().bottom()))

    def _show_curves(self) -> None:
        if self._model.curves:
            table = create_cmc_table(self._model.test_sets, self._model.curves)
            self.show_table(replace(table, title=f"CMC at {self._model.curves[0].occlusion_ratio:.0%} occlusion"))
        else:
            self.clear_table()
            self.set_labels("Ranking the probes…" if self._model.is_running else "CMC", "Rank", CMC_METRIC)
