"""Accessory occlusions (sunglasses, a mask and a scarf) and their default positions on a face."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from PIL import Image

from ldmr_gui.imaging.eye_positions import EyePosition
from ldmr_gui.imaging.occlusion import BoxOcclusion, PixelSize, warp_to_box
from ldmr_gui.utils.array_types import FloatArray, GrayImage, ImageArray
from ldmr_gui.utils.paths import RESOURCES_DIRECTORY

# Half the width, the top and the bottom, in eye distances from the point between the eyes.
ACCESSORY_EXTENTS = {"sunglasses": (1.12, -0.36, 0.46), "mask": (1.2, 0.25, 1.9), "scarf": (1.45, 0.62, 2.2)}


@dataclass(frozen=True, eq=False)
class AccessoryOcclusion(BoxOcclusion):
    """The bundled image of the accessory `name`, stretched over `box`."""

    name: str

    def render_layer(self, matrix: FloatArray, size: PixelSize) -> tuple[ImageArray | None, GrayImage]:
        layer = warp_to_box(_load_accessory_image(self.name), self.box, matrix, size, border_mode=cv2.BORDER_CONSTANT)
        return cv2.cvtColor(layer, cv2.COLOR_mRGBA2RGBA)[..., :3], layer[..., 3]


def create_accessory(name: str, eyes: EyePosition | None = None) -> AccessoryOcclusion:
    """Return the accessory `name`, a key of `ACCESSORY_EXTENTS`, positioned relative to `eyes`.

    `eyes` defaults to the eye position of a face that was cropped from a photo.
    """
    eyes = eyes or EyePosition()
    half_width, top, bottom = ACCESSORY_EXTENTS[name]
    return AccessoryOcclusion(eyes.convert_box((-half_width, top, half_width, bottom)), name)


@cache
def _load_accessory_image(name: str) -> ImageArray:
    with Image.open(RESOURCES_DIRECTORY / "stickers" / f"{name}.png") as image:
        return np.asarray(image.convert("RGBa"))  # premultiplied, so that downscaling leaves no dark fringe
