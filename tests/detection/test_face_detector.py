"""Face detection in realistic photos, with the Haar cascade and with YuNet."""

import cv2
import numpy as np
import pytest
from scenes import compose_photo, create_portrait, read_demo_face, save_image

from ldmr_gui import InputError, Models, Preparer
from ldmr_gui.detection import face_detector
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.pixels import resize_image, to_rgb


@pytest.fixture(params=["built in", "YuNet"])
def models(request):
    return Models.load(request.getfixturevalue("yunet_path")) if request.param == "YuNet" else Models()


def create_crowd_image(shape, height, rows, columns):
    """Return an image with a grid of heads, and their centers as fractions of its width and height."""
    image = np.full((*shape, 3), 60, np.uint8)
    centers = []
    for index, (row, column) in enumerate(np.ndindex(rows, columns)):
        head = to_rgb(resize_image(read_demo_face((5, 6, 12, 21)[index % 4], 1), (height, round(height * 92 / 112))))
        x = (column + 0.5) / columns
        y = (row + 0.5) / rows
        top = round(y * shape[0] - height / 2)
        left = round(x * shape[1] - head.shape[1] / 2)
        image[top : top + height, left : left + head.shape[1]] = head
        centers.append((x, y))
    return image, np.array(centers)


@pytest.mark.parametrize(
    ("shape", "height", "rows", "columns"),
    [((3000, 4000), 120, 10, 10), ((1200, 9000), 130, 1, 6), ((5000, 3500), 900, 2, 1)],
    ids=["a hundred", "a panorama", "a scan"],
)
def test_faces_are_detected_once_and_cropped_at_full_resolution(models, tmp_path, shape, height, rows, columns):
    image, centers = create_crowd_image(shape, height, rows, columns)
    prepared_image = Preparer(models).prepare_file(save_image(image, tmp_path / "crowd.jpg"))
    detected_centers = np.array([(face.crop.x, face.crop.y) for face in prepared_image.faces])
    distances = np.abs((detected_centers[:, None] - centers) * shape[::-1]).max(-1)
    assert (
        len(detected_centers) == len(set(distances.argmin(1))) >= 0.97 * len(centers)
        and (distances.min(1) < height / 4).all()
    )
    first_face = prepared_image.faces[0]
    (expected_face,) = Preparer(models).extract_faces(image, [first_face.crop])
    assert np.abs(first_face.tight.astype(int) - expected_face.tight).mean() < 2


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_face_from_rotated_photo_is_upright(models, quarter_turns):
    image = compose_photo((read_demo_face(5, 1), 220, 200, 240))
    (upright_face,) = Preparer(models).extract_faces(image.copy())
    (rotated_face,) = Preparer(models).extract_faces(np.rot90(image, quarter_turns).copy())
    assert np.corrcoef(upright_face.tight.ravel(), rotated_face.tight.ravel())[0, 1] > 0.85


def test_detector_finds_face_in_underexposed_photo(models):
    (crop,) = models.detector.detect_crops(create_portrait(5, 1) // 12)
    assert (crop.x, crop.y) == pytest.approx((0.5, 0.5), abs=0.06)


def test_detector_finds_face_larger_than_frame(models):
    (crop,) = models.detector.detect_crops(resize_image(read_demo_face(5, 1)[22:104, 10:82], (2050, 1800)))
    assert crop.height > 0.9


@pytest.mark.parametrize("shape", [(480, 640), (400, 300), (300, 300), (1500, 2000)])
def test_textures_yield_no_detections(models, shape):
    blurred_noise = cv2.GaussianBlur(np.random.default_rng(1).integers(0, 256, shape, np.uint8), (0, 0), 3)
    for image in resize_image(get_builtin_fill("texture"), shape), cv2.equalizeHist(blurred_noise), blurred_noise // 12:
        assert Preparer(models).extract_faces(image) == ()


def test_detect_faces_rejects_more_than_max_faces(monkeypatch):
    monkeypatch.setattr(face_detector, "MAX_FACES", 3)
    with pytest.raises(InputError, match="over 3 faces"):
        Models().detector.detect_faces(create_crowd_image((400, 400), 130, 2, 2)[0])


def test_face_preserves_color_and_has_content_based_id(tmp_path):
    image = (create_portrait(5, 1) * [1, 0.7, 0.5]).astype(np.uint8)
    paths = (
        save_image(image, tmp_path / "a.png"),
        save_image(image, tmp_path / "b.png"),
        save_image(image[1:], tmp_path / "c.png"),
    )
    original_face, copied_face, edited_face = (prepared_image.faces[0] for prepared_image in Preparer().prepare(paths))
    assert original_face.id == copied_face.id != edited_face.id
    assert original_face.tight_color.mean((0, 1)) / original_face.tight_color[..., 0].mean() == pytest.approx(
        [1, 0.7, 0.5], abs=0.02
    )


@pytest.mark.parametrize("angle", [90, 180, -90, 45])
def test_yunet_finds_rotated_face_beside_upright_face(yunet_path, angle):
    upright_image, image = (create_portrait(person_number, 1)[80:400, 160:480] for person_number in (6, 5))
    rotated_image = cv2.warpAffine(image, cv2.getRotationMatrix2D((160, 160), -angle, 1), (320, 320))
    crops = Models.load(yunet_path).detector.detect_crops(np.hstack([upright_image, rotated_image]))
    upright_crop, rotated_crop = sorted(crops, key=lambda crop: crop.x)
    assert abs(upright_crop.angle) < 15
    assert abs((rotated_crop.angle - angle + 180) % 360 - 180) < 15


def test_yunet_runs_once_for_upright_portrait(yunet_path, monkeypatch):
    detector = Models.load(yunet_path).detector
    image_shapes = []
    detect_candidates = face_detector.YuNetBackend.detect_candidates

    def detect_and_record(backend, image):
        image_shapes.append(image.shape)
        return detect_candidates(backend, image)

    monkeypatch.setattr(face_detector.YuNetBackend, "detect_candidates", detect_and_record)
    assert len(detector.detect_faces(create_portrait(5, 1)[80:400, 160:480])) == len(image_shapes) == 1
