"""Batched prediction with progress reports."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.progress import Progress

type BatchPredictor[ResultT] = Callable[[Sequence[Face]], list[ResultT]]

TARGET_BATCH_SECONDS = 1.0  # bounds the latency of cancellation
MAX_BATCH_SIZE = 80
MIN_BATCH_SIZE = 4


class BatchRunner:
    """Runs predictions in batches of about `TARGET_BATCH_SECONDS`, and reports the overall progress.

    `probe_counts` maps each method's name to its total number of probes. Methods differ a hundredfold in cost, so each
    is timed separately. The reports count probes and estimate no remaining time: a probe's cost also varies severalfold
    with the occlusion ratio, the parameters and the gallery size, so the completed batches do not predict the rest.
    """

    def __init__(self, progress: Progress, probe_counts: Mapping[str, int]) -> None:
        self._progress = progress
        self._probe_counts = dict(probe_counts)
        self._completed_counts: Counter[str] = Counter()
        self._timed_counts: Counter[str] = Counter()
        self._elapsed_seconds: dict[str, float] = defaultdict(float)

    def get_seconds_per_probe(self, method_name: str) -> float:
        """Return the mean measured time per probe, or 0 before the first batch."""
        return self._elapsed_seconds[method_name] / max(self._timed_counts[method_name], 1)

    def measure_speed[ResultT](
        self, method_name: str, predict_batch: BatchPredictor[ResultT], faces: Iterable[Face]
    ) -> None:
        """Time one small batch of `faces` for `get_seconds_per_probe`. It does not count as progress."""
        self._run_timed_batch(method_name, predict_batch, list(islice(faces, MIN_BATCH_SIZE)))

    def run_batches[ResultT](
        self, method_name: str, predict_batch: BatchPredictor[ResultT], faces: Iterable[Face], message: str
    ) -> Iterator[ResultT]:
        """Yield the result of `predict_batch` for each face, and report `message` before each batch."""
        remaining_faces = iter(faces)
        while batch := list(islice(remaining_faces, self._compute_batch_size(method_name))):
            self._progress.report_step(self._completed_counts.total(), sum(self._probe_counts.values()), message)
            results = self._run_timed_batch(method_name, predict_batch, batch)
            self._completed_counts[method_name] += len(batch)
            start_time = time.monotonic()
            yield from results
            # Results compute their residuals lazily, so the consumer's time counts too.
            self._elapsed_seconds[method_name] += time.monotonic() - start_time

    def mark_completed(self, method_name: str, completed_count: int | None = None) -> None:
        """Set the method's number of completed probes, including skipped ones. None means all of its probes."""
        self._completed_counts[method_name] = (
            self._probe_counts[method_name] if completed_count is None else completed_count
        )

    def _compute_batch_size(self, method_name: str) -> int:
        seconds_per_probe = self.get_seconds_per_probe(method_name)
        if not seconds_per_probe:
            return MIN_BATCH_SIZE
        return int(min(max(TARGET_BATCH_SECONDS / seconds_per_probe, MIN_BATCH_SIZE), MAX_BATCH_SIZE))

    def _run_timed_batch[ResultT](
        self, method_name: str, predict_batch: BatchPredictor[ResultT], faces: list[Face]
    ) -> list[ResultT]:
        start_time = time.monotonic()
        results = predict_batch(faces)
        self._elapsed_seconds[method_name] += time.monotonic() - start_time
        self._timed_counts[method_name] += len(faces)
        return results
