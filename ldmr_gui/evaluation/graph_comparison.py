"""The protocol of Table 1 of the SPLRR paper: several graphs, scored on the same faces and the same splits."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from ldmr_gui.evaluation.label_propagation import (
    DEFAULT_SPLIT_COUNT,
    PropagationCurve,
    evaluate_label_propagation,
    select_distinct_fractions,
)
from ldmr_gui.evaluation.report import Report
from ldmr_gui.evaluation.tables import ACCURACY_METRIC, ResultSeries, ResultTable, Statistic
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.graphs.base import Graph
from ldmr_gui.graphs.features import FEATURE_LABELS
from ldmr_gui.graphs.registry import GRAPHS
from ldmr_gui.imaging.face import Face
from ldmr_gui.recognition.propagation import compute_graph_embeddings
from ldmr_gui.utils.array_types import FloatArray, ImageArray
from ldmr_gui.utils.parameters import get_parameter_values
from ldmr_gui.utils.progress import NULL_PROGRESS, PrefixedProgress, Progress
from ldmr_gui.utils.provenance import Provenance, strip_directory
from ldmr_gui.utils.text import format_count


@dataclass(frozen=True)
class GraphConfig:
    """One row of a comparison: its `name`, and the registry name of its graph with parameter overrides."""

    name: str
    method: str
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def create_graph(self) -> Graph:
        return GRAPHS.create(self.method, **self.parameters)

    def replace_parameters(self, **parameters: Any) -> Self:
        """Return a copy in which `parameters` override the current ones."""
        return replace(self, parameters={**self.parameters, **parameters})

    @property
    def changed_parameters(self) -> dict[str, Any]:
        """The parameters that differ from the graph's defaults, except `features`."""
        default_values = get_parameter_values(GRAPHS.create(self.method))
        return {
            name: value
            for name, value in self.parameters.items()
            if name != "features" and value != default_values[name]
        }

    @property
    def label(self) -> str:
        """The graph's display name, followed by `changed_parameters`."""
        assignments = (f"{name}={value:g}" for name, value in self.changed_parameters.items())
        return ", ".join([GRAPHS.get_label(self.method), *assignments])


TABLE_1_CONFIGS = {
    config.name: config
    for config in [
        GraphConfig("knn", "knn"),
        GraphConfig("knn-8", "knn", {"count": 8}),
        *(GraphConfig(name, name) for name in ("lnp", "l1", "spg", "lrr", "splrr-paper", "splrr")),
    ]
}
"""The paper's seven graphs in its order, then this package's SPLRR."""


class GraphScore(NamedTuple):
    """The accuracy of one graph."""

    config: GraphConfig
    features: str
    """The features that the graph used, with "auto" resolved."""
    curve: PropagationCurve
    is_converged: bool
    published_means: Sequence[float] | None = None
    """The paper's accuracy at each labeled fraction, if it is of the same faces, features and parameters."""


