"""Reloading a gallery and refitting its recognizer incrementally gives exactly the result of a full rebuild."""

import random
import shutil

import numpy as np
import pytest
from networks import save_toy_network
from scenes import get_demo_path

from ldmr_gui import Models, Preparer, Recogniser, load_gallery
from ldmr_gui.classifiers.robust import shortlist
from ldmr_gui.gallery.cache import FaceCache, delete_cache
from ldmr_gui.gallery.loader import compute_gallery_fingerprint
from ldmr_gui.imaging.face import Face


def apply_random_edit(directory, rng):
    """Add, overwrite, move or delete one image, or add a file that is not an image."""
    path = rng.choice(sorted(directory.glob("*/*.png")))
    new_path = directory / f"Person {rng.randint(1, 4)}" / f"{rng.randrange(1000)}.png"
    new_path.parent.mkdir(exist_ok=True)
    match rng.choice(["add", "add", "overwrite", "move", "delete", "add text"]):
        case "add":
            shutil.copyfile(get_demo_path(rng.randint(1, 4), rng.randint(1, 4)), new_path)
        case "overwrite":
            shutil.copyfile(get_demo_path(rng.randint(5, 40), 1), path)
        case "move":
            path.rename(new_path)
        case "delete":
            path.unlink()
        case "add text":
            new_path.with_suffix(".txt").write_text("text")


def summarize_gallery(gallery):
    entries = [(face.path, face.person, face.id, face.gray.tobytes()) for face in gallery.entries]
    return entries, gallery.skipped, gallery.warnings


@pytest.fixture
def directory(tmp_path):
    for person_number in (1, 2, 3):
        person_directory = tmp_path / "gallery" / f"Person {person_number}"
        person_directory.mkdir(parents=True)
        for image_number in (1, 2, 3):
            shutil.copyfile(get_demo_path(person_number, image_number), person_directory / f"{image_number}.png")
    return tmp_path / "gallery"


@pytest.mark.parametrize("has_network", [False, True])
def test_incremental_update_equals_full_rebuild(directory, tmp_path, demo_probes, has_network):
    rng = random.Random(has_network)
    models = Models.load(face_network=save_toy_network(tmp_path / "toy.onnx")) if has_network else Models()
    probe = Face(demo_probes[0][0])
    gallery = load_gallery(directory, Preparer(models))
    recognizer = Recogniser(gallery.entries, models=models)
    for _ in range(12):
        for _ in range(rng.randrange(3)):
            apply_random_edit(directory, rng)
        fingerprint = compute_gallery_fingerprint(directory, previous_gallery=gallery)
        gallery = load_gallery(directory, Preparer(models), previous_gallery=gallery)
        recognizer = Recogniser(gallery.entries, models=models, previous_recognizer=recognizer)
        stored_values = FaceCache(directory).values
        delete_cache(directory)
        expected_gallery = load_gallery(directory, Preparer(models))
        expected = Recogniser(expected_gallery.entries, models=models).identify(probe)

        assert fingerprint == compute_gallery_fingerprint(directory)
        assert summarize_gallery(gallery) == summarize_gallery(expected_gallery)
        assert {image_id for image_id, _ in stored_values} == {face.image_id for face in gallery.entries}
        assert sum(kind.startswith("file ") for _, kind in stored_values) == len(gallery.entries)
        result = recognizer.identify(probe)
        assert (result.person, result.confidence) == (expected.person, expected.confidence)
        np.testing.assert_array_equal(result.coefficients, expected.coefficients)
        np.testing.assert_array_equal(result.contributions, expected.contributions)


def test_refit_recomputes_only_the_changed_person(directory, monkeypatch):
    gallery = load_gallery(directory)
    recognizer = Recogniser(gallery.entries, models=Models())
    shutil.copyfile(get_demo_path(2, 4), directory / "Person 2" / "4.png")
    computed_members = []
    compute_class_textures = shortlist._compute_class_textures

    def record_members(descriptors, class_members):
        computed_members.extend(members.tolist() for members in class_members)
        return compute_class_textures(descriptors, class_members)

    monkeypatch.setattr(shortlist, "_compute_class_textures", record_members)
    entries = load_gallery(directory, previous_gallery=gallery).entries
    Recogniser(entries, models=Models(), previous_recognizer=recognizer)

    assert computed_members == [[3, 4, 5, 6]]
