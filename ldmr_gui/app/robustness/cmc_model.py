"""The CMC curves that belong to one occlusion ratio of the accuracy curves. No widgets."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.robustness.model import RobustnessModel
from ldmr_gui.evaluation.cmc import CmcCurve, evaluate_cmc_curves
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.occlusion_curves import ExperimentMessage
from ldmr_gui.evaluation.report import Report, create_report
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.utils.progress import Progress


class CmcModel(QObject):
    """Computes the curves on request, since the accuracy curves need no rankings."""

    changed = Signal()

    def __init__(self, model: RobustnessModel, parent: QObject) -> None:
        super().__init__(parent)
        self.test_sets: Sequence[OccludedTestSet] = ()
        self.curves: list[CmcCurve] = []
        self.is_running = False
        self._request: object = None
        self._pending_callbacks: list[Callable[[], object]] = []
        self._notifications = model.notifications
        self._worker = model.jobs.create_worker(show_progress=True)
        self._worker.cancelled.connect(self._reset_curves)

    def request_curves(
        self, test_sets: Sequence[OccludedTestSet], methods: Sequence[MethodConfig], occlusion_ratio: float
    ) -> None:
        """Compute a curve for each of `methods`, unless the previous request was the same."""
        request = tuple(test_sets), tuple(methods), occlusion_ratio
        if request == self._request:
            return
        self.clear_curves()
        self._request = request
        self.test_sets = test_sets
        self.is_running = True
        # A saved demo's methods run with the current models.
        current_methods = [replace(method, stored_provenance=None) for method in methods]

        def run_job(progress: Progress) -> None:
            for result in evaluate_cmc_curves(test_sets, current_methods, occlusion_ratio, progress):
                progress.report_partial_result(result)

        self._worker.submit_job(run_job, lambda _: self._finish_job(), self._on_job_failed, self._add_result)
        self.changed.emit()

    def call_when_ready(self, callback: Callable[[], object]) -> None:
        """Call `callback` once the requested curves are complete. A new request or a cancellation discards it."""
        if self.is_running:
            self._pending_callbacks.append(callback)
        elif self.curves:
            callback()

    def clear_curves(self) -> None:
        self._worker.cancel_jobs()
        self._reset_curves()

    def create_report(self) -> Report:
        return create_report(self.test_sets, self.curves)

    def _reset_curves(self) -> None:
        self._request = None
        self._pending_callbacks = []
        self.test_sets = ()
        self.curves = []
        self.is_running = False
        self.changed.emit()

    def _add_result(self, result: CmcCurve | ExperimentMessage) -> None:
        if isinstance(result, ExperimentMessage):
            self._notifications.post_warning(result.text)
        else:
            self.curves.append(result)
            self.changed.emit()

    def _on_job_failed(self, message: str) -> None:
        self._notifications.post_warning(message)
        self._reset_curves()

    def _finish_job(self) -> None:
        callbacks = self._pending_callbacks
        self._pending_callbacks = []
        self.is_running = False
        self.changed.emit()
        for callback in callbacks:
            self.call_when_ready(callback)
