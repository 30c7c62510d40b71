"""The features of LDMR's open-set confidence. Most need no runner-up, so they work with one enrolled person."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ldmr_gui.classifiers.confidence import compute_gallery_size_features
from ldmr_gui.classifiers.robust.descriptors import (
    TEXTURE_GRID,
    compute_shifted_cells,
    gather_descriptors,
    normalize_cells,
)
from ldmr_gui.classifiers.robust.patch_alignment import warp_by_cell_shifts
from ldmr_gui.classifiers.robust.problem import RegressionProblem
from ldmr_gui.classifiers.robust.shortlist import ShortlistIndex, sum_cubed_correlations
from ldmr_gui.face_analysis.quality import Quality, get_quality
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.array_types import FloatArray, IndexArray, Int8Array

COMPARED_IMAGE_COUNT = 3  # of a person's images on the shortlist, best first
MAX_CELL_SHIFT = 2  # pixels that a texture cell may move after the warp
BEST_CELL_COUNT = 6
MAX_RUNNER_UP_COUNT = 40  # approximately the most people that a shortlist holds
MAX_IMAGE_COUNT = 8
TIE_TEXTURE_WEIGHT = 34
TIE_MARGIN_WEIGHT = 7.5


class LdmrEvidence(NamedTuple):
    """The features of LDMR's confidence. Blur raises every texture fit, so three other fits serve as controls."""

    texture_fit: float
    """The correlation of the candidate's fine texture with the probe's, after a warp. Occluded gallery cells give 0."""
    mirrored_fit: float
    """The same for the mirror image, which preserves generic face structure but not individual texture."""
    inverted_fit: float
    """The mean of the best cells for the vertically flipped image, which estimates the chance correlation."""
    runner_up_fit: float
    has_runner_up: float
    margin: float
    """The relative margin of the residual over the runner-up's, times the logarithm of the number of people."""
    log_image_count: float
    log_gallery_size: float
    log_excess_gallery_size: float
    probe_occlusion: float
    heavy_probe_occlusion: float
    gallery_occlusion: float
    shared_occlusion: float
    """The fraction that is occluded in both the probe and the candidate's images, as by the same accessory."""
    probe_sharpness: float
    gallery_sharpness: float

    @property
    def tie_logit(self) -> float:
        """The log odds that the candidate fits better than the runner-up, who may have the same images."""
        return TIE_TEXTURE_WEIGHT * (self.texture_fit - self.runner_up_fit) + TIE_MARGIN_WEIGHT * self.margin


def gather_ldmr_evidence(
    problem: RegressionProblem,
    index: ShortlistIndex,
    gallery_faces: Sequence[Face],
    probe_quality: Quality,
    candidate: int,
    runner_up: int | None,
    margin: float,
    person_count: int,
) -> LdmrEvidence:
    """Return the confidence features for the class index `candidate`.

    `runner_up` is a class index, or None without one. `margin` is the relative margin between their residuals, and
    `person_count` is the number of competing people, including `candidate`.
    """
    shortlist_classes = index.class_indices[problem.shortlist.image_indices]
    shifted_probe = compute_shifted_cells(problem.probe_descriptors.textures[0], MAX_CELL_SHIFT).transpose(1, 2, 0)

    def correlate_cells(textures: Int8Array, shifts: IndexArray) -> FloatArray:
        """Return the best correlation of each cell with the probe, with shape (cells, images)."""
        warped_textures = [
            warp_by_cell_shifts(texture[..., 0].astype(np.float32), shift)
            for texture, shift in zip(textures, shifts, strict=True)
        ]
        return (
            normalize_cells(TEXTURE_GRID.split_cells(np.array(warped_textures))).swapaxes(0, 1) @ shifted_probe
        ).max(-1)

    def align_and_correlate(textures: Int8Array, shapes: Int8Array) -> FloatArray:
        """Return the cell correlations of `textures`, warped by the shifts that best align `shapes`."""
        return correlate_cells(textures, problem.aligner.find_best_shifts(shapes)[1])

    def compute_texture_fit(class_index: int) -> float:
        positions = np.flatnonzero(shortlist_classes == class_index)[:COMPARED_IMAGE_COUNT]
        images = problem.shortlist[positions]
        textures = gather_descriptors(index.packed_descriptors, images.image_indices, images.mirror_flags)[0]
        return _pool_correlations(correlate_cells(textures, problem.shifts[positions]))

    images = problem.shortlist[np.flatnonzero(shortlist_classes == candidate)[:COMPARED_IMAGE_COUNT]]
    textures, shapes = gather_descriptors(index.packed_descriptors, images.image_indices, images.mirror_flags)
    inverted_correlations = align_and_correlate(textures[:, ::-1], shapes[:, ::-1])
    gallery_qualities = [get_quality(gallery_faces[image_index]) for image_index in images.image_indices.tolist()]
    gallery_masks = np.array([quality.inner_mask for quality in gallery_qualities])
    log_gallery_size, log_excess_gallery_size = compute_gallery_size_features(len(index.class_members))
    return LdmrEvidence(
        texture_fit=compute_texture_fit(candidate),
        mirrored_fit=_pool_correlations(
            align_and_correlate(
                *gather_descriptors(index.packed_descriptors, images.image_indices, 1 - images.mirror_flags)
            )
        ),
        inverted_fit=float(np.sort(inverted_correlations, 0)[-BEST_CELL_COUNT:].mean(0).max()),
        runner_up_fit=0.0 if runner_up is None else compute_texture_fit(runner_up),
        has_runner_up=runner_up is not None,
        margin=margin * np.log(min(person_count, MAX_RUNNER_UP_COUNT)),
        log_image_count=np.log(min(len(index.class_members[candidate]), MAX_IMAGE_COUNT)),
        log_gallery_size=log_gallery_size,
        log_excess_gallery_size=log_excess_gallery_size,
        probe_occlusion=probe_quality.occlusion_ratio,
        heavy_probe_occlusion=probe_quality.heavy_occlusion,
        gallery_occlusion=float(gallery_masks.mean()),
        shared_occlusion=float((gallery_masks * probe_quality.inner_mask).mean(1).max()),
        probe_sharpness=probe_quality.sharpness,
        gallery_sharpness=gallery_qualities[0].sharpness,
    )


def _pool_correlations(correlations: FloatArray) -> float:
    """Return the cubic mean over cells of the best image. `correlations` has shape (cells, images)."""
    return float(np.cbrt(sum_cubed_correlations(correlations).max() / len(correlations)))
