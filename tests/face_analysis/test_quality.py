"""The occlusion mask and the sharpness of the bundled faces."""

import cv2
import numpy as np
import pytest
from scenes import DEMO_EYES

from ldmr_gui.face_analysis.occlusion_mask import MASK_SHAPE
from ldmr_gui.face_analysis.quality import measure_quality
from ldmr_gui.imaging.crops import FACE_SHAPE, FULL_IMAGE_CROP
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import OcclusionRenderer, create_block, occlude_image
from ldmr_gui.imaging.occlusion_templates import create_accessory
from ldmr_gui.imaging.pixels import resize_image


@pytest.fixture(scope="module")
def images(demo_probes):
    return [resize_image(image, FACE_SHAPE) for image in demo_probes[0][::3]]


@pytest.mark.parametrize(
    "occlusion",
    [
        create_accessory("mask", DEMO_EYES),
        create_accessory("sunglasses", DEMO_EYES),
        create_block(0.3, get_builtin_fill("texture"), (0.2, 0.7)),
        create_block(0.4, get_builtin_fill("black")),
    ],
    ids=["mask", "sunglasses", "texture", "black"],
)
def test_occlusion_mask_covers_the_occluded_cells_only(images, occlusion):
    opacity = OcclusionRenderer(np.zeros(FACE_SHAPE, np.uint8), FULL_IMAGE_CROP, opacity_only=True).render_image(
        [occlusion]
    )
    opacity = cv2.resize(opacity, MASK_SHAPE[::-1], interpolation=cv2.INTER_AREA)
    masks = np.array(
        [measure_quality(occlude_image(image, FULL_IMAGE_CROP, [occlusion])).occlusion_mask for image in images]
    )
    assert masks[:, opacity > 200].mean() > 0.7
    assert masks[:, opacity == 0].mean() < 0.1


def test_quality_does_not_depend_on_exposure(images):
    normal, dark = ([measure_quality(image // divisor) for image in images] for divisor in (1, 3))
    assert np.mean([quality.occlusion_ratio for quality in dark]) < 0.06
    np.testing.assert_allclose(
        [quality.sharpness for quality in dark], [quality.sharpness for quality in normal], atol=0.05
    )


def test_sharpness_decreases_with_blur(images):
    for image in images:
        values = [measure_quality(cv2.GaussianBlur(image, (0, 0), sigma)).sharpness for sigma in (0.3, 1, 2, 3)]
        assert values == sorted(values, reverse=True)
