"""Configurations of the identification methods that an experiment compares."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from ldmr_gui.classifiers.base import BaseClassifier
from ldmr_gui.classifiers.presentation import format_method_label
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.classifiers.result import Result
from ldmr_gui.evaluation.defaults import NETWORK_METHOD, STANDALONE_METHOD
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.imaging.face import Face
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.utils.parameters import get_parameter_specs, get_parameter_values
from ldmr_gui.utils.provenance import Provenance


class FaceIdentifier(Protocol):
    """A method that has been fitted to a gallery."""

    def identify_many(self, faces: Sequence[Face]) -> list[Result]: ...


@dataclass(frozen=True, eq=False)
class MethodConfig:
    """The registry name of a classifier, with its parameter overrides and its face models."""

    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    models: Models | None = field(default=None, repr=False)
    """None means the user's selection, as returned by `Models.load`."""
    stored_provenance: Provenance | None = field(default=None, repr=False, kw_only=True)
    """For a result from a saved demo: the version and the models that computed it, which may differ from `models`."""

    @property
    def label(self) -> str:
        return format_method_label(self.name, self.get_provenance().models.get("network_label", ""))

    def get_provenance(self) -> Provenance:
        """Return the version and the models of this method's results."""
        return self.stored_provenance or Provenance(models=(self.models or Models.load()).get_identifiers())

    def get_parameter_values(self) -> dict[str, Any]:
        """Return the value of every parameter, including the defaults."""
        return get_parameter_values(self.create_classifier())

    def create_classifier(self) -> BaseClassifier:
        return CLASSIFIERS.create(self.name, **self.parameters)

    def has_parameter(self, name: str) -> bool:
        return name in get_parameter_specs(self.create_classifier())

    def replace_parameters(self, **parameters: Any) -> Self:
        """Return a copy in which `parameters` override the current ones."""
        return replace(self, parameters={**self.parameters, **parameters})

    def create_recognizer(self, entries: Sequence[Face]) -> Recogniser:
        """Return a new recognizer for the gallery faces `entries`."""
        return Recogniser(entries, self.create_classifier(), self.models)

    def fit_identifier(self, entries: Sequence[Face]) -> FaceIdentifier:
        """Fit the method to the gallery faces `entries`. A subclass may return something other than a recognizer."""
        return self.create_recognizer(entries)


def create_method_provenance(methods: Sequence[MethodConfig], seed: int | None = None, **settings: Any) -> Provenance:
    """Return the provenance of a result of `methods`, which share their models."""
    parameters = {method.name: method.get_parameter_values() for method in methods}
    provenance = methods[0].get_provenance() if methods else Provenance()
    return replace(provenance, seed=seed, parameters=parameters, settings=settings)


def predict_people(identifier: FaceIdentifier, faces: Sequence[Face]) -> list[str]:
    """Return the predicted person for each face, equal to the `person` of each `identify_many` result.

    This is faster for a recognizer, which skips LDMR where the network alone decides the prediction.
    """
    if isinstance(identifier, Recogniser):
        return identifier.classifier.predict_people(faces)
    return [result.person for result in identifier.identify_many(faces)]


def filter_available_methods(names: Iterable[str], models: Models) -> list[str]:
    """Return `names` without the methods that `models` makes unavailable or redundant. Use it for default lists.

    Without a network, the network method cannot run, and the standalone method equals the default one.
    """
    return [name for name in names if name not in (NETWORK_METHOD, STANDALONE_METHOD) or models.network]
