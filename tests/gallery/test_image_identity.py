"""Annotations and manual crops follow the image, whatever happens to its file."""

import json
import random
import shutil
import unicodedata
from dataclasses import astuple
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scenes import read_demo_face, save_pages

from ldmr_gui import load_gallery
from ldmr_gui.cli.main import main
from ldmr_gui.detection.framing import Framing
from ldmr_gui.face_analysis.extraction import Preparer, read_image_id
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery import annotation_store, known_files, operations
from ldmr_gui.gallery.annotation_store import AnnotationStore, load_annotations, upgrade_image_ids
from ldmr_gui.gallery.annotations import Annotation, Annotations
from ldmr_gui.gallery.labels import apply_labels
from ldmr_gui.gallery.manifest import MANIFEST_FILE_NAME, read_manifest
from ldmr_gui.gallery.photo_collection import PhotoCollection, create_sidecar_updates, export_annotations
from ldmr_gui.gallery.scanning import scan_image
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP, Crop
from ldmr_gui.io.image_id import compute_file_id
from ldmr_gui.io.xmp import read_regions

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "format_samples"
LEFT_CROP = Crop(0.25, 0.35, 0.3, 0.5, 10)
RIGHT_CROP = Crop(0.75, 0.6, 0.3, 0.5)


@pytest.fixture
def preparer():
    """Runs no detector, so each face other than the whole image comes from a stored crop."""
    return Preparer(Models(), Framing.CROPPED)


def simulate_restart():
    known_files._files_by_path.clear()
    known_files._paths_by_size.clear()
    known_files._upgrades_by_file_id.clear()
    known_files._read_file_upgrade.cache_clear()


def save_photo(path, seed, orientation=1, description=""):
    """Write a smooth random image. The compressed pixels depend on `seed` alone."""
    pixels = np.random.default_rng(seed).integers(20, 256, (6, 9), np.uint8)
    exif = Image.Exif()
    exif.update({274: orientation, 270: description})
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).resize((90, 60), Image.Resampling.BICUBIC).save(path, exif=exif)
    return path


def write_format_2_manifest(directory, crops, names):
    document = {"version": 2, "framing": "cropped", "flat": False, "folders": [], "crops": crops, "names": names}
    (directory / MANIFEST_FILE_NAME).write_text(json.dumps(document))


def read_labeled_faces(path, preparer, directory):
    annotations = load_annotations(directory)
    faces = scan_image(path, preparer, annotations).faces
    labels = apply_labels(faces, load_annotations(directory))
    return {label.person: face for face, label in zip(faces, labels, strict=True) if label.person}


def assert_same_pixels(face, expected_face):
    """A mirroring orientation mirrors the face, but every orientation leaves it upright."""
    expected_pixels = expected_face.tight.astype(int)
    assert min(np.abs(pixels - expected_pixels).mean() for pixels in (face.tight, face.tight[:, ::-1])) < 1


@pytest.mark.parametrize("seed", range(4))
def test_annotations_follow_image_through_random_file_operations(tmp_path, preparer, seed):
    rng = random.Random(seed)
    directory = tmp_path / "gallery"
    person = "Zoë"
    suffix = [".jpg", ".png", ".tif", ".webp"][seed]
    orientation = rng.randint(1, 8)
    paths = [
        save_photo(directory / person / f"0{suffix}", 0, orientation),
        save_photo(tmp_path / f"1{suffix}", 1, orientation),
    ]
    file_ids = [compute_file_id(path.read_bytes()) for path in paths]
    records = [
        {"crop": astuple(FULL_IMAGE_CROP), "person": ""},
        {"crop": astuple(LEFT_CROP), "person": person},
        {"crop": astuple(RIGHT_CROP), "person": "Ben", "not": [person]},
    ]
    write_format_2_manifest(directory, {file_ids[0]: {person: astuple(LEFT_CROP)}}, {file_ids[1]: records})
    (expected_entry,) = preparer.prepare_file(paths[0], [LEFT_CROP]).faces
    expected_faces = preparer.prepare_file(paths[1], [LEFT_CROP, RIGHT_CROP]).faces

    for step in range(15):
        simulate_restart()
        (entry,) = load_gallery(directory, preparer).entries
        assert_same_pixels(entry, expected_entry)
        faces = read_labeled_faces(paths[1], preparer, directory)
        assert faces.keys() == {person, "Ben"}
        assert_same_pixels(faces[person], expected_faces[0])
        assert_same_pixels(faces["Ben"], expected_faces[1])
        assert [
            annotation.rejected_people for annotation in load_annotations(directory) if annotation.person == "Ben"
        ] == [(person,)]

        index = rng.randrange(2)
        match rng.choice(["edit", "edit", "rename", "respell", "replace", "annotate"]):
            case "edit":
                save_photo(paths[index], index, rng.randint(1, 8), "x" * step)
            case "rename":
                paths[index] = paths[index].rename(paths[index].with_stem(f"renamed {step}"))
            case "respell":
                person = unicodedata.normalize(rng.choice(["NFC", "NFD"]), rng.choice(["Zoë", "ZOË", "zoë"]))
                paths[0] = paths[0].parent.rename(tmp_path / "moving").rename(directory / person) / paths[0].name
            case "replace":
                old_path = paths[1]
                paths[1] = old_path.rename(old_path.with_stem(f"moved {step}"))
                assert read_labeled_faces(save_photo(old_path, 100 + step), preparer, directory) == {}
            case "annotate":
                face = faces[person]
                annotation = Annotation(face.image_id, face.crop, person, orientation=face.orientation)
                run_transaction(directory, partial(operations.set_annotations, annotations=[annotation]))
                run_transaction(directory, partial(operations.set_crop, path=paths[0], crop=entry.crop))


