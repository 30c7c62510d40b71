"""The relative margin: a score that every method has, and that is comparable between probes."""

import numpy as np

from ldmr_gui.classifiers.result import Result


def compute_relative_margin(result: Result, person: str) -> float:
    """Return the decision score of `person` minus the best other score, divided by the larger magnitude.

    For the winner among non-negative residuals, this is 1 - lowest / second lowest. It is clipped to [-1, 1], which
    scores of opposite signs would exceed, and is -1 or 1 if either score is infinite. `result` needs two people.
    """
    person_index = result.people.index(person)
    costs = -result.decision_scores
    person_cost = costs[person_index]
    best_other_cost = np.delete(costs, person_index).min()
    if np.isinf(person_cost) or np.isinf(best_other_cost):
        return -1.0 if np.isinf(person_cost) else 1.0
    return float(np.clip((best_other_cost - person_cost) / max(abs(person_cost), abs(best_other_cost), 1e-20), -1, 1))
