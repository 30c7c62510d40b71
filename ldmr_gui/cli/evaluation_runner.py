"""The implementation of `ldmr evaluate`: option validation, experiment dispatch and output."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path

from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD
from ldmr_gui.cli.evaluation_inputs import open_evaluation_galleries
from ldmr_gui.cli.graph_experiment import create_graph_protocol, parse_graph_configs
from ldmr_gui.cli.inputs import create_preparer
from ldmr_gui.cli.method_options import MethodOptions
from ldmr_gui.cli.output import TerminalProgress, escape_control_characters, print_warning
from ldmr_gui.detection.framing import Framing
from ldmr_gui.evaluation import defaults
from ldmr_gui.evaluation.cmc import evaluate_cmc_curves
from ldmr_gui.evaluation.grid_search import run_grid_search
from ldmr_gui.evaluation.method_features import describe_feature_differences
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.occluders import Occluder
from ldmr_gui.evaluation.occlusion_curves import ExperimentMessage, evaluate_occlusion_curves
from ldmr_gui.evaluation.occlusion_sensitivity import OcclusionSequence, evaluate_occlusion_sensitivity
from ldmr_gui.evaluation.open_set import evaluate_open_set_curves
from ldmr_gui.evaluation.paper_protocols import create_paper_sweep
from ldmr_gui.evaluation.probe_conditions import OccluderDegradation
from ldmr_gui.evaluation.protocol import EvaluationProtocol
from ldmr_gui.evaluation.report import Report, create_report, merge_reports
from ldmr_gui.evaluation.sensitivity_images import encode_sensitivity_map, render_sequence_gif
from ldmr_gui.evaluation.side_by_side import MethodComparator
from ldmr_gui.evaluation.side_by_side_figure import MAX_COLUMN_COUNT
from ldmr_gui.evaluation.side_by_side_video import SweepVideo
from ldmr_gui.evaluation.sweeps import Sweep, create_gallery_size_sweep, create_parameter_sweep, run_sweep
from ldmr_gui.evaluation.tables import ResultTable, TextTable
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.io.images import read_picture
from ldmr_gui.utils.atomic_files import create_file
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress

_SUFFIXES_BY_OPTION = {
    "csv": (".csv",),
    "gif": (".gif",),
    "heat_map": (".png",),
    "table": defaults.TABLE_SUFFIXES,
    "figure": defaults.FIGURE_SUFFIXES,
    "video": defaults.VIDEO_EXPORT_SUFFIXES,
}
_CUSTOM_SPLIT_EXPERIMENTS = {"curves", "cmc", "size", "sweep", "strangers", "search", "face"}
_EXPERIMENTS_BY_OPTION = {
    "tests": _CUSTOM_SPLIT_EXPERIMENTS,
    "per_person": _CUSTOM_SPLIT_EXPERIMENTS,
    "hold_out": _CUSTOM_SPLIT_EXPERIMENTS - {"size"},
    "levels": _CUSTOM_SPLIT_EXPERIMENTS - {"face"},
    "splits": {"curves", "cmc", "size", "sweep", "paper", "graphs"},
    "figure": _CUSTOM_SPLIT_EXPERIMENTS - {"face"} | {"paper", "graphs"},
    "plugin": _CUSTOM_SPLIT_EXPERIMENTS | {"paper"},
    "tables": {"paper"},
    "person": {"face"},
    "gif": {"face"},
    "video": {"face"},
    "heat_map": {"face"},
}


class EvaluationRunner:
    """Runs the experiment that the parsed `options` select, prints its tables and writes its output files."""

    def __init__(self, options: Namespace, prints_tables: bool = True) -> None:
        self._options = options
        self._prints_tables = prints_tables
        self._preparer = create_preparer(options)
        self._method_options = MethodOptions(options, self._preparer.models)
        self._experiment = options.experiment or self._infer_experiment()
        self._reports: list[Report] = []
        self._has_failure = False

    @property
    def report(self) -> Report | None:
        """The results so far, or None if there are none."""
        return merge_reports(self._reports) if self._reports else None

    def run(self) -> int:
        """Run the experiment. Return 0 on success, 1 if a method failed, or 2 if there is no result.

        The CSV file receives the completed rows even after an error or Ctrl+C.
        """
        self._validate_output_paths()
        self._validate_options()
        try:
            run_experiment = {
                "curves": self._run_occlusion_curves,
                "cmc": self._run_cmc_curves,
                "size": self._run_gallery_size_sweep,
                "sweep": self._run_parameter_sweep,
                "paper": self._run_paper_experiments,
                "strangers": self._run_open_set,
                "search": self._run_grid_search,
                "graphs": self._run_graph_comparison,
                "face": self._run_occlusion_sensitivity,
            }[self._experiment]
            run_experiment()
        finally:
            report = self.report
            if self._options.csv and report and report.csv_rows:
                report.write_file(self._options.csv)
        if not report:
            return 2
        for path in filter(None, [*self._options.table, self._options.figure]):
            _print_saved_path(report.write_file(path))
        return 1 if self._has_failure else 0

    def _infer_experiment(self) -> str:
        """Return the experiment that the other options imply when `--experiment` is absent."""
        if self._options.tables:
            return "paper"
        if self._method_options.sweep_assignments:
            return "sweep"
        return "size" if len(self._options.per_person or ()) > 1 else "curves"

    def _validate_output_paths(self) -> None:
        for option, suffixes in _SUFFIXES_BY_OPTION.items():
            value = getattr(self._options, option)
            for path in value if isinstance(value, list) else filter(None, [value]):
                if path.suffix.lower() not in suffixes:
                    raise InputError(f"{_format_option(option)} must end in {' or '.join(suffixes)}, got {path}.")
                if not path.parent.is_dir():
                    raise InputError(f"The directory {path.parent} of {_format_option(option)} does not exist.")

    def _validate_options(self) -> None:
        """Raise `InputError` if an option conflicts with another one or does not apply to the experiment."""
        options = self._options
        experiment = self._experiment
        inapplicable_options = [
            name
            for name, experiments in _EXPERIMENTS_BY_OPTION.items()
            if getattr(options, name) and experiment not in experiments
        ]
        if experiment == "paper" and options.occluder != defaults.DEFAULT_OCCLUDER:
            is_for_baboon = self._occluder.name == "picture" and "baboon" in (
                options.tables or defaults.DEFAULT_PAPER_EXPERIMENTS
            )
            if not is_for_baboon:
                inapplicable_options.append("occluder")
        if experiment == "graphs" and options.occluder != defaults.DEFAULT_OCCLUDER:
            inapplicable_options.append("occluder")
        if inapplicable_options:
            raise InputError(f"{_format_option(inapplicable_options[0])} does not apply to --experiment {experiment}.")
        if options.per_person and options.hold_out:
            raise InputError("--per-person and --hold-out are mutually exclusive.")
        if len(options.per_person or ()) > 1 and experiment != "size":
            raise InputError(f"--per-person takes one value for --experiment {experiment}, got {options.per_person}.")
        if bool(self._method_options.sweep_assignments) != (experiment == "sweep"):
            raise InputError(
                "--experiment sweep requires a list of values, such as --set alpha=0.1,0.5,1, "
                f"and no other experiment accepts one; got --experiment {experiment}."
            )

    def _get_occlusion_ratios(self, *default_percents: int) -> list[float]:
        """Return `--levels`, or else `default_percents`, as fractions."""
        return [percent / 100 for percent in self._options.levels or default_percents]

    @cached_property
    def _occluder(self) -> Occluder:
        name = self._options.occluder
        if name in defaults.OCCLUDER_DESCRIPTIONS.keys() - {"picture", "painted"}:
            return Occluder(name)
        try:
            return Occluder("picture", read_picture(Path(name)), source_path=name)
        except InputError as error:
            raise InputError(
                f"--occluder {name} is not an occluder name, and cannot be read as an image: {error}."
            ) from None

    @cached_property
    def _protocol(self) -> EvaluationProtocol:
        options = self._options
        occluder = self._occluder
        pools_split = self._experiment in ("paper", "graphs")
        gallery, test_gallery = open_evaluation_galleries(options, self._preparer, pools_split)
        return EvaluationProtocol(
            gallery,
            test_gallery,
            occluder,
            options.hold_out / 100 if options.hold_out else defaults.DEFAULT_TEST_FRACTION,
            options.per_person[0] if options.per_person else None,
            options.splits or 1,
            options.faces,
            options.seed,
        )

    def _create_test_sets(self) -> list[OccludedTestSet]:
        test_sets = self._protocol.create_test_sets()
        for warning in dict.fromkeys(warning for test_set in test_sets for warning in test_set.split.warnings):
            print_warning(warning)
        return test_sets

    def _collect_results[ResultT](
        self,
        evaluate: Callable[[Progress], Iterable[ResultT | ExperimentMessage]],
        create_partial_report: Callable[[list[ResultT]], Report],
    ) -> list[ResultT]:
        """Run `evaluate`, and print its messages and tables. An interruption keeps the report of the results so far."""
        results: list[ResultT] = []
        try:
            with TerminalProgress() as progress:
                for result in evaluate(progress):
                    if isinstance(result, ExperimentMessage):
                        print_warning(result.text)
                        self._has_failure |= result.is_failure
                    else:
                        results.append(result)
        finally:
            if results:
                self._reports.append(create_partial_report(results))
        if results:
            self._print_tables(self._reports[-1])
        return results

    def _print_tables(self, report: Report) -> None:
        for table in report.tables if self._prints_tables else ():
            _print_table(table.to_text_table(uses_names=True) if isinstance(table, ResultTable) else table)

    def _run_occlusion_curves(self) -> None:
        methods = self._method_options.create_methods(defaults.DEFAULT_METHODS)
        ratios = self._get_occlusion_ratios(*range(0, defaults.MAX_OCCLUSION_PERCENT + 1, 10))
        test_sets = self._create_test_sets()
        self._collect_results(
            partial(evaluate_occlusion_curves, test_sets, methods, ratios),
            partial(create_report, test_sets, methods=methods),
        )

    def _run_cmc_curves(self) -> None:
        methods = self._method_options.create_methods(defaults.DEFAULT_METHODS)
        test_sets = self._create_test_sets()
        for ratio in self._get_occlusion_ratios(defaults.SEARCH_OCCLUSION_PERCENT):
            self._collect_results(
                partial(evaluate_cmc_curves, test_sets, methods, ratio), partial(create_report, test_sets)
            )

    def _run_gallery_size_sweep(self) -> None:
        methods = self._method_options.create_methods(defaults.DEFAULT_METHODS)
        gallery_sizes = self._options.per_person
        for occlusion_ratio in self._get_occlusion_ratios(0):
            self._run_sweep(
                create_gallery_size_sweep(
                    self._protocol, methods, gallery_sizes or defaults.GALLERY_SIZES, occlusion_ratio
                )
            )

    def _run_parameter_sweep(self) -> None:
        methods, name, values = self._method_options.resolve_sweep(self._method_options.create_methods(["ldmr"]))
        for occlusion_ratio in self._get_occlusion_ratios(defaults.SEARCH_OCCLUSION_PERCENT):
            self._run_sweep(create_parameter_sweep(self._protocol, methods, name, values, occlusion_ratio))

    def _run_paper_experiments(self) -> None:
        experiments = {
            name: defaults.PAPER_EXPERIMENTS[name]
            for name in self._options.tables or defaults.DEFAULT_PAPER_EXPERIMENTS
        }
        methods = {
            name: self._method_options.create_methods(experiment.default_methods or CLASSIFIERS)
            for name, experiment in experiments.items()
        }
        if any(experiment.requires_yale for experiment in experiments.values()):
            self._preparer = replace(self._preparer, framing=Framing.CROPPED)
        for name, experiment in experiments.items():
            protocol = replace(self._protocol, split_count=self._options.splits or experiment.split_count)
            with TerminalProgress() as progress:
                sweep = create_paper_sweep(name, protocol, methods[name], progress)
            self._run_sweep(sweep)

    def _run_sweep(self, sweep: Sweep) -> None:
        test_sets = [test_set for condition in sweep.conditions for test_set in condition.test_sets]
        self._collect_results(partial(run_sweep, sweep), partial(create_report, test_sets))

    def _run_graph_comparison(self) -> None:
        configs = parse_graph_configs(self._options)
        protocol = create_graph_protocol(self._options, self._protocol.gallery, configs)
        for score in self._collect_results(partial(protocol.evaluate_graphs, configs), protocol.create_report):
            if not score.is_converged:
                print_warning(f"the solver of {score.config.name} stopped before it reached its tolerance")

    def _run_open_set(self) -> None:
        methods = self._method_options.create_methods([CLASSIFIERS.default_name])
        test_sets = self._create_test_sets()
        for ratio in self._get_occlusion_ratios(0):
            self._collect_results(
                partial(evaluate_open_set_curves, test_sets[0], methods, ratio), partial(create_report, test_sets)
            )

    def _run_grid_search(self) -> None:
        methods = self._method_options.create_methods(["ldmr"])
        test_sets = self._create_test_sets()
        for method, ratio in product(methods, self._get_occlusion_ratios(defaults.SEARCH_OCCLUSION_PERCENT)):
            self._collect_results(
                partial(run_grid_search, test_sets[0], method, ratio), partial(create_report, test_sets)
            )

    def _run_occlusion_sensitivity(self) -> None:
        options = self._options
        default_names = defaults.SIDE_BY_SIDE_METHODS if options.video else [CLASSIFIERS.default_name]
        methods = self._method_options.create_methods(default_names)
        if options.video and len(methods) > MAX_COLUMN_COUNT:
            raise InputError(f"--video takes at most {MAX_COLUMN_COUNT} --methods, got {len(methods)}.")
        (test_set,) = self._create_test_sets()
        face_index = next(
            (index for index, face in enumerate(test_set.test_faces) if options.person in (None, face.person)), None
        )
        if face_index is None:
            raise InputError(f"--person must be a person who has a test face, got {options.person!r}.")
        if options.video:
            self._export_video(test_set, methods, face_index)
            if not (options.csv or options.gif or options.heat_map):
                return
        for method in methods:
            results = self._collect_results(
                partial(evaluate_occlusion_sensitivity, test_set, method, face_index),
                partial(create_report, [test_set]),
            )
            provenance = self._reports[-1].provenance
            for result in results:
                if isinstance(result, OcclusionSequence):
                    if options.gif:
                        _save_file(options.gif, render_sequence_gif(result, DEFAULT_THRESHOLD, provenance))
                elif options.heat_map:
                    _save_file(options.heat_map, encode_sensitivity_map(result, provenance))

    def _export_video(self, test_set: OccludedTestSet, methods: Sequence[MethodConfig], face_index: int) -> None:
        """Print the margins of `methods` for the test face at `face_index`, and write their side-by-side video."""
        face = test_set.test_faces[face_index]
        degradation = OccluderDegradation(test_set, face_index)
        with TerminalProgress() as progress:
            comparator = MethodComparator(test_set.split.gallery_faces)
            points = list(comparator.iter_sweep_points(methods, face, degradation, progress))
            video = SweepVideo(methods, face.person, degradation, points, seed=test_set.seed)
            content = video.encode_file(self._options.video.suffix, progress)
        table = TextTable(
            f"Normalized margin of {face.path.name} of {face.person} under {degradation.description}; "
            f"below 0 the prediction is wrong; {describe_feature_differences(methods)}".removesuffix("; "),
            [degradation.axis_label, *(method.label for method in methods)],
            [
                [
                    f"{point.level:.0%}",
                    *(f"{result.get_margin(face.person):+.2f}" for result in point.results.values()),
                ]
                for point in points
            ],
        )
        self._reports.append(Report([table], [], video.create_provenance()))
        self._print_tables(self._reports[-1])
        _save_file(self._options.video, content)


def _format_option(attribute_name: str) -> str:
    """Return the command-line spelling of an option, such as "--heat-map" for "heat_map"."""
    return "--" + attribute_name.replace("_", "-")


def _save_file(path: Path, content: bytes) -> None:
    """Write `content` to `path`, or to a numbered name if `path` exists, and print the path used."""
    _print_saved_path(create_file(path, content))


def _print_saved_path(path: Path) -> None:
    print(escape_control_characters(f"Saved {path}"))


def _print_table(table: TextTable) -> None:
    widths = table.column_widths
    lines = (
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in [table.header, *table.rows]
    )
    print(*map(escape_control_characters, [table.caption, *lines]), "", sep="\n", flush=True)
