"""Loading, validation and calibration of ONNX face networks."""

from types import SimpleNamespace

import numpy as np
import pytest
from networks import quantize_weights, save_model, save_toy_network, wrap_with_preprocessing
from scenes import read_demo_face, save_image

from ldmr_gui import CLASSIFIERS, InputError, Models, Preparer, Recogniser, load_gallery
from ldmr_gui.embedding.onnx_network import ChannelOrder, InputScaling, NetworkOutput, OnnxNetwork
from ldmr_gui.face_analysis import calibration_fit
from ldmr_gui.face_analysis.calibration import (
    SFACE_CALIBRATION_FILE,
    Calibration,
    compute_fingerprint,
    find_calibration,
    find_shipped_calibration,
)
from ldmr_gui.face_analysis.models import save_model_selection
from ldmr_gui.face_analysis.network import FaceNetwork
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.eye_positions import estimate_eye_position
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.numerics.linalg import l2_normalize
from ldmr_gui.utils.paths import FITTED_DIRECTORY, get_cache_directory
from ldmr_gui.utils.progress import Cancelled, Progress
from ldmr_gui.utils.records import read_record


def measure_accuracy(network, demo_faces, demo_probes):
    classifier = CLASSIFIERS.create("network").copy_with_models(Models(network=network))
    results = classifier.fit(*demo_faces).identify_many(demo_probes[0])
    return np.mean([result.person == person for result, person in zip(results, demo_probes[1], strict=True)])


@pytest.mark.parametrize(
    ("network_options", "scaling"),
    [
        ({}, (127.5, 127.5)),
        ({"max_input_value": 255}, (0, 1)),
        ({"input_size": 160, "channels_last": True}, (127.5, 127.5)),
    ],
    ids=["-1..1", "0..255", "160 pixels, channels last"],
)
def test_size_layout_and_scaling_are_found(tmp_path, demo_faces, demo_probes, network_options, scaling):
    network = FaceNetwork.load(save_toy_network(tmp_path / "toy.onnx", **network_options))
    assert network.model.input_shape == (network_options.get("input_size", 112),) * 2
    assert tuple(np.array(network.calibration.scaling)[:, 0]) == scaling
    assert measure_accuracy(network, demo_faces, demo_probes) > 0.9


@pytest.mark.slow
def test_real_network_is_the_same_behind_another_size_and_scaling(shared_data_directory, tmp_path):
    wrapped = OnnxNetwork(
        wrap_with_preprocessing(shared_data_directory / "mobilefacenet.onnx", tmp_path / "large.onnx", 224)
    )
    original = OnnxNetwork(shared_data_directory / "mobilefacenet.onnx")
    scaling = calibration_fit.select_input_scaling(wrapped)
    assert (wrapped.input_shape, scaling) == ((224, 224), InputScaling())
    original_fingerprint = compute_fingerprint(original, calibration_fit.select_input_scaling(original))
    assert np.vecdot(compute_fingerprint(wrapped, scaling), original_fingerprint).min() > 0.9


def test_sface_is_recognized_by_its_fingerprint_in_any_file(shared_data_directory, tmp_path):
    for path in (
        shared_data_directory / "sface.onnx",
        quantize_weights(shared_data_directory / "sface.onnx", tmp_path / "int8.onnx"),
    ):
        assert find_calibration(OnnxNetwork(path)).is_shipped
    assert find_calibration(OnnxNetwork(shared_data_directory / "mobilefacenet.onnx")) is None


def test_network_of_sfaces_sizes_needs_its_fingerprint_too():
    shipped = read_record(FITTED_DIRECTORY / SFACE_CALIBRATION_FILE, Calibration)

    def create_network(noise_level):
        rng = np.random.default_rng(0)
        embeddings = iter(shipped.fingerprint + noise_level * l2_normalize(rng.normal(size=(3, 128))))
        return SimpleNamespace(
            embedding_size=128,
            activation_count=1024 * 7 * 7,
            input_shape=(112, 112),
            run=lambda *_: NetworkOutput(next(embeddings), None),
        )

    assert find_shipped_calibration(create_network(0.25)) is not None  # a cosine of 0.97
    assert find_shipped_calibration(create_network(0.42)) is None  # a cosine of 0.92


