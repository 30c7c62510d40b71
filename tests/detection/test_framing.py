"""Whether an image is classified as a cropped face depends only on that image and the gallery."""

import shutil

import numpy as np
import pytest
from scenes import compose_photo, create_portrait, read_demo_face, save_image

from ldmr_gui import Models, Preparer, load_gallery
from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.gallery.cache import clear_cache
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.pixels import resize_image


def create_passport_photo(person, image_index, height):
    return resize_image(compose_photo((read_demo_face(person, image_index), 320, 240, height))[:, 133:506], (531, 413))


def extract_crops(preparer, image):
    return [face.crop for face in preparer.extract_faces(image)]


@pytest.mark.parametrize("detector", ["built in", "yunet"])
def test_small_occluded_portraits_are_classified_as_cropped(small_gallery, detector, request, monkeypatch):
    standalone_preparer = Preparer(Models.load(request.getfixturevalue("yunet_path") if detector == "yunet" else None))
    gallery_preparer = load_gallery(small_gallery, standalone_preparer).preparer
    fill_ratios = []
    original_measure = FaceDetector.measure_face_fraction

    def record_fill_ratio(*arguments):
        fill_ratios.append(original_measure(*arguments))
        return fill_ratios[-1]

    monkeypatch.setattr(FaceDetector, "measure_face_fraction", record_fill_ratio)
    # Resized, because an image with the gallery's shape is classified by its shape alone.
    occluded_images = [
        resize_image(read_demo_face(index, 1, accessory), (140, 115))
        for index in range(1, 41, 2)
        for accessory in ("mask", "sunglasses")
    ]
    for preparer in standalone_preparer, gallery_preparer:
        fill_ratios.clear()
        assert [extract_crops(preparer, image) for image in occluded_images] == [[FULL_IMAGE_CROP]] * len(
            occluded_images
        )
        assert len(fill_ratios) == len(occluded_images) and any(fill_ratios)


def test_large_image_with_gallery_aspect_ratio_is_classified_as_cropped(small_gallery):
    enlarged_image = resize_image(read_demo_face(3, 1), (896, 736))
    assert extract_crops(load_gallery(small_gallery).preparer, enlarged_image) == [FULL_IMAGE_CROP]


@pytest.mark.parametrize(
    "image",
    [create_passport_photo(5, 1, 430), resize_image(create_portrait(5, 1)[60:420, 140:500], (128, 128))],
    ids=["passport", "avatar"],
)
def test_passports_and_avatars_are_classified_as_photos(small_gallery, image):
    for preparer in Preparer(), load_gallery(small_gallery).preparer:
        (crop,) = extract_crops(preparer, image)
        assert crop != FULL_IMAGE_CROP and abs(crop.x - 0.5) < crop.width / 3


def test_probe_framing_is_independent_of_other_probes(tmp_path):
    paths = [
        save_image(create_passport_photo(5, index, height), tmp_path / f"{index}.png")
        for index, height in enumerate((250, 520, 520), 1)
    ]
    assert next(Preparer().prepare(paths)).crops == next(Preparer().prepare(paths[:1])).crops


def test_gallery_framing_is_independent_of_cache(small_gallery):
    loose_crop = resize_image(create_portrait(5, 1)[:, 123:517], (112, 92))
    load_gallery(small_gallery)
    save_image(loose_crop, small_gallery / "Person 05" / "loose.png")
    cached_gallery = load_gallery(small_gallery)
    clear_cache()
    uncached_gallery = load_gallery(small_gallery)
    assert [face.crop for face in cached_gallery.entries] == [face.crop for face in uncached_gallery.entries]


def test_detector_change_reprocesses_only_photos(small_gallery, yunet_path, monkeypatch):
    save_image(create_portrait(5, 8), small_gallery / "Person 05" / "photo.png")
    load_gallery(small_gallery)
    prepared_names = []
    original_prepare_file = Preparer.prepare_file

    def record_file_name(preparer, path, *arguments, **keyword_arguments):
        prepared_names.append(path.name)
        return original_prepare_file(preparer, path, *arguments, **keyword_arguments)

    monkeypatch.setattr(Preparer, "prepare_file", record_file_name)
    load_gallery(small_gallery, Preparer(Models.load(yunet_path)))
    load_gallery(small_gallery)
    assert prepared_names == ["photo.png"]


def test_black_images_and_bad_suffix_files_are_not_enrolled(small_gallery):
    save_image(read_demo_face(1, 8) // 60, small_gallery / "Person 01" / "0 lamp off.png")
    shutil.copy(small_gallery / "Person 02" / "1.png", small_gallery / "Person 01" / "9.png.bad")
    gallery = load_gallery(small_gallery)
    assert len(gallery.entries) == 35 and np.mean(gallery.entries[0].tight_color) > 50
    assert sorted(skipped_file.reason for skipped_file in gallery.skipped) == [
        "excluded by its .bad suffix",
        "the face is nearly black",
    ]


def test_image_enrolled_under_two_people_produces_warnings(small_gallery):
    shutil.copy(small_gallery / "Person 02" / "1.png", small_gallery / "Person 01" / "9.png")
    warnings_by_person = {path.parent.name: warning for path, warning in load_gallery(small_gallery).warnings.items()}
    assert "as Person 02" in warnings_by_person["Person 01"] and "as Person 01" in warnings_by_person["Person 02"]
