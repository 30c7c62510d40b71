"""The texture, shape and outline descriptors of a face, and the cell grids that they are compared on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ldmr_gui.face_analysis.quality import Quality, get_quality
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.illumination import (
    compute_local_contrast,
    compute_log_brightness,
    compute_shape_map,
    gaussian_blur,
)
from ldmr_gui.utils.array_types import FloatArray, GrayImage, IndexArray, Int8Array


@dataclass(frozen=True)
class CellGrid:
    """A partition of feature maps of shape (height, width, channels) into `rows` × `columns` cells."""

    height: int
    width: int
    channels: int
    rows: int
    columns: int

    @property
    def cell_shape(self) -> tuple[int, int]:
        return self.height // self.rows, self.width // self.columns

    @property
    def size(self) -> int:
        """The number of values in one map."""
        return self.height * self.width * self.channels

    def resize_mask(self, mask: FloatArray) -> FloatArray:
        """Resize a 2-D `mask` of any size to shape (height, width, 1)."""
        return cv2.resize(mask, (self.width, self.height), interpolation=cv2.INTER_AREA)[..., None]

    def split_cells(self, maps: NDArray[Any]) -> NDArray[Any]:
        """Rearrange a stack of `maps` to shape (map_count, cell_count, value_count)."""
        cell_height = self.cell_shape[0]
        value_count = math.prod(maps.shape[1:]) // (self.rows * self.columns)  # an empty stack cannot infer it
        blocks = maps.reshape(len(maps), self.rows, cell_height, self.columns, value_count // cell_height)
        return blocks.swapaxes(2, 3).reshape(len(maps), self.rows * self.columns, value_count)

    def merge_cells(self, cells: FloatArray) -> FloatArray:
        """Invert `split_cells`, returning shape (map_count, height, width, channels)."""
        blocks = cells.reshape(len(cells), self.rows, self.columns, self.cell_shape[0], -1)
        return blocks.swapaxes(2, 3).reshape(len(cells), self.height, self.width, self.channels)


TEXTURE_GRID = CellGrid(96, 84, 1, rows=8, columns=6)
"""Fine texture, such as skin. It discriminates from a small region, but requires pixel-accurate alignment."""
SHAPE_GRID = CellGrid(48, 42, 3, rows=3, columns=6)
"""Edges and their orientations. Per-cell shifts compensate for head rotation, best with narrow cells."""
OUTLINE_GRID = CellGrid(16, 15, 3, rows=4, columns=3)
"""The blurred shape map. It is small and needs no alignment, so it serves to search the whole gallery."""

QUANTIZATION_SCALE = 40  # int8 quantization levels per unit

_RADII = np.hypot(*np.meshgrid(np.linspace(-1, 1, SHAPE_GRID.width), np.linspace(-1, 1, SHAPE_GRID.height)))
# Attenuates the corners, which are background.
_VIGNETTE = np.exp(-0.18 * _RADII**4).astype(np.float32)[..., None].repeat(SHAPE_GRID.channels, -1)


@dataclass(frozen=True)
class FaceDescriptors:
    """The quantized descriptors of several faces. Each field has shape (face_count, height, width, channels)."""

    textures: Int8Array
    shapes: Int8Array
    outlines: Int8Array

    @classmethod
    def from_images(cls, images: Sequence[GrayImage]) -> FaceDescriptors:
        """Compute the descriptors of `images`, which have the height and width of `TEXTURE_GRID`."""
        return cls.from_packed([compute_packed_descriptors(image) for image in images])

    @classmethod
    def from_packed(cls, packed_descriptors: Sequence[Int8Array]) -> FaceDescriptors:
        """Unpack one result of `compute_packed_descriptors` per face."""
        # Joined as bytes, since numpy would release the GIL at each row.
        packed_values = np.frombuffer(bytearray().join(row.data for row in packed_descriptors), np.int8)
        flat_maps = np.split(
            packed_values.reshape(len(packed_descriptors), -1),
            [TEXTURE_GRID.size, TEXTURE_GRID.size + SHAPE_GRID.size],
            axis=1,
        )
        grids = TEXTURE_GRID, SHAPE_GRID, OUTLINE_GRID
        return cls(
            *(
                flat_map.reshape(-1, grid.height, grid.width, grid.channels)
                for flat_map, grid in zip(flat_maps, grids, strict=True)
            )
        )

    def apply_masks(self, masks: Sequence[FloatArray]) -> FaceDescriptors:
        """Return a copy with each face's maps multiplied by its 2-D mask in `masks`."""
        pairs = (self.textures, TEXTURE_GRID), (self.shapes, SHAPE_GRID), (self.outlines, OUTLINE_GRID)
        return FaceDescriptors(
            *((maps * [grid.resize_mask(mask) for mask in masks]).astype(np.int8) for maps, grid in pairs)
        )


