"""Tests of fusion with a face network, and of the open-set confidence that all classifiers share."""

from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from networks import save_toy_network
from scenes import DEMO_EYES, create_portrait

from ldmr_gui import CLASSIFIERS, LDMR, InputError, Models, Preparer, Recogniser, read_picture
from ldmr_gui.classifiers.embedding_scorer import compute_gallery_offset
from ldmr_gui.classifiers.result import DecisionSource
from ldmr_gui.detection.framing import Framing
from ldmr_gui.face_analysis.fitted_parameters import load_fitted_parameters
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import ShapeOcclusion, create_block, occlude_face
from ldmr_gui.imaging.occlusion_templates import create_accessory
from ldmr_gui.imaging.pixels import resize_image, to_gray
from ldmr_gui.recognition.label_audit import find_mislabeled_faces

DEGRADATIONS = {
    "sharp": lambda image: image,
    "soft": lambda image: cv2.GaussianBlur(image, (0, 0), 2),
    "small": lambda image: resize_image(image, (36, 30)),
    "dark": lambda image: image // 10,
}


@pytest.fixture(scope="module")
def network_models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("network")
    return Models.load(face_network=save_toy_network(directory / "toy.onnx"))


@pytest.fixture(params=["alone", "with a network"])
def models(request):
    return Models() if request.param == "alone" else request.getfixturevalue("network_models")


def create_faces(dataset, degrade=DEGRADATIONS["sharp"]):
    images, people = dataset
    return [
        crop_face(degrade(image), FULL_IMAGE_CROP, person=person) for image, person in zip(images, people, strict=True)
    ]


def compute_accuracy(recognizer, probes):
    return np.mean(
        [
            prediction.person == face.person
            for prediction, face in zip(recognizer.guess_many(probes), probes, strict=True)
        ]
    )


def test_fusion_identifies_occluded_faces_where_network_alone_fails(network_models, demo_faces, demo_probes):
    gallery = create_faces(demo_faces)
    occluded_probes = [
        occlude_face(face, [create_block(0.5, get_builtin_fill("black"))]) for face in create_faces(demo_probes)[::3]
    ]
    assert compute_accuracy(Recogniser(gallery, models=network_models), occluded_probes) >= 0.9
    network_recognizer = Recogniser(gallery, CLASSIFIERS.create("network"), network_models)
    assert np.mean([network_recognizer.identify(face).person == face.person for face in occluded_probes]) < 0.5


def test_result_agrees_with_prediction_and_decision_scores(network_models, demo_faces, demo_probes):
    recognizer = Recogniser(create_faces(demo_faces), models=network_models)
    probes = create_faces(demo_probes)[::6]
    for face in probes + [occlude_face(face, [create_block(0.4, get_builtin_fill("texture"))]) for face in probes]:
        result = recognizer.identify(face)
        assert result.guess == recognizer.guess(face)
        assert result.best_index == result.decision_scores.argmax() == result.ranked_indices[0]
        assert np.isfinite(result.residuals[result.best_index]) and result.reconstruction.any()


def test_nearest_embedding_raises_without_face_network(demo_faces):
    with pytest.raises(InputError, match="needs a face network"):
        Recogniser(create_faces(demo_faces), CLASSIFIERS.create("network"))


@pytest.mark.parametrize("degradation_name", DEGRADATIONS)
def test_impostors_are_rejected_in_degraded_images(demo_faces, demo_probes, degradation_name):
    gallery = create_faces(demo_faces, DEGRADATIONS[degradation_name])
    probes = create_faces(demo_probes, DEGRADATIONS[degradation_name])
    impostor_matches = []
    genuine_matches = []
    for start in (0, 70, 140, 210):
        recognizer = Recogniser(gallery[start : start + 21])
        for face, prediction in zip(probes[start % 3 :: 2], recognizer.guess_many(probes[start % 3 :: 2]), strict=True):
            if face.person in recognizer.classifier.people_:
                genuine_matches.append(prediction.confidence >= 0.95)
            else:
                impostor_matches.append(prediction.confidence >= 0.95)
    assert np.mean(impostor_matches) <= 0.03 and np.mean(genuine_matches) >= 0.6


def test_people_with_identical_images_are_not_matched(models, demo_faces, demo_probes):
    gallery = create_faces(demo_faces)[:70]
    recognizer = Recogniser(gallery + [replace(face, person="Twin") for face in gallery[7:14]], models=models)
    probes = [face for face in gallery + create_faces(demo_probes) if face.person == "Person 02"]
    assert all(prediction.confidence < 0.95 for prediction in recognizer.guess_many(probes))


