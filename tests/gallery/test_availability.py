"""An unplugged drive is a temporary state: nothing is written in its place, and its face cache is kept."""

import errno
import os
import shutil
from functools import partial
from pathlib import Path

import pytest
from drives import RemovableDrive, create_tiny_gallery
from scenes import get_demo_path

from ldmr_gui import InputError, load_gallery
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery import availability, operations
from ldmr_gui.gallery.annotations import Annotations
from ldmr_gui.gallery.availability import UNAVAILABLE_REASON
from ldmr_gui.gallery.cache import FaceCache, delete_orphaned_caches
from ldmr_gui.gallery.export import create_gallery_directory
from ldmr_gui.gallery.operations import EnrollmentImage
from ldmr_gui.gallery.photo_collection import list_photos, read_photos
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.utils import file_retry

add_image = partial(operations.add_images, images=[EnrollmentImage(get_demo_path(3, 1), "Cleo")])


@pytest.fixture
def directory(tmp_path):
    return create_tiny_gallery(tmp_path / "drive" / "gallery")


@pytest.mark.parametrize("leave_mount_point", [False, True])
@pytest.mark.parametrize("drive_path", ["drive", "drive/gallery"])
def test_unplugged_gallery_is_not_written_and_keeps_cache_after_restart(
    directory, tmp_path, monkeypatch, drive_path, leave_mount_point
):
    drive = RemovableDrive(tmp_path / drive_path)
    monkeypatch.setattr(os.path, "ismount", lambda path: path == drive.directory and drive.is_plugged)
    cached_values = load_gallery(directory).cache.values
    drive.unplug(leave_mount_point)
    monkeypatch.setattr(availability, "_populated_directories", set())
    delete_orphaned_caches()
    if directory.exists():
        assert [file.reason for file in load_gallery(directory).skipped] == [UNAVAILABLE_REASON]
    with pytest.raises(InputError, match="unplugged"):
        run_transaction(directory, add_image)
    drive.plug_in()
    assert FaceCache(directory).values == cached_values != {}


def test_transaction_writes_nothing_if_drive_is_unplugged_before_commit(directory):
    drive = RemovableDrive(directory)
    with pytest.raises(InputError, match="unplugged"):
        run_transaction(directory, lambda transaction: (drive.unplug(), add_image(transaction)))
    assert not list(directory.iterdir())


def test_unplugged_photo_directory_is_reported_and_keeps_cache(directory):
    def scan_photos():
        return read_photos(list_photos([directory], None), Models(), Annotations())

    cached_values = scan_photos().caches[directory].values
    RemovableDrive(directory).unplug()
    assert [(file.path, file.reason) for file in scan_photos().skipped] == [(directory, UNAVAILABLE_REASON)]
    assert FaceCache(directory).values == cached_values != {}


def test_emptied_directory_can_become_new_gallery(directory):
    load_gallery(directory)
    shutil.rmtree(directory)
    directory.mkdir()
    assert not load_gallery(create_gallery_directory(directory)).skipped
    run_transaction(directory, add_image)
    assert load_gallery(directory).people == ["Cleo"]


@pytest.mark.parametrize(("failure_count", "expected_people"), [(2, ["Ben", "Cleo"]), (99, ["Ada", "Ben"])])
def test_rename_is_retried_while_windows_reports_file_in_use(directory, monkeypatch, failure_count, expected_people):
    error = PermissionError(errno.EACCES, "The file is in use")
    error.winerror = 32
    attempts = []

    def rename_unless_in_use(rename, source, target):
        attempts.append((source, target))
        if attempts.count((source, target)) <= failure_count:
            raise error
        return rename(source, target)

    def patch_method(name, rename):
        monkeypatch.setattr(Path, name, lambda source, target: rename_unless_in_use(rename, source, target))

    monkeypatch.setattr(file_retry, "RETRY_DELAYS_SECONDS", (0, 0, 0))
    patch_method("rename", Path.rename)
    patch_method("replace", Path.replace)
    rename_person = partial(operations.rename_person, person="Ada", new_name="Cleo")
    if failure_count > len(file_retry.RETRY_DELAYS_SECONDS):
        with pytest.raises(PermissionError):
            run_transaction(directory, rename_person)
    else:
        run_transaction(directory, rename_person)
    assert sorted(path.parent.name for path in directory.glob("*/*.png")) == expected_people