def compute_packed_descriptors(image: GrayImage, visibility: FloatArray | None = None) -> Int8Array:
    """Return the texture, shape and outline maps of `image`, quantized and concatenated into a 1-D array.

    `visibility` is a 2-D array of any size in [0, 1] that weights each region of the face.
    """
    log_brightness = compute_log_brightness(image)
    shape_map = compute_shape_map(log_brightness) * _VIGNETTE
    texture = compute_local_contrast(log_brightness, 1.3, 1.1)
    if visibility is not None:
        shape_map *= SHAPE_GRID.resize_mask(visibility)
        texture *= TEXTURE_GRID.resize_mask(visibility)[..., 0]
    outline = cv2.resize(gaussian_blur(shape_map, 1.2), (OUTLINE_GRID.width, OUTLINE_GRID.height))
    values = np.concatenate([texture, shape_map, 3 * outline], axis=None)
    return np.rint(np.clip(values * QUANTIZATION_SCALE, -127, 127)).astype(np.int8)


def compute_visibility(quality: Quality) -> FloatArray:
    """Return weights of the height and width of `SHAPE_GRID`: 0 on an occlusion and its border, and 1 elsewhere.

    The probability threshold decreases with the occlusion ratio, since uncertain cells of a clearly occluded face are
    probably part of the same accessory.
    """
    # The blur removes isolated cells.
    probabilities = cv2.resize(gaussian_blur(quality.occlusion_mask, 0.6), (SHAPE_GRID.width, SHAPE_GRID.height))
    probability_threshold = float(np.interp(quality.occlusion_ratio, (0.1, 0.3), (0.7, 0.4)))
    return np.clip((probability_threshold - cv2.dilate(probabilities, np.ones((5, 5), np.uint8))) / 0.25, 0, 1)


class _DescriptorExtractor:
    """Extracts a gallery face's packed descriptors. Occlusions are masked, so that an accessory cannot match."""

    dtype = np.int8

    def get_cache_key(self, face: Face) -> str:
        return "views"

    def extract_features(self, face: Face) -> Int8Array:
        return compute_packed_descriptors(face.tight, compute_visibility(get_quality(face)))


DESCRIPTOR_EXTRACTOR = _DescriptorExtractor()


def normalize_cells(cells: FloatArray) -> FloatArray:
    """L2-normalize quantized `cells` along the last axis. The norm of a low-contrast cell stays below 1."""
    cells = cells.astype(np.float32)
    cells *= 1 / compute_cell_norms(cells)[..., None]
    return cells


def compute_cell_norms(cells: FloatArray) -> FloatArray:
    """Return the regularized L2 norms of `cells` along the last axis, which `normalize_cells` divides by.

    Dividing a dot product by them saves a pass over the cells.
    """
    return np.sqrt(np.vecdot(cells, cells) + 5 * QUANTIZATION_SCALE**2)


def compute_shifted_cells(texture: Int8Array, max_shift: int) -> FloatArray:
    """Return the normalized cells of one `texture` map at every shift of up to `max_shift` pixels per axis.

    The result has shape (shift_count, cell_count, value_count). The middle index is the zero shift.
    """
    shifted_maps = sliding_window_view(np.pad(texture[..., 0], max_shift), texture.shape[:2])
    return normalize_cells(TEXTURE_GRID.split_cells(np.concatenate(shifted_maps)))


def gather_descriptors(
    packed_descriptors: Sequence[Int8Array], image_indices: IndexArray, mirror_flags: IndexArray
) -> tuple[Int8Array, Int8Array]:
    """Return the texture and shape maps at `image_indices`, flipped horizontally where `mirror_flags` is 1."""
    descriptors = FaceDescriptors.from_packed(
        [packed_descriptors[image_index] for image_index in image_indices.tolist()]
    )
    mirrored_indices = np.flatnonzero(mirror_flags)
    if len(mirrored_indices):
        descriptors.textures[mirrored_indices] = _flip_maps(descriptors.textures[mirrored_indices])
        shapes = _flip_maps(descriptors.shapes[mirrored_indices])
        shapes[..., 0] *= -1  # the horizontal gradient changes sign
        descriptors.shapes[mirrored_indices] = shapes
    return descriptors.textures, descriptors.shapes


def _flip_maps(maps: Int8Array) -> Int8Array:
    """Flip `maps`, of shape (map_count, height, width, channels), horizontally."""
    return cv2.flip(maps.reshape(-1, *maps.shape[2:]), 1).reshape(maps.shape)
