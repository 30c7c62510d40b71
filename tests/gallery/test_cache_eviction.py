"""Removed people and forgotten photo directories leave no entry in any face cache."""

import shutil
from functools import partial

import pytest
from drives import create_tiny_gallery
from scenes import get_demo_path

from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery import operations
from ldmr_gui.gallery.annotations import Annotation, Annotations
from ldmr_gui.gallery.cache import FaceCache
from ldmr_gui.gallery.known_files import get_cached_image_id
from ldmr_gui.gallery.photo_collection import list_photos, read_photos
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.utils.paths import get_cache_directory


@pytest.fixture
def image_ids(tmp_path):
    """The ids of the enrolled image, of two photos in album/trip and of one in album."""
    paths = [tmp_path / name for name in ("gallery/Ada/0.png", "album/trip/1.png", "album/trip/2.png", "album/3.png")]
    for index, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(get_demo_path(index + 1, 1), path)
    shutil.copy(paths[0], tmp_path / "album")
    return [get_cached_image_id(path) for path in paths]


def scan_directories(*directories):
    return read_photos(list_photos(directories, None), Models(), Annotations())


def list_cached_ids(image_ids):
    """Return those of `image_ids` that occur in the bytes of any cache file."""
    content = b"".join(path.read_bytes() for path in get_cache_directory().rglob("*.sqlite*"))
    return [image_id for image_id in image_ids if image_id.encode() in content]


def test_removing_a_person_evicts_enrolled_and_labeled_images_also_on_redo(tmp_path, image_ids):
    gallery = tmp_path / "gallery"
    annotations = [Annotation(image_ids[1], FULL_IMAGE_CROP, "Ada")]
    run_transaction(gallery, partial(operations.set_annotations, annotations=annotations))
    scan_directories(gallery, tmp_path / "album")
    assert list_cached_ids(image_ids) == image_ids

    removal = run_transaction(gallery, partial(operations.remove_person, person="Ada"))
    assert list_cached_ids(image_ids) == image_ids[2:]

    restoration = removal.undo()
    scan_directories(gallery, tmp_path / "album")
    restoration.undo()
    assert list_cached_ids(image_ids) == image_ids[2:]


def test_forgetting_a_directory_evicts_it_from_its_own_cache_and_its_parents(tmp_path, image_ids):
    directory = tmp_path / "album" / "trip"
    run_transaction(tmp_path / "gallery", partial(operations.set_photo_directories, directories=[directory]))
    scan_directories(directory, directory.parent)
    running_scan_cache = FaceCache(directory)

    run_transaction(tmp_path / "gallery", partial(operations.set_photo_directories, directories=[]))
    running_scan_cache.put_value((image_ids[1], "faces"), b"pixels")
    running_scan_cache.save_changes()

    assert list_cached_ids(image_ids) == [image_ids[0], image_ids[3]]


def test_rescan_reuses_faces_across_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr("ldmr_gui.gallery.photo_collection.CHECKPOINT_PHOTO_COUNT", 1)
    listing = list_photos([create_tiny_gallery(tmp_path / "photos")], None)
    photos = read_photos(listing, Models(), Annotations())

    rescanned_photos = read_photos(listing, Models(), Annotations(), previous_photos=photos)

    assert len(photos.faces) > 1
    assert list(map(id, rescanned_photos.faces)) == list(map(id, photos.faces))
