"""The user's annotations of faces, which override predictions in every tab, export and command.

A face is identified by its image id and its position in the image. An annotation therefore survives moving the file
and editing its metadata, never applies to a new file of the same name, and still matches when another detector shifts
the box slightly.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, filterfalse
from math import hypot
from typing import NamedTuple

from ldmr_gui.gallery.directory_layout import casefold_name
from ldmr_gui.gallery.known_files import IdUpgrade, group_file_ids_by_size
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP, Crop
from ldmr_gui.imaging.orientation import reorient_center
from ldmr_gui.imaging.pages import remove_page_suffix

NO_LABEL = ""
"""The value of `Annotation.person` for a face that the user explicitly left unlabeled."""
MAX_CENTER_OFFSET_FRACTION = 1 / 3
"""The largest offset between the centers of two crops of one face, as a fraction of the crop's width or height."""


@dataclass(frozen=True)
class Annotation:
    """The user's label, rejections and ignore flag for one face."""

    image_id: str
    crop: Crop
    """`FULL_IMAGE_CROP` if no face was detected. Format 1 stored only the center, so its crops have size 0."""
    person: str | None = None
    """The label. None defers to the prediction."""
    rejected_people: tuple[str, ...] = ()
    """Labels that the user marked as wrong for this face."""
    is_ignored: bool = False
    """True if the user excluded the face from labeling and review."""
    orientation: int | None = None
    """The EXIF orientation to which `crop` refers. None, as in formats 1 and 2, means the file's current one."""

    @property
    def is_empty(self) -> bool:
        return self.person is None and not self.rejected_people and not self.is_ignored

    def overrides_prediction(self, predicted_person: str | None) -> bool:
        """Return whether this annotation takes precedence over a prediction of `predicted_person`."""
        return self.person is not None or self.is_ignored or predicted_person in self.rejected_people

    @property
    def label(self) -> str:
        """The label that replaces an overridden prediction."""
        return NO_LABEL if self.is_ignored else self.person or NO_LABEL

    def replace_person(self, person: str, new_name: str | None) -> Annotation:
        """Return a copy with `person` renamed to `new_name`, or removed if `new_name` is None."""
        label = new_name if self.person == person else self.person
        rejected_names = dict.fromkeys(new_name if name == person else name for name in self.rejected_people)
        return replace(
            self, person=label, rejected_people=tuple(name for name in rejected_names if name and name != label)
        )


class AnnotationChange(NamedTuple):
    """An invertible difference between two sets of annotations."""

    removed: frozenset[Annotation]
    added: frozenset[Annotation]

    @property
    def inverse(self) -> AnnotationChange:
        return AnnotationChange(self.added, self.removed)

    @property
    def people(self) -> set[str]:
        """Every person that the change labels or rejects."""
        return {
            name
            for annotation in self.removed | self.added
            for name in (annotation.person, *annotation.rejected_people)
            if name
        }


