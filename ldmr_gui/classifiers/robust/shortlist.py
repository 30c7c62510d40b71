"""The coarse search of the whole gallery that selects the images to align."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ldmr_gui.classifiers.robust.descriptors import (
    DESCRIPTOR_EXTRACTOR,
    OUTLINE_GRID,
    TEXTURE_GRID,
    FaceDescriptors,
    compute_shifted_cells,
    normalize_cells,
)
from ldmr_gui.imaging.face import Face, precompute_features
from ldmr_gui.numerics.linalg import compute_group_layout
from ldmr_gui.numerics.row_reuse import RowMapping
from ldmr_gui.utils.array_types import FloatArray, IndexArray, Int8Array

TEXTURE_CLASS_COUNT = 3  # classes with the best texture scores, shortlisted regardless of their outline scores
TEXTURE_CANDIDATE_FRACTION = 0.2  # fraction of the candidates that is reserved for those classes
MAX_IMAGES_PER_CLASS = 20  # further images rank last, so that one large class cannot fill the shortlist
IMAGES_PER_REQUIRED_CLASS = 3
DEFAULT_TEXTURE_CONSISTENCY = 0.5  # for a class with one image
MIRROR_DISCOUNT = 0.8  # faces are not exactly symmetric, and most images are not mirrored
MAX_PROBE_SHIFT = 1  # maximum global shift of the probe's texture map, in pixels
SHIFT_DISCOUNT = 0.9  # favors the zero shift
_SHIFT_DISCOUNTS = np.where(
    np.arange((2 * MAX_PROBE_SHIFT + 1) ** 2) == (2 * MAX_PROBE_SHIFT + 1) ** 2 // 2, 1, SHIFT_DISCOUNT
)


@dataclass(frozen=True)
class Shortlist:
    """Gallery images selected for one probe. Both arrays have shape (image_count,)."""

    image_indices: IndexArray
    mirror_flags: IndexArray
    """1 where the image is flipped horizontally for comparison, and 0 elsewhere."""

    def __getitem__(self, indices: IndexArray) -> Shortlist:
        return Shortlist(self.image_indices[indices], self.mirror_flags[indices])

    @property
    def discounts(self) -> FloatArray:
        """The score multiplier of each image: `MIRROR_DISCOUNT` if it is mirrored, and 1 otherwise."""
        return np.where(self.mirror_flags, MIRROR_DISCOUNT, 1).astype(np.float32)


def sum_cubed_correlations(correlations: FloatArray) -> FloatArray:
    """Return the sum of the cubes of the positive `correlations` over axis 0, the cells.

    Cubing lets a few highly correlated cells dominate many occluded ones.
    """
    positive = np.maximum(correlations, 0)
    return np.einsum("k...,k...->...", positive * positive, positive)


def _count_prior_occurrences(values: IndexArray) -> IndexArray:
    """Return, for each element of `values`, the number of equal elements before it."""
    order, starts, counts = compute_group_layout(values)
    occurrence_counts = np.empty_like(order)
    occurrence_counts[order] = np.arange(len(values)) - np.repeat(starts, counts)
    return occurrence_counts


def _compute_outline_cells(packed_descriptors: Sequence[Int8Array]) -> FloatArray:
    """Return the normalized outline cells, with shape (cell_count, image_count, value_count)."""
    outlines = np.array([row[-OUTLINE_GRID.size :] for row in packed_descriptors], np.int8).reshape(
        -1, OUTLINE_GRID.size
    )
    return normalize_cells(OUTLINE_GRID.split_cells(outlines).swapaxes(0, 1).copy())


def _compute_class_textures(
    packed_descriptors: Sequence[Int8Array], class_members: Sequence[IndexArray]
) -> tuple[FloatArray, FloatArray]:
    """Return the normalized cells of each class's mean texture, and each class's texture consistency.

    The shapes are (cell_count, class_count, value_count) and (class_count,).
    """
    mean_textures = np.empty((len(class_members), TEXTURE_GRID.size), np.int8)
    consistency = np.full(len(class_members), DEFAULT_TEXTURE_CONSISTENCY)
    for class_index, members in enumerate(class_members):
        textures = np.array(
            [packed_descriptors[image_index][: TEXTURE_GRID.size] for image_index in members.tolist()], np.float32
        )
        mean_texture = np.full(len(members), 1 / len(members), np.float32) @ textures
        mean_textures[class_index] = mean_texture
        if len(members) > 1:
            consistency[class_index] = (
                len(members) * (mean_texture @ mean_texture) / (np.vdot(textures, textures) + 1e-9)
            )
    return normalize_cells(TEXTURE_GRID.split_cells(mean_textures).swapaxes(0, 1).copy()), consistency


class ShortlistIndex:
    """A search index of each gallery image's outline and each class's mean texture.

    `class_indices` has one element for each of `faces`. The rows of the faces and classes that `previous_index` also
    has are copied from it, with the same result as computing them.
    """

    def __init__(
        self, faces: Sequence[Face], class_indices: IndexArray, previous_index: ShortlistIndex | None = None
    ) -> None:
        self.class_indices = class_indices
        self._class_indices_uint16 = class_indices.astype(np.uint16)  # enables a linear-time radix sort
        self._faces = tuple(faces)
        order, starts, counts = compute_group_layout(class_indices)
        class_slices = list(map(slice, starts.tolist(), (starts + counts).tolist(), strict=True))
        self.class_members = [order[class_slice] for class_slice in class_slices]
        sorted_faces = tuple(map(self._faces.__getitem__, order.tolist()))
        self._class_faces = [sorted_faces[class_slice] for class_slice in class_slices]

        face_mapping = RowMapping(self._faces, previous_index._faces if previous_index else ())
        new_faces = [self._faces[index] for index in face_mapping.new_indices]
        precompute_features(new_faces, DESCRIPTOR_EXTRACTOR)
        new_descriptors = [face.get_features(DESCRIPTOR_EXTRACTOR) for face in new_faces]
        reused_descriptors = previous_index.packed_descriptors if previous_index else []
        self.packed_descriptors: list[Int8Array] = face_mapping.merge_items(reused_descriptors, new_descriptors)
        class_mapping = RowMapping(self._class_faces, previous_index._class_faces if previous_index else ())
        outlines = _compute_outline_cells(new_descriptors)
        textures, consistency = _compute_class_textures(
            self.packed_descriptors, [self.class_members[index] for index in class_mapping.new_indices]
        )
        if previous_index:
            outlines = face_mapping.merge_rows(previous_index._outlines, outlines, axis=1)
            textures = class_mapping.merge_rows(previous_index._textures, textures, axis=1)
            consistency = class_mapping.merge_rows(previous_index.texture_consistency, consistency)
        self._outlines: FloatArray = outlines
        self._textures: FloatArray = textures
        self.texture_consistency: FloatArray = consistency
        """Shape (person_count,): the fraction of each class's texture energy that is common to its images."""

    def search_candidates(
        self, probe: FaceDescriptors, candidate_count: int, required_classes: Sequence[int] = ()
    ) -> tuple[Shortlist, FloatArray]:
        """Return the best `candidate_count` gallery images for `probe`, and the probe's normalized texture cells.

        `probe` holds the face, optionally followed by its mirror image. The class indices in `required_classes` are
        always included. The cells have shape (1, cell_count, value_count), and are shifted by up to
        `MAX_PROBE_SHIFT` if that clearly improves the best texture score.
        """
        outline_scores = sum_cubed_correlations(
            self._outlines @ normalize_cells(OUTLINE_GRID.split_cells(probe.outlines)).transpose(1, 2, 0)
        )
        shifted_cells = compute_shifted_cells(probe.textures[0], MAX_PROBE_SHIFT)
        probe_variants = np.concatenate([shifted_cells, normalize_cells(TEXTURE_GRID.split_cells(probe.textures))[1:]])
        texture_scores = sum_cubed_correlations(probe_variants.swapaxes(0, 1) @ self._textures.mT).T
        shift_index = (texture_scores[:, : len(shifted_cells)].max(0) * _SHIFT_DISCOUNTS).argmax()
        texture_scores = texture_scores[:, [shift_index, *range(len(shifted_cells), len(probe_variants))]]
        outline_scores[:, 1:] *= MIRROR_DISCOUNT
        images_per_class = max(1, int(TEXTURE_CANDIDATE_FRACTION * candidate_count / TEXTURE_CLASS_COUNT))
        for class_index in np.argsort(-texture_scores.max(1))[:TEXTURE_CLASS_COUNT]:
            members = self.class_members[class_index]
            mirror_flag = texture_scores[class_index].argmax()
            best_images = members[np.argsort(-outline_scores[members, mirror_flag])[:images_per_class]]
            outline_scores[best_images, mirror_flag] += outline_scores.max()
        for class_index in required_classes:
            members = self.class_members[class_index]
            best_images = members[np.argsort(-outline_scores[members, 0])[:IMAGES_PER_REQUIRED_CLASS]]
            outline_scores[best_images, 0] += outline_scores.max()
        ranked_indices = np.argsort(-outline_scores.ravel())
        ranks_in_class = _count_prior_occurrences(self._class_indices_uint16[ranked_indices // outline_scores.shape[1]])
        ranked_indices = ranked_indices[
            np.argsort(ranks_in_class >= MAX_IMAGES_PER_CLASS, kind="stable")[:candidate_count]
        ]
        return Shortlist(*np.divmod(ranked_indices, outline_scores.shape[1])), shifted_cells[[shift_index]]
