"""The Compare page's slow measurements: the margin curves, and each preset's accuracy on the demo faces. No widgets."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.state.context import AppContext
from ldmr_gui.detection.framing import Framing
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.probe_conditions import Degradation, Preset
from ldmr_gui.evaluation.side_by_side import MethodComparator, SweepPoint
from ldmr_gui.face_analysis.extraction import Preparer
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery.loader import load_gallery
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, DEMO_PROBES_DIRECTORY
from ldmr_gui.utils.progress import Progress

START_DELAY_SECONDS = 0.15  # lets the next brush stroke cancel a measurement before it takes a core
LIVE_START_DELAY_SECONDS = 2.0  # between the sweeps of a running stream
POLL_INTERVAL_SECONDS = 0.02


@dataclass(frozen=True)
class SweepRequest:
    """The inputs of a sweep. Equal requests have equal results."""

    comparator: MethodComparator
    methods: tuple[MethodConfig, ...]
    face: Face
    degradation: Degradation


@dataclass
class _DemoData:
    """The demo faces and the results on them, for one set of models."""

    models: Models
    test_faces: Sequence[Face] = ()
    comparators: dict[bool, MethodComparator] = field(default_factory=dict)
    """By `is_background_masked`. Only used while another gallery is open."""
    checks: dict[tuple[object, ...], list[bool]] = field(default_factory=lambda: defaultdict(list))


class ComparisonMeasurements(QObject):
    """Computes the sweep and then the preset's accuracies. After a pause, both continue from their partial results."""

    changed = Signal()

    def __init__(self, context: AppContext, parent: QObject) -> None:
        super().__init__(parent)
        self._recognition = context.recognition_model
        self._notifications = context.notifications
        self._worker = context.jobs.create_worker()
        self._demo_data = _DemoData(self._recognition.models)
        self._request: SweepRequest | None = None
        self._preset: Preset | None = None
        self._is_demo_gallery = False
        self.sweep: SweepRequest | None = None
        """The request to which `points` belong."""
        self.points: list[SweepPoint] = []
        self.is_sweep_complete = False
        self.failure_reason = ""

    @property
    def demo_face_count(self) -> int:
        """0 until the demo faces are loaded."""
        return len(self._demo_data.test_faces)

    def get_preset_checks(self, preset: Preset, method: MethodConfig, is_background_masked: bool) -> list[bool]:
        """Return, for each demo face that has been tested so far, whether `method` was correct under `preset`."""
        if self._demo_data.models is not self._recognition.models:
            self._demo_data = _DemoData(self._recognition.models)
        return self._demo_data.checks[preset.label, method.name, repr(method.parameters), is_background_masked]

    def pause_jobs(self) -> None:
        """Stop computing until the next `request_measurements`."""
        self._worker.cancel_jobs()

    def clear_sweep(self) -> None:
        """Pause, and discard the sweep."""
        self.pause_jobs()
        self._set_sweep(None, [], is_complete=False)

    def request_measurements(
        self, request: SweepRequest, preset: Preset | None, is_demo_gallery: bool, is_live: bool
    ) -> None:
        """Compute what is missing for `request` and `preset`.

        With `is_live`, a running job continues, and the previous curves stay until the new ones are complete.
        """
        self._request = request
        self._preset = preset
        self._is_demo_gallery = is_demo_gallery
        is_next_frame = is_live and self.sweep is not None and self.sweep.degradation == request.degradation
        if request != self.sweep and not is_next_frame:
            self.pause_jobs()
            self._set_sweep(request, [], is_complete=False)
        if not self._worker.is_busy:
            self._submit_next_job()

    def _set_sweep(self, request: SweepRequest | None, points: list[SweepPoint], is_complete: bool) -> None:
        self.sweep = request
        self.points = points
        self.is_sweep_complete = is_complete
        self.failure_reason = ""
        self.changed.emit()

    def _submit_next_job(self) -> None:
        request = self._request
        if not (request and self.sweep and request.methods):
            return
        if not self.is_sweep_complete:
            job = partial(_extend_sweep, self.sweep, tuple(self.points))
            self._worker.submit_job(job, self._on_sweep_finished, self._on_failed, self._on_point_computed)
        elif self._preset and not self._is_preset_measured(request, self._preset):
            self._submit_preset_job(request, self._preset)
        elif request != self.sweep:
            self._worker.submit_job(
                partial(_repeat_sweep, request), partial(self._on_sweep_repeated, request), self._on_failed
            )

    def _on_point_computed(self, point: SweepPoint) -> None:
        self.points = [*self.points, point]
        self.changed.emit()

    def _on_sweep_finished(self, _: None) -> None:
        self._set_sweep(self.sweep, self.points, is_complete=True)
        self._submit_next_job()

    def _on_sweep_repeated(self, request: SweepRequest, points: list[SweepPoint]) -> None:
        self._set_sweep(request, points, is_complete=True)
        self._submit_next_job()

    def _on_failed(self, reason: str) -> None:
        self.failure_reason = reason
        self.changed.emit()

    def _get_checks_by_method(self, request: SweepRequest, preset: Preset) -> dict[str, list[bool]]:
        is_masked = request.comparator.is_background_masked
        return {method.name: self.get_preset_checks(preset, method, is_masked) for method in request.methods}

    def _is_preset_measured(self, request: SweepRequest, preset: Preset) -> bool:
        return 0 < self.demo_face_count <= min(map(len, self._get_checks_by_method(request, preset).values()))

    def _submit_preset_job(self, request: SweepRequest, preset: Preset) -> None:
        checks_by_method = self._get_checks_by_method(request, preset)
        tested_counts = {name: len(checks) for name, checks in checks_by_method.items()}
        demo_data = self._demo_data
        is_demo_gallery = self._is_demo_gallery

        def check_demo_faces(progress: Progress) -> None:
            _wait_cancellably(START_DELAY_SECONDS, progress)
            if not demo_data.test_faces:
                preparer = Preparer(Models(), Framing.CROPPED)
                demo_data.test_faces = load_gallery(DEMO_PROBES_DIRECTORY, preparer, progress).entries
            comparator = request.comparator
            if not is_demo_gallery:
                is_masked = comparator.is_background_masked
                if is_masked not in demo_data.comparators:
                    gallery = load_gallery(DEMO_GALLERY_DIRECTORY, Preparer(demo_data.models), progress)
                    demo_data.comparators[is_masked] = MethodComparator(gallery.entries, is_masked)
                comparator = demo_data.comparators[is_masked]
            for face_index, face in enumerate(demo_data.test_faces):
                methods = [method for method in request.methods if tested_counts[method.name] <= face_index]
                if methods:
                    progress.report_partial_result(comparator.check_predictions(methods, face, preset, progress))

        def store_checks(is_correct_by_method: dict[str, bool]) -> None:
            for name, is_correct in is_correct_by_method.items():
                checks_by_method[name].append(is_correct)
            self.changed.emit()

        def report_failure(reason: str) -> None:
            self._notifications.post_warning(f"The preset was not measured on the demo faces. {reason}")

        self._worker.submit_job(check_demo_faces, lambda _: self._submit_next_job(), report_failure, store_checks)


def _wait_cancellably(seconds: float, progress: Progress) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        progress.report_step(0, 0)
        time.sleep(POLL_INTERVAL_SECONDS)


def _extend_sweep(request: SweepRequest, completed_points: Sequence[SweepPoint], progress: Progress) -> None:
    _wait_cancellably(START_DELAY_SECONDS, progress)
    for point in request.comparator.iter_sweep_points(
        request.methods, request.face, request.degradation, progress, completed_points
    ):
        progress.report_partial_result(point)


def _repeat_sweep(request: SweepRequest, progress: Progress) -> list[SweepPoint]:
    _wait_cancellably(LIVE_START_DELAY_SECONDS, progress)
    return list(request.comparator.iter_sweep_points(request.methods, request.face, request.degradation, progress))
