"""The degradations, presets and control mask of the side-by-side comparison."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import ClassVar

import cv2
import numpy as np

from ldmr_gui.evaluation.defaults import MAX_OCCLUSION_PERCENT, OCCLUDER_DESCRIPTIONS, STANDALONE_METHOD
from ldmr_gui.evaluation.occluders import OcclusionScaler
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.imaging.crops import FACE_SHAPE
from ldmr_gui.imaging.eye_positions import EyePosition
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.fills import BUILTIN_FILLS, get_builtin_fill
from ldmr_gui.imaging.occlusion import BlockOcclusion, FacePoint, Occlusion, create_block, occlude_face
from ldmr_gui.utils.array_types import BoolArray, ImageArray

OCCLUSION_LEVELS = tuple(percent / 100 for percent in range(0, MAX_OCCLUSION_PERCENT + 1, 5))
DEFAULT_BLOCK_POSITION = 0.5, 0.65
NOISE_CELL_SIZE_PX = 2  # one pixel of the 48 x 42 input of the regression methods, whose resizing would average less
MASK_GRAY_LEVEL = 128
# The ellipse that the control mask keeps, in eye distances: from the brows to the chin, and between the temples.
MASK_CENTER_BELOW_EYES = 0.45
MASK_SEMI_AXES = 1.05, 1.3


class Degradation(ABC):
    """A deterministic change to a probe, whose severity is a `level` in [0, 1]. Level 0 changes nothing."""

    axis_label: ClassVar[str] = "Occlusion ratio"
    levels: ClassVar[Sequence[float]] = OCCLUSION_LEVELS
    """The levels of a sweep, in ascending order."""

    @property
    @abstractmethod
    def description(self) -> str:
        """A noun phrase, such as "a black block"."""

    @abstractmethod
    def degrade_face(self, face: Face, level: float) -> Face | None:
        """Return `face` at `level`, or None if that level is unreachable."""


@dataclass(frozen=True)
class BlockDegradation(Degradation):
    """A block whose `position` is as in `create_block`. `level` is the occlusion ratio."""

    fill: ImageArray = field(repr=False, compare=False)
    position: FacePoint = DEFAULT_BLOCK_POSITION
    _fill_id: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_fill_id", id(self.fill))

    @property
    def fill_name(self) -> str:
        """The name of `fill` in `BUILTIN_FILLS`, or "" if it is another image."""
        return next((name for name in BUILTIN_FILLS if np.array_equal(get_builtin_fill(name), self.fill)), "")

    @property
    def description(self) -> str:
        return OCCLUDER_DESCRIPTIONS.get(self.fill_name, "a block")

    def create_occlusions(self, level: float) -> tuple[Occlusion, ...]:
        """Return the block at the occlusion ratio `level`, or nothing if that is 0."""
        return (create_block(level, self.fill, self.position),) if level else ()

    def degrade_face(self, face: Face, level: float) -> Face:
        return occlude_face(face, self.create_occlusions(level))


@dataclass(frozen=True)
class PaintedDegradation(Degradation):
    """The user's `occlusions`, scaled about their center. `level` is the occlusion ratio."""

    occlusions: tuple[Occlusion, ...]

    @property
    def description(self) -> str:
        return "the painted occlusion, scaled"

    @cached_property
    def _scaler(self) -> OcclusionScaler:
        return OcclusionScaler(self.occlusions)

    def degrade_face(self, face: Face, level: float) -> Face | None:
        occlusions = self._scaler.scale_to_ratio(level) if level else ()
        return None if occlusions is None else occlude_face(face, occlusions)


@dataclass(frozen=True)
class OccluderDegradation(Degradation):
    """The occluder of `test_set`, positioned as for its test face at `face_index`. `level` is the occlusion ratio."""

    test_set: OccludedTestSet
    face_index: int

    @property
    def description(self) -> str:
        return self.test_set.occluder_description

    def degrade_face(self, face: Face, level: float) -> Face | None:
        if not self.test_set.filter_reachable_ratios([level]):
            return None
        return occlude_face(face, self.test_set.get_occlusions(self.face_index, level))


@dataclass(frozen=True)
class NoiseDegradation(Degradation):
    """Salt-and-pepper noise. `level` is the expected fraction of corrupted pixels. The sets are nested."""

    axis_label = "Corrupted pixels"

    @property
    def description(self) -> str:
        return "salt-and-pepper noise"

    def degrade_face(self, face: Face, level: float) -> Face:
        if not level:
            return face
        height, width = face.gray.shape
        top, left = _get_margin_size(face)
        # The cells are aligned with the tight crop, whatever the size of its margin.
        cell_rows = (np.arange(height) + top % NOISE_CELL_SIZE_PX) // NOISE_CELL_SIZE_PX
        cell_columns = (np.arange(width) + left % NOISE_CELL_SIZE_PX) // NOISE_CELL_SIZE_PX
        ranks, values = np.random.default_rng(0).random((2, height, width))[:, cell_rows][:, :, cell_columns]
        pixels = face.pixels.copy()
        pixels[(ranks < level) & (values < 0.5)] = 0
        pixels[(ranks < level) & (values >= 0.5)] = 255
        return face.replace_pixels(pixels)


