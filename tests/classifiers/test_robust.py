"""Tests of `RobustLDMR` on the bundled demo faces."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scenes import DEMO_EYES

from ldmr_gui import CLASSIFIERS, LDMR, RobustLDMR
from ldmr_gui.classifiers.result import Verdict
from ldmr_gui.classifiers.robust.descriptors import (
    SHAPE_GRID,
    TEXTURE_GRID,
    FaceDescriptors,
    compute_packed_descriptors,
    gather_descriptors,
    normalize_cells,
)
from ldmr_gui.classifiers.robust.patch_alignment import CellAligner
from ldmr_gui.imaging.crops import FACE_SHAPE, FULL_IMAGE_CROP
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import StrokeOcclusion, create_block, occlude_image
from ldmr_gui.imaging.occlusion_templates import create_accessory
from ldmr_gui.imaging.pixels import resize_image

OCCLUSIONS = {
    "nothing": [],
    "mask": [create_accessory("mask", DEMO_EYES)],
    "sunglasses": [create_accessory("sunglasses", DEMO_EYES)],
    "scarf": [create_accessory("scarf", DEMO_EYES)],
    "black": [create_block(0.4, get_builtin_fill("black"))],
    "texture": [create_block(0.3, get_builtin_fill("texture"), (0.2, 0.7))],
    "scribbles": [StrokeOcclusion(((0.1, 0.3), (0.9, 0.4), (0.1, 0.6), (0.9, 0.8)), 0.025, get_builtin_fill("white"))],
}


@pytest.fixture(scope="module")
def classifier(demo_faces):
    return RobustLDMR().fit(*demo_faces)


@pytest.fixture(scope="module")
def probes(demo_probes):
    """One image of each person."""
    return dict(zip(demo_probes[1], demo_probes[0], strict=True))


def compute_accuracy_and_tpir(classifier, probes, transform=lambda image: image):
    """Return the rank-1 accuracy and the true positive identification rate on the transformed `probes`."""
    results = {person: classifier.identify(transform(image)) for person, image in probes.items()}
    correct_flags = [
        (result.person == person, result.person == person and result.match) for person, result in results.items()
    ]
    return np.mean(correct_flags, axis=0)


def test_default_classifier_is_robust_ldmr():
    assert isinstance(CLASSIFIERS.create(CLASSIFIERS.default_name), RobustLDMR)


@pytest.mark.parametrize("name", OCCLUSIONS)
def test_robust_ldmr_identifies_and_mostly_matches_occluded_probes(classifier, probes, name):
    accuracy, tpir = compute_accuracy_and_tpir(
        classifier, probes, lambda image: occlude_image(image, FULL_IMAGE_CROP, OCCLUSIONS[name])
    )
    assert accuracy >= 0.95
    assert tpir >= 0.8


def test_robust_ldmr_tolerates_light_gradient_that_ldmr_does_not(classifier, demo_faces, probes):
    def apply_light_gradient(image):
        return (image * np.geomspace(0.06, 1, image.shape[1])).astype(np.uint8)

    assert (
        compute_accuracy_and_tpir(classifier, probes, apply_light_gradient)[0]
        >= 0.95
        > compute_accuracy_and_tpir(LDMR().fit(*demo_faces), probes, apply_light_gradient)[0]
    )


def test_robust_ldmr_matches_mirrored_probes(classifier, probes):
    assert compute_accuracy_and_tpir(classifier, probes, lambda image: image[:, ::-1])[1] >= 0.85


def test_one_image_per_person_identifies_most_probes(demo_faces, probes):
    assert compute_accuracy_and_tpir(RobustLDMR().fit(demo_faces[0][::7], demo_faces[1][::7]), probes)[0] >= 0.7


@pytest.mark.parametrize("person_count", [1, pytest.param(3, marks=pytest.mark.slow), 20])
def test_impostors_are_rejected_at_small_gallery_sizes(demo_faces, demo_probes, person_count):
    is_enrolled, is_match = np.empty((2, 0), bool)
    for first_person in range(0, 40 - person_count + 1, max(person_count, 7)):
        gallery_slice = slice(7 * first_person, 7 * (first_person + person_count))
        classifier = RobustLDMR().fit(demo_faces[0][gallery_slice], demo_faces[1][gallery_slice])
        is_enrolled = np.r_[is_enrolled, np.isin(demo_probes[1], classifier.people_)]
        is_match = np.r_[is_match, [result.match for result in classifier.identify_many(demo_probes[0])]]
    assert is_match[~is_enrolled].mean() <= 0.02
    assert is_match[is_enrolled].mean() >= 0.85


@pytest.mark.parametrize("image_count", [1, 280])
@pytest.mark.parametrize("fill", ["black", "white", "noise", "texture"])
def test_non_face_probe_gives_finite_result_and_no_match(demo_faces, classifier, fill, image_count):
    classifier = classifier if image_count > 1 else RobustLDMR().fit(demo_faces[0][:1], ["Ada"])
    result = classifier.identify(get_builtin_fill(fill))
    assert Verdict.from_confidence(result.confidence) is Verdict.NO_MATCH
    for values in (result.reconstruction, result.coefficients, result.covered, result.weights, result.history):
        assert np.isfinite(values).all()


def test_heavily_occluded_probes_rarely_give_false_matches(classifier, probes):
    results = {
        person: classifier.identify(
            occlude_image(image, FULL_IMAGE_CROP, [create_block(0.9, get_builtin_fill("black"))])
        )
        for person, image in probes.items()
    }
    assert sum(result.match and result.person != person for person, result in results.items()) <= 1


def test_blank_and_duplicate_gallery_images_do_not_prevent_match(demo_faces, probes):
    images = [*demo_faces[0][:7], *[demo_faces[0][7]] * 3, np.zeros((9, 9), np.uint8)]
    classifier = RobustLDMR().fit(images, ["Ada"] * 7 + ["Ben"] * 3 + ["Blank"])
    result = classifier.identify(images[7])
    assert (result.person, result.match) == ("Ben", True)
    assert np.isfinite(result.residuals).all()


def test_large_class_does_not_fill_shortlist(demo_faces):
    images, people = demo_faces
    classifier = RobustLDMR().fit([*images[:7]] * 20 + [*images[7:70]], ["Ada"] * 140 + people[7:70])
    assert len(classifier.identify(images[0]).ranking) > 1


def test_result_reconstructs_and_localizes_occluded_region(classifier, probes):
    clean_image = resize_image(probes["Person 11"], FACE_SHAPE)
    occluded_image = occlude_image(clean_image, FULL_IMAGE_CROP, OCCLUSIONS["texture"])
    result = classifier.identify(occluded_image)
    is_occluded = occluded_image != clean_image
    assert (
        np.abs(result.reconstruction - clean_image / 255)[is_occluded].mean()
        < np.abs(result.probe - clean_image / 255)[is_occluded].mean() / 2
    )
    assert result.covered[is_occluded].mean() > 0.6
    assert result.covered[~is_occluded].mean() < 0.25
    component_sum = sum(result.component(person) for person in result.people)
    np.testing.assert_allclose(component_sum.clip(0, 1), result.reconstruction, atol=1e-4)


def test_people_outside_shortlist_are_unscored(demo_faces, probes):
    result = RobustLDMR(shortlist=10).fit(*demo_faces).identify(probes["Person 05"])
    is_unscored = np.isinf(result.residuals)
    assert result.person == "Person 05" == result.people[result.residuals.argmin()]
    assert is_unscored.sum() >= 30
    assert not result.weights[is_unscored].any()
    assert not result.component_sizes[is_unscored].any()
    assert not result.coefficients[np.repeat(is_unscored, 7)].any()
    assert demo_faces[1][result.coefficients.argmax()] == "Person 05"


@pytest.mark.parametrize(
    "parameters",
    [{"reach": 0}, {"reach": 8}, {"cover": 0}, {"cover": 6}, {"texture": 0}, {"mirror": "no"}, {"shortlist": 400}],
)
def test_extreme_parameters_give_correct_prediction(demo_faces, probes, parameters):
    classifier = RobustLDMR(**parameters).fit(demo_faces[0][:70], demo_faces[1][:70])
    assert classifier.identify(probes["Person 02"]).person == "Person 02"


def test_concurrent_confidences_equal_sequential_confidences(classifier, probes):
    images = list(probes.values())[:8]
    with ThreadPoolExecutor(4) as executor:
        concurrent_confidences = [result.confidence for result in executor.map(classifier.identify, images)]
    assert concurrent_confidences == [classifier.identify(image).confidence for image in images]


def test_descriptors_commute_with_mirroring(demo_faces):
    face = resize_image(demo_faces[0][0], FACE_SHAPE)
    descriptors = FaceDescriptors.from_images([face, face[:, ::-1]])
    mirrored_maps = gather_descriptors([compute_packed_descriptors(face)], np.array([0]), np.array([1]))
    for actual_maps, maps in zip(mirrored_maps, (descriptors.textures, descriptors.shapes), strict=True):
        np.testing.assert_allclose(actual_maps[0], maps[1], atol=1)


def test_merge_cells_inverts_split_cells():
    maps = np.random.default_rng(0).random((2, TEXTURE_GRID.height, TEXTURE_GRID.width, 1))
    np.testing.assert_array_equal(TEXTURE_GRID.split_cells(maps)[1, 7], maps[1, 12:24, 14:28].ravel())
    np.testing.assert_array_equal(TEXTURE_GRID.merge_cells(TEXTURE_GRID.split_cells(maps)), maps)


def test_cell_aligner_recovers_known_shift():
    probe = np.random.default_rng(0).integers(-60, 60, (SHAPE_GRID.height, SHAPE_GRID.width, 3), np.int8)
    shifted_maps = np.roll(probe, (2, -1), (0, 1))[None]
    aligner = CellAligner(probe, 4)
    _, shifts = aligner.find_best_shifts(shifted_maps)
    assert (shifts == (2, -1)).all()
    assert (
        np.vecdot(aligner.align_cells(shifted_maps, shifts), normalize_cells(SHAPE_GRID.split_cells(probe[None]))).min()
        > 0.8
    )
