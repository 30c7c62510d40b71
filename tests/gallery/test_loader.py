import json
import shutil

import numpy as np
import pytest
from portability import create_symlink_or_skip
from scenes import compose_photo, create_portrait, get_demo_path, read_demo_face, save_image

from ldmr_gui import InputError, Preparer, load_gallery
from ldmr_gui.detection.framing import Framing
from ldmr_gui.gallery import cache, directory_layout, operations
from ldmr_gui.gallery.loader import compute_gallery_fingerprint
from ldmr_gui.gallery.manifest import MANIFEST_FILE_NAME
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.utils.paths import get_cache_directory


@pytest.fixture
def decoded_file_names(monkeypatch):
    """Record the name of each file that is decoded instead of being read from the cache."""
    file_names = []
    prepare_file = Preparer.prepare_file

    def record_file_name(self, path, *arguments, **keyword_arguments):
        file_names.append(path.name)
        return prepare_file(self, path, *arguments, **keyword_arguments)

    monkeypatch.setattr(Preparer, "prepare_file", record_file_name)
    return file_names


def stack_entry_pixels(gallery):
    return np.array([entry.pixels for entry in gallery.entries])


def test_load_gallery_reports_invalid_files_and_loads_valid_files(small_gallery):
    person_directory = small_gallery / "Person 01"
    save_image(read_demo_face(1, 8), person_directory / "holiday" / "deep" / "a.png")
    save_image(np.zeros((50, 50), np.uint8), person_directory / "blank.png")
    save_image(read_demo_face(1, 9), small_gallery / "probe_1.png")
    (person_directory / "cut.png").write_bytes(get_demo_path(1, 1).read_bytes()[:300])
    (person_directory / "notes.txt").write_text("hello")
    (person_directory / ".DS_Store").write_text("litter")
    create_symlink_or_skip(person_directory / "loop", small_gallery)
    create_symlink_or_skip(person_directory / "dangling.png", small_gallery / "nowhere")
    gallery = load_gallery(small_gallery)
    assert [len(entries) for entries in gallery.faces_by_person.values()] == [8, 7, 7, 7, 7]
    reasons = {skipped_file.path.name: skipped_file.reason for skipped_file in gallery.skipped}
    expected = {
        "blank.png": "blank",
        "probe_1.png": "not inside",
        "cut.png": "damaged",
        "notes.txt": "not an image",
        "loop": "already read",
        "dangling.png": "broken link",
    }
    assert reasons.keys() == expected.keys()
    assert all(expected_reason in reasons[name] for name, expected_reason in expected.items())


@pytest.mark.parametrize(
    ("file_names", "expected_counts"),
    [
        ("ada_01.png,ada_02.png,Ada_3.png,ben-1.png", {"ada": 3, "ben": 1}),
        ("subject01.happy,subject01.sad,subject02.happy", {"subject01": 2, "subject02": 1}),
        ("Ada King (1).png,Ada King (2).png,李雷 1.png", {"Ada King": 2, "李雷": 1}),
        ("s1_1.png,s1_2.png,s2_1.png", {"s1": 2, "s2": 1}),
        ("IMG_0001.png,IMG_0002.png,IMG_0003.png", None),
        ("1.png,2.png,3.png", None),
        ("2024-01-01 1.png,2024-01-01 2.png", None),
        ("holiday_1.png,holiday_2.png,holiday_3.png", None),
    ],
)
def test_flat_directory_loads_only_if_file_names_identify_people(tmp_path, file_names, expected_counts):
    for image_number, file_name in enumerate(file_names.split(","), 1):
        shutil.copy(get_demo_path(1, image_number), tmp_path / file_name)
    if expected_counts:
        assert {
            person: len(entries) for person, entries in load_gallery(tmp_path).faces_by_person.items()
        } == expected_counts
    else:
        with pytest.raises(InputError, match="one directory for each person"):
            load_gallery(tmp_path)


def test_load_gallery_rejects_too_many_files_before_decoding(small_gallery, monkeypatch, decoded_file_names):
    monkeypatch.setattr(directory_layout, "MAX_IMAGES", 20)
    with pytest.raises(InputError, match="more than 20 files"):
        load_gallery(small_gallery)
    assert not decoded_file_names


def test_reload_decodes_only_new_and_modified_files(small_gallery, decoded_file_names):
    original_gallery = load_gallery(small_gallery)
    fingerprint = compute_gallery_fingerprint(small_gallery)
    decoded_file_names.clear()
    assert (stack_entry_pixels(load_gallery(small_gallery)) == stack_entry_pixels(original_gallery)).all()
    assert compute_gallery_fingerprint(small_gallery) == fingerprint
    save_image(read_demo_face(9, 1), small_gallery / "Person 01" / "1.png")
    save_image(read_demo_face(2, 8), small_gallery / "Person 02" / "new.png")
    (small_gallery / "Person 03" / "7.png").unlink()
    modified_gallery = load_gallery(small_gallery)
    assert sorted(decoded_file_names) == ["1.png", "new.png"]
    assert compute_gallery_fingerprint(small_gallery) != fingerprint
    cache.clear_cache()
    assert (stack_entry_pixels(modified_gallery) == stack_entry_pixels(load_gallery(small_gallery))).all()
    assert len(decoded_file_names) == 2 + 35