@dataclass(frozen=True, eq=False)
class GraphProtocol:
    """The faces and the seeded splits on which graphs are compared.

    A face whose element of `true_labels` is None is a node, but is neither labeled nor scored. `embeddings` has shape
    (face_count, dimension), and is required by graphs whose features are "network".
    """

    images: Sequence[ImageArray]
    true_labels: Sequence[str | None]
    split_count: int = DEFAULT_SPLIT_COUNT
    seed: int = 0
    source: str = ""
    """The path of the dataset."""
    embeddings: FloatArray | None = None
    network_name: str = ""
    model_identifiers: Mapping[str, str] = field(default_factory=dict)
    published_means: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """The paper's accuracies on exactly these faces, by key of `TABLE_1_CONFIGS`."""

    def add_embeddings(
        self, faces: Sequence[Face], models: Models, configs: Sequence[GraphConfig], progress: Progress = NULL_PROGRESS
    ) -> Self:
        """Return a copy with `models`, and the embeddings of `faces`, the source of `images`, if `configs` use them."""
        feature_names = {config.create_graph().features for config in configs}
        embeddings = compute_graph_embeddings(feature_names, faces, models, progress)
        protocol = replace(self, model_identifiers=models.get_identifiers())
        if embeddings is None or not models.network:
            return protocol
        return replace(protocol, embeddings=embeddings, network_name=models.network.path.name)

    @cached_property
    def labeled_fractions(self) -> list[float]:
        """The paper's fractions, without those that round to the same number of labels as another."""
        return select_distinct_fractions(self.true_labels)

    def evaluate_graphs(
        self, configs: Sequence[GraphConfig], progress: Progress = NULL_PROGRESS
    ) -> Iterator[GraphScore]:
        """Fit each of `configs`, and yield its score. Only one fitted graph is in memory at a time."""
        for config in configs:
            yield self._evaluate_graph(config, PrefixedProgress(progress, config.label))

    def _evaluate_graph(self, config: GraphConfig, progress: Progress) -> GraphScore:
        graph = config.create_graph().fit(self.images, progress=progress, embeddings=self.embeddings)
        curve = evaluate_label_propagation(
            graph, self.true_labels, self.labeled_fractions, self.split_count, self.seed, progress
        )
        paper_config = TABLE_1_CONFIGS.get(config.name)
        is_paper_protocol = (
            paper_config and graph.features_ == "pixels" and config.changed_parameters == paper_config.parameters
        )
        published_means = self.published_means.get(config.name) if is_paper_protocol else None
        return GraphScore(config, graph.features_, curve, graph.convergence_.converged, published_means)

    def describe_features(self, scores: Sequence[GraphScore]) -> str:
        """Return a phrase that names the features of `scores`, and says if they differ."""
        named_labels = [(score.config.name, FEATURE_LABELS[score.features]) for score in scores]
        (common_label, _), *other_labels = Counter(label for _, label in named_labels).most_common()
        text = f"all on {common_label}"
        if other_labels:
            exceptions = (f"{name} on {label}" for name, label in named_labels if label != common_label)
            text = f"the features differ: {', '.join(exceptions)}, the rest on {common_label}"
        return f"{text} ({self.network_name})" if any(score.features == "network" for score in scores) else text

    def create_table(self, scores: Sequence[GraphScore]) -> ResultTable:
        """Return a table with a row for each of `scores` and a column for each labeled fraction."""
        fractions = scores[0].curve.labeled_fractions
        person_count = len(set(self.true_labels) - {None})
        return ResultTable(
            "Label propagation",
            "Labeled",
            ACCURACY_METRIC,
            [f"{fraction:.0%}" for fraction in fractions],
            [ResultSeries(score.config.name, score.config.label, _compute_statistics(score)) for score in scores],
            f"{format_count(len(self.images), 'face')} of {format_count(person_count, 'person', 'people')}, "
            f"{format_count(self.split_count, 'split')}, seed {self.seed}; {self.describe_features(scores)}",
            [100 * fraction for fraction in fractions],
        )

    def create_report(self, scores: Sequence[GraphScore]) -> Report:
        """Return the table, the CSV rows and the provenance of `scores`."""
        rows = [row for score in scores for row in self.create_csv_rows(score)]
        return Report([self.create_table(scores)], rows, self.create_provenance(scores))

    def create_provenance(self, scores: Sequence[GraphScore]) -> Provenance:
        return Provenance(
            seed=self.seed,
            parameters={score.config.name: get_parameter_values(score.config.create_graph()) for score in scores},
            models=self.model_identifiers,
            settings={"gallery": self.source, "faces": len(self.images), "splits": self.split_count},
        )

    def create_csv_rows(self, score: GraphScore) -> list[dict[str, Any]]:
        """Return one row for each labeled fraction of `score`, with the settings. Fractions are in percent."""
        settings = {
            "splits": self.split_count,
            "features": score.features,
            "network": self.network_name if score.features == "network" else "",
            "gallery": strip_directory(self.source),
            "faces": len(self.images),
            "people": len(set(self.true_labels) - {None}),
        } | self.create_provenance([score]).create_csv_columns()
        return [
            {
                "method": score.config.name,
                "labeled": round(100 * fraction, 2),
                "accuracy": round(mean, 2),
                "deviation": None if deviation is None else round(deviation, 2),
                "published": published,
            }
            | settings
            for fraction, (mean, deviation, published) in zip(
                score.curve.labeled_fractions, _compute_statistics(score), strict=True
            )
        ]


def unify_features(configs: Sequence[GraphConfig]) -> list[GraphConfig]:
    """Return `configs` unchanged if they have the same features, and otherwise all on pixels, as in the paper."""
    if len({config.create_graph().features for config in configs}) == 1:
        return list(configs)
    return [config.replace_parameters(features="pixels") for config in configs]


def _compute_statistics(score: GraphScore) -> list[Statistic]:
    return [
        Statistic.from_samples(accuracies, score.published_means[index] if score.published_means else None)
        for index, accuracies in enumerate(score.curve.accuracies)
    ]