@dataclass(frozen=True)
class ShiftDegradation(Degradation):
    """Misalignment: the face moves right and down in its crop, by the fraction `level` of the crop's width."""

    axis_label = "Shift, relative to the width"
    levels = tuple(percent / 100 for percent in range(0, 21, 2))

    @property
    def description(self) -> str:
        return "a diagonal shift"

    def degrade_face(self, face: Face, level: float) -> Face:
        if not level:
            return face
        shift_px = level * FACE_SHAPE[1]
        matrix = np.array([[1, 0, shift_px], [0, 1, shift_px]])
        shifted_pixels = cv2.warpAffine(face.pixels, matrix, face.gray.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        return face.replace_pixels(np.asarray(shifted_pixels, np.uint8))


def infer_degradation(occlusions: Sequence[Occlusion]) -> Degradation:
    """Return the degradation whose sweep passes through `occlusions`. There must be at least one."""
    block = occlusions[0]
    if len(occlusions) == 1 and isinstance(block, BlockOcclusion):
        top_left, bottom_right = np.reshape(block.box, (2, 2))
        size = bottom_right - top_left
        position = np.where(size < 1 - 1e-6, top_left / np.maximum(1 - size, 1e-6), DEFAULT_BLOCK_POSITION)
        x, y = np.clip(position, 0, 1).round(6).tolist()
        if size.min() > 0 and np.allclose(create_block(size.prod(), block.fill, (x, y)).box, block.box, atol=1e-4):
            return BlockDegradation(block.fill, (x, y))
    return PaintedDegradation(tuple(occlusions))


@dataclass(frozen=True)
class Preset:
    """A degradation at one level, with the result that theory predicts."""

    label: str
    degradation: Degradation
    level: float
    expectation: str
    extra_method: str = ""
    """A method that the expectation refers to, and that is compared beside the selected ones."""

    @property
    def description(self) -> str:
        return f"{self.degradation.description} at {self.level:.0%}"


PRESETS = {
    "block": Preset(
        "Block",
        BlockDegradation(get_builtin_fill("white")),
        0.4,
        "A block's error has low rank, so LDMR should beat least squares.",
    ),
    "noise": Preset(
        "Pixel noise", NoiseDegradation(), 0.6, "A sparse error suits the l1 norm, so RCRC should win.", "rcrc"
    ),
    "heavy": Preset(
        "Heavy occlusion",
        BlockDegradation(get_builtin_fill("black")),
        0.7,
        "The eyes, nose and mouth are hidden, so the network should fail.",
    ),
    "shift": Preset(
        "Misalignment",
        ShiftDegradation(),
        0.1,
        "Published LDMR should fail, while robust LDMR aligns the gallery first.",
        STANDALONE_METHOD,
    ),
}


def mask_background(face: Face, cropped_eyes: EyePosition) -> Face:
    """Return `face` with uniform gray outside an ellipse, which removes the hair, the outline and the background.

    `cropped_eyes` is the eye position of pre-cropped faces. The ellipse does not depend on the face's pixels.
    """
    eyes = EyePosition() if face.is_from_photo else cropped_eyes
    pixels = face.pixels.copy()
    pixels[_create_background_mask(face.gray.shape, _get_margin_size(face), eyes)] = MASK_GRAY_LEVEL
    return face.replace_pixels(pixels)


@cache
def _create_background_mask(shape: tuple[int, int], margin_size: tuple[int, int], eyes: EyePosition) -> BoolArray:
    rows, columns = np.indices(shape) + 0.5
    eye_distance_px = eyes.distance * FACE_SHAPE[1]
    x = (columns - margin_size[1] - FACE_SHAPE[1] / 2) / eye_distance_px
    y = (rows - margin_size[0] - eyes.row * FACE_SHAPE[0]) / eye_distance_px - MASK_CENTER_BELOW_EYES
    return np.hypot(x / MASK_SEMI_AXES[0], y / MASK_SEMI_AXES[1]) > 1


def _get_margin_size(face: Face) -> tuple[int, int]:
    """Return the number of rows above the tight crop of `face`, and the number of columns to its left."""
    return (face.gray.shape[0] - FACE_SHAPE[0]) // 2, (face.gray.shape[1] - FACE_SHAPE[1]) // 2
