"""Localization of a face near its previous position, by normalized cross-correlation and gradient alignment."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ldmr_gui.imaging.crops import Crop, crop_image
from ldmr_gui.utils.array_types import FloatArray, GrayImage

TEMPLATE_SHAPE = (32, 28)
PYRAMID_LEVEL_COUNT = 4
MIN_LEVEL_FACE_HEIGHT = 48  # pixels
SEARCH_MARGINS = (0.25, 0.75)  # in face sizes; the second is for fast motion
MIN_WHOLE_CORRELATION = 0.8  # below this, the halves of the template are matched separately
MIN_IDENTICAL_CORRELATION = 0.985  # from this, a correction of the crop would only add noise
MIN_WIDE_SEARCH_CORRELATION = 0.7  # a wide search has more chances to match clutter or another face
ALIGNMENT_STEP_SIZE = 0.6  # central differences underestimate the gradients, so a full step overshoots
MAX_ALIGNMENT_STEP = 0.08  # per frame, in radians and in relative size


class TemplateMatch(NamedTuple):
    """The best position of a template."""

    crop: Crop
    correlation: float
    """Of the whole template."""
    partial_correlation: float
    """Of its best half, which remains high under a partial occlusion."""


def create_pyramid(gray: GrayImage) -> list[GrayImage]:
    """Return `gray` and its successive halvings, in which a large face is cheaper to resample."""
    levels = [gray]
    while len(levels) < PYRAMID_LEVEL_COUNT and min(levels[-1].shape) >= 2 * MIN_LEVEL_FACE_HEIGHT:
        rows, columns = levels[-1].shape
        levels.append(np.asarray(cv2.resize(levels[-1], (columns // 2, rows // 2)), np.uint8))
    return levels


def select_level(pyramid: Sequence[GrayImage], crop: Crop) -> GrayImage:
    """Return the smallest level in which `crop` is `MIN_LEVEL_FACE_HEIGHT` pixels high, or else the largest."""
    return next((level for level in pyramid[::-1] if crop.height * len(level) >= MIN_LEVEL_FACE_HEIGHT), pyramid[0])


def extract_template(gray: GrayImage, crop: Crop, margin: float = 0) -> FloatArray:
    """Return the pixels of `crop` without their low-frequency shading, which a plain background would match.

    The shape is `TEMPLATE_SHAPE` plus the fraction `margin` on each side.
    """
    padding = round(0.25 * TEMPLATE_SHAPE[0]), round(0.25 * TEMPLATE_SHAPE[1])
    # The padding makes the filter's output independent of `margin`, so that a stationary face does not drift.
    pixels = crop_image(gray, crop, TEMPLATE_SHAPE, margin + 0.25).astype(np.float32)
    high_pass = pixels - cv2.GaussianBlur(pixels, (15, 15), 3)
    return high_pass[padding[0] : -padding[0], padding[1] : -padding[1]]


def match_template(gray: GrayImage, template: FloatArray, crop: Crop) -> TemplateMatch:
    """Return the best match in `gray` of `template`, which has `TEMPLATE_SHAPE`, in the neighborhood of `crop`."""
    narrow_margin, wide_margin = SEARCH_MARGINS
    match = _match_within_margin(gray, template, crop, narrow_margin)
    if match.correlation < MIN_WIDE_SEARCH_CORRELATION and match.partial_correlation < MIN_WHOLE_CORRELATION:
        wide_match = _match_within_margin(gray, template, crop, wide_margin)
        if wide_match.correlation >= MIN_WIDE_SEARCH_CORRELATION:
            match = wide_match
    if MIN_WHOLE_CORRELATION <= match.correlation < MIN_IDENTICAL_CORRELATION:
        return match._replace(crop=_align_roll_and_size(gray, template, match.crop))
    return match


def _align_roll_and_size(gray: GrayImage, template: FloatArray, crop: Crop) -> Crop:
    """Return `crop` after one Lucas-Kanade step toward `template`, in its angle and size."""
    row_gradients, column_gradients = np.gradient(template)
    y, x = np.indices(TEMPLATE_SHAPE) - (np.reshape(TEMPLATE_SHAPE, (2, 1, 1)) - 1) / 2
    # The template's derivatives by its scale, its angle, its two coordinates and its contrast.
    jacobian = np.reshape(
        [
            x * column_gradients + y * row_gradients,
            x * row_gradients - y * column_gradients,
            column_gradients,
            row_gradients,
            template,
        ],
        (5, -1),
    )
    residuals = (template - extract_template(gray, crop)).ravel()
    step = np.linalg.solve(jacobian @ jacobian.T + np.eye(5), jacobian @ residuals)
    scale_step, angle_step = np.clip(ALIGNMENT_STEP_SIZE * step[:2], -MAX_ALIGNMENT_STEP, MAX_ALIGNMENT_STEP).tolist()
    scale = 1 + scale_step
    return Crop(crop.x, crop.y, scale * crop.width, scale * crop.height, crop.angle + math.degrees(angle_step))


def _match_within_margin(gray: GrayImage, template: FloatArray, crop: Crop, margin: float) -> TemplateMatch:
    search_patch = extract_template(gray, crop, margin)
    correlations = cv2.matchTemplate(search_patch, template, cv2.TM_CCOEFF_NORMED)
    scores = correlations
    partial_correlations = correlations
    if correlations.max() < MIN_WHOLE_CORRELATION:
        half_correlations = np.maximum(_correlate_halves(search_patch, template), 0)
        partial_correlations = half_correlations.max(0)
        scores = partial_correlations**4 + np.mean(half_correlations**4, axis=0)
    row, column = divmod(int(scores.argmax()), scores.shape[1])
    shift = complex(
        _interpolate_peak(scores[row], column) - scores.shape[1] // 2,
        _interpolate_peak(scores[:, column], row) - scores.shape[0] // 2,
    )
    shift *= cmath.rect(1, math.radians(crop.angle))
    x = crop.x + shift.real / TEMPLATE_SHAPE[1] * crop.width
    y = crop.y + shift.imag / TEMPLATE_SHAPE[0] * crop.height
    return TemplateMatch(
        replace(crop, x=x, y=y), float(correlations[row, column]), float(partial_correlations[row, column])
    )


def _correlate_halves(search_patch: FloatArray, template: FloatArray) -> FloatArray:
    """Return the correlation maps of the template's four halves, each indexed by the whole template's position."""
    height, width = TEMPLATE_SHAPE
    rows = height // 2
    columns = width // 2
    slice_pairs: list[tuple[tuple[slice, ...], tuple[slice, ...]]] = [
        (np.s_[:-rows, :], np.s_[:rows, :]),
        (np.s_[rows:, :], np.s_[rows:, :]),
        (np.s_[:, :-columns], np.s_[:, :columns]),
        (np.s_[:, columns:], np.s_[:, columns:]),
    ]
    return np.array(
        [
            cv2.matchTemplate(search_patch[search_slice], template[template_slice], cv2.TM_CCOEFF_NORMED)
            for search_slice, template_slice in slice_pairs
        ]
    )


def _interpolate_peak(scores: FloatArray, index: int) -> float:
    """Return the vertex of the parabola through the maximum `scores[index]` and its two neighbors."""
    if not 0 < index < len(scores) - 1:
        return index
    before, peak, after = scores[index - 1 : index + 2].tolist()
    curvature = before - 2 * peak + after
    return index + float((before - after) / (2 * curvature) if curvature else 0)
