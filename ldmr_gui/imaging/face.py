"""The immutable face record that galleries, probes, tracking, graphs and experiments share."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import cv2
import numpy as np
from PIL import Image

from ldmr_gui.imaging.crops import CROP_MARGIN, FACE_SHAPE, FULL_IMAGE_CROP, Crop, crop_image
from ldmr_gui.imaging.feature_cache import FEATURE_CACHE
from ldmr_gui.imaging.pages import get_page
from ldmr_gui.imaging.pixels import to_gray
from ldmr_gui.utils.array_types import GrayImage, ImageArray
from ldmr_gui.utils.concurrency import parallel_map

type Landmarks = tuple[complex, ...]
"""The eyes, the nose and the corners of the mouth, left before right, as x + iy in pixels of the tight face."""

_FEATURES_STATE_KEY = "features"


class FaceId(NamedTuple):
    """An image's id and the center of a face in it. Moving the file preserves it; replacing its content does not."""

    image_id: str
    x: float
    y: float


@dataclass(frozen=True, eq=False)
class Face:
    """A cropped face. One from a photo has a margin around `FACE_SHAPE`, for pose refinement.

    It is immutable: a pixel array that could be modified is replaced by a read-only copy. Computed features are in
    `FEATURE_CACHE`, where faces with the same pixel arrays, crop and landmarks share them. A pickle includes them.
    """

    gray: GrayImage = field(repr=False)
    chroma: ImageArray | None = field(default=None, repr=False)
    """Cr and Cb at half resolution, as in JPEG, which halves a gallery's memory use. None for a grayscale face."""
    crop: Crop = FULL_IMAGE_CROP
    landmarks: Landmarks = field(default=(), repr=False)
    path: Path = field(default_factory=Path)
    """Empty for a camera frame or a pasted image."""
    image_id: str = ""
    """A hash of the image data, which excludes metadata."""
    person: str = ""
    """The name under which the face is enrolled in a gallery."""
    orientation: int = 1
    """The EXIF orientation of the file, to which `crop` refers."""

    def __post_init__(self) -> None:
        for name, plane in ("gray", self.gray), ("chroma", self.chroma):
            if plane is not None and not _is_immutable(plane):
                read_only_plane = plane.copy()
                read_only_plane.setflags(write=False)
                object.__setattr__(self, name, read_only_plane)
        object.__setattr__(self, "landmarks", tuple(self.landmarks))

    def __getstate__(self) -> dict[str, Any]:
        state = {face_field.name: getattr(self, face_field.name) for face_field in fields(self)}
        return state | {_FEATURES_STATE_KEY: FEATURE_CACHE.get_all_features(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Face.__init__(self, **{face_field.name: state[face_field.name] for face_field in fields(self)})
        for feature_key, features in state[_FEATURES_STATE_KEY].items():
            FEATURE_CACHE.store_features(self, feature_key, features)

    @property
    def id(self) -> FaceId:
        return FaceId(self.image_id, round(self.crop.x, 4), round(self.crop.y, 4))

    @property
    def page(self) -> int:
        """The page or frame of the file that shows this face, from 1."""
        return get_page(self.image_id)

    @cached_property
    def is_from_photo(self) -> bool:
        return self.crop != FULL_IMAGE_CROP

    @property
    def pixels(self) -> ImageArray:
        """The face including its margin: RGB (height, width, 3), or (height, width) if the source was grayscale."""
        if self.chroma is None:
            return self.gray
        return cv2.cvtColor(cv2.merge([self.gray, cv2.resize(self.chroma, self.gray.shape[::-1])]), cv2.COLOR_YCrCb2RGB)

    @cached_property
    def tight(self) -> GrayImage:
        """The grayscale face without its margin, with shape `FACE_SHAPE`. This is the input of LDMR."""
        return _remove_margin(self.gray)

    @cached_property
    def brightness(self) -> float:
        """The mean gray level of `tight`."""
        return cv2.mean(self.tight)[0]

    @property
    def tight_color(self) -> ImageArray:
        """`pixels` without the margin, for display."""
        return _remove_margin(self.pixels)

    def replace_pixels(self, pixels: ImageArray) -> Self:
        """Return a copy with new `pixels`, of the same height and width. Unchanged pixels keep their gray level."""
        gray = pixels if pixels.ndim == 2 else np.where((pixels == self.pixels).all(-1), self.gray, to_gray(pixels))
        return replace(self, gray=gray, chroma=_extract_chroma(pixels))

    def copy_without_features(self) -> Self:
        """Return a face with the same values and no cached features, for measuring the cost of computing them."""
        return replace(self, gray=self.gray.copy())

    def get_features(self, extractor: FeatureExtractor) -> np.ndarray:
        """Return the read-only features that `extractor` computes from this face, from the cache if possible."""
        feature_key = extractor.get_cache_key(self)
        features = FEATURE_CACHE.get_features(self, feature_key)
        if features is None:
            # The copy cannot be a view of the pixels.
            features = FEATURE_CACHE.store_features(self, feature_key, extractor.extract_features(self).copy())
        return features


class FeatureExtractor(Protocol):
    """Computes a flat feature array of `dtype` from a face's pixels."""

    @property
    def dtype(self) -> type: ...

    def get_cache_key(self, face: Face) -> str:
        """Return a key that changes whenever the features of the same `face` would."""

    def extract_features(self, face: Face) -> np.ndarray:
        """Compute the features of `face`, bypassing the cache."""


def precompute_features(faces: Iterable[Face], extractor: FeatureExtractor) -> None:
    """Compute and cache, in parallel, the features of those `faces` that have none for `extractor`."""
    uncached_faces = [face for face in faces if FEATURE_CACHE.get_features(face, extractor.get_cache_key(face)) is None]
    list(parallel_map(lambda face: face.get_features(extractor), uncached_faces))


def crop_face(image: ImageArray, crop: Crop, **face_fields: Any) -> Face:
    """Return the `Face` at `crop` in `image`. `face_fields` are passed to its constructor."""
    if crop == FULL_IMAGE_CROP:
        # Lanczos preserves enough detail for methods that downscale the face again.
        pixels = np.asarray(Image.fromarray(image).resize(FACE_SHAPE[::-1], Image.Resampling.LANCZOS))
    else:
        pixels = crop_image(image, crop, FACE_SHAPE, CROP_MARGIN)
    return Face(to_gray(pixels), _extract_chroma(pixels), crop, **face_fields)


def _is_immutable(buffer: object) -> bool:
    """Return whether neither `buffer` nor the buffer that it is a view of is writable."""
    if isinstance(buffer, np.ndarray):
        return not buffer.flags.writeable and (buffer.base is None or _is_immutable(buffer.base))
    return isinstance(buffer, bytes)


def _extract_chroma(pixels: ImageArray) -> ImageArray | None:
    if pixels.ndim == 2:
        return None
    downscaled = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(cv2.cvtColor(downscaled, cv2.COLOR_RGB2YCrCb)[..., 1:])


def _remove_margin(pixels: ImageArray) -> ImageArray:
    top = (pixels.shape[0] - FACE_SHAPE[0]) // 2
    left = (pixels.shape[1] - FACE_SHAPE[1]) // 2
    return pixels[top : top + FACE_SHAPE[0], left : left + FACE_SHAPE[1]]
