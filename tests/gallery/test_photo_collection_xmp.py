import shutil
from dataclasses import replace

import pytest
from networks import save_toy_network
from scenes import get_demo_path

from ldmr_gui import InputError, Models
from ldmr_gui.gallery.annotations import Annotation, Annotations
from ldmr_gui.gallery.manifest import MANIFEST_FILE_NAME
from ldmr_gui.gallery.photo_collection import create_sidecar_updates, export_annotations, list_photos, read_photos
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.io.xmp import update_sidecar, write_sidecar
from ldmr_gui.io.xmp_regions import ANY_NAME, RegionUpdate
from ldmr_gui.recognition.suggestions import FaceClusters, partition_faces


def scan_directory(directory):
    return read_photos(list_photos([directory], None), Models(), Annotations())


def test_read_photos_separates_predictions_from_labels_and_caches_only_current_names(tmp_path):
    path = shutil.copy(get_demo_path(1, 1), tmp_path / "a.png")
    update_sidecar(path, [RegionUpdate(FULL_IMAGE_CROP, "Benedict", is_prediction=True)])
    for _ in range(2):  # the second scan uses the cache
        photos = scan_directory(tmp_path)
        assert (photos.xmp_labels, list(photos.xmp_predictions.values())) == ({}, ["Benedict"])
    write_sidecar(path, [(FULL_IMAGE_CROP, "Ada")])
    photos = scan_directory(tmp_path)
    assert (list(photos.xmp_labels.values()), photos.xmp_predictions) == (["Ada"], {})
    assert not any(b"Benedict" in value for value in photos.caches[tmp_path].values.values())


def test_export_annotations_writes_nothing_if_manifest_is_unreadable(tmp_path):
    shutil.copy(get_demo_path(1, 1), tmp_path / "a.png")
    photos = scan_directory(tmp_path)
    (face,) = photos.faces
    updates = create_sidecar_updates(photos, Annotations([Annotation(face.image_id, face.crop, "Ada")]))
    (tmp_path / MANIFEST_FILE_NAME).write_text("{")
    with pytest.raises(InputError, match="No sidecars were written"):
        export_annotations(updates, tmp_path)
    assert not list(tmp_path.glob("*.xmp"))


@pytest.mark.parametrize(("rejected_name", "expected_people"), [("Ben", ["Ada"]), ("ADA", []), (ANY_NAME, [])])
def test_rejection_in_sidecar_suppresses_suggestion(tmp_path, rejected_name, expected_people):
    models = Models.load(face_network=save_toy_network(tmp_path / "toy.onnx"))
    directory = tmp_path / "photos"
    directory.mkdir()
    path = shutil.copy(get_demo_path(1, 1), directory / "a.png")
    (directory / "a.png.xmp").touch()
    update_sidecar(path, [RegionUpdate(FULL_IMAGE_CROP, None, rejected_names=(rejected_name,))])
    for _ in range(2):  # the second scan uses the cache
        photos = scan_directory(directory)
        gallery_faces = [replace(photos.faces[0], person="Ada", image_id="enrolled")]
        partition = partition_faces(FaceClusters(photos, models), gallery_faces, Annotations(), {})
        assert list(partition.suggested) == expected_people