def test_copies_with_different_orientations_share_annotations(tmp_path, preparer):
    directory = tmp_path / "gallery"
    paths = [save_photo(directory / "Ada" / f"{orientation}.jpg", 0, orientation) for orientation in (1, 6)]
    run_transaction(directory, lambda transaction: operations.set_crop(transaction, paths[0], LEFT_CROP))
    annotation = Annotation(read_image_id(paths[0]), LEFT_CROP, "Ada", orientation=1)
    run_transaction(directory, lambda transaction: operations.set_annotations(transaction, [annotation]))

    entries = load_gallery(directory, preparer).entries

    assert astuple(entries[1].crop) == pytest.approx((0.65, 0.25, 0.45, 1 / 3, 100))
    assert [label.person for label in apply_labels(entries, load_annotations(directory))] == ["Ada", "Ada"]


@pytest.fixture
def format_2_photo(tmp_path):
    """A photo that the format 2 manifest of `tmp_path / "gallery"` labels as Ada."""
    simulate_restart()
    save_photo(tmp_path / "gallery" / "Ada" / "1.png", 0)
    save_photo(tmp_path / "gallery" / "Ben" / "1.png", 1)
    path = save_photo(tmp_path / "photo.jpg", 2)
    names = {compute_file_id(path.read_bytes()): [{"crop": astuple(FULL_IMAGE_CROP), "person": "Ada"}]}
    write_format_2_manifest(tmp_path / "gallery", {}, names)
    return path


def test_format_2_key_is_kept_while_its_file_is_absent(tmp_path, format_2_photo):
    directory = tmp_path / "gallery"
    upgrade_image_ids(directory, [directory])
    transaction = run_transaction(directory, lambda transaction: operations.rename_person(transaction, "Ada", "Cleo"))
    assert json.loads((directory / MANIFEST_FILE_NAME).read_bytes())["version"] == 3

    upgrade_image_ids(directory, [format_2_photo])
    simulate_restart()
    assert load_annotations(directory).find_annotation(read_image_id(format_2_photo), FULL_IMAGE_CROP).person == "Cleo"

    known_files.get_cached_image_id(format_2_photo)
    transaction.undo()
    assert [annotation.person for annotation in load_annotations(directory)] == ["Ada"]


def test_command_upgrades_format_2_key(tmp_path, format_2_photo, capsys):
    for description in "rated", "rated again":
        main(
            [
                "identify",
                str(tmp_path / "gallery"),
                str(format_2_photo),
                "--framing",
                "cropped",
                "--method",
                "crc",
                "--json",
            ]
        )
        assert '"source": "user"' in capsys.readouterr().out
        save_photo(format_2_photo, 2, description=description)
        simulate_restart()


def test_read_only_gallery_applies_format_2_key(tmp_path, format_2_photo, preparer, monkeypatch):
    def refuse_lock(*_, **__):
        raise PermissionError

    monkeypatch.setattr(annotation_store, "lock_gallery", refuse_lock)
    content = (tmp_path / "gallery" / MANIFEST_FILE_NAME).read_bytes()

    assert read_labeled_faces(format_2_photo, preparer, tmp_path / "gallery").keys() == {"Ada"}
    assert (tmp_path / "gallery" / MANIFEST_FILE_NAME).read_bytes() == content


