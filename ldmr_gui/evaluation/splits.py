"""Splitting of faces into disjoint gallery and test sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.errors import InputError


@dataclass(frozen=True, eq=False)
class GallerySplit:
    """The faces to enroll and the faces to test on."""

    gallery_faces: tuple[Face, ...]
    test_faces: tuple[Face, ...]
    test_source: str
    """A description of the origin of `test_faces`, for reports."""
    warnings: tuple[str, ...] = ()
    """Messages about excluded people and faces, each with the reason."""

    @cached_property
    def people(self) -> list[str]:
        """The enrolled people, in order of first occurrence."""
        return list(dict.fromkeys(face.person for face in self.gallery_faces))

    def subsample_test_faces(self, max_count: int | None, seed: int) -> GallerySplit:
        """Return a split with a random sample of at most `max_count` test faces, in order. None keeps all."""
        if max_count is None or max_count >= len(self.test_faces):
            return self
        indices = np.sort(np.random.default_rng(seed).permutation(len(self.test_faces))[:max_count])
        return replace(self, test_faces=tuple(self.test_faces[index] for index in indices))


def create_holdout_split(gallery: Gallery, test_fraction: float, seed: int) -> GallerySplit:
    """Hold out about `test_fraction` of each person's images as test faces. At least one stays enrolled."""
    rng = np.random.default_rng(seed)
    test_faces: set[Face] = set()
    for person_faces in gallery.faces_by_person.values():
        test_count = min(max(1, round(test_fraction * len(person_faces))), len(person_faces) - 1)
        test_faces.update(person_faces[index] for index in rng.permutation(len(person_faces))[:test_count])
    if gallery.entries and not test_faces:
        raise InputError(
            "No person in the gallery has a second image to test on. Add images, or choose a directory of test faces."
        )
    return create_split(
        [face for face in gallery.entries if face not in test_faces],
        [face for face in gallery.entries if face in test_faces],
        f"{test_fraction:.0%} of the gallery",
    )


def create_per_person_split(
    gallery: Gallery, images_per_person: int, seed: int, test_gallery: Gallery | None = None
) -> GallerySplit:
    """Enroll `images_per_person` random images of each person, and test on `test_gallery` or else on the rest.

    People with too few images are excluded, with a warning.
    """
    rng = np.random.default_rng(seed)
    min_image_count = images_per_person if test_gallery else images_per_person + 1
    face_groups = [
        person_faces for person_faces in gallery.faces_by_person.values() if len(person_faces) >= min_image_count
    ]
    if len(face_groups) < 2:
        raise InputError(
            f"Enrolling {images_per_person} per person needs at least two people with {min_image_count} images each, "
            f"but the gallery has {len(face_groups)}."
        )
    selected_faces = {
        person_faces[index]
        for person_faces in face_groups
        for index in rng.permutation(len(person_faces))[:images_per_person]
    }
    gallery_faces = tuple(face for face in gallery.entries if face in selected_faces)
    if test_gallery:
        split = create_predefined_split(replace(gallery, entries=gallery_faces), test_gallery)
    else:
        split = create_split(
            gallery_faces,
            [face for person_faces in face_groups for face in person_faces if face not in selected_faces],
            "the rest",
        )
    excluded_count = len(gallery.faces_by_person) - len(face_groups)
    warning = (
        f"{excluded_count:,} of {len(gallery.faces_by_person):,} people left out: fewer than {min_image_count} images."
    )
    return replace(split, warnings=(warning, *split.warnings)) if excluded_count else split


def create_predefined_split(gallery: Gallery, test_gallery: Gallery) -> GallerySplit:
    """Enroll all of `gallery`, and test on `test_gallery`."""
    split = create_split(gallery.entries, test_gallery.entries, str(test_gallery.directory))
    return replace(
        split,
        warnings=(*split.warnings, *(f"Skipped {skipped.path}: {skipped.reason}." for skipped in test_gallery.skipped)),
    )


def create_split(gallery_faces: Sequence[Face], test_faces: Sequence[Face], test_source: str) -> GallerySplit:
    """Return a split without the test faces that duplicate a gallery face or whose person is not enrolled.

    Raises `InputError` if the gallery has fewer than two people, or if no test face remains.
    """
    people = {face.person for face in gallery_faces}
    if len(people) < 2:
        raise InputError(f"An experiment needs a gallery of at least two people, but this one has {len(people)}.")
    gallery_paths = {face.path for face in gallery_faces}
    pixel_hashes = {hash(face.gray.tobytes()) for face in gallery_faces}
    genuine_faces = [face for face in test_faces if face.person in people]
    usable_faces = [
        face
        for face in genuine_faces
        if face.path not in gallery_paths and hash(face.gray.tobytes()) not in pixel_hashes
    ]
    excluded_counts = {
        "nobody of that name is in the gallery": len(test_faces) - len(genuine_faces),
        "also in the gallery": len(genuine_faces) - len(usable_faces),
    }
    warnings = tuple(
        f"{count:,} of {len(test_faces):,} test faces left out: {reason}."
        for reason, count in excluded_counts.items()
        if count
    )
    if not usable_faces:
        raise InputError(" ".join(["There are no usable test faces.", *warnings]))
    return GallerySplit(tuple(gallery_faces), tuple(usable_faces), test_source, warnings)
