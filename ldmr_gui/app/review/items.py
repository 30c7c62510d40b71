"""The record of one face under review, and the protocol that supplies such records. No widgets."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from PySide6.QtGui import QImage

from ldmr_gui.gallery.annotations import Annotation
from ldmr_gui.gallery.labels import ResolvedLabel
from ldmr_gui.gallery.operations import EnrollmentImage
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP, Crop
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.occlusion import Occlusion
from ldmr_gui.imaging.pages import get_page
from ldmr_gui.utils.array_types import ImageArray

UNLABELED_TEXT = "Unlabeled"


@dataclass(frozen=True, eq=False)
class ReviewItem:
    """One face with its prediction and annotation. `face` is None if the image has no detected face."""

    source: Path | ImageArray
    title: str
    image_id: str
    """Empty if the image is unreadable."""
    face: Face | None = None
    occlusions: Sequence[Occlusion] = ()
    annotation: Annotation | None = None
    predicted_person: str = ""
    """The top-ranked label, regardless of its score."""
    is_match: bool = False
    is_confident: bool = False
    """Whether the prediction is reliable enough to be suggested as the label and accepted in bulk."""
    explanation: str = ""
    """The user-facing reason for the prediction, or for its absence."""
    needs_explicit_crop: bool = False
    """Whether running detection on `source` again might select a different face."""
    get_thumbnail: Callable[[], QImage | None] | None = None
    """Returns the whole image if `face` is None, or None until that is loaded."""

    @property
    def crop(self) -> Crop:
        return self.face.crop if self.face else FULL_IMAGE_CROP

    @property
    def page(self) -> int:
        return get_page(self.image_id)

    @property
    def orientation(self) -> int:
        """The EXIF orientation to which `crop` refers."""
        return self.face.orientation if self.face else 1

    @property
    def resolved_label(self) -> ResolvedLabel:
        return ResolvedLabel(self.predicted_person, self.is_match).apply_annotation(self.annotation)

    @property
    def is_annotated(self) -> bool:
        """Whether the user's annotation overrides the prediction."""
        return self.resolved_label.is_overridden

    @property
    def person(self) -> str:
        """The resolved label, or "" if there is none."""
        return self.resolved_label.person

    @property
    def suggested_person(self) -> str:
        """The user's label, or else a high-confidence prediction, or else an empty string."""
        if self.is_annotated:
            return self.person
        return self.predicted_person if self.is_confident else ""

    @property
    def candidate(self) -> str:
        """The name that a rejection refers to: the user's label, or else the prediction that is not overridden."""
        return self.person if self.is_annotated else self.predicted_person

    def create_annotation(self, person: str | None) -> Annotation:
        """Return an annotation that labels the face as `person` and keeps its other rejections.

        If `person` is None, the annotation clears the label.
        """
        rejected_people = (
            tuple(name for name in self.annotation.rejected_people if name != person) if self.annotation else ()
        )
        return Annotation(self.image_id, self.crop, person, rejected_people, orientation=self.orientation)

    def create_rejection(self, person: str) -> Annotation:
        """Return an annotation that clears the label and adds `person` to the rejected people."""
        annotation = self.create_annotation(None)
        return replace(annotation, rejected_people=tuple(dict.fromkeys([*annotation.rejected_people, person])))

    def create_cleared_annotation(self) -> Annotation:
        """Return an annotation without the user's label or, if there is none, without the rejections."""
        annotation = self.create_annotation(None)
        has_label = self.annotation and self.annotation.overrides_prediction(None)
        return annotation if has_label else replace(annotation, rejected_people=())

    def create_enrollment_image(self, person: str) -> EnrollmentImage:
        """Return the source image, without synthetic occlusions, for enrollment as `person`."""
        return EnrollmentImage(
            self.source, person, self.crop if self.needs_explicit_crop else None, self.page, self.image_id
        )


class ReviewSource(Protocol):
    """A tab's faces, under keys that the tab defines. Items are created only for faces that are visible or edited."""

    def get_keys(self) -> Sequence[Hashable]:
        """Return the keys of all faces."""

    def get_person(self, key: Any) -> str:
        """Return `ReviewItem.person` for `key`. It is called for every face, so it must be fast."""

    def get_item(self, key: Any) -> ReviewItem | None:
        """Return the item for `key`, or None if the face no longer exists."""

    def capture_items(self) -> Iterable[ReviewItem]:
        """Return every face's item as of this call. A job may iterate over the result, once."""

    def call_when_ready(self, callback: Callable[[], object]) -> None:
        """Run `callback` once every face has an up-to-date prediction."""
