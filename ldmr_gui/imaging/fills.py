"""Built-in occlusion fills. A fill is an image that is stretched over the occluding shape."""

from functools import cache

import cv2
import numpy as np

from ldmr_gui.imaging.crops import FACE_SHAPE
from ldmr_gui.utils.array_types import ImageArray

BUILTIN_FILLS = ("black", "white", "noise", "texture")


@cache
def get_builtin_fill(name: str) -> ImageArray:
    """Return the fill `name`, one of `BUILTIN_FILLS`. The random fills have a fixed seed."""
    rng = np.random.default_rng(0)
    if name == "noise":
        return rng.integers(0, 256, FACE_SHAPE, np.uint8)
    if name == "texture":
        return _generate_marble_texture(rng)
    return np.full((1, 1), {"black": 0, "white": 255}[name], np.uint8)


def _generate_marble_texture(rng: np.random.Generator) -> ImageArray:
    """Return an RGB texture with detail at every scale, as in a natural image."""
    side = 256
    fractal_noise = sum(
        cv2.resize(rng.standard_normal((cell_count, cell_count)), (side, side), interpolation=cv2.INTER_CUBIC)
        / cell_count**0.8
        for cell_count in (4, 8, 16, 32, 64, 128)
    )
    veins = np.abs(np.sin(np.linspace(0, 6, side) + 3 * fractal_noise))[..., None]
    return (np.array([40, 32, 28]) + veins * np.array([195, 180, 150])).astype(np.uint8)
