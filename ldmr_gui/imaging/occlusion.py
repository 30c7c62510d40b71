"""Synthetic occlusions, in face coordinates (see `Crop.compute_transform`) so that they apply to any image."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import cv2
import numpy as np

from ldmr_gui.imaging.crops import FACE_SHAPE, FULL_IMAGE_CROP, Crop
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.pixels import to_gray, to_rgb
from ldmr_gui.utils.array_types import FloatArray, GrayImage, ImageArray

type FacePoint = tuple[float, float]
type BoundingBox = tuple[float, float, float, float]  # left, top, right, bottom
type PixelSize = tuple[int, int]  # width, height

_SUBPIXEL_BITS = 4
_REMAP_CACHE_SIZE = 4096
_MAX_LINE_THICKNESS_PX = 32_767  # the limit of OpenCV's drawing functions


@dataclass(frozen=True, eq=False)
class Occlusion(ABC):
    """An immutable shape that is drawn over a face."""

    @abstractmethod
    def get_bounds(self) -> BoundingBox:
        """Return a box in face coordinates that contains the shape."""

    @abstractmethod
    def apply_transform(self, scale: FloatArray, shift: FloatArray) -> Self:
        """Return a copy with each point p mapped to `scale * p + shift`. Both arguments have shape (2,)."""

    @abstractmethod
    def render_layer(self, matrix: FloatArray, size: PixelSize) -> tuple[ImageArray | None, GrayImage]:
        """Return the color and opacity images of `size`. A color of None erases earlier occlusions.

        `matrix` is the (2, 3) affine transform from face coordinates to the layer's pixels.
        """


@dataclass(frozen=True, eq=False)
class StrokeOcclusion(Occlusion):
    """A brush or eraser stroke along the polyline `points`."""

    points: tuple[FacePoint, ...]
    radius: float
    """A fraction of the face's height."""
    fill: ImageArray | None = field(repr=False)
    """None for the eraser."""

    def get_bounds(self) -> BoundingBox:
        padding = 3 * self.radius  # allows for crops that are much taller than wide
        left, top = np.min(self.points, 0) - padding
        right, bottom = np.max(self.points, 0) + padding
        return left, top, right, bottom

    def apply_transform(self, scale: FloatArray, shift: FloatArray) -> Self:
        points = tuple((x, y) for x, y in scale * np.array(self.points) + shift)
        return replace(self, points=points, radius=self.radius * scale[1])

    def render_layer(self, matrix: FloatArray, size: PixelSize) -> tuple[ImageArray | None, GrayImage]:
        opacity = np.zeros(size[::-1], np.uint8)
        thickness = int(np.clip(round(2 * self.radius * float(np.hypot(*matrix[:, 1]))), 1, _MAX_LINE_THICKNESS_PX))
        polyline = _to_fixed_point([self.points[0], *self.points], matrix)
        cv2.polylines(opacity, [polyline], False, 255, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
        return None if self.fill is None else warp_to_box(self.fill, (0, 0, 1, 1), matrix, size), opacity


@dataclass(frozen=True, eq=False)
class BoxOcclusion(Occlusion):
    """The base class of occlusions that are positioned by an axis-aligned `box`."""

    box: BoundingBox

    def get_bounds(self) -> BoundingBox:
        return self.box

    def apply_transform(self, scale: FloatArray, shift: FloatArray) -> Self:
        return replace(self, box=tuple((scale * np.reshape(self.box, (2, 2)) + shift).ravel().tolist()))


@dataclass(frozen=True, eq=False)
class ShapeOcclusion(BoxOcclusion):
    """A rectangle or ellipse with the image `fill` stretched over it."""

    fill: ImageArray = field(repr=False)
    is_elliptical: bool = False

    def render_layer(self, matrix: FloatArray, size: PixelSize) -> tuple[ImageArray | None, GrayImage]:
        rows, columns = np.ogrid[: size[1], : size[0]]
        inverse = cv2.invertAffineTransform(_compute_box_transform(self.box, matrix)).astype(np.float32)
        box_x, box_y = (
            np.float32(columns + 0.5) * x + np.float32(rows + 0.5) * y + (offset - 0.5) for x, y, offset in inverse
        )
        distance = np.hypot(box_x, box_y) if self.is_elliptical else np.maximum(np.abs(box_x), np.abs(box_y))
        return warp_to_box(self.fill, self.box, matrix, size), (distance <= 0.5).astype(np.uint8) * 255


class BlockOcclusion(ShapeOcclusion):
    """The square block occlusion of the papers' experiments."""


def create_block(
    occlusion_ratio: float,
    fill: ImageArray,
    position: FacePoint = (0.5, 0.5),
    aspect_ratio: float = FACE_SHAPE[1] / FACE_SHAPE[0],
) -> BlockOcclusion:
    """Return a block over the fraction `occlusion_ratio` of a face whose width / height is `aspect_ratio`.

    The block is square if a square fits. `position` ranges from (0, 0), top left, to (1, 1), bottom right.
    """
    width = float(np.clip((occlusion_ratio / aspect_ratio) ** 0.5, occlusion_ratio, 1))
    height = occlusion_ratio / width if occlusion_ratio else 0
    left = position[0] * (1 - width)
    top = position[1] * (1 - height)
    return BlockOcclusion((left, top, left + width, top + height), fill)


def warp_to_box(
    image: ImageArray, box: BoundingBox, matrix: FloatArray, size: PixelSize, border_mode: int = cv2.BORDER_REFLECT
) -> ImageArray:
    """Return an image of `size` in which `image` is stretched over `box`.

    `matrix` (2, 3) maps face coordinates to output pixels. OpenCV's `border_mode` fills the area outside `box`.
    """
    box_transform = _compute_box_transform(box, matrix)
    target_size = np.clip(np.ceil(np.hypot(*box_transform[:, :2])), 1, image.shape[1::-1]).astype(int)
    downscaled = cv2.resize(image, target_size.tolist(), interpolation=cv2.INTER_AREA)
    linear = box_transform[:, :2] / target_size
    affine = np.column_stack([linear, box_transform[:, 2] + linear.sum(1) / 2 - 0.5])
    return cv2.warpAffine(downscaled, affine, size, borderMode=border_mode)


def _compute_box_transform(box: BoundingBox, matrix: FloatArray) -> FloatArray:
    """Return the (2, 3) affine matrix from coordinates that span 0 to 1 across `box` to pixels."""
    left, top, right, bottom = box
    return matrix @ np.array([[right - left, 0, left], [0, bottom - top, top], [0, 0, 1]])


def _to_pixels(points: Sequence[FacePoint], matrix: FloatArray) -> FloatArray:
    return np.array(points) @ matrix[:, :2].T + matrix[:, 2]


def _to_fixed_point(points: Sequence[FacePoint], matrix: FloatArray) -> FloatArray:
    """Convert `points` to the subpixel integer coordinates of OpenCV's drawing functions."""
    fixed_points = np.round((_to_pixels(points, matrix) - 0.5) * 2**_SUBPIXEL_BITS)
    return np.clip(fixed_points, -(2**30), 2**30).astype(np.int32)


def _draw_occlusion(
    occlusion: Occlusion, canvas: ImageArray, original: ImageArray, matrix: FloatArray, opacity_only: bool = False
) -> None:
    """Blend `occlusion` into `canvas` in place. An eraser stroke restores the pixels of `original`."""
    left, top, right, bottom = occlusion.get_bounds()
    corners = _to_pixels([(left, top), (right, top), (right, bottom), (left, bottom)], matrix)
    x0, y0 = np.clip(np.floor(corners.min(0)), 0, canvas.shape[1::-1]).astype(int)
    x1, y1 = np.clip(np.ceil(corners.max(0)), 0, canvas.shape[1::-1]).astype(int)
    if x1 <= x0 or y1 <= y0 or right <= left or bottom <= top:
        return
    color, opacity = occlusion.render_layer(matrix - [[0, 0, x0], [0, 0, y0]], (int(x1 - x0), int(y1 - y0)))
    if color is None:
        color = original[y0:y1, x0:x1]
    elif opacity_only:
        color = np.full_like(opacity, 255)
    color = to_gray(color) if canvas.ndim == 2 else to_rgb(color)
    weight = opacity / np.float32(255)
    canvas[y0:y1, x0:x1] = cv2.blendLinear(color, canvas[y0:y1, x0:x1], weight, 1 - weight)


class OcclusionRenderer:
    """Draws occlusions over the face at `crop`, without modifying `image`. `opacity_only` draws them in white.

    It caches the result of all but the last occlusion, so extending a stroke redraws only that stroke.
    """

    def __init__(self, image: ImageArray, crop: Crop, opacity_only: bool = False) -> None:
        self._image = image
        self._matrix = crop.compute_transform(image.shape)
        self._opacity_only = opacity_only
        self._cached_prefix: tuple[tuple[Occlusion, ...], ImageArray] = (), image

    def render_image(self, occlusions: Sequence[Occlusion]) -> ImageArray:
        """Return the image with `occlusions` drawn in order."""
        prefix = tuple(occlusions[:-1])
        cached_occlusions, base_image = self._cached_prefix
        if prefix[: len(cached_occlusions)] != cached_occlusions:
            cached_occlusions = ()
            base_image = self._image
        base_image = self._draw_occlusions(prefix[len(cached_occlusions) :], base_image)
        self._cached_prefix = prefix, base_image
        return self._draw_occlusions(occlusions[-1:], base_image)

    def _draw_occlusions(self, occlusions: Sequence[Occlusion], base_image: ImageArray) -> ImageArray:
        canvas = base_image.copy() if occlusions else base_image
        for occlusion in occlusions:
            _draw_occlusion(occlusion, canvas, self._image, self._matrix, self._opacity_only)
        return canvas


def occlude_image(image: ImageArray, crop: Crop, occlusions: Sequence[Occlusion]) -> ImageArray:
    """Return `image` with `occlusions` drawn over the face at `crop`."""
    return OcclusionRenderer(image, crop).render_image(occlusions)


def remap_occlusions(
    occlusions: Sequence[Occlusion], old_crop: Crop, new_crop: Crop, image_shape: tuple[int, ...]
) -> tuple[Occlusion, ...]:
    """Convert `occlusions` from the coordinates of `old_crop` to those of `new_crop`.

    They keep their position in the image, except that a box rotates with the crop, about its own center.
    """
    return tuple(_remap_occlusion(occlusion, old_crop, new_crop, image_shape) for occlusion in occlusions)


@lru_cache(_REMAP_CACHE_SIZE)  # `OcclusionRenderer` compares occlusions by identity, so equal calls must share a result
def _remap_occlusion(occlusion: Occlusion, old_crop: Crop, new_crop: Crop, image_shape: tuple[int, ...]) -> Occlusion:
    to_new_crop = cv2.invertAffineTransform(new_crop.compute_transform(image_shape))
    matrix = to_new_crop @ np.vstack([old_crop.compute_transform(image_shape), [0, 0, 1]])
    scale = np.array([old_crop.width / new_crop.width, old_crop.height / new_crop.height])
    if isinstance(occlusion, StrokeOcclusion):
        points = tuple((x, y) for x, y in _to_pixels(occlusion.points, matrix).tolist())
        return replace(occlusion, points=points, radius=occlusion.radius * scale[1])
    center = np.reshape(occlusion.get_bounds(), (2, 2)).mean(0)
    return occlusion.apply_transform(scale, matrix @ [*center, 1] - scale * center)


def occlude_face(face: Face, occlusions: Sequence[Occlusion]) -> Face:
    """Return `face` with `occlusions` drawn over its pixels."""
    return face.replace_pixels(create_face_renderer(face).render_image(occlusions)) if occlusions else face


def create_face_renderer(face: Face) -> OcclusionRenderer:
    """Return a renderer for `face.pixels`, whose output can be passed to `Face.replace_pixels`."""
    return OcclusionRenderer(face.pixels, get_tight_crop(face))


def get_tight_crop(face: Face) -> Crop:
    """Return the position of `face.tight` within `face.pixels`."""
    height, width = np.divide(face.tight.shape, face.gray.shape)
    return Crop(0.5, 0.5, width, height)


class OcclusionRatioCalculator:
    """Measures occlusions for display. Classifiers never receive the result."""

    def __init__(self) -> None:
        self._renderer = OcclusionRenderer(np.zeros((200, 175), np.uint8), FULL_IMAGE_CROP, opacity_only=True)

    def compute_ratio(self, occlusions: Sequence[Occlusion]) -> float:
        """Return the fraction of the tight crop that `occlusions` hide."""
        return float(self._renderer.render_image(occlusions).mean() / 255)
