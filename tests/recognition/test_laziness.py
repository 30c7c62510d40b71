"""Lazy `Result` attributes are correct whenever they are read, and are never computed on the GUI thread."""

from dataclasses import fields

import pytest

from ldmr_gui import LDMR, Models, Recogniser, load_gallery
from ldmr_gui.recognition.explanation import explain_face
from ldmr_gui.utils.lazy import is_attribute_computed


def test_explain_face_evaluates_displayed_lazy_attributes(small_gallery):
    entries = load_gallery(small_gallery).entries
    result = explain_face(Recogniser(entries[1:], models=Models()), entries[0]).result
    attribute_names = {field.name for field in fields(result) if not field.name.startswith("compute_")} - {
        "closed_set_confidence"
    }
    assert [name for name in attribute_names if not is_attribute_computed(result, name)] == []


def test_lazy_confidence_is_unaffected_by_refitting(demo_faces):
    images = demo_faces[0][1:35].copy()
    people = demo_faces[1][1:35]
    probe = demo_faces[0][0]
    model = LDMR()
    expected_confidence = model.fit(images, people).identify(probe).confidence
    lazy_result = model.fit(images, people).identify(probe)
    images[:] = demo_faces[0][70:104]
    model.fit(images, demo_faces[1][70:104])
    assert expected_confidence > 0.5
    assert lazy_result.confidence == pytest.approx(expected_confidence)
