"""The state and jobs of the LDMR page. No widgets."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel, PredictionStatus
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.widgets.throttle import Throttle
from ldmr_gui.classifiers.ldmr import LDMR
from ldmr_gui.imaging.face import Face
from ldmr_gui.recognition.diagnostics import LdmrTrace, trace_ldmr
from ldmr_gui.utils.parameters import copy_with_parameters, get_parameter_values
from ldmr_gui.utils.progress import Progress

OBJECTIVE_PAGE = "Objective"
ITERATIONS_PAGE = "Iterations"
LOW_RANK_PAGE = "Low rank"
PAGES = (OBJECTIVE_PAGE, ITERATIONS_PAGE, LOW_RANK_PAGE)
METHOD = "ldmr"
DEFAULT_PARAMETERS = {"alpha": LDMR.alpha, "beta": LDMR.beta, "delta": LDMR.delta}
UPDATE_INTERVAL_MS = 90


class _FittedLdmr(NamedTuple):
    ldmr: LDMR
    entries: Sequence[Face]


class DiagnosticsModel(QObject):
    """Solves the published LDMR for the current probe while active, whichever method is selected.

    If `trace` is None, `status_message` gives the reason.
    """

    changed = Signal()
    parameters_changed = Signal()

    def __init__(self, context: AppContext, current_probe: CurrentProbeModel, parent: QObject) -> None:
        super().__init__(parent)
        self._recognition = context.recognition_model
        self._current_probe = current_probe
        self._worker = context.jobs.create_worker()
        self._throttle = Throttle(self, UPDATE_INTERVAL_MS, self._submit_job)
        self._is_active = False
        self._overrides: dict[str, float] = {}
        self._fitted_ldmr: _FittedLdmr | None = None
        self._submitted_face: Face | None = None
        self._submitted_key = current_probe.key
        self.selection = context.selection
        self.trace: LdmrTrace | None = None
        self.status_message = ""
        current_probe.prediction_changed.connect(self._on_prediction_changed)
        self._recognition.method_changed.connect(self._discard_overrides)
        self._recognition.recognizer_changed.connect(self._invalidate_trace)

    @property
    def parameters(self) -> dict[str, float]:
        """The values of alpha, beta and delta."""
        ldmr = self._create_ldmr()
        return {name: getattr(ldmr, name) for name in DEFAULT_PARAMETERS}

    def set_parameters(self, values: Mapping[str, float]) -> None:
        """Set some of `parameters`. They apply to the whole window only while the published LDMR is its method."""
        recognition = self._recognition
        if recognition.method == METHOD:
            recognition.set_method(METHOD, {**recognition.parameters_by_method.get(METHOD, {}), **values})
        else:
            self._overrides.update(values)
            self._invalidate_trace()
            self.parameters_changed.emit()

    def start_updates(self) -> None:
        """Recompute the trace, and keep it up to date until `stop_updates` is called."""
        self._is_active = True
        self.parameters_changed.emit()
        self._restart_job()

    def stop_updates(self) -> None:
        """Submit no further jobs."""
        self._is_active = False

    def _create_ldmr(self) -> LDMR:
        # The paper's start. The default one reaches the same optimum, but begins too near it to show convergence.
        ldmr = cast(LDMR, self._recognition.create_classifier(METHOD))
        return copy_with_parameters(ldmr, start="ridge", **self._overrides)

    def _discard_overrides(self) -> None:
        self._overrides.clear()
        self.parameters_changed.emit()

    def _invalidate_trace(self) -> None:
        self._submitted_face = None
        self._throttle.schedule_call()

    def _on_prediction_changed(self) -> None:
        current_probe = self._current_probe
        is_refitting = current_probe.status is PredictionStatus.PENDING and current_probe.key == self._submitted_key
        if current_probe.explanation:
            self._throttle.schedule_call()
        elif not is_refitting:  # otherwise the page would flash at each step of a slider
            self._restart_job()

    def _restart_job(self) -> None:
        self._worker.cancel_jobs()
        self._submitted_face = None
        current_probe = self._current_probe
        self._set_trace(None, "Solving…" if current_probe.explanation else current_probe.no_prediction_reason)

    def _submit_job(self) -> None:
        """Submit a job for the latest face, unless one is running. Each result calls this again."""
        explanation = self._current_probe.explanation
        recognizer = self._current_probe.recognizer
        if not (self._is_active and explanation and recognizer):
            return
        if self._worker.is_busy or explanation.face is self._submitted_face:
            return
        self._submitted_face = explanation.face
        self._submitted_key = self._current_probe.key
        cached_fit = self._fitted_ldmr
        ldmr = self._create_ldmr()
        entries = recognizer.entries

        def compute_trace(progress: Progress) -> LdmrTrace:
            fit = cached_fit
            if not fit or fit.entries is not entries or get_parameter_values(fit.ldmr) != get_parameter_values(ldmr):
                fit = _FittedLdmr(ldmr.fit_faces(entries), entries)
                progress.report_partial_result(fit)
            return trace_ldmr(fit.ldmr, entries, explanation.face)

        self._worker.submit_job(
            compute_trace, self._set_trace, lambda message: self._set_trace(None, message), self._cache_fit
        )

    def _cache_fit(self, fit: _FittedLdmr) -> None:
        self._fitted_ldmr = fit

    def _set_trace(self, trace: LdmrTrace | None, status_message: str = "") -> None:
        self.trace = trace
        self.status_message = status_message
        self.changed.emit()
        self._throttle.schedule_call()
