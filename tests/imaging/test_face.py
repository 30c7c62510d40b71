"""A face is immutable, and its cached features have the lifetime of its pixels."""

import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, replace
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest

from ldmr_gui.gallery.cache import deserialize_faces, serialize_faces
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face, crop_face, precompute_features


class CountingExtractor:
    """Returns a view of the first row of pixels, and counts its calls."""

    dtype = np.uint8

    def __init__(self, before_extraction=lambda: None):
        self.call_count = 0
        self.before_extraction = before_extraction

    def get_cache_key(self, face):
        return "first row"

    def extract_features(self, face):
        self.before_extraction()
        self.call_count += 1
        return face.gray[0]


def create_face(seed=0):
    image = np.random.default_rng(seed).integers(0, 256, (200, 200, 3), np.uint8)
    return crop_face(image, Crop(0.5, 0.5, 0.4, 0.5), landmarks=(20 + 30j, 60 + 30j))


def test_face_rejects_modification():
    face = create_face()

    for plane in face.gray, face.chroma, face.tight:
        with pytest.raises(ValueError, match="read-only"):
            plane[0, 0] = 0
    with pytest.raises(ValueError, match="read-only"):
        face.get_features(CountingExtractor())[0] = 0
    with pytest.raises(FrozenInstanceError):
        face.person = "Ada"


@pytest.mark.parametrize("is_view_writable", [True, False])
def test_face_is_independent_of_writable_source_array(is_view_writable):
    source = np.zeros((96, 84), np.uint8)
    view = source[:]
    view.setflags(write=is_view_writable)
    face = Face(view)

    source[:] = 255

    assert not face.gray.any()
    assert view.flags.writeable == is_view_writable


def test_deserialize_faces_does_not_copy_pixels():
    serialized = serialize_faces([create_face()])

    (face,) = deserialize_faces(serialized, Path("1.png"), "image id")

    assert face.gray.base is serialized
    assert face.chroma.base is serialized


def test_replace_keeps_features_if_only_metadata_changes():
    extractor = CountingExtractor()
    face = create_face()
    earlier_copy = replace(face, person="Ada")
    features = face.get_features(extractor)
    later_copy = replace(face, path=Path("1.png"), image_id="image id", crop=replace(face.crop))
    del face

    precompute_features([earlier_copy, later_copy], extractor)

    assert earlier_copy.get_features(extractor) is features
    assert later_copy.get_features(extractor) is features
    assert extractor.call_count == 1


@pytest.mark.parametrize(
    "modify_face",
    [
        pytest.param(lambda face: replace(face, gray=255 - face.gray), id="gray"),
        pytest.param(lambda face: replace(face, chroma=255 - face.chroma), id="chroma"),
        pytest.param(lambda face: replace(face, chroma=None), id="no chroma"),
        pytest.param(lambda face: replace(face, crop=replace(face.crop, angle=5)), id="crop"),
        pytest.param(lambda face: replace(face, landmarks=[21 + 30j, 60 + 30j]), id="landmarks"),
        pytest.param(lambda face: face.replace_pixels(255 - face.pixels), id="occlusion"),
        pytest.param(Face.copy_without_features, id="copy"),
    ],
)
def test_face_modification_invalidates_features(modify_face):
    extractor = CountingExtractor()
    face = create_face()
    original_features = face.get_features(extractor)

    modified_face = modify_face(face)

    assert np.array_equal(modified_face.get_features(extractor), modified_face.gray[0])
    assert face.get_features(extractor) is original_features
    assert extractor.call_count == 2


@pytest.mark.parametrize("retained_plane_name", [None, "gray", "chroma"])
def test_features_are_freed_with_either_pixel_array(retained_plane_name):
    face = create_face()
    features_reference = weakref.ref(face.get_features(CountingExtractor()))
    _retained_plane = retained_plane_name and getattr(face, retained_plane_name)
    assert features_reference() is not None

    del face

    assert features_reference() is None


def test_array_id_reuse_returns_no_stale_features():
    extractor = CountingExtractor()
    for gray_level in range(200):
        face = Face(np.full((96, 84), gray_level, np.uint8))
        assert face.get_features(extractor)[0] == gray_level


def test_concurrent_extraction_returns_one_array():
    thread_count = 4
    extractor = CountingExtractor(Barrier(thread_count, timeout=60).wait)
    face = create_face()

    with ThreadPoolExecutor(thread_count) as executor:
        feature_arrays = list(executor.map(face.get_features, [extractor] * thread_count))

    assert all(features is face.get_features(extractor) for features in feature_arrays)


@pytest.mark.parametrize("protocol", [4, 5])
def test_pickle_preserves_fields_features_and_immutability(protocol):
    extractor = CountingExtractor()
    face = replace(create_face(), person="Ada", image_id="image id")
    features = face.get_features(extractor)

    restored = pickle.loads(pickle.dumps(face, protocol))

    assert (restored.id, restored.person, restored.landmarks) == (face.id, "Ada", face.landmarks)
    assert np.array_equal(restored.pixels, face.pixels)
    assert not restored.gray.flags.writeable
    assert np.array_equal(restored.get_features(extractor), features)
    assert extractor.call_count == 1
