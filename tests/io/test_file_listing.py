import os
from pathlib import Path

import pytest
from portability import create_symlink_or_skip

from ldmr_gui.io.file_listing import SkippedFile, get_natural_sort_key, list_files


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def list_relative_paths(root):
    """Return the paths of the listed files and of the skipped files, relative to `root`."""
    entries = list(list_files([root]))
    files = [entry.relative_to(root).as_posix() for entry in entries if isinstance(entry, Path)]
    return files, [entry.path.relative_to(root).as_posix() for entry in entries if isinstance(entry, SkippedFile)]


@pytest.fixture(params=["inodes", "no inodes"])
def root_directory(request, tmp_path, monkeypatch):
    if request.param == "no inodes":
        original_stat = Path.stat

        def stat_without_inode(path, **options):
            stat_result = original_stat(path, **options)
            return os.stat_result((stat_result.st_mode, 0, *stat_result[2:]))

        monkeypatch.setattr(Path, "stat", stat_without_inode)
    return tmp_path


def test_natural_sort_key_orders_digits_numerically():
    names = ["2", "10", "a", "A2", "a10", "a10b", "b", "²"]
    assert sorted(set(names), key=get_natural_sort_key) == names


def test_list_files_omits_system_files_and_sidecars(root_directory):
    system_directories = [
        "#recycle",
        "$RECYCLE.BIN",
        "System Volume Information",
        "@Recycle",
        "lost+found",
        ".Trash-1000",
        "@eaDir",
    ]
    create_files(
        root_directory, *(f"{name}/1.jpg" for name in system_directories), "Ada/#snapshot/1.jpg", "Ada/Thumbs.db"
    )
    create_files(
        root_directory,
        "Ada/10.jpg",
        "Ada/2.jpg",
        "Ada/2.jpg.xmp",
        "Ada/10.XMP",
        "Ada/2.AAE",
        "Ada/3/1.jpg",
        "#1 fan/1.jpg",
    )
    assert list_relative_paths(root_directory) == (["#1 fan/1.jpg", "Ada/2.jpg", "Ada/3/1.jpg", "Ada/10.jpg"], [])


@pytest.mark.parametrize("target", ["../Ben", "../Ben/trip", "..", "../..", "."])
def test_list_files_prefers_real_path_to_link(root_directory, target):
    create_files(root_directory, "gallery/Ada/1.jpg", "gallery/Ben/trip/1.jpg", "other.jpg")
    create_symlink_or_skip(root_directory / "gallery/Ada/sister", target)
    assert list_relative_paths(root_directory / "gallery") == (["Ada/1.jpg", "Ben/trip/1.jpg"], ["Ada/sister"])


@pytest.mark.parametrize(
    ("name", "target"),
    [("Ada/sister", "albums"), ("Ada/sister", "albums/ben"), ("Ada/sister", "albums/ben/trip"), ("All", "albums")],
)
def test_list_files_prefers_shallowest_and_most_specific_link(root_directory, name, target):
    create_files(root_directory, "gallery/Ada/1.jpg", "albums/ben/trip/1.jpg")
    create_symlink_or_skip(root_directory / "gallery/Ben", root_directory / "albums/ben")
    create_symlink_or_skip(root_directory / "gallery" / name, root_directory / target)
    files, _ = list_relative_paths(root_directory / "gallery")
    assert files == ["Ada/1.jpg", "Ben/trip/1.jpg"]


def test_list_files_follows_equivalent_links_and_skips_cycles(root_directory):
    create_files(root_directory, "gallery/Ada/1.jpg", "gallery/Ben/1.jpg", "album/2.jpg")
    for name in ("gallery/Ada/more", "gallery/Ben/more", "album/again"):
        create_symlink_or_skip(root_directory / name, root_directory / "album")
    create_symlink_or_skip(root_directory / "gallery/Ada/self", "self")
    create_symlink_or_skip(root_directory / "gallery/Ben/3.jpg", root_directory / "album/2.jpg")
    files = ["Ada/1.jpg", "Ben/1.jpg", "Ben/3.jpg", "Ada/more/2.jpg", "Ben/more/2.jpg"]
    assert list_relative_paths(root_directory / "gallery") == (files, ["Ada/self", "Ada/more/again"])


def test_list_files_skips_libraries_unless_given_explicitly(tmp_path):
    library = "Photos Library.photoslibrary"
    create_files(tmp_path, "a.jpg", f"{library}/originals/0/b.jpg", f"{library}/resources/b.jpg", "Previews.lrdata/c")
    assert list_relative_paths(tmp_path) == (["a.jpg"], [library, "Previews.lrdata"])
    assert list_relative_paths(tmp_path / library) == (["originals/0/b.jpg"], [])


def test_list_files_skips_raw_file_beside_its_jpeg(tmp_path):
    create_files(tmp_path, "a.CR2", "a.jpg", "b.nef", "b.png", "c/a.dng")
    assert list_relative_paths(tmp_path) == (["a.jpg", "b.nef", "b.png", "c/a.dng"], ["a.CR2"])
