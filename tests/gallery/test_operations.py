import errno
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from portability import create_symlink_or_skip, get_supported_path_or_skip
from scenes import create_portrait, get_demo_path, read_demo_face, save_image

from ldmr_gui import InputError, load_gallery
from ldmr_gui.face_analysis.extraction import read_image_id
from ldmr_gui.gallery import operations
from ldmr_gui.gallery.annotations import Annotation
from ldmr_gui.gallery.export import copy_images_by_person
from ldmr_gui.gallery.journal import STAGING_DIRECTORY_NAME, TRASH_DIRECTORY_NAME, recover_gallery
from ldmr_gui.gallery.manifest import read_manifest
from ldmr_gui.gallery.operations import EnrollmentImage
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP, Crop
from ldmr_gui.io.images import read_picture
from ldmr_gui.recognition.label_audit import find_mislabeled_faces
from ldmr_gui.utils.atomic_files import create_file, write_csv
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, get_cache_directory

CROP = Crop(0.5, 0.5, 0.33, 0.5)


def read_image_bytes(directory):
    return sorted(path.read_bytes() for path in directory.rglob("*.png"))


def run_operation(directory, operation, *arguments):
    return run_transaction(directory, lambda transaction: operation(transaction, *arguments))


def enroll_images(directory, *image_fields):
    return run_operation(directory, operations.add_images, [EnrollmentImage(*fields) for fields in image_fields])


def snapshot_directory(directory):
    """Return the contents of every file and symlink except the app's own, by relative path, and the manifest."""
    entries = {}
    for parent, directories, files in os.walk(directory):
        directories[:] = [name for name in directories if not name.startswith(".ldmr")]
        for path in (Path(parent, name) for name in directories + files if not name.startswith(".ldmr")):
            entries[path.relative_to(directory)] = (
                path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes()
            )
    return entries, read_manifest(directory)


def annotate_image(transaction, path, person):
    operations.set_annotations(transaction, [Annotation(read_image_id(path), FULL_IMAGE_CROP, person)])


@pytest.mark.parametrize("name", ["O'Neil", "李雷", "=1+1", "שרה כהן", "x" * 200, "J. R. Smith", "-rf"])
def test_add_images_preserves_valid_person_names(tmp_path, name):
    enroll_images(tmp_path, (create_portrait(1, 1), f" {name} ", CROP))
    assert [(entry.person, entry.crop) for entry in load_gallery(tmp_path).entries] == [(name, CROP)]


@pytest.mark.parametrize("name", ["", " ", "..", "../x", "a/b", "a\\b", "CON", "nul.txt", "a.", ".a", "a\0", "李" * 99])
def test_add_images_rejects_invalid_person_names(tmp_path, name):
    with pytest.raises(InputError):
        enroll_images(tmp_path, (create_portrait(1, 1), name, CROP))
    assert not snapshot_directory(tmp_path)[0]


def test_add_images_never_overwrites_or_duplicates_files(small_gallery, tmp_path):
    original_snapshot = read_image_bytes(small_gallery)
    image_fields = [
        (get_demo_path(9, 1), "person 01"),
        (get_demo_path(1, 2), "Person 01"),
        (tmp_path / "gone.png", "Person 01"),
    ]
    assert [
        skipped_file.path.name
        for skipped_file in enroll_images(small_gallery, *image_fields, image_fields[0]).skipped_files
    ] == ["gone.png"]
    assert read_image_bytes(small_gallery) == sorted([*original_snapshot, get_demo_path(9, 1).read_bytes()])
    assert (small_gallery / "Person 01" / "1 (2).png").read_bytes() == get_demo_path(9, 1).read_bytes()


