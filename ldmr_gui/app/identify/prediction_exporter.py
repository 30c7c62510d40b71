"""Saving the predictions for all probes as a CSV file. No widgets."""

from pathlib import Path

from PySide6.QtCore import QObject

from ldmr_gui.app.identify.prediction_model import PredictionModel
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.utils.atomic_files import write_csv


class PredictionExporter(QObject):
    """Writes the predictions of a `PredictionModel` in the background, and notifies the user of each file."""

    def __init__(self, context: AppContext, parent: QObject) -> None:
        super().__init__(parent)
        self._notifications = context.notifications
        self._recognition_model = context.recognition_model
        self._write_worker = context.jobs.create_write_worker()

    def export_csv(self, path: Path, prediction_model: PredictionModel) -> None:
        """Write one row for each face in `prediction_model` to `path`, once all its predictions are up to date."""
        prediction_model.call_when_ready(lambda: self._submit_write_job(path, prediction_model))

    def _submit_write_job(self, path: Path, prediction_model: PredictionModel) -> None:
        provenance = self._recognition_model.create_provenance()
        rows = list(provenance.append_csv_columns(prediction_model.iter_csv_rows()))  # read on the GUI thread
        self._write_worker.submit_job(
            lambda _: write_csv(path, rows), lambda _: self._notifications.post_info(f"Saved {path}")
        )
