import json
import shutil

import pytest
from scenes import get_demo_path

from ldmr_gui import InputError, load_gallery
from ldmr_gui.detection.framing import Framing
from ldmr_gui.gallery import operations
from ldmr_gui.gallery.annotation_store import AnnotationStore, load_annotations
from ldmr_gui.gallery.annotations import Annotation, Annotations
from ldmr_gui.gallery.labels import ResolvedLabel
from ldmr_gui.gallery.loader import compute_gallery_fingerprint
from ldmr_gui.gallery.manifest import MANIFEST_FILE_NAME, read_manifest
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP, Crop

LEFT_CROP = Crop(0.2, 0.5, 0.3, 0.4)
RIGHT_CROP = Crop(0.7, 0.5, 0.3, 0.4)
IMAGE_ID = "3-ba7816bf8f01cfea414140de"
# A manifest written by release 0.1.0.
FORMAT_1_MANIFEST = (
    '{"version": 1, "framing": "cropped", "crops": {"Person 01/1.png": [0.5, 0.4, 0.7, 0.6, 5], '
    '"Away/1.png": [0.5, 0.5, 0.5, 0.5, 0.0]}, "names": {"3-ba7816bf8f01cfea414140de": [[0.2, 0.5, "Ada"], '
    '[0.7, 0.5, ""]]}, "flat": true}'
)


def save_annotations(directory, *annotations):
    annotation_store = AnnotationStore(directory)
    annotation_store.reload_annotations()
    annotation_store.apply_change(annotation_store.annotations.create_update_change(annotations))
    annotation_store.save_changes(annotation_store.revision)


def test_annotation_applies_only_to_its_face_and_preserves_fingerprint(small_gallery):
    fingerprint = compute_gallery_fingerprint(small_gallery)
    save_annotations(small_gallery, Annotation(IMAGE_ID, LEFT_CROP, "Ada"), Annotation(IMAGE_ID, RIGHT_CROP, "Ben"))
    save_annotations(small_gallery, Annotation(IMAGE_ID, Crop(0.21, 0.5, 0.3, 0.4), "Cleo"))
    faces = [(IMAGE_ID, Crop(0.22, 0.5, 0.28, 0.4)), (IMAGE_ID, RIGHT_CROP), ("3-other", LEFT_CROP)]
    annotations = load_annotations(small_gallery)
    default_label = ResolvedLabel("?", is_match=True)
    labels = [default_label.apply_annotation(annotations.find_annotation(*face)).person for face in faces]
    assert labels == ["Cleo", "Ben", "?"]
    save_annotations(small_gallery, Annotation(IMAGE_ID, RIGHT_CROP))
    assert load_annotations(small_gallery).people == {"Cleo"}
    assert compute_gallery_fingerprint(small_gallery) == fingerprint


def test_manifest_persists_annotations_and_directories_across_rename_and_removal(small_gallery, tmp_path):
    rejection = Annotation(IMAGE_ID, LEFT_CROP, rejected_people=("Person 01", "Person 02"))
    ignored_annotation = Annotation(IMAGE_ID, RIGHT_CROP, is_ignored=True)
    save_annotations(
        small_gallery,
        rejection,
        ignored_annotation,
        Annotation("1-a", FULL_IMAGE_CROP, "Person 01"),
        Annotation("1-b", FULL_IMAGE_CROP, "Person 02"),
    )
    matches = [ResolvedLabel(person, is_match=True) for person in ("Person 01", "Ben")]
    assert [match.apply_annotation(rejection).person for match in matches] == ["", "Ben"]
    run_transaction(small_gallery, lambda transaction: operations.set_photo_directories(transaction, [tmp_path]))
    run_transaction(small_gallery, lambda transaction: operations.rename_person(transaction, "Person 01", "Ada"))
    run_transaction(
        small_gallery, lambda transaction: operations.remove_person(transaction, "Person 02", remove_labels=True)
    )
    manifest = read_manifest(small_gallery)
    assert set(manifest.annotations) == {
        Annotation(IMAGE_ID, LEFT_CROP, rejected_people=("Ada",)),
        ignored_annotation,
        Annotation("1-a", FULL_IMAGE_CROP, "Ada"),
    }
    assert manifest.photo_directories == (str(tmp_path),)


def test_inverse_change_preserves_later_annotations():
    first_change = Annotations().create_update_change(
        [Annotation(IMAGE_ID, LEFT_CROP, "Ada"), Annotation(IMAGE_ID, RIGHT_CROP, "Ben")]
    )
    annotations = Annotations().apply_change(first_change)
    annotations = annotations.apply_change(annotations.create_update_change([Annotation(IMAGE_ID, LEFT_CROP, "Cleo")]))
    assert annotations.apply_change(first_change.inverse).people == {"Cleo"}
    assert annotations.apply_change(first_change.inverse).apply_change(first_change).people == {"Cleo", "Ben"}


def test_two_stores_preserve_annotations_of_both(small_gallery):
    stores = {person: AnnotationStore(small_gallery) for person in ("Ada", "Ben")}
    for person, annotation_store in stores.items():
        annotation_store.apply_change(
            annotation_store.annotations.create_update_change([Annotation(person, FULL_IMAGE_CROP, person)])
        )
        annotation_store.save_changes(annotation_store.revision)
    assert load_annotations(small_gallery).people == {"Ada", "Ben"}


def test_save_changes_does_not_recreate_deleted_gallery(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        save_annotations(tmp_path / "gone", Annotation(IMAGE_ID, LEFT_CROP, "Ada"))
    assert not (tmp_path / "gone").exists()


def test_format_1_manifest_loads_fully_and_keeps_crops_of_absent_files(small_gallery):
    def load_and_verify_gallery():
        gallery = load_gallery(small_gallery)
        manifest = read_manifest(small_gallery)
        assert (gallery.framing, manifest.is_flat, gallery.skipped) == (Framing.CROPPED, True, ())
        assert gallery.faces_by_person["Person 01"][0].crop == Crop(0.5, 0.4, 0.7, 0.6, 5)
        assert [manifest.annotations.find_annotation(IMAGE_ID, crop).person for crop in (LEFT_CROP, RIGHT_CROP)] == [
            "Ada",
            "",
        ]
        return gallery

    manifest_path = small_gallery / MANIFEST_FILE_NAME
    manifest_path.write_text(FORMAT_1_MANIFEST)
    load_and_verify_gallery()
    assert list(json.loads(manifest_path.read_text())["crops_by_path"]) == ["Away/1.png"]
    save_annotations(small_gallery, Annotation("1-a", FULL_IMAGE_CROP, "Ben"))
    assert json.loads(manifest_path.read_text())["version"] == 3
    shutil.copytree(get_demo_path(9, 1).parent, small_gallery / "Away")  # simulates remounting a drive
    assert load_and_verify_gallery().faces_by_person["Away"][0].crop == Crop(0.5, 0.5, 0.5, 0.5)


def test_clearing_label_applies_after_pending_rename():
    other_annotation = Annotation("b", FULL_IMAGE_CROP, "Ben")
    annotations = Annotations([Annotation("a", FULL_IMAGE_CROP, "Ada"), other_annotation])
    clear_change = annotations.create_update_change([Annotation("a", FULL_IMAGE_CROP)])
    renamed_annotations = annotations.apply_change(annotations.create_rename_change("Ada", "Ann"))

    assert list(renamed_annotations.merge_change(clear_change)) == [other_annotation]
