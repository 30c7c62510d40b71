"""A sample classifier plugin, and helpers shared by the GUI and CLI tests of the experiments."""

import pytest

from ldmr_gui.classifiers.registry import CLASSIFIERS

NEAREST_PLUGIN_SOURCE = '''import numpy as np
from ldmr_gui import Classifier, parameter


class Nearest(Classifier):
    """The nearest gallery picture."""

    sign: int = parameter(1, "Sign", "Below zero, the farthest person wins.", -1, 1)

    def learn(self, images, owners):
        self.images, self.owners = images, owners

    def distances(self, image):
        image_distances = np.linalg.norm(self.images - image, axis=(1, 2))
        return [self.sign * image_distances[self.owners == person].min() for person in np.unique(self.owners)]
'''


@pytest.fixture(autouse=True)
def isolated_classifier_registry(monkeypatch):
    """Unregister a test's plugins when it ends."""
    monkeypatch.setattr(CLASSIFIERS, "_entries", dict(CLASSIFIERS._entries))


def apply_yale_file_names(gallery_directory):
    """Rename each person's 7 images to Yale B file names, whose lighting angles cover all five subsets."""
    lighting_codes = "A+000E+00", "A+005E+10", "A-005E-10", "A+020E+10", "A+050E+00", "A+070E+00", "A+110E+15"
    for person_directory in gallery_directory.iterdir():
        for path, lighting_code in zip(sorted(person_directory.iterdir()), lighting_codes, strict=True):
            path.rename(person_directory / f"P00{lighting_code}.png")
