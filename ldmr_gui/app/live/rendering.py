"""Preparation of a video frame for display. It runs off the GUI thread, which then only copies pixels."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
from PySide6.QtGui import QImage

from ldmr_gui.imaging.occlusion import Occlusion, occlude_image
from ldmr_gui.imaging.pixels import to_rgb
from ldmr_gui.recognition.explanation import Explanation
from ldmr_gui.recognition.inpainting import create_inpainting_layer
from ldmr_gui.tracking.live_recognizer import TrackedFace, TrackedFrame
from ldmr_gui.utils.array_types import ImageArray

SELECTION_TIMEOUT_SECONDS = 1.0  # how long a selected face can be missing before the selection moves to another


@dataclass(frozen=True, eq=False)
class LiveFrame:
    """A frame with its own faces, and the pixels that display it."""

    tracked_frame: TrackedFrame
    selected_index: int
    display_image: QImage
    """Scaled to the viewport, with the occlusions drawn, and mirrored if `is_mirrored`."""
    is_mirrored: bool
    is_selection_temporary: bool = False
    """Whether `selected_index` only substitutes for a briefly missing face. A substitute gets no occlusions."""

    @property
    def selected_face(self) -> TrackedFace | None:
        faces = self.tracked_frame.faces
        return faces[self.selected_index] if faces else None


@dataclass(frozen=True, eq=False)
class RenderOptions:
    """A snapshot of the state that determines a frame's appearance. `viewport_size` is in device pixels."""

    viewport_size: tuple[int, int]
    is_mirrored: bool
    occlusions: tuple[Occlusion, ...] = ()
    selected_face: TrackedFace | None = None
    """The face that was selected in an earlier frame."""
    selection_frame: TrackedFrame | None = None
    """The last frame that contained `selected_face`."""
    inpainting_source: tuple[int, Explanation] | None = None
    """A track id, and the explanation whose reconstruction replaces the occluded region of that track."""


class FrameRenderer:
    """Renders the frames of one stream."""

    def __init__(self) -> None:
        self._get_inpainting_layer = lru_cache(1)(create_inpainting_layer)

    def render_frame(self, tracked_frame: TrackedFrame, options: RenderOptions) -> LiveFrame:
        """Scale `tracked_frame` to the viewport, and draw the occlusions over its selected face."""
        image = to_rgb(scale_to_fit(tracked_frame.frame.image, options.viewport_size))
        selected_index = find_selected_index(tracked_frame.faces, options.selected_face)
        is_selection_temporary = _is_selection_pending(tracked_frame, selected_index, options)
        if tracked_frame.faces and not is_selection_temporary:
            face = tracked_frame.faces[selected_index]
            layers = options.occlusions
            if options.inpainting_source and options.inpainting_source[0] == face.track_id and face.prediction:
                # The layer is opaque over the occlusions. Their parts outside the crop would remain as a fringe.
                layers = (self._get_inpainting_layer(options.inpainting_source[1], options.occlusions),)
            image = occlude_image(image, face.crop, layers)
        display_image = to_display_image(cv2.flip(image, 1) if options.is_mirrored else image)
        return LiveFrame(tracked_frame, selected_index, display_image, options.is_mirrored, is_selection_temporary)


def _is_selection_pending(tracked_frame: TrackedFrame, selected_index: int, options: RenderOptions) -> bool:
    """Return whether the selected face is missing from `tracked_frame`, but was seen recently in the same shot."""
    previous_face = options.selected_face
    previous_frame = options.selection_frame
    if not (tracked_frame.faces and previous_face and previous_frame):
        return False
    face = tracked_frame.faces[selected_index]
    return (
        face.track_id != previous_face.track_id
        and not previous_face.crop.contains_center(face.crop)
        and tracked_frame.shot_index == previous_frame.shot_index
        and tracked_frame.frame.timestamp - previous_frame.frame.timestamp < SELECTION_TIMEOUT_SECONDS
    )


def find_selected_index(faces: tuple[TrackedFace, ...], previous_face: TrackedFace | None) -> int:
    """Return the index of the track of `previous_face`, else of a face at its position, else of the largest face."""

    def compute_priority(index: int) -> tuple[bool, bool, float]:
        face = faces[index]
        if not previous_face:
            return False, False, face.crop.height
        return face.track_id == previous_face.track_id, previous_face.crop.contains_center(face.crop), face.crop.height

    return max(range(len(faces)), key=compute_priority, default=0)


def to_display_image(image: ImageArray) -> QImage:
    """Convert an RGB array of shape (height, width, 3) to RGB32, which Qt draws without a conversion."""
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGRA)  # the memory layout of RGB32
    height, width = pixels.shape[:2]
    return QImage(pixels.data, width, height, 4 * width, QImage.Format.Format_RGB32).copy()


def scale_to_fit(image: ImageArray, size: tuple[int, int]) -> ImageArray:
    """Return `image` at the largest size that fits in `size` (width, height), with its aspect ratio."""
    scale = min(size[0] / image.shape[1], size[1] / image.shape[0])
    width = max(1, round(image.shape[1] * scale))
    height = max(1, round(image.shape[0] * scale))
    # Exact halving has a fast path, unlike area interpolation by other factors, and prevents aliasing.
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
