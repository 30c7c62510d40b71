"""One model for each experiment. It turns a configuration record into a background job and owns the results."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Signal

from ldmr_gui.app.robustness.cmc_model import CmcModel
from ldmr_gui.app.robustness.model import (
    NO_METHODS_MESSAGE,
    ExperimentFunction,
    ExperimentRun,
    RobustnessModel,
    create_split_experiment,
)
from ldmr_gui.app.state.experiment_config import (
    AccuracyCurvesConfig,
    ExperimentId,
    GallerySizeConfig,
    ImpostorConfig,
    PaperConfig,
    ParameterSearchConfig,
    ParameterSweepConfig,
    SingleFaceConfig,
)
from ldmr_gui.app.state.experiment_results import ExperimentResult
from ldmr_gui.evaluation.grid_search import GridSearchResult, find_best_result, run_grid_search
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.occlusion_curves import AccuracyPoint, evaluate_occlusion_curves
from ldmr_gui.evaluation.occlusion_sensitivity import OcclusionSequence, evaluate_occlusion_sensitivity
from ldmr_gui.evaluation.open_set import OpenSetResult, evaluate_open_set_curves
from ldmr_gui.evaluation.paper_protocols import create_paper_sweep
from ldmr_gui.evaluation.protocol import EvaluationProtocol
from ldmr_gui.evaluation.report import Report, create_report
from ldmr_gui.evaluation.sensitivity_images import render_sequence_gif
from ldmr_gui.evaluation.sweeps import Sweep, create_gallery_size_sweep, create_parameter_sweep, run_sweep
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.utils.atomic_files import create_file
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.parameters import parse_parameter
from ldmr_gui.utils.progress import Progress

LDMR_ONLY_PROTOCOL_ID = "start"


class AccuracyCurvesRun(ExperimentRun[AccuracyCurvesConfig]):
    """Computes the accuracy curves, and the CMC at one occlusion ratio on request."""

    experiment_id = ExperimentId.ACCURACY_CURVES

    def __init__(self, model: RobustnessModel) -> None:
        super().__init__(model)
        self.methods: list[MethodConfig] = []
        self.cmc = CmcModel(model, self)

    def get_unused_fields(self, config: AccuracyCurvesConfig) -> frozenset[str]:
        return frozenset()

    def create_report(self) -> Report:
        return create_report(self.test_sets, self.results, self.methods)

    def request_cmc(self, occlusion_ratio: float) -> None:
        """Compute the CMC of every method at `occlusion_ratio`, into `cmc`."""
        self.cmc.request_curves(self.test_sets, self.methods, occlusion_ratio)

    def _create_experiment(self, config: AccuracyCurvesConfig) -> ExperimentFunction:
        methods = self._create_methods(config.methods)
        self.methods = methods
        return create_split_experiment(
            lambda test_sets, progress: evaluate_occlusion_curves(test_sets, methods, config.occlusion_ratios, progress)
        )

    def _load_result(self, result: ExperimentResult) -> None:
        super()._load_result(result)
        assert self.config
        methods_by_name = {point.method.name: point.method for point in self.get_results(AccuracyPoint)}
        self.methods = [methods_by_name[name] for name in self.config.methods if name in methods_by_name]


class SingleFaceRun(ExperimentRun[SingleFaceConfig]):
    """Occludes one probe progressively, and saves the sequence as an animation on request."""

    experiment_id = ExperimentId.SINGLE_FACE

    def __init__(self, model: RobustnessModel) -> None:
        super().__init__(model)
        self._writer = model.jobs.create_write_worker()

    def save_animation(self, sequence: OcclusionSequence, path: Path) -> None:
        """Write `sequence` to `path` as a GIF, in the background."""
        threshold = self._model.recognition.threshold
        provenance = self.create_provenance()
        self._writer.submit_job(
            lambda _: create_file(path, render_sequence_gif(sequence, threshold, provenance)),
            lambda saved_path: self._model.notifications.post_info(f"Saved {saved_path}"),
            queue_policy="keep",
        )

    def _create_experiment(self, config: SingleFaceConfig) -> ExperimentFunction:
        method = self._model.create_method(config.method)

        def evaluate_face(test_sets: Sequence[OccludedTestSet], progress: Progress) -> Iterator[object]:
            face_index = min(config.face_index, len(test_sets[0].test_faces) - 1)
            return evaluate_occlusion_sensitivity(test_sets[0], method, face_index, progress)

        return create_split_experiment(evaluate_face)


class ImpostorRun(ExperimentRun[ImpostorConfig]):
    """Measures the confidences of enrolled people and of impostors."""

    experiment_id = ExperimentId.IMPOSTORS

    def _create_experiment(self, config: ImpostorConfig) -> ExperimentFunction:
        methods = self._create_methods([config.method, *config.other_methods])
        occlusion_ratio = config.occlusion_percent / 100
        return create_split_experiment(
            lambda test_sets, progress: evaluate_open_set_curves(test_sets[0], methods, occlusion_ratio, progress)
        )

    def _load_result(self, result: ExperimentResult) -> None:
        super()._load_result(result)
        assert self.config
        names = (curve.method.name for curve in self.get_results(OpenSetResult))
        self.config = replace(self.config, other_methods=tuple(name for name in names if name != self.config.method))


class ParameterSearchRun(ExperimentRun[ParameterSearchConfig]):
    """Runs the grid search, and tracks the selected cell."""

    experiment_id = ExperimentId.PARAMETER_SEARCH
    selection_changed = Signal()

    def __init__(self, model: RobustnessModel) -> None:
        super().__init__(model)
        self.user_selected_cell: GridSearchResult | None = None
        self.changed.connect(self._clear_stale_selection)

    @property
    def selected_cell(self) -> GridSearchResult | None:
        """The user's selection, or else the most accurate cell."""
        cells = self.get_results(GridSearchResult)
        return self.user_selected_cell or (find_best_result(cells) if cells else None)

    def select_cell(self, cell: GridSearchResult) -> None:
        self.user_selected_cell = cell
        self.selection_changed.emit()

    def _clear_stale_selection(self) -> None:
        if not self.results:
            self.user_selected_cell = None

    def _create_experiment(self, config: ParameterSearchConfig) -> ExperimentFunction:
        method = self._model.create_method(config.method)
        occlusion_ratio = config.occlusion_percent / 100
        return create_split_experiment(
            lambda test_sets, progress: run_grid_search(test_sets[0], method, occlusion_ratio, progress)
        )


