"""Loads the face models in a job, and holds the state of that job."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.workers import JobManager
from ldmr_gui.face_analysis.models import Models, load_detector
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress

LOADING_TEXT = "Loading the face models"


@dataclass(frozen=True)
class ModelLoadRequest:
    """A function that loads the models, and the callbacks for its three possible results."""

    load_function: Callable[[Progress], Models]
    """Runs in the job, and calls `load_models`."""
    on_loaded: Callable[[Models], object]
    on_failed: Callable[[str], object]
    on_cancelled: Callable[[], object]


@dataclass(frozen=True)
class _FallbackModels:
    """The detector alone, for use while the network is being calibrated or after it has failed to load."""

    models: Models
    is_calibrating: bool


class _CalibrationProgress(Progress):
    """Forwards to `progress`, and calls `on_start` at the first update, which is when calibration starts."""

    def __init__(self, progress: Progress, on_start: Callable[[], None]) -> None:
        self._progress = progress
        self._on_start = on_start
        self._has_started = False

    def report_step(self, completed_count: int, total_count: int, message: str = "") -> None:
        if not self._has_started:
            self._has_started = True
            self._on_start()
        self._progress.report_step(completed_count, total_count, message)


def load_models(
    progress: Progress,
    face_model: Path | None = None,
    face_network: Path | None = None,
    channel_order: str | None = None,
) -> Models:
    """Call `Models.load`, and report a fallback as a partial result if the network needs calibration or fails."""

    def send_fallback(is_calibrating: bool) -> None:
        progress.report_partial_result(_FallbackModels(Models(load_detector(face_model)), is_calibrating))

    progress.report_step(0, 0, LOADING_TEXT)
    calibration_progress = _CalibrationProgress(progress, lambda: send_fallback(is_calibrating=True))
    try:
        models = Models.load(face_model, face_network, channel_order, calibration_progress)
    except InputError, OSError:
        with suppress(InputError, OSError):
            send_fallback(is_calibrating=False)
        raise
    progress.report_step(0, 0, LOADING_TEXT)  # raises `Cancelled` before the caller persists a canceled choice
    return models


class ModelLoader(QObject):
    """Runs one request at a time. A new request replaces the running one, whose callbacks are then never called."""

    state_changed = Signal()
    fallback_required = Signal(object)
    """Startup continues without the network. Carries the `Models` to use."""

    def __init__(self, jobs: JobManager, parent: QObject) -> None:
        super().__init__(parent)
        self.request: ModelLoadRequest | None = None
        self.is_starting = False
        """No models are available yet. Galleries wait, so that their faces are prepared only once."""
        self.is_calibrating = False
        self._worker = jobs.create_worker(show_progress=True)
        self._worker.cancelled.connect(self._on_cancelled)

    @property
    def is_loading(self) -> bool:
        return self.request is not None

    def submit_request(self, request: ModelLoadRequest, is_startup: bool = False) -> None:
        """Run `request` in the background. With `is_startup`, galleries do not load until models are available."""
        self.request = request
        self.is_calibrating = False
        self._end_startup(Models())
        self.is_starting = is_startup

        def on_loaded(models: Models) -> None:
            self.request = None
            request.on_loaded(models)
            self.discard_request()

        def on_failed(reason: str) -> None:
            self._abort_request(lambda: request.on_failed(reason))

        self._worker.submit_job(request.load_function, on_loaded, on_failed, self._on_fallback)
        self.state_changed.emit()

    def discard_request(self) -> None:
        """Drop the running request, if any, without calling its callbacks."""
        self.request = None
        self.is_starting = False
        self.is_calibrating = False
        self._worker.cancel_jobs()
        self.state_changed.emit()

    def _on_fallback(self, fallback: _FallbackModels) -> None:
        self.is_calibrating = fallback.is_calibrating
        self._end_startup(fallback.models)
        self.state_changed.emit()

    def _on_cancelled(self) -> None:
        if self.request:
            self._abort_request(self.request.on_cancelled)

    def _abort_request(self, notify: Callable[[], object]) -> None:
        self._end_startup(Models())
        self.discard_request()
        notify()

    def _end_startup(self, models: Models) -> None:
        if self.is_starting:
            self.is_starting = False
            self.fallback_required.emit(models)
