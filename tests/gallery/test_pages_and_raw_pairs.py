"""Multi-page files and RAW pairs in galleries and photo collections."""

import numpy as np
import pytest
from scenes import read_demo_face, save_image, save_pages
from tiff_files import encode_dng

from ldmr_gui import Models, read_picture
from ldmr_gui.face_analysis.extraction import Preparer, read_image_id
from ldmr_gui.gallery.annotations import Annotation, Annotations
from ldmr_gui.gallery.cache import FaceCache, evict_from_all_caches
from ldmr_gui.gallery.loader import load_gallery
from ldmr_gui.gallery.manifest import read_manifest
from ldmr_gui.gallery.operations import EnrollmentImage, add_images, move_images, remove_images, set_annotations
from ldmr_gui.gallery.photo_collection import create_sidecar_updates, list_photos, read_photos
from ldmr_gui.gallery.sidecar_withdrawal import withdraw_directory_regions
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP, Crop
from ldmr_gui.imaging.pages import create_page_id
from ldmr_gui.io.xmp import read_regions, update_sidecar, write_sidecar
from ldmr_gui.io.xmp_regions import RegionUpdate

PAGES = [read_demo_face(1, 8), read_demo_face(2, 8)]


def test_cached_faces_keep_their_pages_and_only_page_one_is_exported(tmp_path):
    save_pages(PAGES, tmp_path / "photos" / "scan.tif")
    listing = list_photos([tmp_path / "photos"], None)
    read_photos(listing, Models(), Annotations())
    photos = read_photos(listing, Models(), Annotations())
    assert [face.page for face in photos.faces] == [1, 2]

    annotations = Annotations(Annotation(face.image_id, face.crop, f"Person {face.page}") for face in photos.faces)
    (updates,) = create_sidecar_updates(photos, annotations).values()
    assert [update.name for update in updates] == ["Person 1"]


@pytest.mark.parametrize(("page", "expected_name"), [(1, "scan.jpg"), (2, "scan (page 2).jpg")])
def test_enrollment_copies_only_the_selected_page(tmp_path, small_gallery, page, expected_name):
    image = EnrollmentImage(save_pages(PAGES, tmp_path / "scan.tif"), "Ada", page=page)
    run_transaction(small_gallery, lambda transaction: add_images(transaction, [image]))
    assert np.abs(read_picture(small_gallery / "Ada" / expected_name).astype(int) - PAGES[page - 1]).mean() < 3


def test_raw_file_is_moved_and_removed_with_its_jpeg(tmp_path):
    gallery = tmp_path / "gallery"
    path = save_image(PAGES[0], gallery / "Ada" / "a.jpg")
    path.with_suffix(".CR2").write_bytes(b"sensor data")
    run_transaction(gallery, lambda transaction: move_images(transaction, [path], "Ben"))
    assert sorted(gallery.glob("[AB]*/*")) == [gallery / "Ben" / "a.CR2", gallery / "Ben" / "a.jpg"]
    run_transaction(gallery, lambda transaction: remove_images(transaction, [gallery / "Ben" / "a.jpg"]))
    assert not list(gallery.glob("[AB]*/*"))


def test_evicting_later_page_evicts_its_file(tmp_path):
    directory = save_pages(PAGES, tmp_path / "photos" / "scan.tif").parent
    photos = read_photos(list_photos([directory], None), Models(), Annotations())
    assert FaceCache(directory).values
    evict_from_all_caches(image_ids={photos.faces[1].image_id})
    assert not FaceCache(directory).values


@pytest.mark.parametrize(
    ("file_names", "expected_moved_names"),
    [
        (["a.png", "a.CR2"], ["a.CR2", "a.jpg"]),
        (["A.CR2", "A.CR2.xmp"], ["a.CR2", "a.CR2.xmp", "a.jpg"]),
        (["a.heic", "a.CR2"], ["a.jpg"]),
    ],
)
def test_raw_file_moves_with_its_last_developed_image(tmp_path, file_names, expected_moved_names):
    path = save_image(PAGES[0], tmp_path / "Ada" / "a.jpg")
    for file_name in file_names:
        path.with_name(file_name).write_bytes(b"data")
    transaction = run_transaction(tmp_path, lambda transaction: move_images(transaction, [path], "Ben"))
    assert sorted(path.name for path in (tmp_path / "Ben").iterdir()) == expected_moved_names
    transaction.undo()
    assert {path.name for path in (tmp_path / "Ada").iterdir()} == {"a.jpg", *file_names}


