"""Random occlusions and image defects, for calibration. Each is applied to an image, around the face at `crop`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import StrEnum

import cv2
import numpy as np
from numpy.random import Generator

from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.eye_positions import EyePosition
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.fills import BUILTIN_FILLS, get_builtin_fill
from ldmr_gui.imaging.occlusion import (
    Occlusion,
    ShapeOcclusion,
    StrokeOcclusion,
    create_block,
    get_tight_crop,
    occlude_image,
)
from ldmr_gui.imaging.occlusion_templates import create_accessory
from ldmr_gui.imaging.pixels import to_rgb
from ldmr_gui.utils.array_types import FloatArray, ImageArray

TEXTURE_SIDE = 96


class Degradation(StrEnum):
    """A category of random occlusion or image defect."""

    NONE = "none"
    MASK = "mask"
    SUNGLASSES = "sunglasses"
    BLOCK = "block"
    LARGE_BLOCK = "large block"
    HEADWEAR = "headwear"
    SCRIBBLE = "scribble"
    BLUR = "blur"
    LOW_RESOLUTION = "low resolution"
    POOR_EXPOSURE = "poor exposure"
    PAINTED_BLOCK = "painted block"
    """Near the center, with one of the brush's fills. It is applied after detection, as in the window."""


def select_degradation(weights: Mapping[Degradation, float], rng: Generator) -> Degradation:
    """Return a random key of `weights`, with a probability in proportion to its value."""
    return [*weights][rng.choice(len(weights), p=np.array([*weights.values()]) / sum(weights.values()))]


