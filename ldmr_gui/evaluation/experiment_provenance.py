"""The provenance of methods and of experiments' results."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.sweeps import SweepMeasurement
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.utils.provenance import Provenance, strip_directory


def list_methods(results: Iterable[object]) -> list[MethodConfig]:
    """Return the distinct configurations that produced `results`, in order of first occurrence."""
    sources = (result.point if isinstance(result, SweepMeasurement) else result for result in results)
    return list(dict.fromkeys(filter(None, (getattr(source, "method", None) for source in sources))))


def describe_test_set(test_set: OccludedTestSet) -> dict[str, Any]:
    """Return the settings of `test_set` by CSV column. A file or directory is given by its name, without its path."""
    split = test_set.split
    first_path, last_path = split.gallery_faces[0].path, split.gallery_faces[-1].path
    gallery_path = next((parent for parent in first_path.parents if parent in last_path.parents), first_path.parent)
    return {
        "occluder": " ".join(filter(None, [test_set.occluder.name, Path(test_set.occluder.source_path).name])),
        "test_faces": len(test_set.test_faces),
        "tests_from": strip_directory(split.test_source),
        "gallery": gallery_path.absolute().name,
        "gallery_faces": len(split.gallery_faces),
        "people": len(split.people),
    }


def create_experiment_provenance(test_sets: Sequence[OccludedTestSet], results: Sequence[object]) -> Provenance:
    """Return the provenance of `results`. A parameter or a setting that the experiment varied has a list of values."""
    methods = list_methods(results)
    values_by_method = defaultdict(list)
    for method in methods:
        values_by_method[method.name].append(method.get_parameter_values())
    settings = _merge_values(map(describe_test_set, test_sets))
    sources = (result.point if isinstance(result, SweepMeasurement) else result for result in results)
    ratios = sorted({ratio for source in sources if (ratio := getattr(source, "occlusion_ratio", None)) is not None})
    return replace(
        methods[0].get_provenance() if methods else Provenance(),
        seed=test_sets[0].seed,
        parameters={name: _merge_values(values) for name, values in values_by_method.items()},
        settings=settings | {"splits": len({test_set.seed for test_set in test_sets}), "occlusion_ratios": ratios},
    )


def _merge_values(records: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Return the value of each key, or the list of its distinct values if `records` disagree."""
    values_by_key: defaultdict[str, list[Any]] = defaultdict(list)
    for record in records:
        for key, value in record.items():
            if value not in values_by_key[key]:
                values_by_key[key].append(value)
    return {key: values if len(values) > 1 else values[0] for key, values in values_by_key.items()}