def test_format_3_sample_opens_and_is_written_back_unchanged(tmp_path, preparer):
    simulate_restart()
    directory = shutil.copytree(SAMPLE_DIRECTORY / "format-3-gallery", tmp_path / "gallery")
    document = json.loads((directory / MANIFEST_FILE_NAME).read_bytes())

    entries = load_gallery(directory, preparer).entries

    assert {entry.path.suffix for entry in entries} == {".avif", ".gif", ".heic", ".jpg", ".png", ".tif", ".webp"}
    assert {label.person for label in apply_labels(entries, load_annotations(directory))} == {"Zoe"}
    assert {entry.path.name: entry.crop for entry in entries if entry.is_from_photo} == {"1.jpg": LEFT_CROP}
    assert json.loads(read_manifest(directory).to_bytes()) == document


def test_undo_reverts_label_after_directory_is_respelled(tmp_path):
    (tmp_path / "Ada").mkdir()
    store = AnnotationStore(tmp_path)
    change = store.annotations.create_update_change([Annotation("image", LEFT_CROP, "Ada")])
    store.apply_change(change)
    store.save_changes(store.revision)
    (tmp_path / "Ada").rename(tmp_path / "ADA")
    store.reload_annotations()
    assert store.annotations.people == {"ADA"}

    store.apply_change(change.inverse, is_replay=True)
    store.save_changes(store.revision)

    assert list(load_annotations(tmp_path)) == []


@pytest.mark.parametrize(
    ("first_fields", "second_fields", "expected_fields"),
    [
        (("Ada", ()), ("Ben", ()), ("Ben", ())),
        (("Ada", ()), (None, ("Ben",)), ("Ada", ("Ben",))),
        (("Ada", ()), (None, ("Ada",)), (None, ("Ada",))),
        ((None, ("Ada", "Ben")), ("Ada", ()), ("Ada", ("Ben",))),
    ],
)
def test_later_of_two_windows_prevails_where_they_disagree(tmp_path, first_fields, second_fields, expected_fields):
    stores = [AnnotationStore(tmp_path), AnnotationStore(tmp_path)]
    for store, fields in zip(stores, (first_fields, second_fields), strict=True):
        store.apply_change(store.annotations.create_update_change([Annotation("image", LEFT_CROP, *fields)]))
        store.save_changes(store.revision)
    stores[0].reload_annotations()

    expected = [Annotation("image", LEFT_CROP, *expected_fields)]
    assert [list(store.annotations) for store in stores] == [expected, expected]


def test_sidecars_of_duplicates_follow_their_own_orientation(tmp_path):
    paths = [save_photo(tmp_path / "photos" / f"{orientation}.jpg", 0, orientation) for orientation in (1, 3)]
    (face,) = Preparer(Models()).prepare_file(paths[0], [RIGHT_CROP]).faces
    photos = PhotoCollection([face], {face.image_id: paths})
    annotations = Annotations([Annotation(face.image_id, face.crop, "Ada", orientation=1)])

    assert export_annotations(create_sidecar_updates(photos, annotations), tmp_path) == (2, [])

    centers = [(round(box.x, 3), round(box.y, 3)) for path in paths for box, _ in read_regions(path)]
    assert centers == [(0.75, 0.6), (0.25, 0.4)]


@pytest.mark.parametrize(("suffix", "expected_pages"), [(".gif", [1]), (".tif", [1, 2])])
def test_format_2_rejection_of_first_frame_applies_although_another_is_sharper(
    tmp_path, preparer, suffix, expected_pages
):
    path = save_pages([read_demo_face(2, 8) // 3, read_demo_face(2, 8)], tmp_path / f"a{suffix}")
    assert scan_image(path, preparer).faces[-1].page == 2
    rejection = {"crop": astuple(FULL_IMAGE_CROP), "person": None, "not": ["Ada"]}
    write_format_2_manifest(tmp_path, {}, {compute_file_id(path.read_bytes()): [rejection]})
    simulate_restart()

    faces = scan_image(path, preparer, load_annotations(tmp_path)).faces

    assert [face.page for face in faces] == expected_pages
    assert next(apply_labels(faces[:1], load_annotations(tmp_path), ["Ada"])).person == ""