@pytest.fixture
def raw_pair(tmp_path):
    pytest.importorskip("rawpy")
    raw_path = tmp_path / "a.dng"
    jpeg_path = save_image(PAGES[0], tmp_path / "a.jpg")
    raw_path.write_bytes(encode_dng(PAGES[0], 6))
    return jpeg_path, raw_path


def test_name_in_sidecar_of_paired_raw_file_outranks_prediction(raw_pair):
    jpeg_path, raw_path = raw_pair
    box = Crop(0.3, 0.6, 0.2, 0.2)
    write_sidecar(raw_path, [(box, "Ada")])
    assert update_sidecar(jpeg_path, [RegionUpdate(box, "Ben", is_prediction=True)]).overruled_names == ["Ben"]
    ((stored_box, name),) = read_regions(jpeg_path)
    assert (name, stored_box.x, stored_box.y) == ("Ada", pytest.approx(box.x), pytest.approx(box.y))


def test_sidecar_of_paired_raw_file_is_scanned_and_withdrawn(tmp_path, raw_pair):
    def scan_labels():
        return list(read_photos(list_photos([tmp_path], None), Models(), Annotations()).xmp_labels.values())

    assert scan_labels() == []
    write_sidecar(raw_pair[1], [(FULL_IMAGE_CROP, "Adalbert")])
    assert scan_labels() == ["Adalbert"]
    assert withdraw_directory_regions([tmp_path], "Adalbert") == (1, [])
    assert not any(b"Adalbert" in value for value in FaceCache(tmp_path).values.values())
    assert scan_labels() == []


@pytest.mark.parametrize("is_page_copy", [False, True])
def test_moving_gallery_image_relabels_later_page(tmp_path, is_page_copy):
    source = save_pages(PAGES, tmp_path / "scan.tif")
    gallery = save_image(PAGES[0], tmp_path / "gallery" / "Cleo" / "1.png").parents[1]
    page_id = create_page_id(read_image_id(source), 2)
    image = EnrollmentImage(source, "Ada", page=2 if is_page_copy else None, labeled_image_id=page_id)
    run_transaction(gallery, lambda transaction: add_images(transaction, [image]))
    run_transaction(
        gallery, lambda transaction: set_annotations(transaction, [Annotation(page_id, FULL_IMAGE_CROP, "Ada")])
    )
    run_transaction(gallery, lambda transaction: move_images(transaction, [*gallery.glob("Ada/*")], "Ben"))
    assert read_manifest(gallery).annotations.people == {"Ben"}


def test_labeled_face_on_page_without_detections_is_kept(tmp_path):
    gradient = np.tile(np.arange(250, dtype=np.uint8), (400, 2))
    page_id = create_page_id(read_image_id(save_pages([gradient, gradient[:, ::-1]], tmp_path / "scan.tif")), 2)
    annotations = Annotations([Annotation(page_id, Crop(0.5, 0.5, 0.3, 0.4), "Ada")])
    photos = read_photos(list_photos([tmp_path], None), Models(), annotations)
    assert [face.image_id for face in photos.faces] == [page_id]


def test_full_image_manual_crop_enrolls_first_page(tmp_path):
    gallery = save_image(PAGES[1], tmp_path / "gallery" / "Ada" / "1.png").parents[1]  # resembles page 2
    image = EnrollmentImage(save_pages(PAGES, tmp_path / "scan.tif"), "Ada", FULL_IMAGE_CROP)
    run_transaction(gallery, lambda transaction: add_images(transaction, [image]))
    assert [face.page for face in load_gallery(gallery, Preparer(Models())).entries] == [1, 1]
