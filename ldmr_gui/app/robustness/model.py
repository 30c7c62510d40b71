"""The state of the Robustness tab: the shared experiment setup and each experiment's results. No widgets."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar, cast

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.robustness.dataset_model import QUOTED_OPTION_LABELS, DatasetPreviewModel
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.experiment_config import ExperimentConfig, ExperimentId, ExperimentSetup
from ldmr_gui.app.state.experiment_results import ExperimentResult
from ldmr_gui.app.state.selection_model import ProbeRequest, RecognizerConfig
from ldmr_gui.classifiers.plugins import load_plugin
from ldmr_gui.evaluation import defaults
from ldmr_gui.evaluation.dataset_galleries import DatasetGalleries, load_dataset_galleries
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.occluders import Occluder
from ldmr_gui.evaluation.occlusion_curves import AccuracyPoint, ExperimentMessage
from ldmr_gui.evaluation.protocol import EvaluationProtocol
from ldmr_gui.evaluation.report import Report, create_report
from ldmr_gui.evaluation.sweeps import Sweep
from ldmr_gui.evaluation.test_set import OccludedTestSet, summarize_test_sets
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery.cache import get_file_stamp
from ldmr_gui.gallery.loader import load_gallery
from ldmr_gui.io.datasets.options import DatasetSource, is_dataset_file
from ldmr_gui.io.images import read_picture
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.paths import DEMO_PROBES_DIRECTORY
from ldmr_gui.utils.progress import Progress
from ldmr_gui.utils.provenance import Provenance

NO_METHODS_MESSAGE = "Select at least one method to compare."

type ExperimentFunction = Callable[[EvaluationProtocol, Progress], Iterable[object]]
"""Yields a `Sweep`, or a list with the `OccludedTestSet` of each split, and then the results."""


def create_split_experiment(
    evaluate: Callable[[Sequence[OccludedTestSet], Progress], Iterable[object]],
) -> ExperimentFunction:
    """Return an experiment that calls `evaluate` with one test set per split. An unused `split_count` is 1."""

    def run_experiment(protocol: EvaluationProtocol, progress: Progress) -> Iterator[object]:
        test_sets = protocol.create_test_sets()
        yield test_sets
        yield from evaluate(test_sets, progress)

    return run_experiment


class ExperimentState(Enum):
    """The state of an experiment's latest run."""

    EMPTY = auto()
    RUNNING = auto()
    DONE = auto()
    CANCELLED = auto()
    FAILED = auto()


