"""Written, copied and moved files are never more readable than their sources."""

import os
import random
import stat

import numpy as np
import pytest

from ldmr_gui.gallery import operations
from ldmr_gui.gallery.export import copy_images_by_person
from ldmr_gui.gallery.operations import EnrollmentImage
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.io.images import encode_image
from ldmr_gui.utils.atomic_files import get_copy_permissions, replace_file, write_csv

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no mode bits")


@pytest.fixture(autouse=True)
def set_default_umask():
    original_umask = os.umask(0o022)
    yield
    os.umask(original_umask)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def write_image(path, gray_level, mode=0o644, directory_mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.parent.chmod(directory_mode)
    path.write_bytes(encode_image(np.full((8, 8), gray_level, np.uint8)))
    path.chmod(mode)
    return path


def get_effective_read_bits(path, root):
    """Return the group and other read bits of `path` that its directories below `root` do not block."""
    read_bits = get_mode(path) & 0o044
    for parent in path.relative_to(root).parents[:-1]:
        read_bits &= get_mode(root / parent) << 2
    return read_bits


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_replaced_file_and_its_temporary_file_keep_the_mode(tmp_path, monkeypatch, mode):
    path = write_image(tmp_path / "export.csv", 0, mode)
    temporary_modes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: temporary_modes.append(os.fstat(descriptor).st_mode & 0o777))

    write_csv(path, [["Ada"]])

    assert temporary_modes == [mode]
    assert get_mode(path) == mode


def test_copy_of_a_symlink_counts_the_directories_of_its_target(tmp_path):
    link_path = tmp_path / "link.png"
    link_path.symlink_to(write_image(tmp_path / "album" / "photo.png", 0, directory_mode=0o700))

    assert get_copy_permissions(link_path, tmp_path) == 0o600
    assert get_copy_permissions(link_path, tmp_path / "album") == 0o644


def test_copy_in_an_unknown_group_gets_no_group_access(tmp_path):
    path = write_image(tmp_path / "photo.png", 0, 0o640)
    assert get_copy_permissions(path, tmp_path) == 0o640
    assert get_copy_permissions(path) == 0o600


def test_write_deletes_only_abandoned_temporary_files(tmp_path):
    abandoned_path, active_path, foreign_path = (tmp_path / f".{name}.part" for name in ("a" * 32, "b" * 32, "video"))
    for path in (abandoned_path, active_path, foreign_path):
        path.touch()
    for path in (abandoned_path, foreign_path):
        os.utime(path, (0, 0))

    replace_file(tmp_path / "export.csv", b"")

    assert set(tmp_path.glob(".*.part")) == {active_path, foreign_path}


@pytest.mark.parametrize("mode", [0o700, 0o775])
def test_undoing_a_merge_restores_the_directory_mode(tmp_path, mode):
    write_image(tmp_path / "Ada" / "1.png", 1, directory_mode=mode)
    write_image(tmp_path / "Ben" / "2.png", 2)

    run_transaction(tmp_path, lambda transaction: operations.rename_person(transaction, "Ada", "Ben")).undo()

    assert get_mode(tmp_path / "Ada") == mode


@pytest.mark.parametrize("seed", range(4))
def test_random_operations_never_widen_read_access(tmp_path, seed):
    generator = random.Random(seed)
    gallery = tmp_path / "gallery"
    people = ["Ada", "Ben", "Cy", "Di"]
    paths = [
        write_image(
            directory / f"{index}.png",
            index,
            generator.choice([0o600, 0o640, 0o644, 0o644]),
            generator.choice([0o700, 0o750, 0o755]),
        )
        for index, directory in enumerate([*(gallery / name for name in people), *(tmp_path / name for name in "wxyz")])
    ]
    allowed_bits = {path.read_bytes(): get_effective_read_bits(path, tmp_path) for path in paths}

    def apply_random_operation(transaction):
        image = EnrollmentImage(generator.choice(paths[4:]), generator.choice(people))
        if not transaction.person_by_path or generator.random() < 0.4:
            operations.add_images(transaction, [image])
            copy_images_by_person(tmp_path, [image])
            return
        path, person = generator.choice(sorted(transaction.person_by_path.items()))
        if person != image.person:
            generator.choice(
                [
                    lambda: operations.move_images(transaction, [path], image.person),
                    lambda: operations.rename_person(transaction, person, image.person),
                    lambda: operations.remove_images(transaction, [path]),
                    lambda: operations.remove_person(transaction, person),
                ]
            )()

    for _ in range(8):
        transaction = run_transaction(gallery, apply_random_operation)
        for _ in range(generator.randrange(3)):
            transaction = transaction.undo()
        for path in tmp_path.rglob("*.png"):
            assert not get_effective_read_bits(path, tmp_path) & ~allowed_bits[path.read_bytes()], path