def test_add_images_for_several_people_is_one_undo_step(small_gallery, tmp_path):
    path = save_image(create_portrait(9, 1), tmp_path / "group.png")
    original_snapshot = snapshot_directory(small_gallery)
    crops = {"Ada": Crop(0.3, 0.5, 0.4, 0.5), "Ben": Crop(0.7, 0.5, 0.4, 0.5)}
    committed = enroll_images(small_gallery, *((path, person, crop) for person, crop in crops.items()))
    assert {person: load_gallery(small_gallery).faces_by_person[person][0].crop for person in crops} == crops
    committed.undo()
    assert snapshot_directory(small_gallery) == original_snapshot


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_copies_preserve_private_permissions(small_gallery, tmp_path):
    path = save_image(read_demo_face(9, 1), tmp_path / "mine.png")
    path.chmod(0o600)
    enroll_images(small_gallery, (path, "Ada"))
    copy_images_by_person(tmp_path, [EnrollmentImage(path, "Ada")])
    assert [(directory / "Ada" / "mine.png").stat().st_mode & 0o777 for directory in (small_gallery, tmp_path)] == [
        0o600
    ] * 2


def test_export_pairs_raw_and_jpeg_files_only_if_their_sources_are_paired(tmp_path):
    source_paths = [tmp_path / name for name in ("2019/a.jpg", "2020/A.CR2", "2021/a.jpg", "2021/a.CR2", "2021/b.jpg")]
    for person_number, path in enumerate(source_paths, 1):
        save_image(read_demo_face(person_number, 1), path.with_suffix(".png")).rename(path)
    person_directory = tmp_path / "Ada"
    person_directory.mkdir()
    (person_directory / "b.xmp").touch()
    for _ in range(2):
        assert not copy_images_by_person(tmp_path, [EnrollmentImage(path, "Ada") for path in source_paths])
        file_names = {path.name for path in person_directory.iterdir()}
        assert file_names == {"a.jpg", "A (2).CR2", "a (3).jpg", "a (3).CR2", "b.xmp", "b (2).jpg"}


@pytest.mark.parametrize(("name", "expected_count"), [("Ada", 7), ("PERSON 01", 7), ("Person 02", 14)])
def test_rename_and_merge_preserve_images_and_crops(small_gallery, name, expected_count):
    original_snapshot = read_image_bytes(small_gallery)
    run_operation(small_gallery, operations.set_crop, small_gallery / "Person 01" / "3.png", CROP)
    run_operation(small_gallery, operations.rename_person, "Person 01", name)
    gallery = load_gallery(small_gallery)
    assert "Person 01" not in [path.name for path in small_gallery.iterdir()]
    assert len(gallery.faces_by_person[name]) == expected_count
    assert read_image_bytes(small_gallery) == original_snapshot
    assert [entry.path.read_bytes() for entry in gallery.entries if entry.crop == CROP] == [
        get_demo_path(1, 3).read_bytes()
    ]
    assert len(read_manifest(small_gallery).crops) == 1


def test_manual_crop_is_keyed_by_image_id_not_path(small_gallery):
    run_operation(small_gallery, operations.set_crop, small_gallery / "Person 01" / "3.png", CROP)
    person_directory = (small_gallery / "Person 01").rename(small_gallery / "Ada")
    (person_directory / "3.png").rename(person_directory / "kept.png")
    shutil.copy(get_demo_path(1, 8), person_directory / "3.png")
    assert [entry.path for entry in load_gallery(small_gallery).entries if entry.crop == CROP] == [
        person_directory / "kept.png"
    ]
    run_operation(small_gallery, operations.set_crop, person_directory / "kept.png", None)
    assert not read_manifest(small_gallery).crops


def test_flat_gallery_supports_rename_and_removal(tmp_path):
    directory = tmp_path / "flat"
    for index, name in enumerate(["ada_1", "ada_2", "ben_1", "cleo_1", "dan_1"], 1):
        save_image(read_demo_face(index, 1), directory / f"{name}.png")
    run_operation(directory, operations.rename_person, "ada", "Ada King")
    run_operation(directory, operations.remove_person, "ben")
    assert sorted(load_gallery(directory).people) == ["Ada King", "cleo", "dan"]