class RobustnessModel(QObject):
    """Owns the setup that all experiments share, and one `ExperimentRun` for each experiment."""

    setup_changed = Signal()

    def __init__(self, context: AppContext, parent: QObject) -> None:
        super().__init__(parent)
        self.jobs = context.jobs
        self.notifications = context.notifications
        self.selection = context.selection
        self.galleries = context.gallery_model
        self.recognition = context.recognition_model
        self.setup = ExperimentSetup()
        self.result_store = context.experiment_results
        self._runs: dict[ExperimentId, ExperimentRun[Any]] = {}
        self._plugin_worker = self.jobs.create_worker()
        self.dataset_preview = DatasetPreviewModel(context, self)
        self._cached_dataset: tuple[tuple[DatasetSource, str], DatasetGalleries] | None = None
        self._gallery_directory: Path | None = None
        self._on_gallery_changed()
        self.galleries.changed.connect(self._on_gallery_changed)

    def get_run[RunType: ExperimentRun[Any]](self, run_type: type[RunType]) -> RunType:
        """Return the model of an experiment, creating it on first use."""
        if run_type.experiment_id not in self._runs:
            self._runs[run_type.experiment_id] = run_type(self)
        return cast(RunType, self._runs[run_type.experiment_id])

    def update_setup(self, **changes: Any) -> None:
        """Replace the `ExperimentSetup` fields that `changes` names."""
        self.set_setup(replace(self.setup, **changes))

    def set_setup(self, setup: ExperimentSetup) -> None:
        self.setup = setup
        self.setup_changed.emit()

    @property
    def models(self) -> Models:
        return self.galleries.preparer.models

    def add_plugin(self, path: Path) -> None:
        """Load the plugin file at `path` in the background, and add its methods to the window."""

        def on_plugin_loaded(names: list[str]) -> None:
            self.recognition.add_methods(names)
            self.notifications.post_info(
                f"Added {', '.join(self.create_method(name).label for name in names)} to the methods."
            )

        self._plugin_worker.submit_job(
            lambda _: load_plugin(path), on_plugin_loaded, self.notifications.post_warning, queue_policy="keep"
        )

    def create_method(self, name: str) -> MethodConfig:
        """Return the configuration of the method `name`, with the user's current parameters."""
        return MethodConfig(name, dict(self.recognition.parameters_by_method.get(name, {})), self.models)

    def create_protocol_factory(self, unused_fields: frozenset[str]) -> Callable[[Progress], EvaluationProtocol]:
        """Capture the current setup and gallery, and return a function that creates their protocol.

        The fields in `unused_fields` take their default values. The function reads files, so call it in a background
        job.
        """
        setup = replace(self.setup, **{name: getattr(ExperimentSetup, name) for name in unused_fields})
        galleries = self.galleries
        open_gallery = galleries.gallery
        draws_own_split = "test_directory" in unused_fields
        preparer = galleries.preparer
        painted_occlusions = tuple(self.selection.probe_occlusions)

        def create_protocol(progress: Progress) -> EvaluationProtocol:
            gallery, test_gallery = open_gallery, None
            if setup.dataset:
                dataset = self._load_dataset(setup.dataset, progress)
                for warning in dataset.warnings:
                    progress.report_partial_result(ExperimentMessage(warning))
                gallery, test_gallery = (dataset.pooled, None) if draws_own_split else (dataset.training, dataset.test)
            if not gallery:
                raise InputError("Open a gallery or a dataset first.")
            if setup.test_directory:
                test_gallery = load_gallery(setup.test_directory, preparer, progress)
            occluder = Occluder(setup.occluder, occlusions=painted_occlusions)
            if setup.occluder == "picture" and setup.occluder_image_path:
                try:
                    occluder = Occluder(
                        "picture", read_picture(setup.occluder_image_path), source_path=str(setup.occluder_image_path)
                    )
                except InputError as error:
                    raise InputError(f"{setup.occluder_image_path} cannot be used as an occluder: {error}.") from None
            return EvaluationProtocol(
                gallery,
                test_gallery,
                occluder,
                test_fraction=defaults.DEFAULT_TEST_FRACTION,
                images_per_person=setup.images_per_person or None,
                split_count=setup.split_count,
                max_test_faces=setup.max_test_faces,
                seed=setup.seed,
            )

        return create_protocol

    def _load_dataset(self, source: DatasetSource, progress: Progress) -> DatasetGalleries:
        """Return the faces of `source`, in a job. Runs on an unchanged file share them, and so their features."""
        key = source, get_file_stamp(source.path)
        cached_dataset = self._cached_dataset
        if not cached_dataset or cached_dataset[0] != key:
            cached_dataset = key, load_dataset_galleries(source, QUOTED_OPTION_LABELS, progress)
            self._cached_dataset = cached_dataset
        return cached_dataset[1]

    def select_dataset(self, source: DatasetSource | None) -> None:
        """Run later experiments on `source`, or on the open gallery if it is None, with its default test faces."""
        gallery = self.galleries.gallery
        is_demo = not source and gallery and gallery.is_demo
        self._cached_dataset = None
        self.update_setup(dataset=source, test_directory=DEMO_PROBES_DIRECTORY if is_demo else None)

    def open_misclassification(self, test_set: OccludedTestSet, point: AccuracyPoint, probe_index: int) -> None:
        """Open a probe in the Identify tab, with the occlusion, method and gallery split of `point`."""
        test_face = test_set.test_faces[probe_index]
        if is_dataset_file(test_set.split.gallery_faces[0].path.parent):
            self.notifications.post_info(
                "The Identify tab uses the open gallery, so it cannot show a dataset's errors."
            )
            return
        enrolled_paths = {face.path for face in test_set.split.gallery_faces}
        gallery_faces = self.galleries.gallery.entries if self.galleries.gallery else ()
        excluded_paths = frozenset(face.path for face in gallery_faces if face.path not in enrolled_paths)
        occlusions = test_set.get_occlusions(probe_index, point.occlusion_ratio)
        recognizer_config = RecognizerConfig(point.method.name, point.method.parameters, excluded_paths)
        self.selection.probe_requested.emit(
            ProbeRequest(test_face.path, test_face.crop, occlusions, recognizer_config, test_face.page)
        )

    def _on_gallery_changed(self) -> None:
        gallery = self.galleries.gallery
        if gallery and gallery.directory != self._gallery_directory:
            self._gallery_directory = gallery.directory
            if not self.result_store.results_by_id:  # Otherwise, the tab restores the latest result's setup.
                self.select_dataset(None)


