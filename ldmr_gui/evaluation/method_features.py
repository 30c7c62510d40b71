"""What each method of a comparison receives, so that a table can state where that differs."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.evaluation.defaults import NETWORK_METHOD, STANDALONE_METHOD
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.utils.parameters import get_parameter_values


class MethodFeatures(NamedTuple):
    """The kind of a method's features, with their (height, width) if they are pixels."""

    kind: str
    shape: tuple[int, int] | None = None

    def __str__(self) -> str:
        return f"{self.shape[0]} × {self.shape[1]} {self.kind}" if self.shape else self.kind


def get_method_features(method: MethodConfig) -> MethodFeatures:
    """Return the features that `method` classifies."""
    models = method.get_provenance().models
    embeddings = f"{models.get('network_label', 'network')} embeddings"
    if method.name == NETWORK_METHOD:
        return MethodFeatures(embeddings)
    if method.name == CLASSIFIERS.default_name and "network" in models:
        return MethodFeatures(f"aligned gradients and {embeddings}")
    if method.name == CLASSIFIERS.default_name and not models:
        return MethodFeatures("unrecorded features")
    if method.name in (CLASSIFIERS.default_name, STANDALONE_METHOD):
        return MethodFeatures("aligned gradients")
    if method.name == "lbph":
        return MethodFeatures("local binary patterns")
    classifier = method.create_classifier()
    values = get_parameter_values(classifier)
    if values.keys() >= {"height", "width"}:
        return MethodFeatures("pixels", (values["height"], values["width"]))
    return MethodFeatures("pixels", getattr(classifier, "input_shape", None))


def describe_feature_differences(methods: Iterable[MethodConfig]) -> str:
    """Return a clause that names each method's features, or "" if all `methods` have the same.

    A method may occur several times. If its image size then varies, as in a sweep, the sizes are not compared.
    """
    labeled_features = dict.fromkeys((method.label, get_method_features(method)) for method in dict.fromkeys(methods))
    compares_shapes = len(labeled_features) == len(dict(iter(labeled_features)))
    labels_by_features: dict[str, list[str]] = defaultdict(list)
    for label, features in dict(iter(labeled_features)).items():
        labels_by_features[str(features) if compares_shapes else features.kind].append(label)
    if len(labels_by_features) < 2:
        return ""
    *groups, (common_features, common_labels) = sorted(labels_by_features.items(), key=lambda group: len(group[1]))
    groups.append((common_features, ["the rest"] if len(common_labels) > 1 else common_labels))
    return "the features differ: " + ", ".join(f"{' and '.join(labels)} on {features}" for features, labels in groups)