def test_remove_person_moves_images_to_trash_and_evicts_cache(small_gallery):
    original_snapshot = read_image_bytes(small_gallery)
    pixel_row = load_gallery(small_gallery).entries[0].pixels[40].tobytes()
    run_operation(small_gallery, operations.set_crop, small_gallery / "Person 01" / "3.png", CROP)
    run_operation(small_gallery, operations.remove_person, "Person 01")
    assert pixel_row not in next(get_cache_directory().rglob("*.sqlite")).read_bytes()
    assert len(read_image_bytes(small_gallery / TRASH_DIRECTORY_NAME)) == 7
    assert read_image_bytes(small_gallery) == original_snapshot
    assert not read_manifest(small_gallery).crops
    assert "Person 01" not in load_gallery(small_gallery).people


def test_demo_gallery_is_read_only():
    with pytest.raises(InputError, match="read-only"):
        run_operation(DEMO_GALLERY_DIRECTORY, operations.remove_person, "Nobody")


def test_non_utf8_directory_name_can_be_loaded_and_renamed(small_gallery, tmp_path):
    (small_gallery / "Person 01").rename(get_supported_path_or_skip(small_gallery, b"Jos\xe9"))
    person = load_gallery(small_gallery).people[0]
    assert person.encode().startswith(b"Jos")
    assert not copy_images_by_person(tmp_path, [EnrollmentImage(get_demo_path(1, 8), person)])
    enroll_images(small_gallery, (get_demo_path(1, 8), person))
    run_operation(small_gallery, operations.rename_person, person, "José")
    assert len(load_gallery(small_gallery).faces_by_person["José"]) == 8


@pytest.fixture
def symlink_gallery(small_gallery, tmp_path):
    """A gallery with a symlinked person, symlinks to external and internal files, a crop and an annotation."""
    album = shutil.copytree(DEMO_GALLERY_DIRECTORY / "Person 09", tmp_path / "outside" / "album")
    for path in [*small_gallery.glob("*/[4-7].png"), *small_gallery.glob("Person 0[45]/*"), *album.glob("[2-7].png")]:
        path.unlink(missing_ok=True)
    (album / "diary.txt").write_text("mine")
    create_symlink_or_skip(small_gallery / "Linked", Path("../outside/album"))
    shutil.copy(get_demo_path(1, 8), tmp_path / "outside" / "a.png")
    create_symlink_or_skip(small_gallery / "Person 01" / "a.png", Path("../../outside/a.png"))
    create_symlink_or_skip(small_gallery / "Person 01" / "b.png", Path("1.png"))
    create_symlink_or_skip(small_gallery / "Person 03" / "c.png", Path("../Person 01/2.png"))
    run_operation(small_gallery, operations.set_crop, small_gallery / "Person 01" / "3.png", CROP)
    run_operation(small_gallery, annotate_image, get_demo_path(1, 9), "Person 01")
    return small_gallery


TRANSACTION_BUILDERS = {
    "rename": lambda transaction: operations.rename_person(transaction, "Person 01", "Ada"),
    "merge": lambda transaction: operations.rename_person(transaction, "Person 01", "Person 02"),
    "merge a link": lambda transaction: operations.rename_person(transaction, "Linked", "Person 02"),
    "merge into a link": lambda transaction: operations.rename_person(transaction, "Person 01", "Linked"),
    "remove": lambda transaction: operations.remove_person(transaction, "Person 01"),
    "remove a link": lambda transaction: operations.remove_person(transaction, "Linked"),
    "move": lambda transaction: operations.move_images(
        transaction, [transaction.directory / "Person 01" / "3.png"], "Ada"
    ),
    "add": lambda transaction: operations.add_images(
        transaction, [EnrollmentImage(get_demo_path(8, 1), person, CROP) for person in ("Ada", "Linked")]
    ),
}


