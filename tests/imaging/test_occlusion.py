import numpy as np
import pytest
from scenes import create_portrait, read_demo_face

from ldmr_gui.imaging.crops import FULL_IMAGE_CROP, Crop
from ldmr_gui.imaging.eye_positions import estimate_eye_position
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.imaging.fills import BUILTIN_FILLS, get_builtin_fill
from ldmr_gui.imaging.occlusion import (
    OcclusionRatioCalculator,
    OcclusionRenderer,
    ShapeOcclusion,
    StrokeOcclusion,
    create_block,
    occlude_face,
    occlude_image,
    remap_occlusions,
)
from ldmr_gui.imaging.occlusion_templates import ACCESSORY_EXTENTS, create_accessory

BLACK = get_builtin_fill("black")
WHITE = get_builtin_fill("white")


def generate_random_occlusion(rng):
    fill = get_builtin_fill(rng.choice(BUILTIN_FILLS))
    corner = rng.uniform(-0.5, 1.2, 2)
    return [
        ShapeOcclusion((*corner, *corner + rng.uniform(0, 1, 2)), fill, rng.random() < 0.5),
        StrokeOcclusion(tuple(map(tuple, rng.uniform(-0.2, 1.2, (3, 2)))), 0.05, fill if rng.random() < 0.7 else None),
        create_accessory(rng.choice(list(ACCESSORY_EXTENTS))),
    ][rng.integers(3)]


@pytest.mark.parametrize("occlusion_ratio", [0, 0.1, 0.5, 0.9])
@pytest.mark.parametrize("position", [(0, 0), (0.3, 1)])
def test_block_area_matches_occlusion_ratio(occlusion_ratio, position):
    occlusions = [create_block(occlusion_ratio, WHITE, position)]
    occluded_image = occlude_image(np.zeros((480, 420), np.uint8), FULL_IMAGE_CROP, occlusions)
    assert occluded_image.mean() / 255 == pytest.approx(occlusion_ratio, abs=0.004)
    assert OcclusionRatioCalculator().compute_ratio(occlusions) == pytest.approx(occlusion_ratio, abs=0.01)


def test_occlusion_ratio_matches_analytic_area():
    ellipse = ShapeOcclusion((0, 0, 1, 1), BLACK, is_elliptical=True)
    stroke = StrokeOcclusion(((-1, 0.5), (2, 0.5)), 0.1, BLACK)
    assert OcclusionRatioCalculator().compute_ratio([ellipse]) == pytest.approx(np.pi / 4, abs=0.005)
    assert OcclusionRatioCalculator().compute_ratio([stroke]) == pytest.approx(0.2, abs=0.015)


def test_eraser_restores_original_pixels():
    image = read_demo_face(1, 1)
    occlusions = [create_block(0.5, BLACK), create_accessory("mask"), StrokeOcclusion(((0.5, 0.5),), 1, None)]
    assert (occlude_image(image, FULL_IMAGE_CROP, occlusions) == image).all()
    assert OcclusionRatioCalculator().compute_ratio(occlusions) == 0


@pytest.mark.parametrize("seed", range(5))
def test_incremental_rendering_matches_full_rendering(seed):
    rng = np.random.default_rng(seed)
    image = create_portrait(1, 1)
    crop = Crop(0.5, 0.5, 0.3, 0.5, 10)
    original = image.copy()
    renderer = OcclusionRenderer(image, crop)
    occlusions = []
    for _ in range(15):
        occlusions = [*occlusions[: rng.integers(len(occlusions) + 3)], generate_random_occlusion(rng)]
        assert (renderer.render_image(occlusions) == occlude_image(image, crop, occlusions)).all()
    assert (image == original).all()


def test_occlude_face_matches_crop_of_occluded_image():
    image = create_portrait(1, 1)
    crop = Crop(0.5, 0.5, 0.33, 0.5, 8)
    occlusions = [create_block(0.3, WHITE), create_accessory("sunglasses")]
    occluded_face = occlude_face(crop_face(image, crop), occlusions)
    expected_face = crop_face(occlude_image(image, crop, occlusions), crop)
    assert np.abs(occluded_face.pixels.astype(int) - expected_face.pixels).mean() < 2


def test_remap_occlusions_preserves_image_position():
    image = create_portrait(1, 1)
    old_crop = Crop(0.5, 0.5, 0.3, 0.5)
    new_crop = Crop(0.4, 0.6, 0.24, 0.4)
    occlusions = [create_block(0.3, WHITE), StrokeOcclusion(((0.1, 0.1), (0.9, 0.2)), 0.05, BLACK)]
    remapped_occlusions = remap_occlusions(occlusions, old_crop, new_crop, image.shape)
    assert (
        occlude_image(image, old_crop, occlusions) != occlude_image(image, new_crop, remapped_occlusions)
    ).mean() < 0.002


def test_remap_occlusions_between_distant_rotated_crops_is_reversible():
    crops = Crop(0.2, 0.5, 0.1, 0.2, -10), Crop(0.8, 0.4, 0.15, 0.3, 15)
    block = create_block(0.3, WHITE, (0.2, 0.9))
    stroke = StrokeOcclusion(((0.1, 0.1), (0.9, 0.2)), 0.05, BLACK)
    remapped_occlusions = remap_occlusions([block, stroke], *crops, (600, 1000))
    restored_block, restored_stroke = remap_occlusions(remapped_occlusions, *crops[::-1], (600, 1000))
    assert restored_block.box == pytest.approx(block.box)
    assert np.array(restored_stroke.points) == pytest.approx(np.array(stroke.points))


def test_estimate_eye_position_tracks_crop_offset(demo_faces):
    full_image_eyes = estimate_eye_position([crop_face(image, FULL_IMAGE_CROP) for image in demo_faces[0]])
    trimmed_image_eyes = estimate_eye_position([crop_face(image[20:], FULL_IMAGE_CROP) for image in demo_faces[0]])
    assert full_image_eyes.row == pytest.approx(0.47, abs=0.04)
    assert trimmed_image_eyes.row * 92 + 20 == pytest.approx(full_image_eyes.row * 112, abs=2)
