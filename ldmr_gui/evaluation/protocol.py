"""The evaluation protocol, which the GUI and `ldmr evaluate` share."""

from dataclasses import dataclass

from ldmr_gui.evaluation.defaults import DEFAULT_OCCLUDER, DEFAULT_TEST_FRACTION
from ldmr_gui.evaluation.occluders import Occluder
from ldmr_gui.evaluation.splits import (
    GallerySplit,
    create_holdout_split,
    create_per_person_split,
    create_predefined_split,
)
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.gallery.loader import Gallery


@dataclass(frozen=True, eq=False)
class EvaluationProtocol:
    """How faces are split into gallery and test faces, how they are occluded, and how many splits are drawn."""

    gallery: Gallery
    test_gallery: Gallery | None = None
    """The test faces. None means that they are held out of `gallery`."""
    occluder: Occluder = Occluder(DEFAULT_OCCLUDER)  # noqa: RUF009
    test_fraction: float = DEFAULT_TEST_FRACTION
    """The fraction of each person's images to hold out. `test_gallery` and `images_per_person` override it."""
    images_per_person: int | None = None
    """The number of images to enroll per person."""
    split_count: int = 1
    max_test_faces: int | None = None
    seed: int = 0

    @property
    def seeds(self) -> range:
        """One consecutive seed per split, so that any split can be reproduced alone."""
        return range(self.seed, self.seed + self.split_count)

    def create_test_sets(self) -> list[OccludedTestSet]:
        """Return one test set for each of `seeds`."""
        return [self.create_test_set(self._create_split(seed), seed) for seed in self.seeds]

    def create_test_set(self, split: GallerySplit, seed: int) -> OccludedTestSet:
        """Return a random sample of at most `max_test_faces` test faces of `split`, with the occluder."""
        return OccludedTestSet(split.subsample_test_faces(self.max_test_faces, seed), self.occluder, seed)

    def _create_split(self, seed: int) -> GallerySplit:
        if self.images_per_person:
            return create_per_person_split(self.gallery, self.images_per_person, seed, self.test_gallery)
        if self.test_gallery:
            return create_predefined_split(self.gallery, self.test_gallery)
        return create_holdout_split(self.gallery, self.test_fraction, seed)
