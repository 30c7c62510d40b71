"""Several methods' results for the current probe, side by side. No widgets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.identify.comparison_measurements import ComparisonMeasurements, SweepRequest
from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel
from ldmr_gui.app.identify.true_identity_model import IdentitySource, TrueIdentityModel
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.classifiers.result import Result
from ldmr_gui.evaluation.defaults import SIDE_BY_SIDE_METHODS
from ldmr_gui.evaluation.methods import MethodConfig, create_method_provenance, filter_available_methods
from ldmr_gui.evaluation.probe_conditions import PRESETS, BlockDegradation, Degradation, Preset, infer_degradation
from ldmr_gui.evaluation.side_by_side import MethodComparator, MethodResult
from ldmr_gui.evaluation.side_by_side_figure import MAX_COLUMN_COUNT, FigureColumn, SideBySideFigure
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import Occlusion, OcclusionRatioCalculator
from ldmr_gui.recognition.explanation import Explanation
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.atomic_files import create_file, get_copy_permissions
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress
from ldmr_gui.utils.provenance import Provenance

MAX_METHOD_COUNT = MAX_COLUMN_COUNT - 1  # a preset may add one
SETTINGS_KEY = "side_by_side_methods"


@dataclass(frozen=True)
class _ColumnInput:
    """The face that every column identifies, and the sweep that passes through it."""

    face: Face
    level: float
    sweep_face: Face
    """The face at level 0, before the control mask."""
    degradation: Degradation


class MethodComparisonModel(QObject):
    """Identifies the current probe with each of `methods`, while active, and then requests the slow measurements."""

    changed = Signal()
    """Anything in `create_figure` may have changed."""
    settings_changed = Signal()
    """`methods`, `preset_id` or `is_background_masked` may have changed."""
    columns_updated = Signal()
    """Every column has received its result for one face."""

    def __init__(self, context: AppContext, current_probe: CurrentProbeModel, parent: QObject) -> None:
        super().__init__(parent)
        self._recognition = context.recognition_model
        self._gallery_model = context.gallery_model
        self._settings = context.settings
        self._notifications = context.notifications
        self._current_probe = current_probe
        self._worker = context.jobs.create_worker()
        self._write_worker = context.jobs.create_write_worker()
        self.measurements = ComparisonMeasurements(context, self)
        self.true_identity = TrueIdentityModel(context, current_probe, self)
        self._is_active = False
        stored_methods: list[Any] = self._settings.get_value(SETTINGS_KEY, list(SIDE_BY_SIDE_METHODS))
        known_methods = [method for method in stored_methods if isinstance(method, str) and method in CLASSIFIERS]
        self._selected_methods = list(dict.fromkeys(known_methods))[:MAX_METHOD_COUNT]
        self._override_methods: Sequence[str] | None = None
        self._preset_occlusions: tuple[Occlusion, ...] = ()
        self._comparators: dict[bool, MethodComparator] = {}
        self._comparator_recognizer: Recogniser | None = None
        self._ratio_calculator = OcclusionRatioCalculator()
        self._configs: dict[str, MethodConfig] = {}
        self._columns: dict[str, FigureColumn] = {}
        self._submitted_explanation: Explanation | None = None
        self._input: _ColumnInput | None = None
        self._block_fill = get_builtin_fill("black")
        self.preset_id = ""
        """A key of `PRESETS`, or "" if none is active."""
        self.is_background_masked = False
        current_probe.prediction_changed.connect(self._on_prediction_changed)
        current_probe.scene_changed.connect(self._on_scene_changed)
        self._recognition.recognizer_changed.connect(self._restart_jobs)
        self._recognition.threshold_changed.connect(self._update_true_identity)
        self._gallery_model.annotations_changed.connect(self._update_true_identity)
        self.measurements.changed.connect(self.changed)
        self.true_identity.changed.connect(self.changed)
        self.true_identity.changed.connect(self._submit_job)
        self._restart_jobs()

    @property
    def methods(self) -> list[str]:
        """The names of the displayed methods, in the order of their columns."""
        return list(self._columns)

    @property
    def label_by_method(self) -> dict[str, str]:
        """The label that each method predicted last."""
        return {method: column.result.person for method, column in self._columns.items() if column.result}

    @property
    def preset(self) -> Preset | None:
        return PRESETS.get(self.preset_id)

    @property
    def preset_image(self) -> ImageArray | None:
        """The tight crop that the columns identify, under a preset that has no occlusions for the canvas to draw."""
        has_pixel_preset = self._is_active and self.preset and not self._preset_occlusions
        return self._input.face.tight_color if has_pixel_preset and self._input else None

    @property
    def can_export(self) -> bool:
        """Whether there is a sweep and a true identity for `export_video`."""
        return bool(self.true_identity.identity.person and self._create_sweep_request())

    def start_updates(self) -> None:
        """Recompute the results, and keep them up to date until `stop_updates` is called."""
        self._is_active = True
        self._restart_jobs()

    def stop_updates(self) -> None:
        """Cancel all jobs except exports, and submit no others."""
        self._is_active = False
        self._worker.cancel_jobs()
        self.measurements.pause_jobs()
        self.changed.emit()

    def is_available(self, method: str) -> bool:
        """Return whether `method` can run with the loaded face models, and differs from the default method."""
        return bool(filter_available_methods([method], self._recognition.models))

    def get_method_label(self, method: str) -> str:
        return self._recognition.get_method_label(method)

    def toggle_method(self, method: str) -> None:
        """Select or deselect `method`, and persist the selection. Above `MAX_METHOD_COUNT`, the first is dropped."""
        selected_methods = [other for other in self._selected_methods if other != method]
        if method not in self._columns:
            selected_methods.append(method)
        elif self.preset and self.preset.extra_method == method:
            self.preset_id = ""
        self._selected_methods = selected_methods[-MAX_METHOD_COUNT:]
        self._settings.set_value(SETTINGS_KEY, self._selected_methods)
        self.override_methods(None)

    def override_methods(self, methods: Sequence[str] | None) -> None:
        """Compare `methods` without changing the user's selection. None restores that selection."""
        self._override_methods = methods
        self._restart_jobs()

    def set_background_masked(self, is_masked: bool) -> None:
        """Mask the hair and the background of the gallery and of the probe, or stop doing so."""
        self.is_background_masked = is_masked
        self._restart_jobs()

    def set_block_fill(self, fill: ImageArray) -> None:
        """Set the fill of the block that the sweep grows while the probe has no occlusions."""
        self._block_fill = fill
        if not self._current_probe.scene.occlusions:
            self._restart_jobs()

    def set_preset(self, preset_id: str) -> None:
        """Activate the preset `preset_id`, which replaces the probe's occlusions as an undo step. "" deactivates it."""
        self.preset_id = ""
        preset = PRESETS.get(preset_id)
        if preset and self._current_probe.scene.crops:
            degradation = preset.degradation
            self._preset_occlusions = (
                degradation.create_occlusions(preset.level) if isinstance(degradation, BlockDegradation) else ()
            )
            self._current_probe.set_occlusions(self._preset_occlusions)
            if self._current_probe.scene.occlusions == self._preset_occlusions:
                self.preset_id = preset_id
        self._restart_jobs()

    def restore_defaults(self) -> None:
        """Deactivate the preset, the control mask and `override_methods`."""
        self.preset_id = ""
        self.is_background_masked = False
        self.override_methods(None)

    def create_figure(self) -> SideBySideFigure:
        """Return the current state of the page."""
        measurements = self.measurements
        preset = self.preset
        columns = list(self._columns.values())
        if preset:
            columns = [
                replace(column, preset_checks=measurements.get_preset_checks(preset, config, self.is_background_masked))
                for column, config in zip(columns, self._configs.values(), strict=True)
            ]
        column_input = self._input
        degradation = column_input.degradation if column_input else BlockDegradation(self._block_fill)
        has_curves = measurements.sweep is not None and measurements.sweep.degradation == degradation
        return SideBySideFigure(
            columns,
            self.true_identity.identity.person,
            column_input.face.tight_color if column_input else None,
            degradation,
            column_input.level if column_input else 0,
            measurements.points if has_curves else (),
            measurements.is_sweep_complete,
            preset,
            measurements.demo_face_count,
            self._get_plot_message(),
        )

    def create_provenance(self) -> Provenance:
        methods = [self._configs[name] for name in self.label_by_method]
        return create_method_provenance(methods, preset=self.preset_id, background_masked=self.is_background_masked)

    def export_video(self, path: Path) -> None:
        """Write the sweep to `path` in the background, as a GIF or an MP4. An existing file is never replaced."""
        request = self._create_sweep_request()
        identity = self.true_identity.identity
        if not request or not identity.person:
            self._notifications.post_warning("Nothing was saved: the sweep needs a face and its true identity.")
            return
        completed_points = self.measurements.points if self.measurements.sweep == request else []
        notes = {
            "identity assumed": identity.source is IdentitySource.PREDICTION,
            "hair and background masked": self.is_background_masked,
        }
        note = ", ".join(text for text, applies in notes.items() if applies)
        probe = self._current_probe.probe
        source_path = probe.source if probe and isinstance(probe.source, Path) else None

        def write_video(progress: Progress) -> Path:
            from ldmr_gui.evaluation.side_by_side_video import SweepVideo

            new_points = request.comparator.iter_sweep_points(
                request.methods, request.face, request.degradation, progress, completed_points
            )
            points = [*completed_points, *new_points]
            video = SweepVideo(request.methods, identity.person, request.degradation, points, note)
            permissions = get_copy_permissions(source_path, path.parent) if source_path else None
            return create_file(path, video.encode_file(path.suffix, progress), permissions)

        self._write_worker.submit_job(
            write_video, lambda saved_path: self._notifications.post_info(f"Saved {saved_path}")
        )

    def _get_plot_message(self) -> str:
        if not self._current_probe.explanation:
            return self._current_probe.no_prediction_reason
        if not self._columns:
            return "Select at least one method."
        if not self.true_identity.identity.person:
            return "Select the true identity to see the margins."
        if any(not column.result and not column.failure_reason for column in self._columns.values()):
            return f"Fitting the methods to the {'masked ' if self.is_background_masked else ''}gallery…"
        return self.measurements.failure_reason or "Computing the curves…"

    def _on_scene_changed(self) -> None:
        if self.preset_id and self._preset_occlusions not in ((), self._current_probe.scene.occlusions):
            self.preset_id = ""
            self.settings_changed.emit()
        if not self._current_probe.live_token:
            self.measurements.pause_jobs()  # the prediction that follows needs both cores, and resumes them

    def _on_prediction_changed(self) -> None:
        if self._current_probe.explanation:
            self._update_true_identity()
            self._submit_job()
        elif self._submitted_explanation:
            self._restart_jobs()
        else:
            self.changed.emit()

    def _update_true_identity(self) -> None:
        if self._is_active:
            self.true_identity.update_identity()

    def _restart_jobs(self) -> None:
        """Discard the columns and the curves, and compute them again."""
        self._worker.cancel_jobs()
        self.measurements.clear_sweep()
        self._submitted_explanation = None
        self._input = None
        if not self._recognition.recognizer and not self._recognition.is_preparing:
            self._comparators = {}
            self._comparator_recognizer = None
        names = list(self._override_methods or self._selected_methods)
        if self.preset and self.preset.extra_method:
            names.append(self.preset.extra_method)
        self._configs = {name: self._create_config(name) for name in names if self.is_available(name)}
        self._columns = {name: FigureColumn(name, self.get_method_label(name)) for name in self._configs}
        self._update_true_identity()
        self.settings_changed.emit()
        self.changed.emit()
        self._submit_job()

    def _create_config(self, name: str) -> MethodConfig:
        """Return the method `name` with the user's parameters, or with those of the current probe's experiment."""
        probe = self._current_probe.probe
        parameters = self._recognition.parameters_by_method.get(name, {})
        if probe and probe.recognizer_config and probe.recognizer_config.method == name:
            parameters = dict(probe.recognizer_config.parameters)
        return MethodConfig(name, dict(parameters), self._recognition.models)

    def _get_comparator(self, main_recognizer: Recogniser) -> MethodComparator:
        """Return the comparator for the gallery of `main_recognizer`, whose fit it shares."""
        previous_recognizer = self._comparator_recognizer
        if previous_recognizer is not main_recognizer:
            entries = main_recognizer.entries
            if (
                not previous_recognizer
                or previous_recognizer.models is not main_recognizer.models
                or previous_recognizer.entries != entries
            ):
                self._comparators = {is_masked: MethodComparator(entries, is_masked) for is_masked in (False, True)}
            self._comparator_recognizer = main_recognizer
            self._comparators[False].add_recognizer(self._create_config(self._current_probe.method), main_recognizer)
        return self._comparators[self.is_background_masked]

    def _submit_job(self) -> None:
        """Submit a job for the latest explanation, unless one is running. The end of each job calls this again."""
        explanation = self._current_probe.explanation
        main_recognizer = self._current_probe.recognizer
        if not (self._is_active and explanation and main_recognizer) or self._worker.is_busy:
            return
        submitted = self._submitted_explanation
        if submitted and submitted.result is explanation.result:
            self._request_measurements()
            return
        if not submitted:  # the probe may have changed, and with it the parameters
            self._configs = {name: self._create_config(name) for name in self._configs}
        self._submitted_explanation = explanation
        comparator = self._get_comparator(main_recognizer)
        # A preset without occlusions changes the pixels after the main prediction, as the control mask does.
        pixel_preset = None if self._preset_occlusions else self.preset
        shared_method = "" if pixel_preset or self.is_background_masked else self._current_probe.method
        is_refinement = submitted is not None and submitted.face is explanation.face
        methods = [config for name, config in self._configs.items() if name == shared_method or not is_refinement]
        methods.sort(key=lambda config: config.name != shared_method)
        previous_input = self._input if is_refinement else None
        occlusions = self._current_probe.scene.occlusions
        unoccluded_face = self._current_probe.get_unoccluded_face(explanation)

        def create_input() -> _ColumnInput:
            face = explanation.face
            if pixel_preset:
                degraded_face = pixel_preset.degradation.degrade_face(face, pixel_preset.level) or face
                prepared_face = comparator.prepare_face(degraded_face)
                return _ColumnInput(prepared_face, pixel_preset.level, face, pixel_preset.degradation)
            degradation = infer_degradation(occlusions) if occlusions else BlockDegradation(self._block_fill)
            level = self._compute_occlusion_ratio(occlusions, degradation)
            return _ColumnInput(comparator.prepare_face(face), level, unoccluded_face, degradation)

        def compute_columns(progress: Progress) -> None:
            column_input = previous_input or create_input()
            progress.report_partial_result(column_input)
            for method in methods:
                main_result = explanation.result if method.name == shared_method else None
                progress.report_partial_result(_compute_column(comparator, method, column_input.face, main_result))

        self._worker.submit_job(compute_columns, self._on_columns_computed, on_partial=self._on_partial_result)

    def _compute_occlusion_ratio(self, occlusions: tuple[Occlusion, ...], degradation: Degradation) -> float:
        if occlusions and isinstance(degradation, BlockDegradation):
            left, top, right, bottom = occlusions[0].get_bounds()
            return round((right - left) * (bottom - top), 6)
        return self._ratio_calculator.compute_ratio(occlusions)

    def _on_partial_result(self, value: _ColumnInput | FigureColumn) -> None:
        if isinstance(value, _ColumnInput):
            self._input = value
        else:
            self._columns[value.method] = value
        self.changed.emit()

    def _on_columns_computed(self, _: None) -> None:
        self.columns_updated.emit()
        if self._current_probe.live_token:  # the next frame is always waiting
            self._request_measurements()
        self._submit_job()

    def _create_sweep_request(self) -> SweepRequest | None:
        methods = tuple(self._configs[name] for name in self.label_by_method)
        if not (self._input and methods and self._comparators):
            return None
        comparator = self._comparators[self.is_background_masked]
        return SweepRequest(comparator, methods, self._input.sweep_face, self._input.degradation)

    def _request_measurements(self) -> None:
        request = self._create_sweep_request()
        explanation = self._current_probe.explanation
        if not request or not explanation or explanation.is_draft:
            return
        if not self.true_identity.identity.person and not self.preset:  # no curve could be drawn
            return
        gallery = self._gallery_model.gallery
        is_demo_gallery = bool(gallery and gallery.is_demo and len(gallery.entries) == len(request.comparator.entries))
        self.measurements.request_measurements(
            request, self.preset, is_demo_gallery, bool(self._current_probe.live_token)
        )


def _compute_column(
    comparator: MethodComparator, method: MethodConfig, face: Face, main_result: Result | None
) -> FigureColumn:
    """Return the column of `method` for `face`. `main_result` is that method's result, if it is already known."""
    try:
        if main_result:
            result = MethodResult.from_result(method.name, main_result)
        else:
            result = comparator.compute_result(method, face)
    except InputError as error:
        return FigureColumn(method.name, method.label, failure_reason=str(error))
    return FigureColumn(method.name, method.label, result)
