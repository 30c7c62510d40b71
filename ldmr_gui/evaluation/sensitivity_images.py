"""Rendering of the occlusion sensitivity experiment as a heat map and a GIF. It needs no GUI."""

import io
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ldmr_gui.classifiers.result import format_confidence
from ldmr_gui.evaluation.occlusion_sensitivity import OcclusionSensitivityMap, OcclusionSequence, OcclusionSnapshot
from ldmr_gui.imaging.crops import FACE_SHAPE
from ldmr_gui.imaging.pixels import resize_image, to_rgb
from ldmr_gui.utils.array_types import FloatArray, ImageArray
from ldmr_gui.utils.provenance import Provenance

FRAME_DURATION_MS = 350
_PANEL_HEIGHT = 3 * FACE_SHAPE[0]
_PANEL_WIDTH = 3 * FACE_SHAPE[1]
_PANEL_SPACING = 16
_CAPTION_HEIGHT = 56
_TEXT_COLOR = (27, 34, 48)
_SECONDARY_TEXT_COLOR = (92, 102, 117)
_CORRECT_COLOR = (31, 99, 221)
_INCORRECT_COLOR = (154, 87, 0)


def apply_colormap(values: FloatArray) -> ImageArray:
    """Map `values` in [0, 1], of shape (rows, columns), to an RGB image in which larger values are brighter."""
    return cv2.applyColorMap(np.round(255 * values).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]


def render_sensitivity_map(sensitivity_map: OcclusionSensitivityMap) -> ImageArray:
    """Return an RGB heat map of the margin loss blended over the probe, brightest at the largest loss."""
    loss = np.maximum(cv2.GaussianBlur(sensitivity_map.margin_loss, (0, 0), 3), 0)
    colors = apply_colormap(loss / max(loss.max(), 1e-6))
    return resize_image(
        (0.6 * colors + 0.4 * to_rgb(sensitivity_map.probe_image)).astype(np.uint8), (_PANEL_HEIGHT, _PANEL_WIDTH)
    )


def encode_sensitivity_map(sensitivity_map: OcclusionSensitivityMap, provenance: Provenance) -> bytes:
    """Return the result of `render_sensitivity_map` as a PNG file."""
    metadata = PngInfo()
    metadata.add_text("Description", provenance.to_json())
    buffer = io.BytesIO()
    Image.fromarray(render_sensitivity_map(sensitivity_map)).save(buffer, "PNG", pnginfo=metadata)
    return buffer.getvalue()


def format_snapshot_caption(snapshot: OcclusionSnapshot) -> str:
    """Return a caption that states whether the prediction is correct, and its confidence."""
    verdict = "Correct" if snapshot.is_correct else "Wrong"
    return f"{verdict} candidate, confidence {format_confidence(snapshot.prediction.confidence)}"


def render_sequence_gif(sequence: OcclusionSequence, threshold: float, provenance: Provenance) -> bytes:
    """Return a looping GIF with one frame per snapshot. `threshold` is the confidence that a match requires."""
    first_frame, *other_frames = (
        Image.fromarray(_render_frame(sequence, snapshot, threshold)) for snapshot in sequence.snapshots
    )
    buffer = io.BytesIO()
    durations = [FRAME_DURATION_MS] * len(other_frames) + [4 * FRAME_DURATION_MS]
    comment = replace(provenance, settings={**provenance.settings, "threshold": threshold}).to_json()
    first_frame.save(
        buffer, "GIF", save_all=True, append_images=other_frames, duration=durations, loop=0, comment=comment
    )
    return buffer.getvalue()


def _render_frame(sequence: OcclusionSequence, snapshot: OcclusionSnapshot, threshold: float) -> ImageArray:
    """Return an RGB frame with the occluded probe beside the predicted person's image, both captioned."""
    panels = [
        (snapshot.probe_image, f"{snapshot.occlusion_ratio:.0%} occluded", _TEXT_COLOR, sequence.method.label),
        (
            snapshot.candidate_image,
            snapshot.prediction.format_headline(threshold),
            _CORRECT_COLOR if snapshot.is_correct else _INCORRECT_COLOR,
            format_snapshot_caption(snapshot),
        ),
    ]
    frame = np.full(
        (_PANEL_SPACING + _PANEL_HEIGHT + _CAPTION_HEIGHT, 2 * _PANEL_WIDTH + 3 * _PANEL_SPACING, 3), 255, np.uint8
    )
    font = cv2.FontFace("sans")
    for panel_index, (image, title, color, subtitle) in enumerate(panels):
        left = _PANEL_SPACING + panel_index * (_PANEL_WIDTH + _PANEL_SPACING)
        frame[_PANEL_SPACING : _PANEL_SPACING + _PANEL_HEIGHT, left : left + _PANEL_WIDTH] = to_rgb(
            resize_image(image, (_PANEL_HEIGHT, _PANEL_WIDTH))
        )
        encodable_title = title[:60].encode(errors="replace").decode()
        cv2.putText(frame, encodable_title, (left, _PANEL_SPACING + _PANEL_HEIGHT + 25), color, font, 20, 600)
        cv2.putText(frame, subtitle, (left, _PANEL_SPACING + _PANEL_HEIGHT + 45), _SECONDARY_TEXT_COLOR, font, 14)
    return frame
