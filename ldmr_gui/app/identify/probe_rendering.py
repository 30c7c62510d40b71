"""Rendering of the visible region of a probe at the screen's resolution. It runs off the GUI thread."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from PySide6.QtGui import QImage

from ldmr_gui.app.identify.probe import ProbeScene
from ldmr_gui.app.live.rendering import to_display_image
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP, Crop
from ldmr_gui.imaging.occlusion import OcclusionRenderer, PixelSize
from ldmr_gui.imaging.pixels import to_rgb
from ldmr_gui.utils.array_types import ImageArray

INTERPOLATION_MARGIN_PX = 2  # the radius of the cubic kernel


class ImageRegion(NamedTuple):
    """An axis-aligned rectangle, in fractions of the image size."""

    left: float
    top: float
    width: float
    height: float

    def map_crop(self, crop: Crop) -> Crop:
        """Return `crop` in fractions of this region."""
        x = (crop.x - self.left) / self.width
        y = (crop.y - self.top) / self.height
        return Crop(x, y, crop.width / self.width, crop.height / self.height, crop.angle)


@dataclass(frozen=True, eq=False)
class RenderedRegion:
    """The pixels of `region`, with the occlusions drawn."""

    region: ImageRegion
    display_image: QImage


def resample_region(image: ImageArray, region: ImageRegion, size: PixelSize) -> ImageArray:
    """Return `region` of `image` as an array of `size` (width, height), positioned with subpixel accuracy."""
    image_size = np.array(image.shape[1::-1])
    origin = np.multiply(region[:2], image_size)
    extent = np.multiply(region[2:], image_size)
    start = np.clip(np.floor(origin) - INTERPOLATION_MARGIN_PX, 0, image_size - 1).astype(int)
    stop = np.clip(np.ceil(origin + extent) + INTERPOLATION_MARGIN_PX, start + 1, image_size).astype(int)
    pixels = image[start[1] : stop[1], start[0] : stop[0]]
    if extent[0] > size[0]:  # `warpAffine` would alias
        reduced_size = np.ceil((stop - start) * size / extent).astype(int)
        pixels = cv2.resize(pixels, reduced_size.tolist(), interpolation=cv2.INTER_AREA)
    reduction = pixels.shape[1::-1] / (stop - start)
    step = extent * reduction / size
    matrix = np.column_stack([np.diag(step), (origin - start) * reduction + step / 2 - 0.5])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


class RegionRenderer:
    """Renders the regions of one probe. It caches the last one, so that extending a stroke redraws only that stroke."""

    def __init__(self) -> None:
        self._cache: tuple[ImageArray, object, OcclusionRenderer] | None = None

    def render_region(
        self, image: ImageArray, scene: ProbeScene, region: ImageRegion, size: PixelSize
    ) -> RenderedRegion:
        """Return `region` of `image` at `size`, with the occlusions of `scene` drawn at that resolution."""
        crop = scene.selected_crop or FULL_IMAGE_CROP
        key = region, size, crop
        if not self._cache or self._cache[0] is not image or self._cache[1] != key:
            background = to_rgb(resample_region(image, region, size))
            self._cache = image, key, OcclusionRenderer(background, region.map_crop(crop))
        return RenderedRegion(region, to_display_image(self._cache[2].render_image(scene.occlusions)))
