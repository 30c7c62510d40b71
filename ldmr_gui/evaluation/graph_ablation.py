"""The effect of SPLRR's affinity and repulsion terms on label propagation accuracy."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ldmr_gui.evaluation.graph_comparison import GraphConfig, GraphProtocol
from ldmr_gui.evaluation.label_propagation import PropagationCurve
from ldmr_gui.evaluation.occlusion_curves import Z_95
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

TERM_WEIGHT_NAMES = ("alpha", "beta")
WEIGHT_NAMES_BY_VARIANT: dict[str, tuple[str, ...]] = {
    "Neither": (),
    "Affinity": ("alpha",),
    "Repulsion": ("beta",),
    "Both": TERM_WEIGHT_NAMES,
}
"""The weights that are nonzero in each variant. The first variant is the baseline."""


class AblationEffect(NamedTuple):
    """The mean accuracy of one variant in percent, and its difference from the baseline in percentage points."""

    accuracy: float
    difference: float
    half_width: float
    """Of the paired 95% confidence interval of `difference`, which covers the choice of labeled faces only."""


def evaluate_ablation(
    protocol: GraphProtocol, config: GraphConfig, progress: Progress = NULL_PROGRESS
) -> dict[str, PropagationCurve]:
    """Return the accuracy of each variant of `config`, in which the weights of the other terms are 0."""
    configs = [
        config.replace_parameters(**{name: 0.0 for name in TERM_WEIGHT_NAMES if name not in weight_names})
        for weight_names in WEIGHT_NAMES_BY_VARIANT.values()
    ]
    scores = protocol.evaluate_graphs(configs, progress)
    return {variant: score.curve for variant, score in zip(WEIGHT_NAMES_BY_VARIANT, scores, strict=True)}


def compute_effects(curves: Mapping[str, PropagationCurve], fraction_index: int) -> dict[str, AblationEffect]:
    """Return the effect of each variant in `curves` at the labeled fraction `fraction_index`.

    The interval uses the normal approximation, which requires about 30 splits or more.
    """
    baseline_accuracies = next(iter(curves.values())).accuracies[fraction_index]
    effects = {}
    for variant, curve in curves.items():
        differences = curve.accuracies[fraction_index] - baseline_accuracies
        half_width = Z_95 * differences.std(ddof=1) / np.sqrt(len(differences))
        effects[variant] = AblationEffect(
            float(curve.means[fraction_index]), float(differences.mean()), float(half_width)
        )
    return effects
