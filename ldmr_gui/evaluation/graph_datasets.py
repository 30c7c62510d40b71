"""The datasets of Table 1 of the SPLRR paper, and its accuracies on them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ldmr_gui.evaluation.yale_subsets import parse_lighting_subset
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.pixels import resize_image, to_gray
from ldmr_gui.io.images import read_picture
from ldmr_gui.utils.array_types import FloatArray, ImageArray
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY

# The mean accuracy in percent, with 10% to 60% labeled.
ORL_ACCURACIES = {
    "knn": (64.98, 74.07, 79.42, 81.16, 82.76, 83.23),
    "knn-8": (53.47, 63.97, 68.93, 71.64, 72.83, 74.75),
    "lnp": (71.21, 82.01, 88.06, 91.43, 93.15, 94.69),
    "l1": (61.89, 76.16, 84.61, 89.31, 92.47, 94.25),
    "spg": (65.92, 78.74, 86.24, 90.72, 93.20, 95.46),
    "lrr": (71.63, 83.67, 88.66, 91.35, 93.54, 94.46),
    "splrr-paper": (77.31, 87.73, 91.66, 94.11, 95.93, 96.94),
}
YALE_B_ACCURACIES = {
    "knn": (73.04, 77.13, 80.12, 81.49, 83.50, 84.25),
    "knn-8": (55.82, 63.03, 67.29, 69.86, 72.24, 74.74),
    "lnp": (86.22, 90.86, 92.45, 93.42, 93.85, 94.89),
    "l1": (77.69, 87.58, 92.13, 94.39, 95.90, 97.29),
    "spg": (82.92, 89.84, 92.75, 94.26, 95.59, 96.37),
    "lrr": (87.18, 92.36, 93.98, 95.42, 96.13, 96.73),
    "splrr-paper": (92.96, 95.86, 97.31, 98.23, 98.75, 99.12),
}

_YALE_B_PEOPLE = tuple(f"yaleB{number:02}" for number in range(1, 22) if number != 14)  # there is no yaleB14
_YALE_B_IMAGES_PER_PERSON = 50
_ORL_IMAGE_COUNTS = [10] * 40
_MIN_SAME_IMAGE_CORRELATION = 0.98


def select_yale_faces(faces: Sequence[Face]) -> list[Face] | None:
    """Return the first 50 faces of the first 20 people of Extended Yale B, or None if `faces` lacks any of them."""
    faces_by_person = defaultdict(list)
    for face in sorted(faces, key=lambda face: face.path.name):
        if parse_lighting_subset(face.path.name):
            faces_by_person[face.person].append(face)
    selected_faces = [face for person in _YALE_B_PEOPLE for face in faces_by_person[person][:_YALE_B_IMAGES_PER_PERSON]]
    return selected_faces if len(selected_faces) == len(_YALE_B_PEOPLE) * _YALE_B_IMAGES_PER_PERSON else None


def is_orl_dataset(images: Sequence[ImageArray], people: Sequence[str]) -> bool:
    """Return whether there are 10 `images` of each of 40 `people`, among them a sample of the demo's ORL images."""
    if list(Counter(people).values()) != _ORL_IMAGE_COUNTS:
        return False
    demo_images = [read_picture(path) for path in sorted(DEMO_GALLERY_DIRECTORY.glob("*/*.png"))[::28]]
    correlations = _standardize_images(demo_images) @ _standardize_images(images).T
    return bool((correlations.max(axis=1) > _MIN_SAME_IMAGE_CORRELATION).all())


def _standardize_images(images: Sequence[ImageArray]) -> FloatArray:
    """Return `images` at 16 x 16 pixels as rows of zero mean and unit norm, with shape (image_count, 256)."""
    rows = np.array([resize_image(to_gray(image), (16, 16)).ravel() for image in images], np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)