def degrade_image(
    image: ImageArray, crop: Crop, eyes: EyePosition, degradation: Degradation, rng: Generator
) -> ImageArray:
    """Return a degraded copy of `image`, of the same height and width. `eyes` is relative to `crop`."""
    face_height = crop.height * image.shape[0]
    match degradation:
        case Degradation.BLUR:
            return cv2.GaussianBlur(image, (0, 0), face_height * rng.uniform(0.01, 0.04))
        case Degradation.LOW_RESOLUTION:
            scale = min(1, rng.uniform(22, 50) / face_height)
            downscaled = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            encoded = cv2.imencode(".jpg", downscaled, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 100))])[1]
            decoded = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)
            return cv2.resize(decoded, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        case Degradation.POOR_EXPOSURE:
            left_gain, right_gain = rng.uniform(0.1, 1.1, 2) ** 2 + 0.08
            gains = np.linspace(left_gain, right_gain, image.shape[1])
            noise = rng.normal(0, rng.uniform(0.5, 3), image.shape[:2])
            exposed = np.atleast_3d(image) * gains[:, None] + noise[..., None]
            return exposed.clip(0, 255).astype(np.uint8).reshape(image.shape)
        case _:
            return occlude_image(image, crop, generate_occlusion(degradation, eyes, rng))


def degrade_face(face: Face, eyes: EyePosition, degradation: Degradation, rng: Generator) -> Face:
    """Return `face` with degraded pixels. Its crop and landmarks are unchanged, as they are under the brush."""
    return face.replace_pixels(degrade_image(face.pixels, get_tight_crop(face), eyes, degradation, rng))


def generate_occlusion(degradation: Degradation, eyes: EyePosition, rng: Generator) -> Sequence[Occlusion]:
    """Return the shapes of a random occlusion, or an empty list if `degradation` is not an occlusion."""
    match degradation:
        case Degradation.MASK:
            return _generate_mask(eyes, rng)
        case Degradation.SUNGLASSES:
            return _generate_glasses(eyes, rng)
        case Degradation.HEADWEAR:
            brim_row = rng.uniform(-0.55, -0.15)
            hat = ShapeOcclusion(
                eyes.convert_box((-1.6, rng.uniform(-2.4, -1.7), 1.6, brim_row)),
                _generate_fabric(rng),
                rng.random() < 0.3,
            )
            return [hat, *(_generate_glasses(eyes, rng) if rng.random() < 0.7 else [])]
        case Degradation.BLOCK | Degradation.LARGE_BLOCK:
            fraction = rng.uniform(0.15, 0.45) if degradation is Degradation.BLOCK else rng.uniform(0.45, 0.85)
            fill = generate_texture(rng) if rng.random() < 0.7 else generate_cloth(rng)
            block = create_block(fraction, fill, (rng.random(), rng.random()), rng.uniform(0.7, 1.1))
            return [replace(block, is_elliptical=rng.random() < 0.2)]
        case Degradation.PAINTED_BLOCK:
            x, y = rng.uniform(0.3, 0.7, 2).tolist()
            return [
                create_block(
                    rng.uniform(0.2, 0.65), get_builtin_fill(BUILTIN_FILLS[rng.integers(len(BUILTIN_FILLS))]), (x, y)
                )
            ]
        case Degradation.SCRIBBLE:
            points = tuple((x, y) for x, y in rng.random((rng.integers(2, 7), 2)).tolist())
            return [StrokeOcclusion(points, rng.uniform(0.02, 0.08), generate_cloth(rng))]
        case _:
            return []


def generate_texture(rng: Generator) -> ImageArray:
    """Return an RGB texture: noise with a random power spectrum, or veins, stripes or white noise."""
    slope = rng.uniform(-0.5, 1.2)
    stretch = int(rng.choice([1, 1, 3]))
    pattern = np.sum(
        [
            _generate_noise((max(2, cell_count // stretch), cell_count), rng) / cell_count**slope
            for cell_count in (3, 6, 12, 24, 48, TEXTURE_SIDE)
        ],
        axis=0,
    )
    pattern /= pattern.std()
    match rng.choice(["noise", "veins", "stripes", "white noise"], p=[0.5, 0.25, 0.15, 0.1]):
        case "veins":
            pattern = np.abs(np.sin(rng.uniform(0.5, 2) * pattern + rng.uniform(0, 3)))
        case "stripes":
            pattern = np.tanh(
                3 * np.sin(np.linspace(0, rng.uniform(15, 120), TEXTURE_SIDE) + rng.uniform(0, 0.8) * pattern)
            )
        case "white noise":
            side = int(rng.integers(30, TEXTURE_SIDE))
            return rng.integers(0, 256, (side, side, 1), np.uint8).repeat(3, -1)
    contrast = rng.uniform(25, 75) * np.rot90(pattern - pattern.mean(), int(rng.integers(2))) / pattern.std()
    tint = np.dstack([_generate_noise((3, 3), rng) for _ in range(3)]) * rng.uniform(0, 45)
    return (rng.uniform(80, 170) + contrast[..., None] + tint).clip(0, 255).astype(np.uint8)


def generate_cloth(rng: Generator) -> ImageArray:
    """Return an RGB fill of one color, which is flat or has soft folds."""
    color = rng.uniform(10, 245) + rng.normal(0, rng.choice([0, 20, 50]), 3)
    folds = 1 + rng.choice([0, 0.08, 0.16]) * (_generate_noise((5, 5), rng) + _generate_noise((16, 12), rng) / 2)
    return (color * folds[..., None]).clip(0, 255).astype(np.uint8)


def _generate_fabric(rng: Generator) -> ImageArray:
    return generate_texture(rng) if rng.random() < 0.4 else generate_cloth(rng)


def _generate_noise(cell_counts: tuple[int, int], rng: Generator) -> FloatArray:
    return cv2.resize(rng.standard_normal(cell_counts), (TEXTURE_SIDE, TEXTURE_SIDE), interpolation=cv2.INTER_CUBIC)


def _generate_mask(eyes: EyePosition, rng: Generator) -> list[Occlusion]:
    if rng.random() < 0.25:
        return [
            create_accessory(str(rng.choice(["mask", "scarf"])), eyes).apply_transform(
                np.ones(2), rng.normal(0, 0.015, 2)
            )
        ]
    half_width = rng.uniform(1, 1.3)
    top = rng.uniform(0.2, 0.6)
    is_round = rng.random() < 0.7
    box = -half_width, top, half_width, rng.uniform(1.7, 2.1)
    return [ShapeOcclusion(eyes.convert_box(box), _generate_fabric(rng), is_round)]


def _generate_glasses(eyes: EyePosition, rng: Generator) -> list[Occlusion]:
    if rng.random() < 0.25:
        return [create_accessory("sunglasses", eyes).apply_transform(np.ones(2), rng.normal(0, 0.015, 2))]
    frame_fill = to_rgb(np.full((1, 1), rng.integers(5, 60), np.uint8))
    lens_fill = generate_cloth(rng) // rng.choice([1, 4, 8], p=[0.3, 0.3, 0.4]).astype(np.uint8)
    half_width = rng.uniform(0.38, 0.5)
    top = rng.uniform(-0.38, -0.2)
    bottom = rng.uniform(0.25, 0.48)
    is_round = rng.random() < 0.6
    occlusions: list[Occlusion] = [
        ShapeOcclusion(eyes.convert_box((-1.1, top / 2 - 0.04, 1.1, top / 2 + 0.04)), frame_fill)
    ]
    for center in -0.5, 0.5:
        for inset, fill in (0, frame_fill), (0.07, lens_fill):
            box = center - half_width + inset, top + inset, center + half_width - inset, bottom - inset
            occlusions.append(ShapeOcclusion(eyes.convert_box(box), fill, is_round))
    return occlusions
