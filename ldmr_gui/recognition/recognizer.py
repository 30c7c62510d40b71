"""The recognizer, which maps faces to predictions for the GUI, the commands and the experiments."""

from collections.abc import Sequence

from ldmr_gui.classifiers.base import BaseClassifier
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.classifiers.result import Prediction, Result
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.validation import (
    check_type,
    to_list,
)


class Recogniser:
    """Fits a copy of `classifier` (the default method if None) to the gallery's `entries`. Thread-safe.

    `models` defaults to `Models.load()`. If it has a face network, the default method is fused with it. Every other
    method reports the default method's confidence in the person that it predicts.

    `previous_recognizer`, one for an earlier snapshot of the gallery, makes fitting faster and changes no result.
    """

    def __init__(
        self,
        entries: Sequence[Face],
        classifier: BaseClassifier | None = None,
        models: Models | None = None,
        *,
        previous_recognizer: Recogniser | None = None,
    ) -> None:
        faces = to_list("entries", entries, Face)
        check_type("classifier", classifier, BaseClassifier | None, "a classifier, such as LDMR(), or None")
        check_type("models", models, Models | None, "a Models object or None")
        check_type("previous_recognizer", previous_recognizer, Recogniser | None, "a Recogniser or None")
        for index, face in enumerate(faces):
            if face.person == "":
                raise InputError(f"entries[{index}].person must be a name, as in a gallery's entries, got ''.")
        if not faces:
            raise InputError("The gallery has no usable images.")
        self.entries = entries if isinstance(entries, Sequence) else faces
        self.models = models or Models.load()
        classifier = classifier or CLASSIFIERS.create(CLASSIFIERS.default_name)
        previous_fit = previous_recognizer.classifier if previous_recognizer else None
        self.classifier: BaseClassifier = classifier.copy_with_models(self.models).fit_faces(self.entries, previous_fit)

    def identify(self, face: Face) -> Result:
        """Return the full result for `face`. `Result.coefficients` are in the order of `entries`."""
        _check_face(face)
        return self.classifier.identify_faces([face])[0]

    def identify_many(self, faces: Sequence[Face]) -> list[Result]:
        """Return the result of `identify` for each of `faces`."""
        return self.classifier.identify_faces(to_list("faces", faces, Face))

    def guess(self, face: Face) -> Prediction:
        """Return the person and confidence of `identify`, without computing its diagnostics."""
        _check_face(face)
        return self.classifier.predict_faces([face])[0]

    def guess_many(self, faces: Sequence[Face]) -> list[Prediction]:
        """Return the result of `guess` for each of `faces`."""
        return self.classifier.predict_faces(to_list("faces", faces, Face))


def _check_face(face: Face) -> None:
    check_type("face", face, Face, "a Face from Preparer.prepare (a classifier's identify takes arrays)")