@pytest.mark.parametrize(
    ("write_file", "expected_message"),
    [
        (lambda path: None, "cannot be read"),
        (lambda path: path.write_text("not a model"), "not an ONNX model"),
        (lambda path: save_model(path, [("Relu", [], {})], [1, 128]), "does not take one image"),
        (lambda path: save_model(path, [("Relu", [], {})], [1, 3, 112, 112]), "not an embedding"),
        (lambda path: save_model(path, [("Relu", [], {})], [1, 3, 640, 640]), "640 × 640"),
        (lambda path: save_toy_network(path, is_uninformative=True), "cannot distinguish"),
    ],
)
def test_invalid_network_file_is_rejected_with_reason(tmp_path, write_file, expected_message):
    write_file(tmp_path / "model.onnx")
    with pytest.raises(InputError, match=expected_message):
        Models.load(face_network=tmp_path / "model.onnx")


def test_network_is_calibrated_once_unless_its_cache_is_damaged(tmp_path, monkeypatch):
    network = FaceNetwork.load(save_toy_network(tmp_path / "toy.onnx"))
    calls = []
    monkeypatch.setattr(calibration_fit, "calibrate_on_demo_faces", lambda *_: calls.append(1) or network.calibration)
    np.testing.assert_array_equal(
        FaceNetwork.load(network.path).similarity.mean_embedding, network.similarity.mean_embedding
    )
    assert not calls
    (path,) = get_cache_directory().glob("networks/calibration-*")
    path.write_bytes(path.read_bytes()[:900])
    FaceNetwork.load(network.path)
    assert calls == [1]


def test_calibration_reports_progress_and_can_be_cancelled(tmp_path):
    class CancellingProgress(Progress):
        def report_step(self, completed_count, total_count, message=""):
            if message == "Calibrating the face network" and completed_count == 3:
                raise Cancelled

    with pytest.raises(Cancelled):
        Models.load(face_network=save_toy_network(tmp_path / "toy.onnx", input_size=64), progress=CancellingProgress())
    assert not list(get_cache_directory().glob("networks/calibration-*"))


def test_bgr_declaration_holds_for_that_file_only(tmp_path):
    declared_path = save_toy_network(tmp_path / "declared.onnx")
    save_model_selection(face_network=declared_path, bgr_face_network=declared_path)
    assert Models.load().network.model.channel_order is ChannelOrder.BGR
    assert Models.load(channel_order="rgb").network.model.channel_order is ChannelOrder.RGB
    assert (
        Models.load(face_network=save_toy_network(tmp_path / "other.onnx")).network.model.channel_order
        is ChannelOrder.RGB
    )
    with pytest.raises(InputError, match="channel_order must be 'rgb' or 'bgr', got 'gbr'"):
        Models.load(channel_order="gbr")


def test_gallery_reload_embeds_only_added_image(small_gallery, tmp_path, count_embeddings):
    preparer = Preparer(Models.load(face_network=save_toy_network(tmp_path / "toy.onnx")))
    load_gallery(small_gallery, preparer)
    save_image(read_demo_face(2, 8), small_gallery / "Person 02" / "new.png")
    assert (
        count_embeddings(lambda: Recogniser(load_gallery(small_gallery, preparer).entries, models=preparer.models)) == 2
    )


def test_eye_position_is_estimated_from_single_person(demo_faces):
    positions = [
        estimate_eye_position([crop_face(image, FULL_IMAGE_CROP) for image in person_images])
        for person_images in np.split(demo_faces[0], 40)
    ]
    assert (
        np.mean([abs(position.distance - 0.34) < 0.08 and abs(position.row - 0.47) < 0.11 for position in positions])
        > 0.9
    )
