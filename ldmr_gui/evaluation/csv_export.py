"""CSV export of results. Every row holds its settings and provenance, so rows of several runs can be concatenated."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.evaluation.cmc import CmcCurve
from ldmr_gui.evaluation.defaults import NETWORK_METHOD
from ldmr_gui.evaluation.experiment_provenance import describe_test_set
from ldmr_gui.evaluation.grid_search import GridSearchResult
from ldmr_gui.evaluation.method_features import get_method_features
from ldmr_gui.evaluation.methods import MethodConfig, create_method_provenance
from ldmr_gui.evaluation.occlusion_curves import AccuracyPoint
from ldmr_gui.evaluation.occlusion_sensitivity import OcclusionSequence
from ldmr_gui.evaluation.open_set import TABLE_FPIRS, THRESHOLDS, OpenSetResult
from ldmr_gui.evaluation.sweeps import SweepMeasurement
from ldmr_gui.evaluation.tables import ACCURACY_METRIC, ITERATIONS_METRIC, TIME_METRIC
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.utils.atomic_files import write_csv

type CsvRow = dict[str, Any]


def create_result_rows(test_set: OccludedTestSet, results: Iterable[object]) -> list[CsvRow]:
    """Return the CSV rows of `results`, with fractions converted to percent.

    `test_set` is the first split's. A result that has no tabular form, such as a sensitivity map, gives no row.
    """
    settings = describe_test_set(test_set)
    return [
        {"method": method.name, "covered": _to_percent(occlusion_ratio)}
        | metrics
        | settings
        | {"features": str(get_method_features(method))}
        | {"network": _get_network_name(method, has_confidence=isinstance(result, OpenSetResult | OcclusionSequence))}
        | create_method_provenance([method], test_set.seed).create_csv_columns()
        for result in results
        for method, occlusion_ratio, metrics in _iter_metrics(result)
    ]


def create_sweep_rows(measurements: Iterable[SweepMeasurement]) -> list[CsvRow]:
    """Return one CSV row per measurement, with its table cell, its timing and the published accuracy."""
    rows = []
    for measurement in measurements:
        sweep = measurement.sweep
        statistics = measurement.statistics
        metrics = {"milliseconds": statistics.get(TIME_METRIC), "iterations": statistics.get(ITERATIONS_METRIC)}
        rows.append(
            create_result_rows(measurement.condition.test_sets[0], [measurement.point])[0]
            | {"table": sweep.title, "row": measurement.sweep_method.name, "column": measurement.condition.name}
            | {"published": statistics[ACCURACY_METRIC].published}
            | {name: round(value.mean, 2) for name, value in metrics.items() if value}
        )
    return rows


def write_rows(path: Path, rows: Sequence[CsvRow]) -> None:
    """Write `rows` to the CSV file `path`. The header is the union of their keys, in order of first occurrence."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    write_csv(path, [columns, *([row.get(name) for name in columns] for row in rows)])


def _get_network_name(method: MethodConfig, has_confidence: bool) -> str:
    """Return the file name of the face network that a row of `method` depends on, or "" if there is none.

    If the row `has_confidence`, it also depends on the network when `method` reports the default method's confidence.
    """
    is_used = method.name in (CLASSIFIERS.default_name, NETWORK_METHOD) or (
        has_confidence and not method.create_classifier().has_open_set_confidence
    )
    return method.get_provenance().models.get("network", "") if is_used else ""


def _iter_metrics(result: object) -> Iterator[tuple[MethodConfig, float, CsvRow]]:
    """Yield the method, the occlusion ratio and the metric columns for each CSV row of `result`."""
    match result:
        case AccuracyPoint(method, occlusion_ratio):
            yield method, occlusion_ratio, _create_accuracy_columns(result)
        case OpenSetResult(method, occlusion_ratio):
            summary: CsvRow = {"accuracy": _to_percent(result.accuracy), "roc_score": result.score_name}
            summary |= {f"tpir_at_fpir_{100 * fpir:g}": _to_percent(result.compute_tpir(fpir)) for fpir in TABLE_FPIRS}
            for threshold in THRESHOLDS.tolist():
                tpir, fpir = map(_to_percent, result.compute_rates(threshold))
                rates = {"threshold": threshold, "matched": tpir, "falsely_accepted": fpir}
                yield method, occlusion_ratio, rates | summary
        case CmcCurve(method, occlusion_ratio, accuracies):
            for rank, (mean, deviation, _) in enumerate(result.to_statistics(), 1):
                split_columns = (
                    {} if deviation is None else {"deviation": round(deviation, 2), "splits": len(accuracies)}
                )
                yield method, occlusion_ratio, {"rank": rank, "accuracy": round(mean, 2)} | split_columns
        case GridSearchResult(_, method, occlusion_ratio, parameters, accuracy):
            accuracy_percent = None if accuracy is None else _to_percent(accuracy)
            yield method, occlusion_ratio, parameters._asdict() | {"accuracy": accuracy_percent}
        case OcclusionSequence(method, test_face, snapshots):
            for snapshot in snapshots:
                columns = {
                    "person": test_face.person,
                    "named": snapshot.prediction.person,
                    "confidence": _to_percent(snapshot.prediction.confidence),
                    "picture": f"{test_face.path.parent.name}/{test_face.path.name}",
                    "accuracy": _to_percent(float(snapshot.is_correct)),
                }
                yield method, snapshot.occlusion_ratio, columns


def _create_accuracy_columns(point: AccuracyPoint) -> CsvRow:
    """Return the accuracy with its standard deviation over the splits, or with its 95% interval for one split."""
    columns = {"accuracy": _to_percent(point.accuracy)}
    standard_deviation = point.to_statistic().standard_deviation
    if standard_deviation is not None:
        return columns | {"deviation": round(standard_deviation, 2), "splits": 1 + len(point.repeat_accuracies)}
    lower_bound, upper_bound = point.interval
    return columns | {"low_95": _to_percent(lower_bound), "high_95": _to_percent(upper_bound)}


def _to_percent(fraction: float) -> float:
    return round(100 * fraction, 2)
