"""Construction of the reduced regression problem that LDMR solves for each probe."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ldmr_gui.classifiers.robust.descriptors import (
    SHAPE_GRID,
    TEXTURE_GRID,
    CellGrid,
    FaceDescriptors,
    compute_cell_norms,
    gather_descriptors,
    normalize_cells,
)
from ldmr_gui.classifiers.robust.patch_alignment import CellAligner
from ldmr_gui.classifiers.robust.shortlist import (
    IMAGES_PER_REQUIRED_CLASS,
    Shortlist,
    ShortlistIndex,
    sum_cubed_correlations,
)
from ldmr_gui.imaging.illumination import compute_uniform_mask
from ldmr_gui.utils.array_types import FloatArray, GrayImage, IndexArray

CANDIDATES_PER_IMAGE = 1.2  # candidates aligned per image of the final shortlist
MIN_TEXTURE_RELIABILITY = 0.06


@dataclass(frozen=True)
class ProblemSettings:
    """The hyperparameters of `RobustLDMR` that determine the shortlist and the feature weights."""

    shortlist_size: int
    max_shift: int
    texture_weight: float
    occlusion_exponent: float
    include_mirrored: bool


@dataclass(frozen=True)
class RegressionProblem:
    """The input of the LDMR solver for one probe. Per-image arrays are in the order of `shortlist`, best first.

    `target` has shape (row_count, SHAPE_GRID.width), and `atoms` holds one such matrix per image. Each matrix stacks
    the weighted shape map and, if it is reliable, the weighted texture map, and has unit Frobenius norm.
    """

    shortlist: Shortlist
    target: FloatArray
    atoms: FloatArray
    shifts: IndexArray
    shape_correlations: FloatArray
    """Shape (image_count, cell_count): correlations with the probe."""
    probe_descriptors: FaceDescriptors
    valid_mask: FloatArray
    """0 on the probe's uniform regions, and 1 elsewhere."""
    aligner: CellAligner


def build_problem(
    image: GrayImage, index: ShortlistIndex, settings: ProblemSettings, required_classes: Sequence[int] = ()
) -> RegressionProblem:
    """Select, align and weight the gallery images in `index` for the probe `image`.

    `image` has the height and width of `TEXTURE_GRID`. The class indices in `required_classes` are always shortlisted.
    """
    valid_mask = 1 - compute_uniform_mask(image) if settings.occlusion_exponent else np.ones(image.shape, np.float32)
    column_steps = (1, -1) if settings.include_mirrored else (1,)
    probe = FaceDescriptors.from_images([image[:, ::step] for step in column_steps]).apply_masks(
        [valid_mask[:, ::step] for step in column_steps]
    )
    candidates, probe_texture_cells = index.search_candidates(
        probe, round(CANDIDATES_PER_IMAGE * settings.shortlist_size), required_classes
    )
    texture_maps, shape_maps = gather_descriptors(
        index.packed_descriptors, candidates.image_indices, candidates.mirror_flags
    )
    texture_cells = TEXTURE_GRID.split_cells(texture_maps).astype(np.float32)
    probe_shape_cells = normalize_cells(SHAPE_GRID.split_cells(probe.shapes[:1]))
    aligner = CellAligner(probe.shapes[0], settings.max_shift)
    shape_correlations, shifts = aligner.find_best_shifts(shape_maps)
    texture_correlations = np.vecdot(texture_cells, probe_texture_cells) / compute_cell_norms(texture_cells)

    # A cell that correlates with no gallery image is probably occluded.
    shape_scores = shape_correlations * candidates.discounts[:, None]
    texture_scores = texture_correlations * candidates.discounts[:, None]
    shape_weights = np.maximum(shape_scores.max(0), 0) ** settings.occlusion_exponent
    texture_weights = np.maximum(texture_scores.max(0), 0) ** settings.occlusion_exponent
    texture_reliability = _estimate_texture_reliability(
        sum_cubed_correlations(texture_scores.T),
        index.class_indices[candidates.image_indices],
        index.texture_consistency,
    )
    uses_texture = texture_reliability > MIN_TEXTURE_RELIABILITY and settings.texture_weight > 0
    texture_weights *= settings.texture_weight * texture_reliability * uses_texture

    # Discriminative texture needs fewer competing images, which offsets the cost of its extra rows.
    selected_count = settings.shortlist_size // 3 if uses_texture else settings.shortlist_size
    ranked_indices = np.argsort(-(shape_scores @ shape_weights**2 + texture_scores @ texture_weights**2))
    ranked_classes = index.class_indices[candidates.image_indices[ranked_indices]]
    is_selected = np.arange(len(ranked_indices)) < selected_count
    for class_index in required_classes:
        is_selected[np.flatnonzero(ranked_classes == class_index)[:IMAGES_PER_REQUIRED_CLASS]] = True
    selected_indices = ranked_indices[is_selected]
    aligned_cells = aligner.align_cells(shape_maps[selected_indices], shifts[selected_indices])
    feature_blocks = [(SHAPE_GRID, probe_shape_cells, aligned_cells, shape_weights)]
    if uses_texture:
        feature_blocks.append(
            (TEXTURE_GRID, probe_texture_cells, normalize_cells(texture_cells[selected_indices]), texture_weights)
        )
    matrices: FloatArray = np.concatenate([_apply_cell_weights(*block, valid_mask) for block in feature_blocks], axis=1)
    matrices *= 1 / np.sqrt(np.vecdot(matrices, matrices) + 1e-12)[:, None]
    matrices = matrices.reshape(len(matrices), -1, SHAPE_GRID.width)
    return RegressionProblem(
        candidates[selected_indices],
        matrices[0],
        matrices[1:],
        shifts[selected_indices],
        shape_correlations[selected_indices],
        probe,
        valid_mask,
        aligner,
    )


def _estimate_texture_reliability(
    scores: FloatArray, class_indices: IndexArray, texture_consistency: FloatArray
) -> float:
    """Return the reliability of the texture descriptor for this probe, in [0, 1].

    It is high only if one class has a large margin in `scores` and a consistent texture across its own images.
    `scores` and `class_indices` have shape (candidate_count,), and `texture_consistency` has shape (person_count,).
    """
    best_class = class_indices[scores.argmax()]
    other_scores = scores[class_indices != best_class]
    margin = 1 - other_scores.max() / (scores.max() + 1e-9) if len(other_scores) else 0
    return float(margin * texture_consistency[best_class] ** 2)


def _apply_cell_weights(
    grid: CellGrid, probe_cells: FloatArray, gallery_cells: FloatArray, cell_weights: FloatArray, valid_mask: FloatArray
) -> FloatArray:
    """Return the weighted, masked maps with shape (1 + image_count, grid.size). Row 0 is the probe."""
    mask = grid.split_cells(grid.resize_mask(valid_mask).repeat(grid.channels, -1)[None])
    cells = np.concatenate([probe_cells, gallery_cells])
    cells *= mask * cell_weights[:, None]
    return grid.merge_cells(cells).reshape(len(cells), -1)
