"""The LDMR paper's CNN baseline (section IV-F): the gallery face whose embedding is nearest by cosine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ldmr_gui.classifiers.base import PerFaceClassifier
from ldmr_gui.classifiers.result import Result
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.templates import TemplateExtractor
from ldmr_gui.imaging.face import Face, precompute_features
from ldmr_gui.numerics.linalg import l2_normalize
from ldmr_gui.utils.array_types import FloatArray


@dataclass(kw_only=True, eq=False)
class NearestEmbedding(PerFaceClassifier):
    """Nearest-neighbor classifier on embeddings.

    A residual is 1 minus the cosine similarity, and the reconstruction is the nearest gallery face.
    """

    max_image_count = 50_000

    def _fit_faces(self, faces: Sequence[Face]) -> None:
        self._faces = faces
        self._embedder = TemplateExtractor(self._face_models or Models.load(), faces).initial_embedder
        precompute_features(faces, self._embedder)
        self._embeddings = np.array([self._get_unit_embedding(face) for face in faces])

    def _identify_face(self, face: Face) -> Result:
        distances = 1 - self._embeddings @ self._get_unit_embedding(face)
        nearest_index = int(distances.argmin())
        residuals = np.full(len(self.people_), np.inf)
        np.minimum.at(residuals, self.class_indices_, distances)
        best_index = int(self.class_indices_[nearest_index])
        reconstruction = self._faces[nearest_index].tight / np.float32(255)
        return Result(
            people=self.people_,
            best_index=best_index,
            confidence=0.0,
            probe=face.tight / np.float32(255),
            reconstruction=reconstruction,
            coefficients=(np.arange(len(distances)) == nearest_index).astype(np.float32),
            compute_residuals=lambda: residuals,
            compute_component=lambda class_index: reconstruction * (class_index == best_index),
            compute_component_sizes=lambda: np.linalg.norm(reconstruction) * (np.arange(len(residuals)) == best_index),
        )

    def _get_unit_embedding(self, face: Face) -> FloatArray:
        return l2_normalize(self._embedder.get_embedding(face).vector)
