"""Fitting a `SimilarityModel` to the templates of unoccluded and degraded faces."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from ldmr_gui.face_analysis.similarity import SimilarityModel
from ldmr_gui.numerics.linalg import l2_normalize
from ldmr_gui.utils.array_types import FloatArray, IndexArray

WHITENING_STRENGTH = 2.0
MAX_NUISANCE_DIRECTIONS = 128
PEOPLE_PER_COMPONENT = 70  # of the cohort's mixture, so that no component models a single person
COHORT_SIZE = 2000
PAIR_SAMPLE_SIZE = 400  # templates on each side of a block of pairs
TAIL_WEIGHT = 1e4  # of the pairs above the regression, relative to those below it


@dataclass(frozen=True)
class CalibrationSet:
    """Each array has a row for each sample. An image has one unoccluded sample, and some degraded ones."""

    templates: FloatArray
    embedding_size: int
    person_indices: IndexArray
    reference_indices: IndexArray
    """The index of the unoccluded sample of the same image."""
    condition_indices: IndexArray
    """0 for an unoccluded sample. Samples with the same kind of degradation share an index."""


def fit_similarity_model(samples: CalibrationSet, rng: Generator) -> SimilarityModel:
    """Fit the whitening, the cohort, the pair weights and the impostor statistics, in that order."""
    model = _fit_whitening(samples)
    directions = model.get_directions(model.compute_signatures(samples.templates))
    model = replace(model, cohort=_sample_cohort(directions, samples, rng))
    signatures = model.compute_signatures(samples.templates)
    cohort_weight, deficit_weight, occlusion_weight = _fit_pair_weights(model, signatures, samples, rng).tolist()
    model = replace(
        model, cohort_weight=cohort_weight, deficit_weight=deficit_weight, occlusion_weight=occlusion_weight
    )
    indices = rng.permutation(np.flatnonzero(samples.condition_indices == 0))[: 4 * PAIR_SAMPLE_SIZE]
    scores = model.compute_scores(signatures[indices], signatures[indices])
    impostor_scores = scores[samples.person_indices[indices, None] != samples.person_indices[indices]]
    return replace(model, impostor_mean=float(impostor_scores.mean()), impostor_deviation=float(impostor_scores.std()))


def _fit_whitening(samples: CalibrationSet) -> SimilarityModel:
    """Whiten by (I + k * S) ** -0.5, where S is the covariance of degraded minus unoccluded embeddings."""
    embeddings = samples.templates[:, : samples.embedding_size]
    is_degraded = samples.condition_indices > 0
    differences = (embeddings - embeddings[samples.reference_indices])[is_degraded]
    _, singular_values, directions = np.linalg.svd(differences, full_matrices=False)
    energies = singular_values[:MAX_NUISANCE_DIRECTIONS] ** 2
    shrinkage = 1 - 1 / np.sqrt(1 + WHITENING_STRENGTH * energies / (energies.mean() + 1e-20))
    reference_norm = float(np.median(samples.templates[~is_degraded, samples.embedding_size]))
    empty_cohort = np.empty((0, samples.embedding_size), np.float32)
    return SimilarityModel(embeddings.mean(0), directions[: len(energies)], shrinkage, reference_norm, empty_cohort)


def _sample_cohort(directions: FloatArray, samples: CalibrationSet, rng: Generator) -> FloatArray:
    """Return samples of a Gaussian mixture, which is fitted by k-means to the first image of each person."""
    from scipy.cluster.vq import kmeans2

    first_indices = np.unique(samples.person_indices, return_index=True)[1]
    component_count = len(first_indices) // PEOPLE_PER_COMPONENT
    if not component_count:
        return directions[:0]
    directions = directions[np.isin(samples.reference_indices, samples.reference_indices[first_indices])]
    component_indices = kmeans2(directions, component_count, 20, minit="++", rng=rng)[1]
    components = []
    for component_index in np.unique(component_indices):
        members = directions[component_indices == component_index]
        mean = members.mean(0)
        mixing = rng.standard_normal((round(COHORT_SIZE * len(members) / len(directions)), len(members)))
        components.append(mean + mixing @ (members - mean) / np.sqrt(len(members)))
    return l2_normalize(np.concatenate(components)).astype(np.float32)


def _fit_pair_weights(
    model: SimilarityModel, signatures: FloatArray, samples: CalibrationSet, rng: Generator
) -> FloatArray:
    """Return the non-negative weights with which the three pair terms predict the upper tail of impostor cosines.

    This is an expectile regression, by iteratively reweighted least squares.
    """
    from scipy.optimize import nnls

    pairs = np.concatenate([*_generate_impostor_pairs(model, signatures, samples, rng)])
    cosines = pairs[:, 0]
    terms = np.column_stack([pairs[:, 1:], np.ones(len(pairs)), -np.ones(len(pairs))])
    is_above = cosines > np.quantile(cosines, 0.99)
    weights = np.zeros(terms.shape[1])
    for _ in range(10):
        row_scales = np.where(is_above, np.sqrt(TAIL_WEIGHT), 1)
        weights = nnls(terms * row_scales[:, None], cosines * row_scales)[0]
        is_above = cosines > terms @ weights
    return weights[:3]


def _generate_impostor_pairs(
    model: SimilarityModel, signatures: FloatArray, samples: CalibrationSet, rng: Generator
) -> Iterator[FloatArray]:
    """Yield rows [cosine, cohort term, deficit term, occlusion term], for each condition with itself and with 0."""
    for condition_index in np.unique(samples.condition_indices):
        for other_condition_index in 0, condition_index:
            rows, columns = (
                rng.permutation(np.flatnonzero(samples.condition_indices == index))[:PAIR_SAMPLE_SIZE]
                for index in (condition_index, other_condition_index)
            )
            left = signatures[rows]
            right = signatures[columns]
            terms = [
                model.get_directions(left) @ model.get_directions(right).T,
                np.add.outer(model.get_cohort_levels(left), model.get_cohort_levels(right)),
                np.outer(model.get_norm_deficits(left), model.get_norm_deficits(right)),
                model.get_occlusion_masks(left) @ model.get_occlusion_masks(right).T,
            ]
            yield np.dstack(terms)[samples.person_indices[rows, None] != samples.person_indices[columns]]
