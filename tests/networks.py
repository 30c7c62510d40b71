"""Small ONNX face networks and synthetic models, so that the tests need no download."""

from functools import cache

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ldmr_gui.embedding.alignment import Alignment
from ldmr_gui.embedding.onnx_network import InputScaling
from ldmr_gui.face_analysis.calibration import DEMO_EYES, Calibration
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.network import FaceNetwork
from ldmr_gui.face_analysis.similarity import SimilarityModel, create_template
from ldmr_gui.face_analysis.templates import TemplateExtractor
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.io.images import read_picture
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, DEMO_PROBES_DIRECTORY

POOLED_SIZE = 16
MIN_EXEMPLAR_COSINE = 0.66
NOISE_GAIN = 0.7
LEAKY_RELU_SLOPE = 0.002


@cache
def _fit_discriminants():
    """Fit a linear discriminant analysis to jittered 16 x 16 crops of the demo faces.

    Return the mean crop (256,), the discriminant axes (256, 39), the L2-normalized projections (crop_count, 39), and
    a random embedding for each crop (crop_count, 128), which is similar for crops of the same person.
    """
    rng = np.random.default_rng(0)
    true_alignment = Alignment.from_eye_position(DEMO_EYES)
    rows = []
    for person_directory in sorted(DEMO_GALLERY_DIRECTORY.iterdir()):
        person = person_directory.name
        for path in sorted([*person_directory.iterdir(), *(DEMO_PROBES_DIRECTORY / person).iterdir()]):
            face = crop_face(read_picture(path), FULL_IMAGE_CROP)
            for is_mirrored in (False, True) * 6:
                alignment = true_alignment.apply_correction(rng.normal(0, (2.5, 3, 0.09, 0.03)))
                crop = alignment.extract_aligned_crop(face.pixels, (112, 112), is_mirrored)[..., 0].copy()
                pooled_crop = cv2.resize(crop, (POOLED_SIZE, POOLED_SIZE), interpolation=cv2.INTER_AREA)
                rows.append((person, pooled_crop.ravel()))
    person_indices = np.unique([person for person, _ in rows], return_inverse=True)[1]
    samples = np.array([pixels for _, pixels in rows]) / 127.5 - 1
    means = np.array([samples[person_indices == index].mean(0) for index in range(40)])
    within_class_covariance = np.cov((samples - means[person_indices]).T) + 0.01 * np.eye(POOLED_SIZE**2)
    whitening = np.linalg.inv(np.linalg.cholesky(within_class_covariance)).T
    axes = whitening @ np.linalg.svd((means - means.mean(0)) @ whitening)[2][:39].T
    projections = (samples - means.mean(0)) @ axes
    projections /= np.linalg.norm(projections, axis=1, keepdims=True)
    image_codes = rng.normal(size=(len(samples) // 12, 128)).repeat(12, axis=0)
    codes = rng.normal(size=(40, 128))[person_indices] + 0.4 * image_codes
    return means.mean(0), axes, projections, codes - codes.mean(0)


def save_toy_network(path, input_size=112, max_input_value=1.0, channels_last=False, is_uninformative=False):
    """Save a network that discriminates the demo people to `path`, and return `path`.

    Its input range is [-1, 1], or [0, 255] if `max_input_value` is 255. If `is_uninformative`, its embeddings do not
    discriminate between people.
    """
    mean, axes, exemplars, codes = _fit_discriminants()
    steps = []
    if channels_last:
        steps.append(("Transpose", [], {"perm": [0, 3, 1, 2]}))
    if max_input_value == 255:
        steps += [("Div", [127.5], {}), ("Sub", [1], {})]
    steps += [
        ("Clip", [-1, 1], {}),
        (
            "AveragePool",
            [],
            {"kernel_shape": [input_size // POOLED_SIZE] * 2, "strides": [input_size // POOLED_SIZE] * 2},
        ),
        ("Conv", [np.full((1, 3, 1, 1), 1 / 3)], {}),
        ("Flatten", [], {}),
        ("Sub", [mean], {}),
    ]
    if is_uninformative:
        steps += [("MatMul", [axes * 1e4], {}), ("Sin", [], {})]
    else:
        steps.append(("MatMul", [axes], {}))
    # A weighted sum of the nearest exemplars' codes separates the demo people as well as a real network does.
    steps += [
        ("LpNormalization", [], {}),
        ("MatMul", [exemplars.T], {}),
        ("Sub", [MIN_EXEMPLAR_COSINE], {}),
        ("LeakyRelu", [], {"alpha": LEAKY_RELU_SLOPE}),
        ("Add", [MIN_EXEMPLAR_COSINE * LEAKY_RELU_SLOPE], {}),
        ("MatMul", [codes], {}),
    ]
    # A pseudo-random function of the input makes one person's images differ, as they do for a real network.
    embedding_name = f"x{len(steps)}"
    steps += [
        ("MatMul", [np.random.default_rng(1).normal(0, 3, (128, 128))], {}),
        ("Sin", [], {}),
        ("Mul", [NOISE_GAIN], {}),
        ("Add", [embedding_name], {}),
    ]
    shape = ["batch", input_size, input_size, 3] if channels_last else [1, 3, input_size, input_size]
    return save_model(path, steps, shape)


def save_model(path, steps, input_shape):
    """Save a sequential ONNX model to `path`, and return `path`.

    Each step is (operator, operands, attributes), and step i transforms the tensor "x{i}". An operand is a constant,
    or the name of an earlier tensor.
    """
    nodes = []
    initializers = []
    for step_index, (operator, operands, attributes) in enumerate(steps):
        input_names = [f"x{step_index}"]
        for operand_index, operand in enumerate(operands):
            if isinstance(operand, str):
                input_names.append(operand)
            else:
                constant_name = f"c{step_index}-{operand_index}"
                initializers.append(numpy_helper.from_array(np.float32(operand), constant_name))
                input_names.append(constant_name)
        nodes.append(helper.make_node(operator, input_names, [f"x{step_index + 1}"], **attributes))
    graph_input = helper.make_tensor_value_info("x0", TensorProto.FLOAT, input_shape)
    graph_output = helper.make_tensor_value_info(f"x{len(steps)}", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "toy", [graph_input], [graph_output], initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def wrap_with_preprocessing(source_path, output_path, input_size):
    """Save a copy of a network with ImageNet normalization that takes [0, 255], like SFace, at `input_size` pixels."""
    model = onnx.load(source_path)
    graph = model.graph
    original_input_name = graph.input[0].name
    statistics = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}
    for name, values in statistics.items():
        graph.initializer.append(numpy_helper.from_array(np.float32(values).reshape(3, 1, 1), name))
    pooling = {"kernel_shape": [input_size // 112] * 2, "strides": [input_size // 112] * 2}
    graph.node.insert(0, helper.make_node("Div", ["centered", "std"], [original_input_name]))
    graph.node.insert(0, helper.make_node("Sub", ["pooled", "mean"], ["centered"]))
    graph.node.insert(0, helper.make_node("AveragePool", ["pixels"], ["pooled"], **pooling))
    graph.input[0].CopyFrom(helper.make_tensor_value_info("pixels", TensorProto.FLOAT, [1, 3, input_size, input_size]))
    onnx.save(model, output_path)
    return output_path


def save_convolutional_network(path):
    """Save a small network like SFace: `PRelu` after each convolution, and the weights listed as graph inputs."""
    rng = np.random.default_rng(0)
    steps = [("Sub", [127.5], {}), ("Mul", [1 / 128], {})]
    for input_count, output_count, stride in (3, 16, 2), (16, 16, 2), (16, 32, 2), (32, 32, 1), (32, 32, 1):
        weights = rng.normal(0, (4.5 * input_count) ** -0.5, (output_count, input_count, 3, 3))
        steps += [
            ("Conv", [weights], {"strides": [stride] * 2, "pads": [1] * 4}),
            ("BatchNormalization", list(rng.uniform(0.2, 1, (4, output_count))), {}),
            ("PRelu", [rng.uniform(-0.8, 0.9 if stride == 1 else 1.3, (output_count, 1, 1))], {}),
        ]
    steps += [("Flatten", [], {}), ("MatMul", [rng.normal(0, 0.01, (32 * 14 * 14, 64))], {})]
    model = onnx.load(save_model(path, steps, [1, 3, 112, 112]))
    for tensor in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    onnx.save(model, path)
    return path


def quantize_weights(source_path, output_path):
    """Store the convolutions' weights in 8 bits and leave their old graph inputs behind, as the OpenCV zoo does."""
    model = onnx.load(source_path)
    graph = model.graph
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "Conv"]:
        name = node.input[1]
        weights = numpy_helper.to_array(initializers[name])
        scales = np.abs(weights).max((1, 2, 3)) / np.float32(127) + np.float32(1e-12)
        quantized_weights = np.rint(weights / scales[:, None, None, None]).astype(np.int8)
        graph.initializer.remove(initializers[name])
        graph.initializer.extend(
            [
                numpy_helper.from_array(quantized_weights, f"{name}_levels"),
                numpy_helper.from_array(scales, f"{name}_scales"),
            ]
        )
        node.input[1] = f"{name}_dequantized"
        graph.node.insert(
            0, helper.make_node("DequantizeLinear", [f"{name}_levels", f"{name}_scales"], [node.input[1]], axis=0)
        )
    model.opset_import[0].version = max(model.opset_import[0].version, 13)
    model.ir_version = max(model.ir_version, 7)
    onnx.save(model, output_path)
    return output_path


def create_synthetic_models(monkeypatch, directions, is_sface=True):
    """Return models for which each face has its unit vector in `directions`, and a score is 10 times the cosine."""
    embedding_size = len(next(iter(directions.values())))
    empty_matrix = np.empty((0, embedding_size))
    similarity = SimilarityModel(
        np.zeros(embedding_size), empty_matrix, np.empty(0), 1, empty_matrix, impostor_deviation=0.1
    )
    calibration = Calibration(InputScaling(), similarity, None, fingerprint=empty_matrix if is_sface else None)

    def extract_template(self, face, is_refined=True):
        return create_template(directions[face], 1, np.zeros(90))

    monkeypatch.setattr(TemplateExtractor, "extract_template", extract_template)
    monkeypatch.setattr(
        TemplateExtractor,
        "extract_templates",
        lambda self, faces: np.array([extract_template(self, face) for face in faces]),
    )
    return Models(network=FaceNetwork(None, calibration))
