"""Tracking of a solver's residuals and progress."""

from math import log
from typing import NamedTuple

from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.progress import Progress


class ConstraintResiduals(NamedTuple):
    """The violation of each constraint in one iteration, relative to the Frobenius norms of X and of Z."""

    data: float  # X = XZ + E
    split: float  # Z = J


class ConvergenceReport(NamedTuple):
    """The residuals of each iteration, and whether the solver reached `tolerance`."""

    history: tuple[ConstraintResiduals, ...] = ()
    tolerance: float = 0
    converged: bool = True


class LowRankIterate(NamedTuple):
    """A low-rank solver's variables after one iteration. Z is `basis @ coefficients`."""

    basis: FloatArray  # (node_count, rank)
    coefficients: FloatArray  # (rank, node_count)
    error: FloatArray  # E, (feature_count, node_count)


class ConvergenceMonitor:
    """Reports each iteration to `progress`, as a step and as a partial `ConvergenceReport`."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.convergence = ConvergenceReport()
        self.last_iterate: LowRankIterate | None = None
        self._progress_percent = 0

    def record_iterate(self, iterate: LowRankIterate) -> None:
        """Keep a reference to `iterate`, whose residuals the next `check_convergence` call receives."""
        self.last_iterate = iterate

    def check_convergence(self, residuals: ConstraintResiduals, tolerance: float) -> bool:
        """Record and report one iteration, and return whether both `residuals` are at most `tolerance`."""
        max_residual = max(residuals)
        self.convergence = ConvergenceReport(
            (*self.convergence.history, residuals), tolerance, max_residual <= tolerance
        )
        # The residuals decay about geometrically from 1, so their logarithm is about linear in time.
        percent = round(100 * log(max(max_residual, tolerance)) / log(tolerance))
        self._progress_percent = max(self._progress_percent, percent)
        self.progress.report_partial_result(self.convergence)
        self.progress.report_step(self._progress_percent, 100, f"Solving, iteration {len(self.convergence.history)}")
        return self.convergence.converged

    def mark_not_converged(self) -> None:
        self.convergence = self.convergence._replace(converged=False)
