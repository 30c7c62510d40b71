"""scikit-learn's estimator conventions for models of face images, without a dependency on scikit-learn."""

import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, fields
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ldmr_gui.imaging.pixels import to_gray
from ldmr_gui.imaging.sample_arrays import (
    PixelRange,
    Samples,
    check_image_shape,
    resolve_image_shape,
    split_samples,
    to_image_array,
    to_numeric_array,
)
from ldmr_gui.utils.array_types import GrayImage
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.labels import Label, parse_labels
from ldmr_gui.utils.validation import describe_value


@dataclass(frozen=True)
class InputFormat:
    """The pixel range and the image shape of the samples given to `fit`. `image_shape` is None for mixed sizes."""

    pixel_range: PixelRange = PixelRange()  # noqa: RUF009
    image_shape: tuple[int, ...] | None = None


@dataclass(kw_only=True, eq=False)
class ImageEstimator(ABC):
    """Base class of classifiers and graphs. Dataclass fields are hyperparameters, which `fit` validates.

    Samples are converted to 8-bit gray levels, with the pixel range that `fit` infers.
    """

    requires_labels: ClassVar[bool] = True

    image_shape: tuple[int, ...] | None = None
    """The (height, width) or (height, width, 3) of the images in the rows of a 2-D `X`. None means square."""

    @abstractmethod
    def predict(self, X: Samples) -> NDArray[Any]:
        """Return the predicted label of each sample, with shape (sample_count,)."""

    def score(self, X: Samples, y: Iterable[Label], sample_weight: ArrayLike | None = None) -> float:
        """Return the rank-1 accuracy on `X`, in [0, 1]. A graph does not score the unlabeled samples."""
        predictions = self.predict(X).tolist()
        labels = parse_labels(y, len(predictions), allow_unlabeled=not self.requires_labels)
        weights = np.ones(len(labels)) if sample_weight is None else to_numeric_array("sample_weight", sample_weight)
        if weights.shape != (len(labels),):
            raise InputError(f"sample_weight must have shape ({len(labels)},), got {weights.shape}.")
        weights = weights * [label is not None for label in labels]
        if not weights.sum():
            raise InputError("y must hold at least one label with a nonzero weight, got none.")
        is_correct = [prediction == label for prediction, label in zip(predictions, labels, strict=True)]
        return float(np.average(is_correct, weights=weights))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the hyperparameters by name."""
        field_names = [estimator_field.name for estimator_field in fields(self) if estimator_field.init]
        return {name: getattr(self, name) for name in (*field_names, *self._get_init_names()) if hasattr(self, name)}

    def set_params(self, **parameters: Any) -> Self:
        """Assign hyperparameters, which the next `fit` validates. Raise `InputError` for an unknown name."""
        valid_names = self.get_params().keys()
        for name, value in parameters.items():
            if name not in valid_names:
                raise InputError(
                    f"{type(self).__name__} has no parameter {name!r} (got {describe_value(value)}). "
                    f"Its parameters are {', '.join(valid_names)}."
                )
        vars(self).update(parameters)
        return self

    def clone_unfitted(self) -> Self:
        """Return an unfitted estimator with equal hyperparameters. A plugin's own `__init__` may accept only some."""
        parameters = deepcopy(self.get_params())
        init_arguments = {name: parameters.pop(name) for name in self._get_init_names() if name in parameters}
        return type(self)(**init_arguments).set_params(**parameters)

    __sklearn_clone__ = clone_unfitted

    def __sklearn_tags__(self) -> Any:
        from ldmr_gui.utils.sklearn_types import create_classifier_tags

        return create_classifier_tags(self.requires_labels)

    @abstractmethod
    def __sklearn_is_fitted__(self) -> bool: ...

    @property
    def n_features_in_(self) -> int:
        """The number of values in each sample given to `fit`. It is undefined if their sizes differ."""
        if self._input_format.image_shape is None:
            raise AttributeError("n_features_in_ is defined only after fitting on images of one size")
        return prod(self._input_format.image_shape)

    _input_format = InputFormat()

    @classmethod
    def _get_init_names(cls) -> list[str]:
        parameters = inspect.signature(cls).parameters.values()
        return [item.name for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)]

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise create_not_fitted_error(f"{type(self).__name__} is not fitted. Call fit with face images first.")

    def _parse_training_samples(self, X: Samples) -> tuple[list[GrayImage], InputFormat]:
        """Return a copy of each sample as a gray image, and the format to assign to `_input_format`."""
        check_image_shape("image_shape", self.image_shape)
        samples = split_samples(X)
        if samples and samples[0].ndim == 1:
            row_shape = resolve_image_shape(self.image_shape, len(samples[0]))
            samples = [row.reshape(row_shape) for row in samples]
        shapes = {sample.shape for sample in samples}
        input_format = InputFormat(PixelRange.from_images(samples), shapes.pop() if len(shapes) == 1 else None)
        return [to_gray(input_format.pixel_range.convert_image(sample)) for sample in samples], input_format

    def _parse_samples(self, X: Samples) -> list[GrayImage]:
        """Return a copy of each sample as a gray image. Images may have any size, and rows that of `fit`."""
        self._require_fit()
        return [self._convert_sample(sample) for sample in split_samples(X)]

    def _parse_image(self, image: ArrayLike) -> GrayImage:
        """Return a copy of one image or row as a gray image."""
        self._require_fit()
        array = to_numeric_array("image", image)
        return self._convert_sample(array if array.ndim == 1 else to_image_array("image", array))

    def _convert_sample(self, sample: NDArray[Any]) -> GrayImage:
        if sample.ndim == 1:
            sample = sample.reshape(self._get_row_shape(len(sample)))
        return to_gray(self._input_format.pixel_range.convert_image(sample))

    def _get_row_shape(self, value_count: int) -> tuple[int, ...]:
        shape = self._input_format.image_shape
        if shape is None and self.image_shape is not None:
            return resolve_image_shape(self.image_shape, value_count)
        if shape is None or prod(shape) != value_count:
            expected = f"{prod(shape)} features" if shape else "images, or rows with an image_shape,"
            raise InputError(
                f"X has {value_count} features, but {type(self).__name__} is expecting {expected} as input. "
                "Pass [image] for a single image."
            )
        return shape


def create_not_fitted_error(message: str) -> InputError:
    """Return an `InputError` that is also scikit-learn's `NotFittedError`, if the process uses scikit-learn."""
    if "sklearn" not in sys.modules:
        return InputError(message)
    from ldmr_gui.utils.sklearn_types import NotFittedError

    return NotFittedError(message)
