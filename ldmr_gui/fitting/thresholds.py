"""Fitting thresholds as quantiles of similarity scores and of quality measures."""

from collections.abc import Sequence

import numpy as np

from ldmr_gui.face_analysis.fitted_parameters import QualityThresholds, SimilarityThresholds
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.quality import get_quality
from ldmr_gui.face_analysis.templates import TemplateExtractor
from ldmr_gui.fitting.corpus import Corpus
from ldmr_gui.fitting.datasets import Datasets
from ldmr_gui.imaging.degradations import Degradation
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.array_types import FloatArray

CLUSTERING_FALSE_MATCH_RATES = {"sface": 1e-5, "other_networks": 3e-3}
SUGGESTION_FALSE_MATCH_RATES = {"sface": 1e-3, "other_networks": 1e-2}
"""Without a cohort, nearly all false matches are between babies, and lower rates would leave few clusters."""
TRACKING_FALSE_MATCH_RATE = 3e-4
MISMATCH_RATE = 0.01
QUALITY_FALSE_ALARM_RATE = 0.02


def fit_similarity_thresholds(
    corpus: Corpus, datasets: Datasets, models: Models, network_name: str
) -> SimilarityThresholds:
    """Return the similarity thresholds at the target error rates for `network_name`.

    Impostor pairs share a demographic group or a degradation and, for tracking, a scene.
    """
    groups = [corpus.get_faces(image_set) for image_set in datasets.demographics]
    groups += [
        corpus.get_faces(datasets.impostors, Degradation(name)) for name in ("none", "mask", "sunglasses", "blur")
    ]
    group_scores = [_score_pairs(faces, models, is_genuine=False) for faces in groups]
    scene_groups = [corpus.get_faces(datasets.splits[name].probes) for name in ("webcam", "orl", "yale")]
    scene_scores = [_score_pairs(faces, models, is_genuine=False, is_refined=False) for faces in scene_groups]
    genuine_scores = _score_pairs(corpus.get_faces(datasets.splits["lfw"].probes), models, is_genuine=True)
    return SimilarityThresholds(
        clustering=_compute_pooled_quantile(group_scores, 1 - CLUSTERING_FALSE_MATCH_RATES[network_name]),
        suggestion=_compute_pooled_quantile(group_scores, 1 - SUGGESTION_FALSE_MATCH_RATES[network_name]),
        tracking=_compute_pooled_quantile(scene_scores, 1 - TRACKING_FALSE_MATCH_RATE),
        mismatch=_compute_pooled_quantile([genuine_scores], MISMATCH_RATE),
    )


def fit_quality_thresholds(corpus: Corpus, datasets: Datasets) -> QualityThresholds:
    """Return the thresholds that each flag `QUALITY_FALSE_ALARM_RATE` of undegraded faces."""
    image_sets = [datasets.distractors, *(datasets.splits[name].gallery for name in ("lfw", "orl", "yale", "webcam"))]
    qualities = [[get_quality(face) for face in corpus.get_faces(image_set)] for image_set in image_sets]
    sharpness = [np.array([quality.sharpness for quality in group]) for group in qualities]
    # The webcam set is excluded, because hands occlude its faces.
    occlusion_ratios = [np.array([quality.occlusion_ratio for quality in group]) for group in qualities[:-1]]
    return QualityThresholds(
        min_sharpness=_compute_pooled_quantile(sharpness, QUALITY_FALSE_ALARM_RATE),
        max_occlusion_ratio=_compute_pooled_quantile(occlusion_ratios, 1 - QUALITY_FALSE_ALARM_RATE),
    )


def _score_pairs(faces: Sequence[Face], models: Models, is_genuine: bool, is_refined: bool = True) -> FloatArray:
    """Return the similarity scores of all genuine pairs of `faces`, or of all impostor pairs."""
    extractor = TemplateExtractor(models, faces)
    signatures = np.array([extractor.extract_signature(face, is_refined) for face in faces])
    people = np.array([face.person for face in faces])
    return extractor.network.similarity.compute_scores(signatures, signatures)[
        np.triu((people[:, None] == people) == is_genuine, 1)
    ]


def _compute_pooled_quantile(groups: Sequence[FloatArray], probability: float) -> float:
    """Return the `probability` quantile of all values, with the same total weight for each of `groups`."""
    weights = np.concatenate([np.full(len(values), 1 / len(values)) for values in groups])
    return round(float(np.quantile(np.concatenate(groups), probability, weights=weights, method="inverted_cdf")), 3)
