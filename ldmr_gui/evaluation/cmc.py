"""The cumulative match characteristic (CMC): how often the correct person is among the first k candidates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.occlusion_curves import ExperimentMessage
from ldmr_gui.evaluation.runner import BatchRunner
from ldmr_gui.evaluation.tables import ResultSeries, ResultTable, Statistic
from ldmr_gui.evaluation.test_set import OccludedFaceCache, OccludedTestSet, summarize_test_sets
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

MAX_RANK = 10
CMC_METRIC = "Rank-k accuracy (%)"


@dataclass(frozen=True, eq=False)
class CmcCurve:
    """The CMC of one method. `accuracies` has shape (split_count, rank_count), with values in [0, 1]."""

    method: MethodConfig
    occlusion_ratio: float
    accuracies: FloatArray

    def to_statistics(self) -> list[Statistic]:
        """Return the accuracy in percent at each rank, starting at 1."""
        return [Statistic.from_samples(samples) for samples in 100 * self.accuracies.T]


def evaluate_cmc_curves(
    test_sets: Sequence[OccludedTestSet],
    methods: Sequence[MethodConfig],
    occlusion_ratio: float,
    progress: Progress = NULL_PROGRESS,
) -> Iterator[CmcCurve | ExperimentMessage]:
    """Yield the curve of each of `methods` over `test_sets`, one per split, or a message if the method fails.

    A person whom the method does not score, because of a shortlist, is missed at every rank.
    """
    ranks = np.arange(1, min(MAX_RANK, len(test_sets[0].split.people)) + 1)
    probe_count = sum(len(test_set.test_faces) for test_set in test_sets)
    runner = BatchRunner(progress, {method.name: probe_count for method in methods})
    face_cache = OccludedFaceCache()

    def compute_accuracies(method: MethodConfig, test_set: OccludedTestSet) -> FloatArray:
        progress.report_step(0, 0, f"Preparing {method.label}")
        identifier = method.fit_identifier(test_set.split.gallery_faces)
        faces = face_cache.iter_faces(test_set, occlusion_ratio)
        results = runner.run_batches(method.name, identifier.identify_many, faces, f"Ranking with {method.label}")
        rankings = (result.ranking for result in results)
        true_ranks = [
            ranking.index(face.person) + 1 if face.person in ranking else np.inf
            for face, ranking in zip(test_set.test_faces, rankings, strict=True)
        ]
        return np.mean(np.array(true_ranks)[:, None] <= ranks, axis=0)

    for method in methods:
        try:
            accuracies = [compute_accuracies(method, test_set) for test_set in test_sets]
            yield CmcCurve(method, occlusion_ratio, np.array(accuracies))
        except InputError as error:
            runner.mark_completed(method.name)
            yield ExperimentMessage.from_failure(method, error)


def create_cmc_table(test_sets: Sequence[OccludedTestSet], curves: Sequence[CmcCurve]) -> ResultTable:
    """Return `curves`, which share one occlusion ratio, with a row per method and a column per rank."""
    ranks = range(1, curves[0].accuracies.shape[1] + 1)
    return ResultTable(
        f"CMC, {test_sets[0].format_occlusion(curves[0].occlusion_ratio)}",
        "Rank",
        CMC_METRIC,
        [str(rank) for rank in ranks],
        [ResultSeries(curve.method.name, curve.method.label, curve.to_statistics()) for curve in curves],
        summarize_test_sets(test_sets),
        ranks,
    )
