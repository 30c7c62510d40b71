"""Over-relaxed ADMM for  min ‖y − Ax‖₁ + g(x),  with any penalty g that has a proximal operator."""

from collections.abc import Callable

import numpy as np

from ldmr_gui.numerics.linalg import solve_ridge
from ldmr_gui.numerics.proximal import soft_threshold
from ldmr_gui.utils.array_types import BoolArray, FloatArray

_RELAXATION = 1.7
_CONVERGENCE_CHECK_INTERVAL = 5
_PIXEL_COUPLING = 8  # times √pixel_count; sets the threshold to 1/8 of a typical pixel of a unit-norm probe
_COEFFICIENT_COUPLING = 0.02  # relative to the pixel coupling


class L1Regression:
    """A solver for one dictionary A and one penalty g.

    `atoms` has shape (atom_count, pixel_count) and rows of approximately unit norm, and `gram` is `atoms @ atoms.T`.
    `proximal_operator(x, step)` is the proximal operator of step × g.
    """

    def __init__(
        self, atoms: FloatArray, gram: FloatArray, proximal_operator: Callable[[FloatArray, float], FloatArray]
    ) -> None:
        self._atoms = atoms
        self._proximal_operator = proximal_operator
        self._inverse = solve_ridge(gram, _COEFFICIENT_COUPLING, np.eye(len(gram))).astype(atoms.dtype)
        self._threshold = 1 / (_PIXEL_COUPLING * atoms.shape[1] ** 0.5)

    def solve_probes(
        self, probes: FloatArray, tolerance: float, max_iterations: int = 1000
    ) -> tuple[FloatArray, BoolArray]:
        """Return the coefficients (probe_count, atom_count) and a convergence flag for each probe.

        `probes` has shape (probe_count, pixel_count). A probe has converged when both constraints, y = Ax + e and
        x = its penalized copy, hold within `tolerance`.
        """
        probe_count = len(probes)
        coefficients = np.zeros((probe_count, len(self._atoms)), probes.dtype)
        converged = np.zeros(probe_count, bool)
        active_rows = np.arange(probe_count)
        # Each state is a split variable plus its multiplier.
        error_state = np.zeros_like(probes)
        penalized_state = np.zeros_like(coefficients)
        error = np.zeros_like(probes)
        penalized_x = np.zeros_like(coefficients)
        x = np.zeros_like(coefficients)
        residual = probes.copy()
        for iteration in range(1, max_iterations + 1):
            # Solving for the increment of x prevents rounding errors from accumulating in single precision.
            penalized_term = _COEFFICIENT_COUPLING * (2 * penalized_x - penalized_state - x)
            right_hand_side = (residual - 2 * error + error_state) @ self._atoms.T + penalized_term
            step = right_hand_side @ self._inverse
            x += step
            residual -= step @ self._atoms
            error_gap = residual - error
            penalized_gap = x - penalized_x
            error_state += _RELAXATION * error_gap
            penalized_state += _RELAXATION * penalized_gap
            error = soft_threshold(error_state, self._threshold)
            penalized_x = self._proximal_operator(penalized_state, self._threshold / _COEFFICIENT_COUPLING)
            if iteration % _CONVERGENCE_CHECK_INTERVAL == 0:
                squared_gaps = np.vecdot(error_gap, error_gap)
                squared_gaps += _COEFFICIENT_COUPLING * np.vecdot(penalized_gap, penalized_gap)
                is_active = squared_gaps > tolerance**2
                coefficients[active_rows] = penalized_x
                converged[active_rows] = ~is_active
                if not is_active.any():
                    break
                active_rows, x, residual, error, penalized_x, error_state, penalized_state = (
                    array[is_active]
                    for array in (active_rows, x, residual, error, penalized_x, error_state, penalized_state)
                )
        return coefficients, converged
