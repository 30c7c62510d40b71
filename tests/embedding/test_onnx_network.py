"""The kinds of ONNX file that load, and the cache of rewritten models."""

import numpy as np
import onnx
import pytest
from networks import quantize_weights, save_convolutional_network, save_model
from onnx import TensorProto, numpy_helper
from onnxruntime import quantization

from ldmr_gui import InputError
from ldmr_gui.embedding.onnx_network import ChannelOrder, InputScaling, OnnxNetwork
from ldmr_gui.numerics.linalg import l2_normalize
from ldmr_gui.utils.paths import get_cache_directory

CROP = np.random.default_rng(0).integers(0, 256, (112, 112, 3), np.uint8)


@pytest.fixture
def network_path(tmp_path):
    return save_convolutional_network(tmp_path / "network.onnx")


def compute_embedding(path, channel_order=ChannelOrder.RGB, crop=CROP):
    return OnnxNetwork(path, channel_order).run(crop, InputScaling()).embedding


def save_with_external_data(source, directory, gain=1):
    model = onnx.load(source)
    last_weights = model.graph.initializer[-1]
    last_weights.CopyFrom(numpy_helper.from_array(gain * numpy_helper.to_array(last_weights), last_weights.name))
    directory.mkdir()
    onnx.save(model, directory / "network.onnx", save_as_external_data=True, location="weights.bin")
    return directory / "network.onnx"


def test_external_data_is_loaded_and_is_part_of_the_key(network_path, tmp_path):
    first_path = save_with_external_data(network_path, tmp_path / "first")
    second_path = save_with_external_data(network_path, tmp_path / "second", gain=2)
    assert first_path.read_bytes() == second_path.read_bytes()

    np.testing.assert_allclose(compute_embedding(first_path), compute_embedding(network_path), atol=1e-5)
    np.testing.assert_allclose(compute_embedding(second_path), 2 * compute_embedding(network_path), atol=1e-5)
    assert OnnxNetwork(first_path).key != OnnxNetwork(second_path).key


def test_error_names_missing_external_data(network_path, tmp_path):
    path = save_with_external_data(network_path, tmp_path / "external")
    (path.parent / "weights.bin").unlink()
    with pytest.raises(InputError, match=r"weights\.bin"):
        OnnxNetwork(path)


def test_8_bit_weights_with_stale_graph_inputs_are_accepted(network_path, tmp_path):
    embedding = compute_embedding(quantize_weights(network_path, tmp_path / "int8.onnx"))
    assert l2_normalize(embedding) @ l2_normalize(compute_embedding(network_path)) > 0.999


@pytest.mark.parametrize("format_name", ["QOperator", "QDQ"])
def test_statically_quantized_network_is_accepted(network_path, tmp_path, format_name):
    class Reader(quantization.CalibrationDataReader):
        inputs = iter([{"x0": CROP.transpose(2, 0, 1)[None].astype(np.float32)}])

        def get_next(self):
            return next(self.inputs, None)

    quantization.quantize_static(
        network_path,
        tmp_path / "int8.onnx",
        Reader(),
        quantization.QuantFormat[format_name],
        op_types_to_quantize=["Conv"],
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QUInt8,
    )
    assert (
        l2_normalize(compute_embedding(tmp_path / "int8.onnx")) @ l2_normalize(compute_embedding(network_path)) > 0.98
    )


def test_uint8_input_gets_unscaled_pixels(tmp_path):
    path = save_model(
        tmp_path / "a.onnx", [("Cast", [], {"to": TensorProto.FLOAT}), ("Flatten", [], {})], [1, 32, 32, 3]
    )
    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.UINT8
    onnx.save(model, path)
    crop = CROP[:32, :32].copy()
    np.testing.assert_array_equal(OnnxNetwork(path).run(crop, InputScaling(scale=(2, 2, 2))).embedding, crop.ravel())


def test_bgr_order_reverses_the_channels_and_changes_the_key(network_path):
    expected = compute_embedding(network_path, crop=CROP[..., ::-1].copy())
    np.testing.assert_array_equal(compute_embedding(network_path, ChannelOrder.BGR), expected)
    assert not np.allclose(compute_embedding(network_path), expected, atol=1e-2)
    assert OnnxNetwork(network_path, ChannelOrder.BGR).key != OnnxNetwork(network_path).key


def test_load_rewrites_damaged_cache_entry(network_path):
    expected = compute_embedding(network_path)
    (cache_path,) = get_cache_directory().glob("networks/*")
    content = cache_path.read_bytes()
    cache_path.write_bytes(content[:-9000] + bytes(4000) + content[-5000:])

    np.testing.assert_array_equal(compute_embedding(network_path), expected)
    assert cache_path.read_bytes() == content
