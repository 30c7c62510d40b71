"""Face detection and pose refinement on synthetic photos."""

from dataclasses import replace
from itertools import product

import cv2
import numpy as np
import pytest
from scenes import create_portrait

from ldmr_gui import Recogniser, load_gallery, read_picture
from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.face_analysis.pose_refinement import PoseRefiner
from ldmr_gui.imaging.crops import FACE_SHAPE, Crop
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.imaging.pixels import resize_image
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY

EXACT_CROP = Crop(0.5, 0.5, 240 * 92 / 112 / 640, 0.5)  # where `create_portrait` puts the face
CROP_PERTURBATIONS = [
    {"x": 0.525},
    {"y": 0.47},
    {"angle": 9},
    {"width": 0.83 * EXACT_CROP.width, "height": 0.83 * EXACT_CROP.height},
]


@pytest.fixture(scope="module")
def refiner(demo_faces):
    return PoseRefiner([resize_image(image, FACE_SHAPE) for image in demo_faces[0]])


@pytest.mark.parametrize("accessory", [None, "sunglasses"])
def test_refine_pose_reduces_misalignment(refiner, accessory):
    error_ratios = []
    for person, perturbation in product(range(2, 40, 4), CROP_PERTURBATIONS):
        image = create_portrait(person, 1, accessory)
        expected = crop_face(image, EXACT_CROP).tight.astype(float)
        misaligned_face = crop_face(image, replace(EXACT_CROP, **perturbation))
        error_ratios.append(
            np.abs(refiner.refine_pose(misaligned_face) - expected).mean()
            / np.abs(misaligned_face.tight - expected).mean()
        )
    assert np.median(error_ratios) < 0.5


def test_refine_pose_preserves_blank_crop(refiner):
    assert not refiner.refine_pose(crop_face(np.zeros((480, 640), np.uint8), EXACT_CROP)).any()


@pytest.mark.slow
def test_photos_match_cropped_gallery_singly_and_in_batches():
    recognizer = Recogniser(load_gallery(DEMO_GALLERY_DIRECTORY).entries)
    detector = FaceDetector()
    images = {f"Person {person:02}": create_portrait(person, 9) for person in range(11, 31)}
    faces = {
        name: crop_face(image, crops[0]) for name, image in images.items() if (crops := detector.detect_crops(image))
    }
    predicted_people = [result.person for result in recognizer.identify_many(list(faces.values()))]
    assert predicted_people == [recognizer.identify(face).person for face in faces.values()]
    assert np.equal(predicted_people, list(faces)).sum() >= 16


def test_yunet_crop_angle_follows_image_rotation(shared_data_directory):
    detector = FaceDetector(shared_data_directory / "face_detection_yunet_2023mar.onnx")
    image = read_picture(min(shared_data_directory.glob("lfw/*/*.jpg")))
    rotated_image = cv2.warpAffine(image, cv2.getRotationMatrix2D((125, 125), -20, 1), (250, 250))
    assert 7 < detector.detect_crops(rotated_image)[0].angle - detector.detect_crops(image)[0].angle < 22
