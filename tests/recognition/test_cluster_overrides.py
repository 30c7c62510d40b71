"""Matching cluster assignments to faces."""

from itertools import product

import numpy as np
from PIL import Image, ImageOps

from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face
from ldmr_gui.recognition.cluster_overrides import add_overrides, match_overrides


def create_faces(orientation, offset=0.0):
    """Return the faces at two fixed stored pixels, as displayed under `orientation` and shifted by `offset`."""
    image = Image.new("L", (30, 20))
    image.putpixel((4, 3), 1)
    image.putpixel((20, 12), 2)
    image.getexif()[274] = orientation
    pixels = np.asarray(ImageOps.exif_transpose(image))
    centers = [(np.argwhere(pixels == value)[0] + 0.5) / pixels.shape + offset for value in (1, 2)]
    return [Face(pixels, crop=Crop(x, y, 0.2, 0.2), image_id="photo", orientation=orientation) for y, x in centers]


def test_overrides_follow_faces_across_orientations_and_shifted_boxes():
    for old_orientation, new_orientation in product(range(1, 9), repeat=2):
        overrides = add_overrides({}, {create_faces(old_orientation)[0]: "first"})
        faces = create_faces(new_orientation, offset=0.02)
        assert match_overrides(overrides, faces) == {faces[0].id: "first"}


def test_latest_override_of_a_face_prevails():
    overrides = {}
    for cluster_index, faces in enumerate([create_faces(1), create_faces(6, offset=0.02), create_faces(1)]):
        overrides = add_overrides(overrides, {faces[1]: cluster_index})
        assert match_overrides(overrides, faces) == {faces[1].id: cluster_index}