@pytest.mark.parametrize("operation_name", TRANSACTION_BUILDERS)
def test_transaction_preserves_external_files_and_symlinks_and_can_be_undone(symlink_gallery, tmp_path, operation_name):
    external_snapshot = snapshot_directory(tmp_path / "outside")
    original_snapshot = snapshot_directory(symlink_gallery)
    original_gallery = load_gallery(symlink_gallery)
    committed = run_transaction(symlink_gallery, TRANSACTION_BUILDERS[operation_name])
    modified_snapshot = snapshot_directory(symlink_gallery)
    modified_gallery = load_gallery(symlink_gallery)
    assert modified_snapshot != original_snapshot
    assert snapshot_directory(tmp_path / "outside") == external_snapshot
    assert [skipped_file.path.name for skipped_file in modified_gallery.skipped] == (
        [] if operation_name == "remove a link" else ["diary.txt"]
    )
    if not operation_name.startswith(("remove", "add")):
        assert sorted(entry.id for entry in modified_gallery.entries) == sorted(
            entry.id for entry in original_gallery.entries
        )
    for expected in (original_snapshot, modified_snapshot, original_snapshot):
        committed = committed.undo()
        assert (snapshot_directory(symlink_gallery), snapshot_directory(tmp_path / "outside")) == (
            expected,
            external_snapshot,
        )


def test_remove_images_rejects_image_in_symlinked_directory(symlink_gallery):
    with pytest.raises(InputError, match="nothing outside"):
        run_operation(symlink_gallery, operations.remove_images, [symlink_gallery / "Linked" / "1.png"])


