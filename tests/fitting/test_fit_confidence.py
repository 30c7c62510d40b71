"""The fit of a confidence, on synthetic scores."""

import numpy as np
import pytest

from ldmr_gui.classifiers.confidence import ConfidenceEstimator
from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD
from ldmr_gui.fitting.confidence import FpirTargets, TrainingExample, fit_confidence
from ldmr_gui.fitting.fusion_weights import fit_fusion_weights


def generate_examples(seed):
    """A shared occlusion raises the similarity of impostors by 2."""
    rng = np.random.default_rng(seed)
    return [
        TrainingExample(
            condition,
            is_genuine,
            True,
            [{"similarity": similarity, "shared_occlusion": occlusion, "log_excess_gallery_size": rng.random()}],
        )
        for condition, occlusion in [("clean", 0), ("accessory", 0.5)]
        for is_genuine in (False, True)
        for similarity in rng.normal(7 if is_genuine else 4 * occlusion, 1, 3000)
    ]


def test_confidence_fit_meets_its_fpir_target_on_new_examples():
    estimator = ConfidenceEstimator(fit_confidence(generate_examples(0), FpirTargets(0.01, 0.015)))
    matches = np.array(
        [
            estimator.estimate_confidence(example.attempts[0], 50) >= DEFAULT_THRESHOLD
            for example in generate_examples(1)
        ]
    )
    clean_fpir, clean_tpir, accessory_fpir, accessory_tpir = matches.reshape(4, -1).mean(1)
    assert (clean_fpir + accessory_fpir) / 2 == pytest.approx(0.01, abs=0.005)
    assert max(clean_fpir, accessory_fpir) < 0.025
    assert min(clean_tpir, accessory_tpir) > 0.97
    assert estimator.parameters.weights["log_excess_gallery_size"] <= -0.35


def test_fusion_weights_recover_those_of_a_softmax():
    rng = np.random.default_rng(0)
    true_weights = np.array([0.8, 0.3, 60])
    term_arrays = []
    for terms in rng.random((1500, 6, 3)) * (5, 5, 0.04):
        winner = np.argmax(terms @ true_weights + rng.gumbel(size=6))
        term_arrays.append(np.roll(terms, -winner, axis=0))
    weights = fit_fusion_weights(term_arrays)
    assert [weights.similarity, weights.visible_similarity, weights.residual] == pytest.approx(true_weights, rel=0.2)
