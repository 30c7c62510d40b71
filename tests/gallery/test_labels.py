from dataclasses import replace

import numpy as np
import pytest

from ldmr_gui.classifiers.result import Prediction
from ldmr_gui.gallery.annotations import NO_LABEL, Annotation, Annotations
from ldmr_gui.gallery.labels import ResolvedLabel, apply_labels, resolve_label
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face

LEFT_CROP = Crop(0.2, 0.5, 0.3, 0.4)
RIGHT_CROP = Crop(0.7, 0.5, 0.3, 0.4)
EMPTY_ANNOTATION = Annotation("image-1", LEFT_CROP)
THRESHOLD = 0.9


def create_face(image_id, crop=LEFT_CROP):
    return Face(np.zeros((4, 4), np.uint8), crop=crop, image_id=image_id)


@pytest.mark.parametrize(("confidence", "expected_person"), [(0.89, ""), (THRESHOLD, "Ada"), (0.99, "Ada")])
def test_resolve_label_matches_at_or_above_threshold(confidence, expected_person):
    label = resolve_label(Prediction("Ada", confidence), None, THRESHOLD)

    assert label == ResolvedLabel("Ada", is_match=bool(expected_person), confidence=confidence)
    assert label.person == expected_person


def test_resolve_label_without_prediction_is_no_match_at_zero_threshold():
    assert resolve_label(None, None, 0) == ResolvedLabel("", is_match=False)


@pytest.mark.parametrize("prediction", [None, Prediction("Ada", 0.1), Prediction("Ada", 0.99)])
def test_resolve_label_prefers_user_label(prediction):
    annotation = replace(EMPTY_ANNOTATION, person="Ben")

    label = resolve_label(prediction, annotation, THRESHOLD)

    assert label == ResolvedLabel("Ben", is_match=True, confidence=1, is_overridden=True, annotation=annotation)


@pytest.mark.parametrize("confidence", [0.1, 0.99])
@pytest.mark.parametrize(
    "fields",
    [{"person": NO_LABEL}, {"rejected_people": ("Ada",)}, {"is_ignored": True}, {"person": "Ben", "is_ignored": True}],
)
def test_resolve_label_keeps_rejected_candidate_without_match(fields, confidence):
    annotation = replace(EMPTY_ANNOTATION, **fields)

    label = resolve_label(Prediction("Ada", confidence), annotation, THRESHOLD)

    assert label == ResolvedLabel("Ada", is_match=False, confidence=0, is_overridden=True, annotation=annotation)
    assert label.person == ""


def test_resolve_label_ignores_rejection_of_another_person():
    annotation = replace(EMPTY_ANNOTATION, rejected_people=("Ben",))

    label = resolve_label(Prediction("Ada", 0.95), annotation, THRESHOLD)

    assert label == ResolvedLabel("Ada", is_match=True, confidence=0.95, annotation=annotation)


def test_apply_labels_selects_annotation_by_image_and_position():
    annotation = replace(EMPTY_ANNOTATION, person="Ada")
    faces = [create_face("image-1"), create_face("image-1", RIGHT_CROP), create_face("image-2")]

    labels = list(apply_labels(faces, Annotations([annotation])))

    assert [label.person for label in labels] == ["Ada", "", ""]
    assert [label.annotation for label in labels] == [annotation, None, None]


def test_apply_labels_keeps_default_labels_unless_overridden():
    faces = [create_face(f"image-{index}") for index in range(5)]
    annotations = Annotations(
        [
            Annotation("image-0", LEFT_CROP, "Ben"),
            Annotation("image-1", LEFT_CROP, rejected_people=("Ada",)),
            Annotation("image-2", LEFT_CROP, rejected_people=("Ben",)),
        ]
    )

    labels = list(apply_labels(faces, annotations, ["Ada", "Ada", "Ada", "Ada", None]))

    assert [label.person for label in labels] == ["Ben", "", "Ada", "Ada", ""]
    assert [label.is_overridden for label in labels] == [True, True, False, False, False]


def test_apply_labels_rejects_mismatched_label_count():
    with pytest.raises(ValueError, match="shorter"):
        list(apply_labels([create_face("image-1")], Annotations(), []))