class ExperimentRun[Config: ExperimentConfig](QObject):
    """The model of one experiment: the configuration, job and results of its latest run.

    Partial results remain after a cancellation or failure. Only a completed run is published to the result store.
    """

    experiment_id: ClassVar[ExperimentId]
    changed = Signal()
    config_restored = Signal(object)
    progressed = Signal(int, int, str)

    def __init__(self, model: RobustnessModel) -> None:
        super().__init__(model)
        self._model = model
        self._worker = model.jobs.create_worker(show_progress=True)
        self._worker.progress_changed.connect(self.progressed)
        self._worker.cancelled.connect(lambda: self._finish_run(ExperimentState.CANCELLED))
        self.config: Config | None = None
        self._setup = model.setup
        self._reset_state(ExperimentState.EMPTY)
        model.result_store.results_replaced.connect(self.restore_result)

    @property
    def first_test_set(self) -> OccludedTestSet | None:
        """The test set of the first split, or None before the job has created it."""
        return self.test_sets[0] if self.test_sets else None

    @property
    def summary(self) -> str:
        """A description of the test sets, for the status label."""
        return summarize_test_sets(self.test_sets) if self.test_sets else ""

    def create_report(self) -> Report:
        """Return the tables, the CSV rows and the provenance of `results`, which must not be empty."""
        return create_report(self.test_sets, self.results)

    def create_provenance(self) -> Provenance:
        return self.create_report().provenance if self.results else Provenance()

    def get_unused_fields(self, config: Config) -> frozenset[str]:
        """Return the names of the `ExperimentSetup` fields that the experiment ignores with `config`."""
        return frozenset({"split_count"})

    def start_experiment(self, config: Config) -> None:
        """Run the experiment in the background with `config` and the current setup, discarding earlier results."""
        self.config = config
        self._setup = self._model.setup
        run_experiment = self._create_experiment(config)
        create_protocol = self._model.create_protocol_factory(self.get_unused_fields(config))

        def run_job(progress: Progress) -> None:
            for partial_result in run_experiment(create_protocol(progress), progress):
                progress.report_partial_result(partial_result)

        self._model.result_store.set_result(self.experiment_id, None)
        self._reset_state(ExperimentState.RUNNING)
        self._worker.submit_job(
            run_job,
            lambda _: self._publish_result(config),
            lambda error_message: self._finish_run(ExperimentState.FAILED, error_message),
            self._on_partial_result,
        )

    def cancel_experiment(self) -> None:
        self._worker.cancel_jobs()

    def get_results[Result](self, result_type: type[Result]) -> list[Result]:
        """Return the results that are instances of `result_type`."""
        return [result for result in self.results if isinstance(result, result_type)]

    def get_first_result[Result](self, result_type: type[Result]) -> Result | None:
        """Return the first result that is an instance of `result_type`, or None."""
        return next(iter(self.get_results(result_type)), None)

    def _reset_state(self, state: ExperimentState) -> None:
        self.state = state
        self.error_message = ""
        self.test_sets: Sequence[OccludedTestSet] = ()
        self.sweep: Sweep | None = None
        self.results: list[object] = []
        self.warnings: list[str] = []
        self.changed.emit()

    def restore_result(self) -> None:
        """Replace the configuration and results with those in the result store, or clear the results if it has none."""
        result = self._model.result_store.results_by_id.get(self.experiment_id)
        self.cancel_experiment()
        self._reset_state(ExperimentState.EMPTY)
        if result:
            self._load_result(result)
            self.config_restored.emit(self.config)
            self._finish_run(ExperimentState.DONE)

    def clear_results(self) -> None:
        self._model.result_store.set_result(self.experiment_id, None)
        self.restore_result()

    def _create_experiment(self, config: Config) -> ExperimentFunction:
        """Capture the methods' current parameters, and return the function that the job runs."""
        raise NotImplementedError

    def _create_methods(self, names: Iterable[str]) -> list[MethodConfig]:
        return [self._model.create_method(name) for name in names]

    def _load_result(self, result: ExperimentResult) -> None:
        self._setup = result.setup
        self.config = cast(Config, result.config)
        self.test_sets = result.test_sets
        self.sweep = result.sweep
        self.results = list(result.results)
        self.warnings = list(result.warnings)

    def _publish_result(self, config: Config) -> None:
        result = ExperimentResult(self._setup, config, self.test_sets, self.sweep, self.results, self.warnings)
        self._model.result_store.set_result(self.experiment_id, result)
        self._finish_run(ExperimentState.DONE)

    def _on_partial_result(self, partial_result: object) -> None:
        if isinstance(partial_result, list):
            self.test_sets = partial_result
            self.warnings += partial_result[0].split.warnings
        elif isinstance(partial_result, Sweep):
            self.sweep = partial_result
            self.test_sets = [test_set for condition in partial_result.conditions for test_set in condition.test_sets]
        elif isinstance(partial_result, ExperimentMessage):
            self.warnings.append(partial_result.text)
        else:
            self.results.append(partial_result)
        self.changed.emit()

    def _finish_run(self, state: ExperimentState, error_message: str = "") -> None:
        self.state = state
        self.error_message = error_message
        self.changed.emit()
