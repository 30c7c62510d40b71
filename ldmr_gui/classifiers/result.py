"""The result types that all classifiers return."""

# ruff: noqa: RUF009 (it mistakes an imported descriptor for a shared default value)

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from enum import Enum, StrEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ldmr_gui.utils.array_types import FloatArray, IndexArray
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.lazy import LazyAttribute, is_attribute_computed

DEFAULT_THRESHOLD = 0.95


def format_confidence(confidence: float) -> str:
    """Format `confidence` as a percentage, rounded down so that it never appears to reach a threshold or 100%."""
    if confidence > 0.99:
        return f"{min(int(confidence * 1000 + 1e-6), 999) / 10:g}%"
    return f"{int(confidence * 100 + 1e-6)}%"


class Verdict(Enum):
    """The category of a confidence relative to the match threshold."""

    MATCH = "match"
    PROBABLE = "probable"
    NO_MATCH = "no match"

    @classmethod
    def from_confidence(cls, confidence: float, threshold: float = DEFAULT_THRESHOLD) -> Verdict:
        if confidence >= threshold:
            return cls.MATCH
        # PROBABLE extends down to three times the impostor acceptance rate of `threshold`.
        return cls.PROBABLE if confidence >= max(1 - 3 * (1 - threshold), threshold / 2) else cls.NO_MATCH


class DecisionSource(StrEnum):
    """Which score chose the winner."""

    RESIDUAL = "residual"
    NETWORK = "network"
    FUSION = "fusion"


class Prediction(NamedTuple):
    """The best candidate and its confidence in [0, 1]. Both are plain values, so reading them computes nothing."""

    person: str
    confidence: float

    def get_confidence(self, person: str) -> float:
        """Return `confidence` if `person` is the predicted person, and otherwise 0."""
        return self.confidence if person == self.person else 0.0


class _ComponentTable:
    """Every person's component, in a picklable form. Components that are all zero share one array."""

    def __init__(self, compute_component: Callable[[int], FloatArray], person_count: int) -> None:
        components = enumerate(map(compute_component, range(person_count)))
        self._nonzero_components = {index: component for index, component in components if component.any()}
        self._zero_component = np.zeros_like(compute_component(0))

    def __call__(self, person_index: int) -> FloatArray:
        return self._nonzero_components.get(person_index, self._zero_component).copy()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """The identification of one probe, with the data that explains it.

    Images are float arrays of shape (height, width) in [0, 1]. Per-person arrays are in the order of `people`.

    Selecting the winner requires no image, no confidence and not every residual, so these are computed on first
    access. Pickling computes them all, and stores no reference to the classifier or the gallery.
    """

    people: tuple[str, ...]
    best_index: int
    confidence: LazyAttribute[float] = LazyAttribute()
    """In [0, 1]: at least this fraction of impostors is expected to fit the gallery less well."""
    probe: FloatArray
    reconstruction: LazyAttribute[FloatArray] = LazyAttribute()
    coefficients: FloatArray
    """One per gallery image, in the order given to `fit`. Empty for a method that has none."""
    compute_residuals: Callable[[], FloatArray]
    compute_component: Callable[[int], FloatArray]
    compute_component_sizes: Callable[[], FloatArray]
    weights: FloatArray | None = None
    """LDMR's class weights, with shape (person_count,). Unscored people have 0."""
    history: FloatArray | None = None
    """Shape (iteration_count, 2): the relative constraint violation and the relative step."""
    converged: bool = True
    covered: LazyAttribute[FloatArray | None] = LazyAttribute(None)
    """The estimated occlusion of each pixel of `probe`, in [0, 1]."""
    contributions: FloatArray | None = None
    """Shape (2, person_count): the scores of LDMR and of the face network. None without a network."""
    decided_by: DecisionSource = DecisionSource.RESIDUAL
    """The winner has the lowest residual, the highest network score, or the highest sum of `contributions`."""
    closed_set_confidence: LazyAttribute[float] = LazyAttribute(0.0)
    """In [0, 1]: the classifier's own confidence in its winner. It does not account for impostors."""
    untied_confidence: LazyAttribute[float] = LazyAttribute(0.0)
    """`confidence` without its discount for a close runner-up. 0 for a method without an open-set confidence."""

    # `__post_init__` assigns these two, which are not fields.
    residuals = LazyAttribute[FloatArray]()
    """The lowest wins, unless there are `contributions`. Infinite for people who are not on the shortlist."""
    component_sizes = LazyAttribute[FloatArray]()
    """The L2 norm of each person's component of the reconstruction."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "residuals", self.compute_residuals)
        object.__setattr__(self, "component_sizes", self.compute_component_sizes)

    def __getstate__(self) -> dict[str, Any]:
        """Return the constructor's arguments, with each function replaced by one that returns stored arrays."""
        state = {result_field.name: getattr(self, result_field.name) for result_field in fields(self)}
        return state | {
            "compute_residuals": partial(np.asarray, self.residuals),
            "compute_component": _ComponentTable(self.compute_component, len(self.people)),
            "compute_component_sizes": partial(np.asarray, self.component_sizes),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Result.__init__(self, **state)

    def defer_confidence(self, get_default_prediction: Callable[[], Prediction]) -> Result:
        """Return a copy whose confidence is computed lazily by `get_default_prediction`.

        This serves classifiers without an open-set confidence. The confidence is 0 if the predicted people differ.
        """

        return replace(self, confidence=lambda: get_default_prediction().get_confidence(self.person))

    @property
    def guess(self) -> Prediction:
        """The best candidate and its confidence."""
        return Prediction(self.person, self.confidence)

    def __repr__(self) -> str:
        # Computing the confidence may fit the default classifier.
        confidence = f"{self.confidence:.4f}" if is_attribute_computed(self, "confidence") else "<not computed>"
        return f"Result(person={self.person!r}, confidence={confidence})"

    @property
    def person(self) -> str:
        """The best candidate, even when `match` is false."""
        return self.people[self.best_index]

    @property
    def match(self) -> bool:
        """Whether the confidence reaches `DEFAULT_THRESHOLD`."""
        return Verdict.from_confidence(self.confidence) is Verdict.MATCH

    @property
    def error(self) -> FloatArray:
        """The error image, `probe - reconstruction`."""
        return self.probe - self.reconstruction

    @property
    def decision_scores(self) -> FloatArray:
        """For each person, the score that `decided_by` names, with the sign for which the highest wins."""
        if self.contributions is None:
            return -self.residuals
        return self.contributions[1] if self.decided_by is DecisionSource.NETWORK else self.contributions.sum(0)

    @property
    def ranked_indices(self) -> IndexArray:
        """Indices of the scored people, best first."""
        order = np.argsort(-self.decision_scores, kind="stable")
        return np.r_[self.best_index, order[(order != self.best_index) & np.isfinite(self.residuals[order])]]

    @property
    def ranking(self) -> list[str]:
        """Names of the scored people, best first."""
        return [self.people[index] for index in self.ranked_indices]

    def component(self, person: str) -> FloatArray:
        """Return the contribution of the images of `person` to the reconstruction, with the shape of `probe`."""
        if person not in self.people:
            raise InputError(f"person must be one of the {len(self.people):,} labels in `people`, got {person!r}.")
        return self.compute_component(self.people.index(person))