class GallerySizeRun(ExperimentRun[GallerySizeConfig]):
    """Measures accuracy and time against the number of enrolled images per person."""

    experiment_id = ExperimentId.GALLERY_SIZE

    def get_unused_fields(self, config: GallerySizeConfig) -> frozenset[str]:
        return frozenset({"images_per_person"})

    def _create_experiment(self, config: GallerySizeConfig) -> ExperimentFunction:
        methods = self._create_methods(config.methods)

        def create_sweep(protocol: EvaluationProtocol, _: Progress) -> Sweep:
            image_counts = [_parse_image_count(text) for text in _split_values(config.counts_text)]
            return create_gallery_size_sweep(protocol, methods, image_counts, config.occlusion_percent / 100)

        return _create_sweep_experiment(create_sweep)


class ParameterSweepRun(ExperimentRun[ParameterSweepConfig]):
    """Measures accuracy and time against the value of one parameter."""

    experiment_id = ExperimentId.PARAMETER_SWEEP

    def get_unused_fields(self, config: ParameterSweepConfig) -> frozenset[str]:
        return frozenset()

    def _create_experiment(self, config: ParameterSweepConfig) -> ExperimentFunction:
        method = self._model.create_method(config.method)

        def create_sweep(protocol: EvaluationProtocol, _: Progress) -> Sweep:
            if not config.parameter:
                raise InputError(f"{method.label} has no parameters.")
            classifier = method.create_classifier()
            values = [parse_parameter(classifier, config.parameter, text) for text in _split_values(config.values_text)]
            return create_parameter_sweep(protocol, [method], config.parameter, values, config.occlusion_percent / 100)

        return _create_sweep_experiment(create_sweep)


class PaperRun(ExperimentRun[PaperConfig]):
    """Reproduces an experiment of the LDMR paper."""

    experiment_id = ExperimentId.PAPER

    def get_unused_fields(self, config: PaperConfig) -> frozenset[str]:
        unused_fields = {"test_directory", "images_per_person"}
        if config.protocol_id != "baboon":
            unused_fields.add("occluder")
        if config.uses_all_test_faces:
            unused_fields.add("max_test_faces")
        return frozenset(unused_fields)

    def _create_experiment(self, config: PaperConfig) -> ExperimentFunction:
        method_names: Sequence[str] = ["ldmr"] if config.protocol_id == LDMR_ONLY_PROTOCOL_ID else config.methods
        methods = self._create_methods(method_names)

        def create_sweep(protocol: EvaluationProtocol, progress: Progress) -> Sweep:
            if config.uses_all_test_faces:
                protocol = replace(protocol, max_test_faces=None)
            return create_paper_sweep(config.protocol_id, protocol, methods, progress)

        return _create_sweep_experiment(create_sweep)


def _create_sweep_experiment(create_sweep: Callable[[EvaluationProtocol, Progress], Sweep]) -> ExperimentFunction:
    """Return an experiment that yields the result of `create_sweep`, and then its measurements."""

    def run_experiment(protocol: EvaluationProtocol, progress: Progress) -> Iterator[object]:
        sweep = create_sweep(protocol, progress)
        if not sweep.sweep_methods:
            raise InputError(NO_METHODS_MESSAGE)
        yield sweep
        yield from run_sweep(sweep, progress)

    return run_experiment


def _split_values(text: str) -> list[str]:
    """Split `text` at whitespace, commas and semicolons. Raise `InputError` if it contains no value."""
    values = re.findall(r"[^\s,;]+", text)
    if not values:
        raise InputError("List the values to test, separated by commas.")
    return values


def _parse_image_count(text: str) -> int:
    if not re.fullmatch("0*[1-9][0-9]{0,4}", text):
        raise InputError(f"The number of images per person must be an integer from 1 to 99999, got {text}.")
    return int(text)
