"""The completed experiments of each gallery, which can be saved and restored without creating their tab."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.state.experiment_config import ExperimentConfig, ExperimentId, ExperimentSetup


@dataclass(frozen=True, eq=False)
class ExperimentResult:
    """A completed experiment. `setup` and `config` hold the values with which it started."""

    setup: ExperimentSetup
    config: ExperimentConfig
    test_sets: Sequence[Any]
    sweep: Any
    results: Sequence[object]
    warnings: Sequence[str]


class ExperimentResultsModel(QObject):
    """Holds the latest result of each experiment, for the open gallery and for those that were open earlier."""

    results_replaced = Signal()
    result_changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.results_by_id: dict[ExperimentId, ExperimentResult] = {}
        """The open gallery's results, ordered from oldest to newest."""
        self.directory: Path | None = None
        self._results_by_directory: dict[Path | None, dict[ExperimentId, ExperimentResult]] = {}

    def get_results(self, directory: Path | None) -> dict[ExperimentId, ExperimentResult]:
        """Return a copy of the results of the gallery in `directory`."""
        return dict(
            self.results_by_id if directory == self.directory else self._results_by_directory.get(directory, {})
        )

    def switch_gallery(self, directory: Path | None) -> None:
        """Make the results of `directory` current, and keep those of the previous gallery."""
        self._results_by_directory[self.directory] = self.results_by_id
        self.directory = directory
        self.replace_results(self._results_by_directory.pop(directory, {}))

    def set_result(self, experiment_id: ExperimentId, result: ExperimentResult | None) -> None:
        """Store `result` as the newest entry, or remove the entry of `experiment_id` if `result` is None."""
        previous_result = self.results_by_id.pop(experiment_id, None)
        if result:
            self.results_by_id[experiment_id] = result
        if result or previous_result:
            self.result_changed.emit()

    def replace_results(self, results_by_id: Mapping[ExperimentId, ExperimentResult]) -> None:
        self.results_by_id = dict(results_by_id)
        self.results_replaced.emit()
