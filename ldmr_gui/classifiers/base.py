"""Abstract base classes of all classifiers."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.classifiers.result import Prediction, Result
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.pose_refinement import PoseRefiner
from ldmr_gui.imaging.crops import FACE_SHAPE, FULL_IMAGE_CROP
from ldmr_gui.imaging.estimator import ImageEstimator, InputFormat
from ldmr_gui.imaging.face import Face, crop_face
from ldmr_gui.imaging.pixels import resize_image
from ldmr_gui.imaging.sample_arrays import Samples
from ldmr_gui.utils.array_types import GrayImage, IndexArray
from ldmr_gui.utils.concurrency import iter_batches, parallel_map, single_threaded_blas
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.labels import Label, parse_labels, sort_classes
from ldmr_gui.utils.lazy import Lazy
from ldmr_gui.utils.parameters import check_parameters

SKIP_REFINEMENT_CONFIDENCE = 0.999  # a refined pose could not usefully raise it
PREDICTION_CHUNK_SIZE = 320  # bounds the memory that the results of `predict` occupy


@dataclass(kw_only=True, eq=False)
class BaseClassifier(ImageEstimator):
    """Base class of face classifiers.

    Dataclass fields are hyperparameters, which `fit` validates. A fitted classifier is thread-safe.

    Attributes set by fitting:
        classes_: The distinct labels, sorted.
        people_: The distinct labels, in order of first occurrence. A `Result` uses this order.
        class_indices_: Shape (image_count,). The index into `people_` of each gallery image.
    """

    max_image_count: ClassVar[int] = 4000
    has_open_set_confidence: ClassVar[bool] = False
    """If False, the confidence of its results is the default method's confidence in the same person."""
    face_batch_size: ClassVar[int] = 40
    """How many images a caller should pass to `predict_faces` together. It is 1 if batching gains nothing."""

    _face_models: Models | None = field(default=None, init=False, repr=False)

    def copy_with_models(self, models: Models) -> BaseClassifier:
        """Return an unfitted classifier for this method and `models`. This classifier is not modified."""
        classifier = copy(self)
        classifier._face_models = models
        return classifier

    def fit(self, X: Samples, y: Iterable[Label]) -> Self:
        """Fit on the face images `X`, of any numeric type and size, or on rows of pixels. `y` holds their labels."""
        images, input_format = self._parse_training_samples(X)
        labels = parse_labels(y, len(images))
        with self._register_gallery(images, labels, partial(_create_faces, images, labels), sort_classes(labels, y)):
            self._input_format = input_format
            self._fit(images)
        return self

    def fit_faces(self, faces: Sequence[Face], previous_fit: BaseClassifier | None = None) -> Self:
        """Fit on gallery `faces`, reusing their cached features.

        `previous_fit`, a classifier that was fitted on many of the same `Face` objects, only makes this faster.
        """
        if not faces:
            raise InputError("faces must hold at least one face, got none.")
        names = [face.person for face in faces]
        if type(previous_fit) is not type(self) or not getattr(previous_fit, "_is_fitted", False):
            previous_fit = None
        with self._register_gallery([face.tight for face in faces], names, partial(list, faces), sort_classes(names)):
            self._input_format = InputFormat()
            self._refit_faces(faces, previous_fit)
        return self

    @contextmanager
    def _register_gallery(
        self,
        images: Sequence[GrayImage],
        labels: Sequence[Label],
        get_faces: Callable[[], Sequence[Face]],
        classes: NDArray[Any],
    ) -> Generator[None]:
        """Set the fitted attributes that all classifiers share. The classifier is fitted once the block succeeds."""
        check_parameters(self)
        self.check_gallery_size(len(images))
        self._is_fitted = False
        self.classes_ = classes
        self.people_: tuple[Label, ...] = tuple(dict.fromkeys(labels))
        index_by_person = {person: index for index, person in enumerate(self.people_)}
        self.class_indices_: IndexArray = np.array([index_by_person[label] for label in labels])
        self._gallery_images = images
        self._pose_refiner = Lazy(partial(_create_pose_refiner, get_faces))
        self._default_classifier = Lazy(partial(_fit_default_classifier, get_faces, self._face_models or Models()))
        with single_threaded_blas:
            yield
        self._is_fitted = True

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_is_fitted", False)

    def check_gallery_size(self, image_count: int) -> None:
        """Raise `InputError` if `image_count` exceeds `max_image_count`."""
        if image_count > self.max_image_count:
            raise InputError(
                f"This method takes at most {self.max_image_count:,} gallery images, not {image_count:,}. "
                "The robust method takes the largest galleries."
            )

    def predict(self, X: Samples) -> NDArray[Any]:
        """Return the best candidate for each sample, whatever its confidence, with shape (sample_count,)."""
        batches = iter_batches(self._parse_samples(X), PREDICTION_CHUNK_SIZE)
        people = [result.person for images in batches for result in self._identify_many(images)]
        return np.array(people, self.classes_.dtype)

    def identify(self, image: ArrayLike) -> Result:
        """Return the result for one face `image` of any size, or for one row of pixels."""
        gray_image = self._parse_image(image)  # the caller may reuse its array before the confidence is read
        with single_threaded_blas:
            return self._add_confidence(self._identify(gray_image), partial(_create_face, gray_image))

    def identify_many(self, images: Samples) -> list[Result]:
        """Return a result for each face in `images`, in parallel where the classifier supports it."""
        gray_images = self._parse_samples(images)
        pairs = zip(self._identify_many(gray_images), gray_images, strict=True)
        return [self._add_confidence(result, partial(_create_face, image)) for result, image in pairs]

    def identify_faces(self, faces: Sequence[Face]) -> list[Result]:
        """Return a full result for each of `faces`, using their margins, colors and landmarks where they help."""
        self._require_fit()
        with single_threaded_blas:
            results = self._identify_faces(faces)
        get_face = tuple(faces).__getitem__
        return [self._add_confidence(result, partial(get_face, index)) for index, result in enumerate(results)]

    def identify_draft(self, face: Face) -> Result | None:
        """Return a fast approximation of the result of `identify_faces`, or None if the method has none."""
        return None

    def predict_faces(self, faces: Sequence[Face]) -> list[Prediction]:
        """Return the person and confidence of `identify_faces`, without the work that only explains them."""
        return map_faces(lambda result: result.guess, self.identify_faces(faces))

    def predict_people(self, faces: Sequence[Face]) -> list[str]:
        """Return the person of `identify_faces`, without the work that only gives the confidence."""
        return [result.person for result in self.identify_faces(faces)]

    def _identify_faces(self, faces: Sequence[Face]) -> list[Result]:
        """Identify each face, and retry with a refined pose if it is from a photo and its confidence is low."""
        results = self._identify_images([face.tight for face in faces])
        indices = [
            index
            for index, face in enumerate(faces)
            if face.is_from_photo and results[index].closed_set_confidence < SKIP_REFINEMENT_CONFIDENCE
        ]
        refined_images = map_faces(lambda index: self._pose_refiner.get_value().refine_pose(faces[index]), indices)
        for index, result in zip(indices, self._identify_images(refined_images), strict=True):
            # Refinement can also lower the confidence.
            results[index] = max(results[index], result, key=attrgetter("closed_set_confidence"))
        return results

    def _identify_images(self, images: Sequence[GrayImage]) -> list[Result]:
        """Return a result for each of `images`, with `closed_set_confidence` set."""
        results = self._identify_many(images) if len(images) > 1 else map(self._identify, images)
        return [
            result if self.has_open_set_confidence else replace(result, closed_set_confidence=result.confidence)
            for result in results
        ]

    def _add_confidence(self, result: Result, get_face: Callable[[], Face]) -> Result:
        """Return `result` with an open-set confidence, deferred to the default classifier if this one has none."""
        if self.has_open_set_confidence:
            return result
        default_classifier = self._default_classifier  # the caller may refit before the confidence is read
        return result.defer_confidence(lambda: default_classifier.get_value().predict_faces([get_face()])[0])

    @abstractmethod
    def _fit(self, images: Sequence[GrayImage]) -> None:
        """Fit on the gallery `images`. `people_` and `class_indices_` are already set."""

    def _fit_faces(self, faces: Sequence[Face]) -> None:
        self._fit(self._gallery_images)

    def _refit_faces(self, faces: Sequence[Face], previous_fit: Self | None) -> None:
        """Fit as `_fit_faces` does. An override may copy from `previous_fit` what it computed for the same faces."""
        self._fit_faces(faces)

    @abstractmethod
    def _identify(self, image: GrayImage) -> Result: ...

    def _identify_many(self, images: Sequence[GrayImage]) -> list[Result]:
        return list(parallel_map(self._identify, images))


