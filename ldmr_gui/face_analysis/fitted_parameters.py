"""The fitted weights and thresholds in `resources/fitted/parameters.json`. `python -m ldmr_gui.fitting` writes them."""

from functools import cache

import msgspec

from ldmr_gui.utils.paths import FITTED_DIRECTORY

PARAMETERS_FILE = "parameters.json"


class LogisticParameters(msgspec.Struct, frozen=True):
    weights: dict[str, float]
    """By the name of the feature."""
    offset: float


class SimilarityThresholds(msgspec.Struct, frozen=True):
    """Scores of `SimilarityModel`. Each task has its own, because their impostor distributions differ."""

    clustering: float
    """Two single faces form a cluster."""
    suggestion: float
    """A person is suggested for a face, which the user then reviews."""
    tracking: float
    """Two detections in one video show the same face."""
    mismatch: float
    """Nearly every unoccluded face of a person scores higher against that person's other faces."""


class NetworkParameters(msgspec.Struct, frozen=True):
    embedding_confidence: LogisticParameters
    fusion_confidence: LogisticParameters
    thresholds: SimilarityThresholds


class FusionWeights(msgspec.Struct, frozen=True):
    similarity: float
    visible_similarity: float
    """Added to `similarity` in proportion to the squared fraction of the face that is visible."""
    residual: float


class QualityThresholds(msgspec.Struct, frozen=True):
    min_sharpness: float
    max_occlusion_ratio: float


class FittedParameters(msgspec.Struct, frozen=True):
    ldmr_confidence: LogisticParameters
    fusion_weights: FusionWeights
    quality_thresholds: QualityThresholds
    sface: NetworkParameters
    other_networks: NetworkParameters


@cache
def load_fitted_parameters() -> FittedParameters:
    return msgspec.json.decode((FITTED_DIRECTORY / PARAMETERS_FILE).read_bytes(), type=FittedParameters)
