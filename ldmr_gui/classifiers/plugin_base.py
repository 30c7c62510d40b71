"""The base class of user-defined classifiers, which the package exports as `Classifier`."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ldmr_gui.classifiers import base
from ldmr_gui.classifiers.confidence import compute_margin_confidence
from ldmr_gui.classifiers.plugins import wrap_plugin_errors
from ldmr_gui.classifiers.result import Result
from ldmr_gui.imaging.pixels import stack_images
from ldmr_gui.utils.array_types import FloatArray, GrayImage, IndexArray
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.parameters import parameter

DEFAULT_MARGIN_THRESHOLD = 0.3  # not calibrated; the middle of the built-in classifiers' range


@dataclass(kw_only=True, eq=False)
class Classifier(base.BaseClassifier):
    """Base class of plugin classifiers. Subclasses implement `learn` and `distances`.

    Fields declared with `parameter` can be set in the window and with `--set`.
    """

    height: int = parameter(48, "Image height", "The number of rows to which each face is resized.", 4, 192)
    width: int = parameter(42, "Image width", "The number of columns to which each face is resized.", 4, 192)

    @abstractmethod
    def learn(self, images: FloatArray, owners: IndexArray) -> None:
        """Fit on the gallery.

        `images` has shape (image_count, height, width) and values in [0, 1]. `owners` has shape (image_count,) and
        holds the zero-based class index of each image.
        """

    @abstractmethod
    def distances(self, image: FloatArray) -> ArrayLike:
        """Return the distance of `image` to each class, with shape (person_count,). The lowest wins.

        `image` has shape (height, width) and values in [0, 1].
        """

    def _fit(self, images: Sequence[GrayImage]) -> None:
        with wrap_plugin_errors(type(self).__name__):
            self.learn(stack_images(images, (self.height, self.width)), self.class_indices_.copy())

    def _identify_many(self, images: Sequence[GrayImage]) -> list[Result]:
        """Identify `images` sequentially, since plugin code may not be thread-safe."""
        return [self._identify(image) for image in images]

    def _identify(self, image: GrayImage) -> Result:
        probe = stack_images([image], (self.height, self.width))[0]
        person_count = len(self.people_)
        plugin_name = type(self).__name__
        with wrap_plugin_errors(plugin_name):
            scores = np.array(self.distances(probe.copy()), float)
        if scores.shape != (person_count,):
            raise InputError(
                f"{plugin_name}.distances must return {person_count} numbers, one per person, got shape {scores.shape}."
            )
        if not np.isfinite(scores).all():
            raise InputError(
                f"{plugin_name}.distances must return finite numbers, got {scores[~np.isfinite(scores)][0]}."
            )
        zero_image = np.zeros_like(probe)
        return Result(
            people=self.people_,
            best_index=int(scores.argmin()),
            confidence=compute_margin_confidence(
                np.sort(scores)[:2].tolist(), DEFAULT_MARGIN_THRESHOLD, probe, zero_image
            ),
            probe=probe,
            reconstruction=zero_image,
            coefficients=np.zeros(0),
            compute_residuals=lambda: scores,
            compute_component=lambda class_index: zero_image,
            compute_component_sizes=lambda: np.zeros(person_count),
        )