def test_baseline_confidence_equals_default_confidence_for_same_person(models, demo_faces, demo_probes):
    gallery = create_faces(demo_faces)[:35]
    probes = create_faces(demo_probes)[::4]
    default_recognizer = Recogniser(gallery, models=models)
    crc_recognizer = Recogniser(gallery, CLASSIFIERS.create("crc"), models)
    for default_prediction, crc_prediction in zip(
        default_recognizer.guess_many(probes), crc_recognizer.guess_many(probes), strict=True
    ):
        assert crc_prediction.confidence == (
            default_prediction.confidence if crc_prediction.person == default_prediction.person else 0
        )


def test_ldmr_rejects_impostors_without_recognizer(demo_faces, demo_probes):
    results = LDMR().fit(demo_faces[0][:21], demo_faces[1][:21]).identify_many(demo_probes[0][::2])
    is_enrolled = np.isin(demo_probes[1][::2], results[0].people)
    is_match = np.array([result.match for result in results])
    assert is_match[~is_enrolled].mean() <= 0.04 and is_match[is_enrolled].mean() >= 0.6


def test_label_audit_finds_nine_of_ten_mislabeled_faces(models, demo_faces):
    gallery = create_faces(demo_faces)[:140]
    mislabeled_indices = range(3, 140, 14)
    for index in mislabeled_indices:
        gallery[index] = replace(gallery[index], person=gallery[(index + 35) % 140 // 7 * 7].person)
    suggested_labels = {gallery.index(face): person for face, person in find_mislabeled_faces(gallery, models=models)}
    assert sum(suggested_labels.get(index) == demo_faces[1][index] for index in mislabeled_indices) >= 9
    assert len(suggested_labels.keys() - set(mislabeled_indices)) <= 2


def test_runner_up_of_photo_class_excludes_precropped_classes(demo_faces):
    photos = [
        replace(Preparer().extract_faces(create_portrait(5, image_index))[0], person="Ada") for image_index in (1, 2, 3)
    ]
    (impostor,) = Preparer().extract_faces(create_portrait(6, 1))
    ldmr = Recogniser([*photos, *create_faces(demo_faces)[140:]]).classifier
    evidence = ldmr.solve_probe(impostor, [0]).compute_evidence(0)
    assert (evidence.has_runner_up, evidence.margin) == (0, 0)


def generate_noise_faces(face_count):
    rng = np.random.default_rng(0)
    cell_counts = rng.integers(6, 100, face_count)
    noise_images = (rng.integers(0, 256, (cell_count, cell_count), np.uint8) for cell_count in cell_counts)
    return [
        crop_face(cv2.resize(image, (92, 112), interpolation=cv2.INTER_CUBIC), FULL_IMAGE_CROP)
        for image in noise_images
    ]


def test_noise_never_matches_even_if_noise_is_enrolled(models, demo_faces):
    noise_faces = generate_noise_faces(60)
    gallery = create_faces(demo_faces)[:70] + [replace(face, person="Noise") for face in noise_faces[:3]]
    assert (
        max(prediction.confidence for prediction in Recogniser(gallery, models=models).guess_many(noise_faces[3:]))
        < 0.95
    )


def test_accessory_does_not_identify_its_enrolled_wearer(models, demo_faces, demo_probes):
    accessory = [
        ShapeOcclusion((0, 0, 1, 0.36), get_builtin_fill("texture")),
        create_accessory("sunglasses", DEMO_EYES),
    ]
    gallery = create_faces(demo_faces)
    probes = [occlude_face(face, accessory) for face in create_faces(demo_probes)[::3]]
    false_matches = []
    for start in range(0, 280, 70):
        wearer_faces = [occlude_face(face, accessory) for face in gallery[start : start + 7]]
        predictions = Recogniser(wearer_faces + gallery[start + 7 : start + 28], models=models).guess_many(probes)
        false_matches += [
            prediction.confidence >= 0.95 and prediction.person != face.person
            for prediction, face in zip(predictions, probes, strict=True)
        ]
    assert np.mean(false_matches) <= 0.03


def test_contributions_are_as_computed_when_the_network_decides_alone(network_models, demo_faces, demo_probes):
    recognizer = Recogniser(create_faces(demo_faces), models=network_models)
    results = recognizer.identify_many(create_faces(demo_probes)[::4])
    assert sum(result.decided_by is DecisionSource.NETWORK for result in results) > 10
    for result in results:
        is_scored = np.isfinite(result.residuals)
        margins = 1 - result.residuals[is_scored] / result.residuals[is_scored].max()
        expected = load_fitted_parameters().fusion_weights.residual * margins**2
        np.testing.assert_allclose(result.contributions[0, is_scored], expected, atol=1e-6)


@pytest.mark.parametrize("method", ["robust", "ldmr", "network"])
def test_recognizer_does_not_modify_the_callers_classifier(network_models, demo_faces, method):
    classifier = CLASSIFIERS.create(method)
    attributes = dict(vars(classifier))
    Recogniser(create_faces(demo_faces)[:14], classifier, network_models)
    assert vars(classifier) == attributes


@pytest.fixture(scope="module")
def sface_models(shared_data_directory, yunet_path):
    return Models.load(yunet_path, shared_data_directory / "sface.onnx")


def load_main_faces(paths, models):
    """Return the first face of each photo in `paths`, labeled with the name of its directory."""
    return [
        replace(prepared_image.faces[0], person=prepared_image.path.parent.name)
        for prepared_image in Preparer(models, Framing.PHOTOS).prepare(sorted(paths))
    ]


def test_sface_needs_few_embeddings_for_impostors_and_masked_faces(
    shared_data_directory, sface_models, count_embeddings
):
    recognizer = Recogniser(
        load_main_faces(shared_data_directory.glob("mfr2/bare/[A-D]*/*"), sface_models), models=sface_models
    )
    for pattern, max_mean_count in ("crowd/strangers/[A-C]*/*", 1.5), ("mfr2/masked/[A-D]*/*", 2):
        faces = [
            face.copy_without_features() for face in load_main_faces(shared_data_directory.glob(pattern), sface_models)
        ]
        embedding_counts = [count_embeddings(partial(recognizer.guess, face)) for face in faces]
        assert 1 <= np.mean(embedding_counts) <= max_mean_count
        assert max(embedding_counts) <= 3


def test_sface_rejects_noise_and_unenrolled_babies(shared_data_directory, sface_models, demo_faces):
    demo_predictions = Recogniser(create_faces(demo_faces)[::3], models=sface_models).guess_many(
        generate_noise_faces(20)
    )
    assert max(prediction.confidence for prediction in demo_predictions) < 0.95
    images = [
        np.pad(read_picture(path), ((60, 60), (60, 60), (0, 0)))
        for path in sorted(shared_data_directory.glob("kinds/test/babies/*"))
    ]
    faces = [
        replace(face, person=str(index))
        for index, image in enumerate(images)
        for face in Preparer(sface_models).extract_faces(image)[:1]
    ]
    assert len(faces) >= 0.97 * len(images)
    predictions = Recogniser(faces[:20], models=sface_models).guess_many(faces[20:])
    assert np.mean([prediction.confidence >= 0.95 for prediction in predictions]) <= 0.05


def test_unseen_animal_images_mostly_yield_no_face(shared_data_directory, sface_models):
    prepared_images = Preparer(sface_models).prepare(sorted(shared_data_directory.glob("pets/*"))[1::2])
    assert np.mean([not prepared_image.faces for prepared_image in prepared_images]) >= 0.88


@pytest.mark.parametrize(
    ("similarities", "expected_offset"), [([9], 0), ([9, 0.1, -0.4], 0), ([9] + [2] * 16, 1.4), ([9, 3], 0.4)]
)
def test_gallery_offset_is_the_shrunken_excess_of_the_other_people(similarities, expected_offset):
    assert compute_gallery_offset(np.array(similarities)) == pytest.approx(expected_offset)


def test_sface_gives_low_confidence_to_fur_texture(shared_data_directory, sface_models, demo_faces):
    fur = to_gray(read_picture(shared_data_directory / "baboon.tif"))
    corners = np.random.default_rng(3).integers(0, 380, (20, 2))
    probes = [crop_face(fur[y : y + 112, x : x + 92].copy(), FULL_IMAGE_CROP) for x, y in corners]
    predictions = Recogniser(create_faces(demo_faces)[::7], models=sface_models).guess_many(probes)
    assert max(prediction.confidence for prediction in predictions) < 0.5


def test_draft_computes_one_embedding_and_leaves_the_final_result_unchanged(
    network_models, demo_faces, demo_probes, monkeypatch, result_cache
):
    classifier = Recogniser(create_faces(demo_faces), models=network_models).classifier
    occlusions = [create_block(0.4, get_builtin_fill("black"))]
    probe, identical_probe = (occlude_face(create_faces(demo_probes)[0], occlusions) for _ in range(2))
    expected_result = classifier.identify_faces([identical_probe])[0]
    run_network = Mock(wraps=network_models.network.model.run)
    monkeypatch.setattr(network_models.network.model, "run", run_network)
    monkeypatch.setattr(result_cache, "is_enabled", False)

    draft = classifier.identify_draft(probe)
    draft_call_count = run_network.call_count
    final_result = classifier.identify_faces([probe])[0]

    assert draft.person == expected_result.person
    assert draft_call_count == 1
    assert run_network.call_count > 1
    assert final_result.confidence == expected_result.confidence
