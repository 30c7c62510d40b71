"""Quality and duplicate checks before enrollment."""

import cv2
import numpy as np
import pytest
from scenes import read_demo_face

from ldmr_gui import Models, load_gallery
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.recognition.enrollment_checks import ImageProblem, check_enrollment, find_image_problem


def load_person_faces(person, image_numbers=(8, 9, 10)):
    return [crop_face(read_demo_face(person, image_number), FULL_IMAGE_CROP) for image_number in image_numbers]


@pytest.mark.parametrize(
    ("create_image", "expected_problem"),
    [
        (lambda person: read_demo_face(person, 1), None),
        (lambda person: cv2.GaussianBlur(read_demo_face(person, 1), (0, 0), 3), ImageProblem.BLURRED),
        (lambda person: read_demo_face(person, 1, "mask"), ImageProblem.OCCLUDED),
        (lambda person: np.roll(get_builtin_fill("noise"), person), ImageProblem.NO_FACE),
    ],
    ids=["good", "blurred", "masked", "noise"],
)
def test_image_problem_is_found_for_nine_in_ten_people(create_image, expected_problem):
    problems = [find_image_problem(crop_face(create_image(person), FULL_IMAGE_CROP)) for person in range(1, 41)]
    assert problems.count(expected_problem) >= 36


def test_person_enrolled_under_another_name_is_reported(small_gallery):
    entries = load_gallery(small_gallery).entries
    report = check_enrollment([*load_person_faces(2), None], "Ada", entries, Models())
    assert report.duplicate_person == "Person 02"
    assert report.problems == (None, None, None, ImageProblem.NO_FACE)


@pytest.mark.parametrize(("person", "name"), [(2, "Person 02"), (20, "Ada")], ids=["own name", "new person"])
def test_correct_name_is_no_duplicate(small_gallery, person, name):
    report = check_enrollment(load_person_faces(person), name, load_gallery(small_gallery).entries, Models())
    assert report.duplicate_person is None


def test_empty_gallery_has_no_duplicate():
    assert check_enrollment(load_person_faces(2), "Ada", [], Models()).duplicate_person is None
