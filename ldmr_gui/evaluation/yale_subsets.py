"""The lighting subsets of Extended Yale B (cropped)."""

import re

import numpy as np

from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.errors import InputError

# Angles between the light and the camera axis. These boundaries reproduce the paper's subset sizes.
SUBSET_BOUNDARY_DEGREES = (12.5, 25.5, 61, 77.5)


def is_yale_gallery(gallery: Gallery) -> bool:
    """Return whether the file names in `gallery` include lighting subsets 1, 3, 4 and 5."""
    subsets = {parse_lighting_subset(face.path.name) for face in gallery.entries + gallery.underexposed_faces}
    return subsets >= {1, 3, 4, 5}


def select_subset_faces(gallery: Gallery, *subset_numbers: int) -> list[Face]:
    """Return the faces in `subset_numbers`, including underexposed ones, which the paper also tests on.

    Raises `InputError` if `gallery` is not Extended Yale B.
    """
    if not is_yale_gallery(gallery):
        raise InputError(
            f"{gallery.directory} is not the cropped Extended Yale B set, which has files such as "
            "yaleB01/yaleB01_P00A+000E+00.pgm."
        )
    return [
        face
        for face in gallery.entries + gallery.underexposed_faces
        if parse_lighting_subset(face.path.name) in subset_numbers
    ]


def parse_lighting_subset(file_name: str) -> int | None:
    """Return the subset, 1 to 5, for the light's azimuth and elevation in `file_name`, or None if it has none."""
    angle_match = re.search(r"A([+-]\d{3})E([+-]\d\d)\.\w+$", file_name)
    if not angle_match:
        return None
    azimuth, elevation = np.radians([int(angle) for angle in angle_match.groups()])
    light_angle = np.degrees(np.arccos(np.cos(azimuth) * np.cos(elevation)))
    return int(np.digitize(light_angle, SUBSET_BOUNDARY_DEGREES)) + 1