class Annotations:
    """An immutable, and therefore thread-safe, set of annotations with constant-time lookup by image id."""

    def __init__(self, annotations: Iterable[Annotation] = ()) -> None:
        self._by_image_id: dict[str, tuple[Annotation, ...]] = {}
        for annotation in annotations:
            self._add_annotation(annotation)

    def __iter__(self) -> Iterator[Annotation]:
        return chain.from_iterable(self._by_image_id.values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Annotations) and self._by_image_id == other._by_image_id

    @property
    def people(self) -> set[str]:
        return {annotation.person for annotation in self if annotation.person}

    @cached_property
    def file_ids_by_size(self) -> dict[str, list[str]]:
        """The image ids that cover a whole file, and may therefore have an upgrade."""
        return group_file_ids_by_size(self._by_image_id)

    @cached_property
    def _page_ids_by_image_id(self) -> dict[str, list[str]]:
        page_ids: dict[str, list[str]] = {}
        for page_id in self._by_image_id:
            if (image_id := remove_page_suffix(page_id)) != page_id:
                page_ids.setdefault(image_id, []).append(page_id)
        return page_ids

    def list_page_ids(self, image_id: str) -> list[str]:
        """Return `image_id`, which identifies a file and its page 1, and the ids of the other annotated pages."""
        return [image_id, *self._page_ids_by_image_id.get(image_id, ())]

    def find_annotation(self, image_id: str, crop: Crop, orientation: int | None = None) -> Annotation | None:
        """Return the image's annotation nearest to `crop`, or None if none is within `MAX_CENTER_OFFSET_FRACTION`.

        `orientation` is the EXIF orientation to which `crop` refers, as in `Face.orientation`.
        """
        distances = {}
        for annotation in self._by_image_id.get(image_id, ()):
            x, y = reorient_center(annotation.crop, annotation.orientation, orientation)
            if is_center_near(x, y, crop):
                distances[annotation] = hypot(x - crop.x, y - crop.y)
        return min(distances, key=distances.__getitem__, default=None)

    def find_conflict(self, annotation: Annotation) -> Annotation | None:
        """Return the existing annotation of the face that `annotation` refers to, or None."""
        return self.find_annotation(annotation.image_id, annotation.crop, annotation.orientation)

    def get_image_annotations(self, image_id: str) -> tuple[Annotation, ...]:
        return self._by_image_id.get(image_id, ())

    def get_undetected_annotations(
        self, image_id: str, detected_crops: Iterable[Crop], orientation: int
    ) -> list[Annotation]:
        """Return the annotations of the image's labeled faces that match none of `detected_crops`."""
        annotations = self._by_image_id.get(image_id, ())
        if not annotations:
            return []
        matched_annotations = [self.find_annotation(image_id, crop, orientation) for crop in detected_crops]
        return [
            annotation
            for annotation in annotations
            if annotation.label
            and annotation not in matched_annotations
            and annotation.crop != FULL_IMAGE_CROP
            and annotation.crop.width
        ]

    def create_update_change(self, annotations: Iterable[Annotation]) -> AnnotationChange:
        """Return the change in which each of `annotations` replaces the existing annotation of its face.

        An empty annotation only removes the existing one.
        """
        new_annotations = frozenset(annotations)
        matches = map(self.find_conflict, new_annotations)
        old_annotations = frozenset(annotation for annotation in matches if annotation)
        empty_annotations = {annotation for annotation in new_annotations if annotation.is_empty}
        return AnnotationChange(
            old_annotations - new_annotations, new_annotations - old_annotations - empty_annotations
        )

    def create_rename_change(
        self, person: str, new_name: str | None, image_ids: Iterable[str] | None = None
    ) -> AnnotationChange:
        """Return the change that renames `person` to `new_name`, or removes the person if `new_name` is None.

        `image_ids`, if given, limits the change to those images.
        """
        annotations = self if image_ids is None else chain.from_iterable(map(self.get_image_annotations, image_ids))
        removed = frozenset(
            annotation for annotation in annotations if person in (annotation.person, *annotation.rejected_people)
        )
        renamed = (annotation.replace_person(person, new_name) for annotation in removed)
        return AnnotationChange(removed, frozenset(annotation for annotation in renamed if not annotation.is_empty))

    def compute_change(self, target: Annotations) -> AnnotationChange:
        """Return the change that transforms these annotations into `target`."""
        source_set = frozenset(self)
        target_set = frozenset(target)
        return AnnotationChange(source_set - target_set, target_set - source_set)

    def apply_change(self, change: AnnotationChange) -> Annotations:
        """Return a copy with `change` applied. A conflicting annotation that is newer than `change` is preserved."""
        result = Annotations()
        result._by_image_id = self._by_image_id.copy()
        removed = set(map(_casefold_names, change.removed))  # the names may have been respelled since `change`
        for image_id in {annotation.image_id for annotation in removed}:
            remaining = tuple(
                annotation
                for annotation in result._by_image_id.pop(image_id, ())
                if _casefold_names(annotation) not in removed
            )
            if remaining:
                result._by_image_id[image_id] = remaining
        additions = [annotation for annotation in change.added if not result.find_conflict(annotation)]
        for annotation in additions:
            result._add_annotation(annotation)
        return result

    def merge_change(self, change: AnnotationChange) -> Annotations:
        """Return a copy with `change` applied, as the latest decision on faces that another process also annotated.

        Of such a face, the fields that `change` does not modify keep the other process's values.
        """
        base_annotations = Annotations(change.removed)
        remaining = self.apply_change(AnnotationChange(change.removed, frozenset()))
        replaced_annotations = set(map(base_annotations.find_conflict, change.added))
        # Removing an annotation that has been modified since, as by a rename, is an edit that leaves it empty.
        empty_annotations = {
            Annotation(annotation.image_id, annotation.crop, orientation=annotation.orientation)
            for annotation in change.removed - replaced_annotations
            if annotation not in self.get_image_annotations(annotation.image_id)
        }
        conflicts = {annotation: remaining.find_conflict(annotation) for annotation in change.added | empty_annotations}
        merged = frozenset(
            _merge_annotations(base_annotations.find_conflict(annotation), annotation, conflict)
            if conflict
            else annotation
            for annotation, conflict in conflicts.items()
        )
        added = frozenset(annotation for annotation in merged if not annotation.is_empty)
        return remaining.apply_change(AnnotationChange(frozenset(filter(None, conflicts.values())), added))

    def upgrade_ids(self, upgrades: Mapping[str, IdUpgrade]) -> Annotations:
        """Return a copy with the file ids in `upgrades` replaced. A face's annotation under its image id prevails."""
        result = Annotations()
        result._by_image_id = self._by_image_id.copy()
        for file_id, (image_id, orientation) in upgrades.items():
            upgraded_annotations = [
                replace(annotation, image_id=image_id, orientation=annotation.orientation or orientation)
                for annotation in result._by_image_id.pop(file_id, ())
            ]
            for annotation in [*filterfalse(result.find_conflict, upgraded_annotations)]:
                result._add_annotation(annotation)
        return result

    def _add_annotation(self, annotation: Annotation) -> None:
        self._by_image_id[annotation.image_id] = (*self._by_image_id.get(annotation.image_id, ()), annotation)


def is_center_near(x: float, y: float, crop: Crop) -> bool:
    """Return whether a crop centered at (`x`, `y`), in fractions of the image, shows the same face as `crop`."""
    return (
        abs(x - crop.x) <= MAX_CENTER_OFFSET_FRACTION * crop.width
        and abs(y - crop.y) <= MAX_CENTER_OFFSET_FRACTION * crop.height
    )


def _casefold_names(annotation: Annotation) -> Annotation:
    person = annotation.person and casefold_name(annotation.person)
    return replace(annotation, person=person, rejected_people=tuple(map(casefold_name, annotation.rejected_people)))


def _merge_annotations(base: Annotation | None, latest: Annotation, other: Annotation) -> Annotation:
    """Merge `latest` and `other`, two edits of `base`. Where they disagree, `latest` prevails."""
    base = base or Annotation(latest.image_id, latest.crop)
    is_relabeled = (latest.person, latest.is_ignored) != (base.person, base.is_ignored)
    source = latest if is_relabeled or other.person in latest.rejected_people else other
    other_rejections = (name for name in other.rejected_people if name not in (*base.rejected_people, source.person))
    rejected_people = tuple(dict.fromkeys([*latest.rejected_people, *other_rejections]))
    return replace(latest, person=source.person, is_ignored=source.is_ignored, rejected_people=rejected_people)
