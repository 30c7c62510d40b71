"""A record of Z at the iterations of a low-rank solver, in bounded memory."""

from typing import NamedTuple

import numpy as np

from ldmr_gui.graphs.convergence import ConvergenceMonitor, LowRankIterate
from ldmr_gui.utils.array_types import FloatArray, IndexArray
from ldmr_gui.utils.progress import Progress

MAX_TRACE_FACES = 300
MAX_TRACE_FRAMES = 48


class SolverTrace(NamedTuple):
    """The submatrix of Z for some of a graph's faces, at some of its iterations. The last frame is the solution."""

    face_indices: IndexArray
    """The face of each row and column, with shape (face_count,)."""
    iterations: list[int]
    """The number of completed iterations at each frame. Empty for a graph that is not low-rank."""
    frames: FloatArray
    """Of shape (len(iterations), face_count, face_count). Column j holds the coefficients that represent face j."""


class TraceRecorder(ConvergenceMonitor):
    """Records the rows and columns `nodes` of Z, starting with Z = 0.

    Whenever there are `MAX_TRACE_FRAMES` frames, every second one is dropped and the recording interval is doubled.
    """

    def __init__(self, progress: Progress, nodes: IndexArray) -> None:
        super().__init__(progress)
        self._nodes = nodes
        self._interval = 1
        self._frame_by_iteration: dict[int, FloatArray] = {0: np.zeros((len(nodes), len(nodes)), np.float32)}

    def record_iterate(self, iterate: LowRankIterate) -> None:
        super().record_iterate(iterate)
        iteration = len(self.convergence.history) + 1
        if iteration % self._interval == 0:
            self._frame_by_iteration[iteration] = self._extract_frame(iterate)
        if len(self._frame_by_iteration) == MAX_TRACE_FRAMES:
            self._interval *= 2
            self._frame_by_iteration = dict(list(self._frame_by_iteration.items())[::2])

    def create_trace(self, face_indices: IndexArray) -> SolverTrace:
        """Return the recorded frames and the last iterate. `face_indices` has the face of each recorded node."""
        if not self.last_iterate:
            return SolverTrace(face_indices, [], np.zeros((0, len(face_indices), len(face_indices)), np.float32))
        frames = self._frame_by_iteration | {len(self.convergence.history): self._extract_frame(self.last_iterate)}
        return SolverTrace(face_indices, list(frames), np.array(list(frames.values()), np.float32))

    def _extract_frame(self, iterate: LowRankIterate) -> FloatArray:
        return iterate.basis[self._nodes] @ iterate.coefficients[:, self._nodes]


def compute_block_fractions(matrices: FloatArray, class_indices: IndexArray) -> FloatArray:
    """Return the fraction of each matrix's off-diagonal sum of squares that joins two faces of the same class.

    `matrices` has shape (matrix_count, face_count, face_count), and `class_indices` has shape (face_count,). Faces with
    a negative class index are excluded. The result has shape (matrix_count,), with NaN where that sum is 0.
    """
    is_known = class_indices >= 0
    is_pair = is_known[:, None] & is_known & ~np.eye(len(class_indices), dtype=bool)
    masks = np.array([is_pair & (class_indices[:, None] == class_indices), is_pair], np.float32)
    block_sums, total_sums = masks.reshape(2, -1) @ np.square(matrices).reshape(len(matrices), is_pair.size).T
    return block_sums / np.where(total_sums > 0, total_sums, np.nan)
