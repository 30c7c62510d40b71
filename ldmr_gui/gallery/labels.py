"""Label resolution: how a prediction, a threshold and the user's annotation combine into the label of a face."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import NamedTuple

from ldmr_gui.classifiers.result import Prediction
from ldmr_gui.gallery.annotations import Annotation, Annotations
from ldmr_gui.imaging.face import Face


class ResolvedLabel(NamedTuple):
    """The label of one face, and whether the user or a prediction determined it."""

    candidate: str = ""
    """The user's label, or else the best candidate even if it is no match. Empty if there is neither."""
    is_match: bool = False
    confidence: float = 0.0
    """In [0, 1]. After an override it is 1 for a label and 0 for a rejection."""
    is_overridden: bool = False
    """True if the user labeled the face, left it unlabeled, ignored it or rejected `candidate`."""
    annotation: Annotation | None = None
    """Present even if it only rejects other candidates, and so overrides nothing."""

    @property
    def person(self) -> str:
        """The effective label: `candidate` for a match, otherwise empty."""
        return self.candidate if self.is_match else ""

    def apply_annotation(self, annotation: Annotation | None) -> ResolvedLabel:
        """Return this label with the user's override. Use it directly where `is_match` is already known."""
        if annotation is None:
            return self
        if not annotation.overrides_prediction(self.candidate):
            return self._replace(annotation=annotation)
        is_labeled = bool(annotation.label)
        return ResolvedLabel(
            annotation.label or self.candidate, is_labeled, float(is_labeled), is_overridden=True, annotation=annotation
        )


def resolve_label(prediction: Prediction | None, annotation: Annotation | None, threshold: float) -> ResolvedLabel:
    """Return the label of one face: `annotation` overrides `prediction`, which matches at `threshold` or above.

    `prediction` is None for a face that has not been identified.
    """
    if prediction is None:
        return ResolvedLabel().apply_annotation(annotation)
    is_match = bool(prediction.confidence >= threshold)
    return ResolvedLabel(prediction.person, is_match, prediction.confidence).apply_annotation(annotation)


def apply_labels(
    faces: Iterable[Face], annotations: Annotations, default_labels: Iterable[str | None] | None = None
) -> Iterator[ResolvedLabel]:
    """Look up the annotation of each face, and yield its label, lazily and in order.

    `default_labels` has one item per face, empty or None for an unlabeled one. These labels come from a gallery or
    from XMP, so they need no threshold: each is a match unless the user overrides it.
    """
    labels = repeat(None) if default_labels is None else default_labels
    for face, label in zip(faces, labels, strict=default_labels is not None):
        default = ResolvedLabel(label, is_match=True, confidence=1.0) if label else ResolvedLabel()
        yield default.apply_annotation(annotations.find_annotation(face.image_id, face.crop, face.orientation))
