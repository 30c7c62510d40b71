"""OpenCV's three face recognizers. Each is a nearest-neighbor classifier in its own feature space."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import cv2
import numpy as np

from ldmr_gui.classifiers.base import BaseClassifier
from ldmr_gui.classifiers.baselines.base import get_two_lowest_scores
from ldmr_gui.classifiers.confidence import compute_margin_confidence
from ldmr_gui.classifiers.result import Result
from ldmr_gui.imaging.pixels import resize_image, stack_images
from ldmr_gui.utils.array_types import FloatArray, GrayImage, IndexArray
from ldmr_gui.utils.lazy import Lazy
from ldmr_gui.utils.parameters import parameter

MAX_COMPONENTS = 300


@dataclass(kw_only=True, eq=False)
class OpenCVClassifier(BaseClassifier):
    """Base class of the adapters for `cv2.face.FaceRecognizer`.

    These methods compute no reconstruction, so the nearest gallery image is reported as one, with coefficient 1.
    """

    input_shape: ClassVar[tuple[int, int]] = (48, 42)
    margin_threshold: ClassVar[float]

    @abstractmethod
    def _train_model(
        self, inputs: list[FloatArray | GrayImage], class_indices: IndexArray
    ) -> cv2.face.FaceRecognizer: ...

    def _fit_transform(self, images: GrayImage) -> list[FloatArray | GrayImage]:
        """Fit the input transform on `images`, of shape (image_count, height, width), and return OpenCV's inputs."""
        return list(images)

    def _transform_image(self, image: GrayImage) -> FloatArray | GrayImage:
        """Return OpenCV's input for one resized `image`."""
        return image

    def _fit(self, images: Sequence[GrayImage]) -> None:
        self._resized_images = np.array([resize_image(image, self.input_shape) for image in images])
        # Duplicates within a class do not affect the nearest neighbor, and make Fisher's scatter matrix singular.
        last_index_by_image = {
            (self.class_indices_[index], image.tobytes()): index for index, image in enumerate(self._resized_images)
        }
        self._unique_indices = np.array(sorted(last_index_by_image.values()))
        unique_images = self._resized_images[self._unique_indices]
        # OpenCV's models cannot be pickled, so an unpickled classifier trains its own on first use.
        self._model = Lazy(
            partial(
                self.clone_unfitted()._train_model,
                self._fit_transform(unique_images),
                self.class_indices_[self._unique_indices].astype(np.int32),
            )
        )
        self._model.get_value()

    def _identify(self, image: GrayImage) -> Result:
        collector = cv2.face.StandardCollector.create()
        self._model.get_value().predict_collect(self._transform_image(resize_image(image, self.input_shape)), collector)
        distances = np.array([distance for _, distance in collector.getResults(False)])
        nearest_index = self._unique_indices[distances.argmin()]
        best_index = int(self.class_indices_[nearest_index])
        scores = np.full(len(self.people_), np.inf)
        np.minimum.at(scores, self.class_indices_[self._unique_indices], distances)
        probe, reconstruction = stack_images([image, self._resized_images[nearest_index]], self.input_shape)
        return Result(
            people=self.people_,
            best_index=best_index,
            confidence=compute_margin_confidence(
                get_two_lowest_scores(scores), self.margin_threshold, probe, reconstruction
            ),
            probe=probe,
            reconstruction=reconstruction,
            coefficients=(np.arange(len(self._resized_images)) == nearest_index).astype(np.float32),
            compute_residuals=lambda: scores,
            compute_component=lambda class_index: reconstruction * (class_index == best_index),
            compute_component_sizes=lambda: np.linalg.norm(reconstruction) * (np.arange(len(scores)) == best_index),
        )


@dataclass(kw_only=True, eq=False)
class SubspaceClassifier(OpenCVClassifier):
    """Base class of the recognizers that receive the leading principal components instead of pixels.

    OpenCV's eigensolver takes minutes on large galleries. Both recognizers start with the same projection, so the
    results are unchanged for up to `MAX_COMPONENTS` images.
    """

    max_image_count = 2000

    def _fit_transform(self, images: GrayImage) -> list[FloatArray | GrayImage]:
        self._mean_image = images.mean(0)
        centered_images = (images - self._mean_image).reshape(len(images), -1)
        self._principal_axes = np.linalg.svd(centered_images, False)[2][:MAX_COMPONENTS]
        return list((centered_images @ self._principal_axes.T)[:, None])

    def _transform_image(self, image: GrayImage) -> FloatArray:
        return (image - self._mean_image).reshape(1, -1) @ self._principal_axes.T


@dataclass(kw_only=True, eq=False)
class Eigenfaces(SubspaceClassifier):
    """Euclidean distance along the gallery's principal components."""

    components: int = parameter(
        150,
        "Components k",
        "The maximum number k of principal components in the projection Uₖᵀ(y − μ).",
        1,
        MAX_COMPONENTS,
    )
    margin_threshold = 0.24

    def _train_model(self, inputs: list[FloatArray | GrayImage], class_indices: IndexArray) -> cv2.face.FaceRecognizer:
        model = cv2.face.EigenFaceRecognizer.create(self.components)
        model.train(inputs, class_indices)
        return model


@dataclass(kw_only=True, eq=False)
class Fisherfaces(SubspaceClassifier):
    """Euclidean distance along the linear discriminants.

    These require at least 2 people and twice as many images as people. Otherwise it falls back to Eigenfaces.
    """

    margin_threshold = 0.37

    def _train_model(self, inputs: list[FloatArray | GrayImage], class_indices: IndexArray) -> cv2.face.FaceRecognizer:
        is_separable = 2 <= len(set(class_indices)) <= len(inputs) / 2
        model = (cv2.face.FisherFaceRecognizer if is_separable else cv2.face.EigenFaceRecognizer).create()
        model.train(inputs, class_indices)
        return model


@dataclass(kw_only=True, eq=False)
class LBPH(OpenCVClassifier):
    """Chi-square distance between histograms of local binary patterns, over a grid of cells."""

    radius: int = parameter(
        2,
        "Radius R",
        "The radius R, in pixels, of the circle of eight samples in the local binary pattern LBP(8, R).",
        1,
        8,
    )
    cells: int = parameter(
        8,
        "Grid size n",
        "The face is divided into n × n cells, each with a histogram of its local binary patterns.",
        1,
        12,
    )
    input_shape = (96, 84)
    margin_threshold = 0.088

    def _train_model(self, inputs: list[FloatArray | GrayImage], class_indices: IndexArray) -> cv2.face.FaceRecognizer:
        model = cv2.face.LBPHFaceRecognizer.create(self.radius, 8, self.cells, self.cells)
        model.train(inputs, class_indices)
        return model
