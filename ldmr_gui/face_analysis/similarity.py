"""The one similarity score that identification, clustering, suggestions, tracking and the gallery audit share.

A *template* is a row [embedding, norm, occlusion mask] for a face, or the mean of such rows for a person. Its
*signature* is [direction, cohort level, 1, norm deficit, occlusion mask]. The score of two signatures is

    (cosine - a * (cohort level + cohort level') - b * deficit * deficit' - c * mask . mask' - mean) / deviation

The subtracted terms predict how similar two different people are: when both belong to a group that the network
separates poorly, when both have a low quality, and when both are occluded in the same area. The score is a z-score
against unrelated faces. It is linear in each signature, so a mean of signatures gives the mean of their scores.
"""

import msgspec
import numpy as np

from ldmr_gui.numerics.linalg import l2_normalize
from ldmr_gui.utils.array_types import FloatArray

COHORT_NEIGHBOR_COUNT = 30
_BLOCK_SIZE = 1024  # templates that are compared with the cohort at once


def create_template(embedding: FloatArray, norm: float, occlusion_mask: FloatArray) -> FloatArray:
    """Return the row [embedding, norm, flattened occlusion mask]."""
    return np.concatenate([embedding, [norm], occlusion_mask], dtype=np.float32)


class SimilarityModel(msgspec.Struct, frozen=True):
    """The fitted parameters of the score that the module's docstring defines."""

    mean_embedding: np.ndarray
    nuisance_directions: np.ndarray
    """Orthonormal rows: the directions in which occlusion and blur move an embedding."""
    nuisance_shrinkage: np.ndarray
    """The fraction that whitening removes along each direction."""
    reference_norm: float
    """The median embedding norm of unoccluded faces."""
    cohort: np.ndarray
    """Synthetic directions, sampled from a Gaussian mixture. It has no rows after a calibration on few people."""
    cohort_weight: float = 0
    deficit_weight: float = 0
    occlusion_weight: float = 0
    impostor_mean: float = 0
    impostor_deviation: float = 1

    def compute_signatures(self, templates: FloatArray) -> FloatArray:
        """Return a signature for each row of `templates`."""
        size = len(self.mean_embedding)
        centered = templates[:, :size] - self.mean_embedding
        nuisance = (centered @ self.nuisance_directions.T * self.nuisance_shrinkage) @ self.nuisance_directions
        directions = l2_normalize(centered - nuisance)
        norm_deficits = np.maximum(1 - templates[:, size] / self.reference_norm, 0)
        scalars = np.column_stack([self._compute_cohort_levels(directions), np.ones(len(templates)), norm_deficits])
        return np.concatenate([directions, scalars, templates[:, size + 1 :]], axis=1, dtype=np.float32)

    def compute_queries(self, signatures: FloatArray) -> FloatArray:
        """Return the rows whose dot product with another signature is the score."""
        size = len(self.mean_embedding)
        queries = signatures.astype(np.float32)
        queries[..., size] = -self.cohort_weight
        queries[..., size + 1] = -self.cohort_weight * signatures[..., size].astype(np.float32) - self.impostor_mean
        queries[..., size + 2] *= -self.deficit_weight
        queries[..., size + 3 :] *= -self.occlusion_weight
        return queries / np.float32(self.impostor_deviation)

    def compute_scores(self, signatures: FloatArray, other_signatures: FloatArray) -> FloatArray:
        """Return the score of each pair, with shape (*signatures.shape[:-1], len(other_signatures))."""
        return self.compute_queries(signatures) @ other_signatures.T

    def get_directions(self, signatures: FloatArray) -> FloatArray:
        """Return the whitened, L2-normalized embeddings."""
        return signatures[..., : len(self.mean_embedding)]

    def get_cohort_levels(self, signatures: FloatArray) -> FloatArray:
        return signatures[..., len(self.mean_embedding)]

    def get_norm_deficits(self, signatures: FloatArray) -> FloatArray:
        """Return 0 for an embedding of at least the reference norm, and up to 1 for a shorter one."""
        return signatures[..., len(self.mean_embedding) + 2]

    def get_occlusion_masks(self, signatures: FloatArray) -> FloatArray:
        return signatures[..., len(self.mean_embedding) + 3 :]

    def _compute_cohort_levels(self, directions: FloatArray) -> FloatArray:
        """Return each direction's mean cosine with its nearest cohort members."""
        levels = np.zeros(len(directions), np.float32)
        for start in range(0, len(directions) if len(self.cohort) else 0, _BLOCK_SIZE):
            cosines = directions[start : start + _BLOCK_SIZE] @ self.cohort.T
            nearest = np.partition(cosines, -COHORT_NEIGHBOR_COUNT)[:, -COHORT_NEIGHBOR_COUNT:]
            levels[start : start + _BLOCK_SIZE] = nearest.mean(1)
        return levels
