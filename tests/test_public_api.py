"""Tests of the public functions' argument checks, and of pickling their results."""

import pickle
import shutil
from math import nan

import pytest
from networks import save_toy_network

from ldmr_gui import (
    LDMR,
    Crop,
    InputError,
    Models,
    Preparer,
    Recogniser,
    find_appearances,
    group_faces,
    load_gallery,
    read_picture,
    read_regions,
    write_sidecar,
)
from ldmr_gui.embedding.onnx_network import OnnxNetwork
from ldmr_gui.utils.paths import DEMO_PROBES_DIRECTORY

VALID_CROP = Crop(0.5, 0.5, 0.4, 0.4)


@pytest.fixture
def photo(tmp_path):
    return shutil.copy(str(DEMO_PROBES_DIRECTORY / "Person 02" / "8.png"), str(tmp_path))


def test_functions_take_str_paths(photo):
    write_sidecar(photo, [(VALID_CROP, "Ada")])
    (prepared,) = Preparer(Models(), "cropped").prepare([photo])
    assert [name for _, name in read_regions(photo)] == ["Ada"]
    assert not prepared.faces[0].is_from_photo


@pytest.mark.parametrize(
    ("region", "expected_message"),
    [
        ((Crop(nan, 0.5, 0.4, 0.4), "Ben"), r"crop.x of regions\[1\] must be finite, got nan"),
        ((Crop(0.5, 0.5, 0.4, 0.4, nan), "Ben"), "crop.angle"),
        ((Crop(46, 56, 40, 50), "Ben"), "crop.width .* got 40"),
        ((Crop(0.5, 56, 0.4, 0.4), "Ben"), "crop.y .* got 56"),
        ((Crop(0.5, 0.5, 0.4, 0), "Ben"), "crop.height .* got 0"),
        ((VALID_CROP, 7), "name .* got 7"),
        (("Ben", VALID_CROP), "must be a Crop, got 'Ben'"),
        (VALID_CROP, r"\(crop, name\) pair"),
    ],
)
def test_invalid_region_leaves_sidecar_unchanged(photo, region, expected_message):
    sidecar = write_sidecar(photo, [(VALID_CROP, "Ada")])
    content = sidecar.read_bytes()
    with pytest.raises(InputError, match=expected_message):
        write_sidecar(photo, [(VALID_CROP, "Eve"), region])
    assert sidecar.read_bytes() == content


def test_invalid_arguments_are_refused_by_name_and_value(small_gallery, photo):
    gallery = load_gallery(str(small_gallery))
    recognizer = Recogniser(gallery.entries)
    (prepared,) = gallery.preparer.prepare([photo])
    for invalid_call, expected_message in [
        (lambda: find_appearances("a.mp4", recogniser=recognizer, threshold=95), "threshold .* got 95"),
        (lambda: find_appearances("a.mp4", gallery), "recogniser .* got a Gallery"),
        (lambda: read_picture(None), "source .* got None"),
        (lambda: read_picture(photo, max_side=0), "max_side .* got 0"),
        (lambda: read_regions(photo, report=True), "report .* got True"),
        (lambda: load_gallery(3), "directory .* got 3"),
        (lambda: load_gallery(small_gallery, Models()), "preparer .* got a Models"),
        (lambda: gallery.preparer.prepare("a.png"), "paths .* got 'a.png'"),
        (lambda: Preparer(Models(), "tight"), "framing .* got 'tight'"),
        (lambda: Models("yunet.onnx"), "detector .* Models.load"),
        (lambda: Models.load(channel_order="gbr"), "channel_order .* got 'gbr'"),
        (lambda: Recogniser(gallery), "entries .* got a Gallery"),
        (lambda: Recogniser(prepared.faces), r"entries\[0\].person"),
        (lambda: Recogniser(gallery.entries, LDMR), "classifier .* got the class LDMR"),
        (lambda: recognizer.identify(read_picture(photo)), "face .* got a uint8 array"),
        (lambda: recognizer.guess_many(prepared.faces[0]), "faces .* got a Face"),
        (lambda: group_faces([photo]), r"faces\[0\] must be a Face"),
    ]:
        with pytest.raises(InputError, match=expected_message):
            invalid_call()


@pytest.mark.parametrize("classifier", [None, LDMR()], ids=["default", "ldmr"])
def test_gallery_and_recognizer_can_be_pickled(small_gallery, photo, classifier):
    gallery = load_gallery(small_gallery)
    recognizer = Recogniser(gallery.entries, classifier)
    gallery_copy, recognizer_copy = pickle.loads(pickle.dumps((gallery, recognizer)))
    (prepared,) = gallery_copy.preparer.prepare([photo])

    assert gallery_copy.people == gallery.people
    assert recognizer_copy.guess(prepared.faces[0]) == recognizer.guess(prepared.faces[0])


def test_network_is_pickled_by_path(tmp_path):
    network = OnnxNetwork(save_toy_network(tmp_path / "toy.onnx"))
    assert pickle.loads(pickle.dumps(network)).key == network.key