def inject_failure(call_index, raise_failure, monkeypatch):
    """Replace the file system write with index `call_index`, counting from 0, with a call to `raise_failure`."""
    call_counter = itertools.count()

    def wrap_function(original_function):
        def call_or_fail(*arguments, **options):
            if next(call_counter) == call_index:
                return raise_failure()
            return original_function(*arguments, **options)

        return call_or_fail

    for function_name in ("rename", "replace", "mkdir", "rmdir", "unlink", "symlink", "truncate", "fsync"):
        monkeypatch.setattr(os, function_name, wrap_function(getattr(os, function_name)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("is_undo", [False, True], ids=["commit", "undo"])
@pytest.mark.parametrize("operation_name", ["rename", "merge into a link", "remove", "add"])
def test_transaction_is_atomic_if_process_exits_at_any_write(
    symlink_gallery, tmp_path, monkeypatch, operation_name, is_undo
):
    def copy_directory(directory):
        return shutil.copytree(directory, tmp_path / uuid.uuid4().hex, symlinks=True)

    def snapshot_without_trash_names(directory):
        files, manifest = snapshot_directory(directory)
        return {path: re.sub(r"removed.[^/]*", "", str(value)) for path, value in files.items()}, manifest

    committed = run_transaction(symlink_gallery, TRANSACTION_BUILDERS[operation_name]) if is_undo else None

    def commit_or_undo(directory):
        return (
            replace(committed, directory=directory).undo()
            if is_undo
            else run_transaction(directory, TRANSACTION_BUILDERS[operation_name])
        )

    completed_directory = copy_directory(symlink_gallery)
    commit_or_undo(completed_directory)
    valid_snapshots = [snapshot_without_trash_names(symlink_gallery), snapshot_without_trash_names(completed_directory)]
    observed_indices = set()
    for call_index in itertools.count():
        directory = copy_directory(symlink_gallery)
        child_pid = os.fork()
        if not child_pid:
            try:
                inject_failure(call_index, lambda: os._exit(9), monkeypatch)
                commit_or_undo(directory)
                os._exit(0)
            finally:
                os._exit(1)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
        recover_gallery(directory)
        observed_indices.add(valid_snapshots.index(snapshot_without_trash_names(directory)))
        assert not (directory / STAGING_DIRECTORY_NAME).exists()
        shutil.rmtree(directory)
        if exit_code != 9:
            break
    assert (exit_code, observed_indices) == (0, {0, 1})


@pytest.mark.parametrize("operation_name", ["merge into a link", "add"])
def test_transaction_rolls_back_if_disk_is_full_at_any_write(symlink_gallery, monkeypatch, operation_name):
    def raise_disk_full():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    original_snapshot = snapshot_directory(symlink_gallery)
    for call_index in itertools.count():
        try:
            with monkeypatch.context() as patch:
                inject_failure(call_index, raise_disk_full, patch)
                committed = run_transaction(symlink_gallery, TRANSACTION_BUILDERS[operation_name])
        except OSError:
            assert snapshot_directory(symlink_gallery) == original_snapshot
        else:
            committed.undo()
            if call_index > 70:
                break
    assert snapshot_directory(symlink_gallery) == original_snapshot


def test_transaction_rolls_back_on_read_only_directory(symlink_gallery):
    original_snapshot = snapshot_directory(symlink_gallery)
    person_directory = symlink_gallery / "Person 02"
    person_directory.chmod(0o555)
    try:
        if os.access(person_directory, os.W_OK):
            pytest.skip("this user may write anywhere")
        for operation in (
            TRANSACTION_BUILDERS["merge"],
            lambda transaction: operations.rename_person(transaction, "Person 02", "Person 03"),
        ):
            with pytest.raises(PermissionError):
                run_transaction(symlink_gallery, operation)
    finally:
        person_directory.chmod(0o755)
    assert (
        snapshot_directory(symlink_gallery) == original_snapshot
        and not (symlink_gallery / STAGING_DIRECTORY_NAME).exists()
    )


def test_load_gallery_rolls_back_interrupted_transaction(small_gallery):
    original_snapshot = snapshot_directory(small_gallery)
    code = f"""
import os, pathlib
from ldmr_gui.gallery import operations, transaction
def rename_and_exit(*paths, original_rename=os.rename):
    original_rename(*paths)
    os._exit(9)
os.rename = rename_and_exit
directory = pathlib.Path({str(small_gallery)!r})
transaction.run_transaction(directory, lambda pending: operations.rename_person(pending, "Person 01", "Ada"))
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 9
    assert snapshot_directory(small_gallery) != original_snapshot
    assert (len(load_gallery(small_gallery).entries), snapshot_directory(small_gallery)) == (35, original_snapshot)


def test_rollback_ignores_journal_paths_outside_gallery(symlink_gallery, tmp_path):
    original_snapshot = snapshot_directory(tmp_path / "outside")
    (symlink_gallery / STAGING_DIRECTORY_NAME).mkdir()
    (symlink_gallery / STAGING_DIRECTORY_NAME / "notes.json").touch()
    (symlink_gallery / STAGING_DIRECTORY_NAME / "begun").write_text("123")
    journal = [["x", name, ""] for name in ("../outside/a.png", "Linked/1.png", str(tmp_path / "outside" / "a.png"))]
    (symlink_gallery / STAGING_DIRECTORY_NAME / "steps.json").write_text(json.dumps(journal))
    load_gallery(symlink_gallery)
    assert snapshot_directory(tmp_path / "outside") == original_snapshot


def test_concurrent_transactions_lose_no_images(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda index: enroll_images(tmp_path, (create_portrait(1, index), "Ada", CROP)), range(1, 8)))
    assert [entry.crop for entry in load_gallery(tmp_path).entries] == [CROP] * 7


def test_create_file_does_not_overwrite_without_hard_link_support(tmp_path, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "hardlink_to", raise_permission_error)
    for content in (b"one", b"two"):
        create_file(tmp_path / "a.png", content)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.png": b"one", "a (2).png": b"two"}


def test_write_csv_escapes_formulas(tmp_path):
    write_csv(tmp_path / "a.csv", [("=1+1", "@x", -1.5, "李,雷", Path("-a.png"))])
    assert (tmp_path / "a.csv").read_text("utf-8-sig") == "'=1+1,'@x,-1.5,\"李,雷\",'-a.png\n"


def test_find_mislabeled_faces_reports_image_under_wrong_person(small_gallery):
    save_image(read_demo_face(2, 8), small_gallery / "Person 04" / "wrong.png")
    mislabeled_faces = find_mislabeled_faces(load_gallery(small_gallery).entries)
    assert [(entry.path.name, person) for entry, person in mislabeled_faces] == [("wrong.png", "Person 02")]


def test_add_images_preserves_capture_order_of_frames(small_gallery):
    frames = [read_demo_face(9, index) for index in (1, 2, 3)]
    enroll_images(small_gallery, *((frame, "Ada") for frame in frames))
    stored_images = [read_picture(entry.path) for entry in load_gallery(small_gallery).faces_by_person["Ada"]]
    assert np.abs(np.array(stored_images, float) - frames).mean() < 3
