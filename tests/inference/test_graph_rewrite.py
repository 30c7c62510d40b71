"""The rewritten graph gives the outputs of the original."""

import numpy as np
import onnx
import onnxruntime
import pytest
from networks import save_convolutional_network, save_model
from onnx.reference import ReferenceEvaluator

from ldmr_gui.inference.graph_rewrite import rewrite_model
from ldmr_gui.inference.onnx_session import FEATURE_OUTPUT, open_session

IMAGE = np.random.default_rng(0).uniform(0, 255, (1, 3, 112, 112)).astype(np.float32)


def rewrite_file(path):
    return rewrite_model(path.read_bytes(), path.parent)[0]


def list_operators(model):
    return [node.op_type for node in onnx.load_from_string(model).graph.node]


def test_rewritten_outputs_equal_those_of_the_reference_evaluator(tmp_path):
    path = save_convolutional_network(tmp_path / "network.onnx")
    original = onnx.load(path)
    activation_names = [node.output[0] for node in original.graph.node if node.op_type == "PRelu"]
    output_names = [original.graph.output[0].name, activation_names[2], activation_names[4]]
    expected_embedding, *expected_maps = ReferenceEvaluator(original).run(output_names, {"x0": IMAGE})

    model = rewrite_file(path)
    embedding, features = open_session(model).run([output_names[0], FEATURE_OUTPUT], {"x0": IMAGE})

    assert "PRelu" not in list_operators(model)
    assert [value.name for value in onnx.load_from_string(model).graph.input] == ["x0"]
    np.testing.assert_allclose(embedding, expected_embedding, atol=1e-4)
    expected_features = np.concatenate(expected_maps, axis=1).reshape(1, 64, 7, 2, 7, 2).mean((3, 5))
    np.testing.assert_allclose(features, expected_features, atol=1e-4)


@pytest.mark.parametrize("slope_shape", [(1,), (4,), (4, 4, 4)])
def test_rewrite_skips_prelu_without_per_channel_slopes(tmp_path, slope_shape):
    rng = np.random.default_rng(0)
    steps = [
        ("Conv", [rng.normal(size=(4, 3, 1, 1))], {}),
        ("PRelu", [rng.random(slope_shape)], {}),
        ("Flatten", [], {}),
    ]
    assert "PRelu" in list_operators(rewrite_file(save_model(tmp_path / "network.onnx", steps, [1, 3, 4, 4])))


@pytest.mark.parametrize("file_name", ["sface.onnx", "mobilefacenet.onnx"])
def test_real_network_gives_the_same_embedding_after_the_rewrite(shared_data_directory, file_name):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    original = onnxruntime.InferenceSession(shared_data_directory / file_name, options)
    inputs = {original.get_inputs()[0].name: IMAGE if file_name == "sface.onnx" else IMAGE / 64 - 2}

    embedding, features = open_session(rewrite_file(shared_data_directory / file_name)).run(None, inputs)

    np.testing.assert_allclose(embedding, original.run(None, inputs)[0], atol=1e-4)
    assert features.shape[2:] == (7, 7)