class PerFaceClassifier(BaseClassifier):
    """Base class of classifiers that take a whole `Face` and do not benefit from batching."""

    face_batch_size = 1

    def _fit(self, images: Sequence[GrayImage]) -> None:
        pairs = zip(images, self.class_indices_, strict=True)
        self._fit_faces(
            [crop_face(image, FULL_IMAGE_CROP, person=self.people_[class_index]) for image, class_index in pairs]
        )

    @abstractmethod
    def _fit_faces(self, faces: Sequence[Face]) -> None: ...

    @abstractmethod
    def _identify_face(self, face: Face) -> Result: ...

    def _identify(self, image: GrayImage) -> Result:
        return self._identify_face(crop_face(image, FULL_IMAGE_CROP))

    def _identify_faces(self, faces: Sequence[Face]) -> list[Result]:
        return map_faces(self._identify_face, faces)


class BatchClassifier(BaseClassifier):
    """Base class of classifiers that solve a batch of probes faster than the same probes sequentially."""

    solver_batch_size: ClassVar[int] = 20

    @abstractmethod
    def _identify_batch(self, images: Sequence[GrayImage]) -> list[Result]: ...

    def _identify(self, image: GrayImage) -> Result:
        return self._identify_batch([image])[0]

    def _identify_many(self, images: Sequence[GrayImage]) -> list[Result]:
        return list(
            chain.from_iterable(parallel_map(self._identify_batch, iter_batches(images, self.solver_batch_size)))
        )


def map_faces[Item, Output](function: Callable[[Item], Output], items: Sequence[Item]) -> list[Output]:
    """Apply `function` to one item for each face, on all cores unless there is only one."""
    with single_threaded_blas:
        if len(items) > 1:
            return list(parallel_map(function, items))
        return list(map(function, items))


def _create_face(image: GrayImage, person: str = "") -> Face:
    return Face(resize_image(image, FACE_SHAPE), person=person)


def _create_faces(images: Sequence[GrayImage], labels: Sequence[Label]) -> list[Face]:
    return list(map(_create_face, images, labels, strict=True))


def _create_pose_refiner(get_faces: Callable[[], Sequence[Face]]) -> PoseRefiner:
    return PoseRefiner([face.tight for face in get_faces()])


def _fit_default_classifier(get_faces: Callable[[], Sequence[Face]], models: Models) -> BaseClassifier:
    return CLASSIFIERS.create(CLASSIFIERS.default_name).copy_with_models(models).fit_faces(get_faces())
