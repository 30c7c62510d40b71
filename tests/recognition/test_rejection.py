"""Tests of the reasons for a rejection."""

import cv2
import numpy as np
import pytest

from ldmr_gui import Models, Recogniser
from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD, Verdict
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.recognition.explanation import explain_face
from ldmr_gui.recognition.rejection import describe_rejection


@pytest.fixture(scope="module")
def recognizer(demo_faces):
    """Ada and Twin have the same images."""
    images = [*demo_faces[0][:5], *demo_faces[0][:5], *demo_faces[0][7:12], *demo_faces[0][14:19]]
    people = np.repeat(["Ada", "Twin", "Ben", "Cy"], 5).tolist()
    faces = [crop_face(image, FULL_IMAGE_CROP, person=person) for image, person in zip(images, people, strict=True)]
    return Recogniser(faces, models=Models())


def test_reason_distinguishes_ties_low_quality_and_impostors(recognizer, demo_faces):
    def get_reason(image):
        explanation = explain_face(recognizer, crop_face(image, FULL_IMAGE_CROP))
        assert Verdict.from_confidence(explanation.prediction.confidence) is Verdict.NO_MATCH
        return describe_rejection(explanation, DEFAULT_THRESHOLD, has_own_confidence=True)

    impostor = demo_faces[0][70]
    occluded_impostor = impostor.copy()
    occluded_impostor[15:] = 0

    assert get_reason(demo_faces[0][0]) in ("Tie between Ada and Twin", "Tie between Twin and Ada")
    assert get_reason(impostor) == "No enrolled person is similar enough"
    assert get_reason(cv2.GaussianBlur(impostor, (0, 0), 3)) == "Low quality: blurred"
    assert get_reason(occluded_impostor) == "Low quality: too little of a face is visible"