def test_reload_evicts_deleted_person_from_cache(small_gallery):
    pixel_row = load_gallery(small_gallery).entries[0].pixels[40].tobytes()
    (cache_path,) = get_cache_directory().rglob("*.sqlite")
    assert pixel_row in cache_path.read_bytes()
    shutil.rmtree(small_gallery / "Person 01")
    load_gallery(small_gallery)
    assert pixel_row not in cache_path.read_bytes()


def test_load_gallery_deletes_orphaned_caches(small_gallery, tmp_path):
    load_gallery(small_gallery)
    (original_cache_path,) = get_cache_directory().rglob("*.sqlite")
    load_gallery(shutil.copytree(small_gallery, tmp_path / "other"))
    assert original_cache_path.exists()
    load_gallery(small_gallery.rename(tmp_path / "renamed"))
    assert not original_cache_path.exists() and len(list(get_cache_directory().rglob("*.sqlite"))) == 2


@pytest.mark.parametrize("seed", range(12))
def test_corrupt_cache_gives_identical_faces(small_gallery, seed):
    expected = stack_entry_pixels(load_gallery(small_gallery))
    rng = np.random.default_rng(seed)
    (cache_path,) = get_cache_directory().rglob("*.sqlite")
    content = np.fromfile(cache_path, np.uint8)
    content[rng.integers(len(content), size=4 ** (seed % 8))] ^= 0xFF
    content[: len(content) // (1 + seed % 3)].tofile(cache_path)
    for _ in range(2):
        assert (stack_entry_pixels(load_gallery(small_gallery)) == expected).all()


def test_gallery_loads_with_unwritable_cache(small_gallery):
    get_cache_directory().parent.mkdir(exist_ok=True)
    get_cache_directory().write_text("a file at the path of the cache directory")
    assert len(load_gallery(small_gallery).entries) == 35


def test_oldest_cache_is_evicted_above_size_limit(small_gallery, tmp_path, monkeypatch):
    load_gallery(small_gallery)
    (first_cache_path,) = get_cache_directory().rglob("*.sqlite")
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 1.5 * first_cache_path.stat().st_size)
    load_gallery(shutil.copytree(small_gallery, tmp_path / "other"))
    assert len(list(get_cache_directory().rglob("*.sqlite"))) == 1
    assert not first_cache_path.exists()


def test_group_photo_enrolls_face_most_similar_to_person(tmp_path):
    for image_number in (1, 2, 3):
        save_image(create_portrait(5, image_number), tmp_path / "Ada" / f"{image_number}.png")
    save_image(
        compose_photo((read_demo_face(6, 1), 400, 240, 280), (read_demo_face(5, 4), 130, 240, 200)),
        tmp_path / "Ada" / "group.png",
    )
    save_image(compose_photo(), tmp_path / "Ada" / "wall.png")
    gallery = load_gallery(tmp_path)
    assert [(path.name, "2 faces" in warning) for path, warning in gallery.warnings.items()] == [("group.png", True)]
    assert gallery.entries[-1].crop.x == pytest.approx(130 / 640, abs=0.1)
    assert [(skipped_file.path.name, skipped_file.reason) for skipped_file in gallery.skipped] == [
        ("wall.png", "no face found")
    ]


def test_format_1_manifest_with_byte_order_mark_loads(small_gallery):
    manifest_text = """{"version": 1, "framing": "cropped", "flat": false, "names": {},
        "crops": {"Person 01/1.png": [0.5, 0.4, 0.7, 0.6, 5]}}"""
    (small_gallery / MANIFEST_FILE_NAME).write_text(manifest_text, encoding="utf-8-sig")
    gallery = load_gallery(small_gallery)
    assert (gallery.framing, gallery.entries[0].crop) == (Framing.CROPPED, Crop(0.5, 0.4, 0.7, 0.6, 5))


@pytest.mark.parametrize(
    "content",
    [
        "{",
        "[]",
        json.dumps({"version": 2}),
        json.dumps({"version": 4, "framing": "auto", "flat": False, "names": {}, "crops": {}, "folders": []}),
        pytest.param("[" * 100_000, id="deep"),
        pytest.param(json.dumps({"version": 1, "names": {}, "crops": {"a": [10**400, 0, 1, 1]}}), id="huge"),
        '{"version": 1, "framing": "auto", "flat": false, "names": {}, "crops": {"a": [0, 0, NaN, 1]}}',
    ],
)
def test_invalid_manifest_is_reported_and_never_overwritten(small_gallery, content):
    (small_gallery / MANIFEST_FILE_NAME).write_text(content)
    gallery = load_gallery(small_gallery)
    assert len(gallery.entries) == 35
    assert "manual crops" in gallery.skipped[0].reason
    with pytest.raises(InputError, match="cannot be read"):
        run_transaction(small_gallery, lambda transaction: operations.set_framing(transaction, Framing.PHOTOS))
    assert (small_gallery / MANIFEST_FILE_NAME).read_text() == content


@pytest.mark.slow
def test_yale_b_loads_as_distributed(shared_data_directory):
    gallery = load_gallery(shared_data_directory / "yale_b")
    assert len(gallery.people) == 38
    assert not any(entry.is_from_photo or "Ambient" in entry.path.name for entry in gallery.entries)
    assert sum("Ambient" not in face.path.name for face in gallery.entries + gallery.underexposed_faces) == 2414
    assert len(gallery.entries) > 2400
