"""Identification of one face, with all the diagnostics that the GUI displays precomputed."""

import time
from dataclasses import dataclass

from ldmr_gui.classifiers.result import Result
from ldmr_gui.face_analysis.quality import get_quality
from ldmr_gui.imaging.face import Face
from ldmr_gui.recognition.prediction import FacePrediction
from ldmr_gui.recognition.recognizer import Recogniser


@dataclass(frozen=True, eq=False)
class Explanation:
    """A face, its full identification result, and the time that the identification took."""

    face: Face
    result: Result
    prediction: FacePrediction
    elapsed_ms: float
    is_draft: bool = False
    """True for a fast approximation, which the final result will replace."""


def explain_face(recognizer: Recogniser, face: Face, allow_draft: bool = False) -> Explanation:
    """Identify `face`, and evaluate the result's lazy attributes on the calling thread.

    With `allow_draft`, the classifier's fast approximation is used if it has one.
    """
    start_time = time.perf_counter()
    draft_result = recognizer.classifier.identify_draft(face) if allow_draft else None
    result = draft_result or recognizer.identify(face)
    # These are computed on first use, which must not be on the GUI thread.
    _ = result.ranked_indices, result.component_sizes, result.reconstruction, result.covered
    _ = result.untied_confidence, get_quality(face)
    elapsed_ms = 1000 * (time.perf_counter() - start_time)
    return Explanation(
        face, result, FacePrediction.from_result(result, face.crop), elapsed_ms, is_draft=draft_result is not None
    )
