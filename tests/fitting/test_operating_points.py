"""The fitted parameters put each decision where it was validated. These tests need no external data.

A refit that moves an operating point must be validated with `benchmarks/false_matches.py` before it is changed here.
"""

from copy import deepcopy

import msgspec
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import logit

from ldmr_gui.classifiers.confidence import ConfidenceEstimator, compute_gallery_size_features
from ldmr_gui.classifiers.embedding_scorer import HIGH_SIMILARITY, EmbeddingEvidence
from ldmr_gui.classifiers.fusion import create_fusion_features
from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD
from ldmr_gui.classifiers.robust.open_set import LdmrEvidence
from ldmr_gui.face_analysis.calibration import SFACE_CALIBRATION_FILE, Calibration
from ldmr_gui.face_analysis.fitted_parameters import FittedParameters, load_fitted_parameters
from ldmr_gui.utils.paths import FITTED_DIRECTORY
from ldmr_gui.utils.records import read_record

NETWORK_NAMES = "sface", "other_networks"
CONDITIONS = {
    "clean": {},
    "large gallery": {"person_count": 10_000},
    "shared accessory": {"occlusion": 0.45, "shared_occlusion": 0.4},
}
RELATIVE_TOLERANCE = 0.02
EXPECTED_OPERATING_POINTS = {
    "ldmr, clean": 0.49,
    "ldmr, large gallery": 0.526,
    "ldmr, shared accessory": 0.527,
    "sface, embedding, clean": 4.28,
    "sface, embedding, large gallery": 4.8,
    "sface, embedding, shared accessory": 5.64,
    "sface, fusion, clean": 3.86,
    "sface, fusion, large gallery": 4.4,
    "sface, fusion, shared accessory": 5.04,
    "sface, clustering": 4.88,
    "sface, suggestion": 3.71,
    "sface, tracking": 5.4,
    "sface, mismatch": 2.59,
    "other_networks, embedding, clean": 5.89,
    "other_networks, embedding, large gallery": 6.8,
    "other_networks, embedding, shared accessory": 7.33,
    "other_networks, fusion, clean": 5.53,
    "other_networks, fusion, large gallery": 6.48,
    "other_networks, fusion, shared accessory": 7.04,
    "other_networks, clustering": 7.27,
    "other_networks, suggestion": 6.59,
    "other_networks, tracking": 6.49,
    "other_networks, mismatch": 3.67,
    "min_sharpness": -1.48,
    "max_occlusion_ratio": 0.157,
    "similarity": 0.598,
    "visible_similarity": 0.326,
    "residual": 145.0,
}


def create_ldmr_features(texture_fit, person_count=150, occlusion=0.02, shared_occlusion=0):
    size_features = compute_gallery_size_features(person_count)
    evidence = (
        texture_fit,
        0.35,
        0.45,
        0.35,
        1,
        0.3,
        1.1,
        *size_features,
        occlusion,
        0,
        occlusion,
        shared_occlusion,
        -1.2,
        -1.2,
    )
    return LdmrEvidence(*evidence)._asdict()


def create_network_features(similarity, person_count=150, occlusion=0.02, shared_occlusion=0, central_occlusion=0):
    similarities = similarity, max(similarity - HIGH_SIMILARITY, 0), 2.5, 1.8, 1
    qualities = 0.05, 0.02, occlusion, 0, central_occlusion, shared_occlusion, -1.2, -1.2, 1
    evidence = EmbeddingEvidence(*similarities, *compute_gallery_size_features(person_count), *qualities)
    return create_fusion_features(evidence, ldmr_logit=1)


def find_match_boundary(parameters, create_features, condition):
    """Return the texture fit or the similarity at which the confidence reaches the default threshold."""
    estimator = ConfidenceEstimator(parameters)
    return brentq(
        lambda value: estimator.compute_logit(create_features(value, **condition)) - logit(DEFAULT_THRESHOLD), -50, 50
    )


def compute_operating_points(parameters):
    points = {
        f"ldmr, {name}": find_match_boundary(parameters.ldmr_confidence, create_ldmr_features, condition)
        for name, condition in CONDITIONS.items()
    }
    for network_name in NETWORK_NAMES:
        network = getattr(parameters, network_name)
        for stage in "embedding", "fusion":
            for name, condition in CONDITIONS.items():
                boundary = find_match_boundary(
                    getattr(network, f"{stage}_confidence"), create_network_features, condition
                )
                points[f"{network_name}, {stage}, {name}"] = boundary
        points |= {
            f"{network_name}, {name}": value for name, value in msgspec.structs.asdict(network.thresholds).items()
        }
    return (
        points
        | msgspec.structs.asdict(parameters.quality_thresholds)
        | msgspec.structs.asdict(parameters.fusion_weights)
    )


def list_threshold_paths(values, prefix=()):
    """Return the key path of every number that is not the weight of a feature."""
    if not isinstance(values, dict):
        return [prefix]
    return [path for key in values if key != "weights" for path in list_threshold_paths(values[key], (*prefix, key))]


def test_parameters_give_the_validated_operating_points():
    assert compute_operating_points(load_fitted_parameters()) == pytest.approx(
        EXPECTED_OPERATING_POINTS, rel=RELATIVE_TOLERANCE
    )


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("path", list_threshold_paths(msgspec.to_builtins(load_fitted_parameters())), ids=".".join)
def test_threshold_mutation_moves_an_operating_point(path, sign):
    values = deepcopy(msgspec.to_builtins(load_fitted_parameters()))
    parent = values
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] += sign * (0.5 if path[-1] == "offset" else 0.05 * parent[path[-1]])
    points = compute_operating_points(msgspec.convert(values, FittedParameters))
    assert points != pytest.approx(EXPECTED_OPERATING_POINTS, rel=RELATIVE_TOLERANCE)


@pytest.mark.parametrize("network_name", NETWORK_NAMES)
def test_larger_gallery_and_shared_accessory_need_a_higher_similarity(network_name):
    points = compute_operating_points(load_fitted_parameters())
    for stage in "embedding", "fusion":
        assert points[f"{network_name}, {stage}, large gallery"] > points[f"{network_name}, {stage}, clean"]
        assert points[f"sface, {stage}, shared accessory"] > points[f"sface, {stage}, clean"]


@pytest.mark.parametrize("network_name", NETWORK_NAMES)
@pytest.mark.parametrize("stage", ["embedding", "fusion"])
def test_central_occlusion_needs_a_higher_similarity_than_a_mask(network_name, stage):
    parameters = getattr(getattr(load_fitted_parameters(), network_name), f"{stage}_confidence")
    mask_boundary = find_match_boundary(parameters, create_network_features, {"occlusion": 0.45})
    block_boundary = find_match_boundary(
        parameters, create_network_features, {"occlusion": 0.45, "central_occlusion": 0.95}
    )
    assert block_boundary > mask_boundary + 0.35


def test_sface_calibration_has_the_validated_scale_and_face_threshold():
    calibration = read_record(FITTED_DIRECTORY / SFACE_CALIBRATION_FILE, Calibration)
    similarity = calibration.similarity
    values = [
        similarity.reference_norm,
        similarity.cohort_weight,
        similarity.deficit_weight,
        similarity.occlusion_weight,
        similarity.impostor_mean,
        similarity.impostor_deviation,
        calibration.face_verifier.layers[0].biases[0],
    ]
    np.testing.assert_allclose(values, [12.1, 0.738, 0.647, 0.00246, -0.388, 0.101, -7.95], rtol=RELATIVE_TOLERANCE)
