"""The exportable form of an experiment's results, which the window, the command and the API share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from ldmr_gui.classifiers.result import format_confidence
from ldmr_gui.evaluation.cmc import CmcCurve, create_cmc_table
from ldmr_gui.evaluation.csv_export import CsvRow, create_result_rows, create_sweep_rows, write_rows
from ldmr_gui.evaluation.defaults import FIGURE_SUFFIXES, TABLE_SUFFIXES
from ldmr_gui.evaluation.experiment_provenance import create_experiment_provenance, list_methods
from ldmr_gui.evaluation.grid_search import GridSearchResult, create_grid_table, find_best_result
from ldmr_gui.evaluation.method_features import describe_feature_differences
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.occlusion_curves import AccuracyPoint, create_curves_table
from ldmr_gui.evaluation.occlusion_sensitivity import OcclusionSequence
from ldmr_gui.evaluation.open_set import OpenSetResult, create_open_set_tables, describe_scores
from ldmr_gui.evaluation.sweeps import SweepMeasurement
from ldmr_gui.evaluation.table_formats import format_latex, format_markdown
from ldmr_gui.evaluation.tables import ACCURACY_METRIC, ResultTable, TextTable
from ldmr_gui.evaluation.test_set import OccludedTestSet, summarize_test_sets
from ldmr_gui.utils.atomic_files import create_file, replace_file
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.provenance import Provenance
from ldmr_gui.utils.validation import to_path


@dataclass(frozen=True)
class Report:
    """The tables, the CSV rows and the provenance of an experiment."""

    tables: Sequence[ResultTable | TextTable] = field(repr=False)
    csv_rows: Sequence[CsvRow] = field(repr=False)
    provenance: Provenance

    def to_latex(self) -> str:
        """Return the tables as LaTeX, for a document that loads booktabs."""
        return format_latex([table.to_text_table() for table in self.tables], self.provenance)

    def to_markdown(self) -> str:
        """Return the tables as Markdown."""
        return format_markdown([table.to_text_table() for table in self.tables], self.provenance)

    _repr_markdown_ = to_markdown  # Jupyter displays it

    def write_file(self, path: Path | str) -> Path:
        """Write the rows (.csv), the tables (.tex, .md) or the figure (.pdf, .svg, .png). Return the path used.

        Rows and tables replace an existing file. A figure gets a numbered name instead.
        """
        path = to_path("path", path)
        suffix = path.suffix.lower()
        if suffix == ".csv":
            write_rows(path, self.csv_rows)
        elif suffix in TABLE_SUFFIXES:
            replace_file(path, (self.to_latex() if suffix == ".tex" else self.to_markdown()).encode())
        elif suffix in FIGURE_SUFFIXES:
            return create_file(path, self._render_figure(suffix))
        else:
            suffixes = ", ".join([".csv", *TABLE_SUFFIXES, *FIGURE_SUFFIXES])
            raise InputError(f"path must end in one of {suffixes}, got {str(path)!r}.")
        return path

    def _render_figure(self, suffix: str) -> bytes:
        from ldmr_gui.evaluation.figures import render_figure  # matplotlib is slow to import

        tables = [table for table in self.tables if isinstance(table, ResultTable) and table.has_figure]
        if not tables:
            raise InputError(f"This experiment has no figure, so path cannot end in {suffix}.")
        return render_figure(tables, suffix, self.provenance)


def create_report(
    test_sets: Sequence[OccludedTestSet], results: Sequence[object], methods: Sequence[MethodConfig] = ()
) -> Report:
    """Return the report of the `results` of any classifier experiment. They may be incomplete.

    `test_sets` has one test set per split. `methods` orders the rows of the accuracy curves.
    """
    note = describe_comparison(results)
    provenance = create_experiment_provenance(test_sets, results)
    if note:
        provenance = replace(provenance, settings={**provenance.settings, "note": note})
    rows = create_sweep_rows(_filter_results(results, SweepMeasurement))
    rows += create_result_rows(test_sets[0], results)
    tables = [
        replace(table, note=note) if isinstance(table, ResultTable) else table
        for table in _iter_tables(test_sets, results, methods)
    ]
    return Report(tables, rows, provenance)


def merge_reports(reports: Sequence[Report]) -> Report:
    """Concatenate `reports`, which share a version, a seed and models. Each CSV row keeps its own parameters."""
    provenance = reports[0].provenance
    if len(reports) > 1:
        parameters = {name: values for report in reports for name, values in report.provenance.parameters.items()}
        parts = [{**report.provenance.settings, "parameters": report.provenance.parameters} for report in reports]
        provenance = replace(provenance, parameters=parameters, settings={"parts": parts})
    tables = [table for report in reports for table in report.tables]
    return Report(tables, [row for report in reports for row in report.csv_rows], provenance)


def describe_comparison(results: Sequence[object]) -> str:
    """Return the clauses that say how the scores and inputs of the methods in `results` differ, if they do."""
    open_set_results = _filter_results(results, OpenSetResult)
    clauses = describe_scores(open_set_results), describe_feature_differences(list_methods(results))
    return "; ".join(filter(None, clauses))


def _filter_results[ResultT](results: Iterable[object], result_type: type[ResultT]) -> list[ResultT]:
    return [result for result in results if isinstance(result, result_type)]


def _iter_tables(
    test_sets: Sequence[OccludedTestSet], results: Sequence[object], methods: Sequence[MethodConfig]
) -> Iterator[ResultTable | TextTable]:
    get_ratio = attrgetter("occlusion_ratio")
    if points := _filter_results(results, AccuracyPoint):
        yield create_curves_table(test_sets, methods or list_methods(points), points)
    measurements = _filter_results(results, SweepMeasurement)
    for sweep in dict.fromkeys(measurement.sweep for measurement in measurements):
        yield from sweep.create_tables(measurements)
    for _, curves in groupby(_filter_results(results, CmcCurve), get_ratio):
        yield create_cmc_table(test_sets, list(curves))
    for _, open_set_results in groupby(_filter_results(results, OpenSetResult), get_ratio):
        yield from create_open_set_tables(test_sets[0], list(open_set_results))
    if cells := _filter_results(results, GridSearchResult):
        yield from (create_grid_table(cells, stage) for stage in (1, 2) if any(cell.stage == stage for cell in cells))
        yield _create_best_cell_table(test_sets[0], cells)
    for sequence in _filter_results(results, OcclusionSequence):
        yield _create_sequence_table(test_sets[0], sequence)


def _create_best_cell_table(test_set: OccludedTestSet, cells: Sequence[GridSearchResult]) -> TextTable:
    rows = [
        [
            name,
            *(f"{value:g}" for value in cell.parameters),
            "-" if cell.accuracy is None else f"{100 * cell.accuracy:.1f}",
        ]
        for name, cell in [("Start", cells[0]), ("Best", find_best_result(cells))]
    ]
    caption = f"A dash marks a model with no minimum, or one that was not run; {summarize_test_sets([test_set])}"
    return TextTable(caption, ["", "alpha", "beta", "delta", ACCURACY_METRIC], rows)


def _create_sequence_table(test_set: OccludedTestSet, sequence: OcclusionSequence) -> TextTable:
    face = sequence.test_face
    rows = [
        [
            f"{snapshot.occlusion_ratio:.0%}",
            snapshot.prediction.person,
            "yes" if snapshot.is_correct else "no",
            format_confidence(snapshot.prediction.confidence),
        ]
        for snapshot in sequence.snapshots
    ]
    caption = f"{sequence.method.label} on {face.path.name} of {face.person} under {test_set.occluder_description}"
    return TextTable(caption, ["Occlusion ratio", "Best candidate", "Correct", "Confidence"], rows)
