"""Rewrites of an ONNX face network that leave its embedding unchanged. Importing this module is slow."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ldmr_gui.inference.onnx_session import FEATURE_OUTPUT

FEATURE_MAP_SIDES = range(10, 21)  # 14 for a 112-pixel input at stride 8
MAX_FOLDED_SLOPE = 0.99
ACTIVATION_OPERATORS = frozenset({"Relu", "PRelu", "LeakyRelu", "Clip", "HardSwish"})

type TensorShapes = dict[str, list[int]]


def rewrite_model(content: bytes, directory: Path) -> tuple[bytes, bool]:
    """Return the rewritten form of the serialized model `content`, and whether it had external data in `directory`."""
    model = onnx.load_from_string(content)
    serialized_size = model.ByteSize()
    onnx.load_external_data_for_model(model, str(directory))
    has_external_data = model.ByteSize() != serialized_size
    remove_constant_inputs(model)
    shapes = infer_float_shapes(model)
    add_feature_output(model.graph, shapes)
    replace_prelu_nodes(model.graph, shapes)
    return model.SerializeToString(), has_external_data


def remove_constant_inputs(model: ModelProto) -> None:
    """Remove the graph inputs that the caller need not feed: weights, computed tensors and unused names.

    ONNX Runtime does not fold a weight that is also an input. Quantization tools leave the other two kinds behind.
    """
    graph = model.graph
    defined_names = {tensor.name for tensor in graph.initializer}
    defined_names.update(name for node in graph.node for name in node.output)
    required_names = {name for node in graph.node for name in node.input} - defined_names
    required_inputs = [value for value in graph.input if value.name in required_names]
    del graph.input[:]
    graph.input.extend(required_inputs)
    model.ir_version = max(model.ir_version, 4)  # earlier versions require each initializer to be an input


def infer_float_shapes(model: ModelProto) -> TensorShapes:
    """Return the shape of each intermediate float32 tensor. An unknown dimension is 0."""
    return {
        value.name: [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]
        for value in onnx.shape_inference.infer_shapes(model).graph.value_info
        if value.type.tensor_type.elem_type == TensorProto.FLOAT
    }


def add_feature_output(graph: GraphProto, shapes: TensorShapes) -> None:
    """Add `FEATURE_OUTPUT`: an early and the last activation map at stride 8, pooled 2 x 2 and concatenated.

    A graph without such maps is left as it is.
    """
    map_shapes = {
        node.output[0]: tuple(shape[1:])
        for node in graph.node
        if node.op_type in ACTIVATION_OPERATORS
        and len(shape := shapes.get(node.output[0], [])) == 4
        and shape[2] in FEATURE_MAP_SIDES
    }
    shape_counts = Counter(map_shapes.values())
    common_shape = max(shape_counts, key=shape_counts.__getitem__, default=None)
    names = [name for name, shape in map_shapes.items() if shape == common_shape]
    if len(names) < 2:
        return
    pooled_names = {name: f"{name}/pooled" for name in (names[len(names) // 4], names[-1])}
    for name, pooled_name in pooled_names.items():
        graph.node.append(helper.make_node("AveragePool", [name], [pooled_name], kernel_shape=[2, 2], strides=[2, 2]))
    graph.node.append(helper.make_node("Concat", list(pooled_names.values()), [FEATURE_OUTPUT], axis=1))
    graph.output.append(helper.make_tensor_value_info(FEATURE_OUTPUT, TensorProto.FLOAT, None))


def replace_prelu_nodes(graph: GraphProto, shapes: TensorShapes) -> None:
    """Replace `PRelu(x, a)` by `(1 - a) * Relu(x) + a * x`, with the products as depthwise 1 x 1 convolutions.

    ONNX Runtime leaves and re-enters its blocked convolution layout around each `PRelu`, which doubles SFace's time.
    Only the activations of float convolutions gain, so the others are kept.
    """
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    convolved_names: set[str] = set()
    nodes: list[NodeProto] = []
    for node in graph.node:
        is_convolved = not convolved_names.isdisjoint(node.input[:1])
        if node.op_type == "Conv" or (node.op_type == "BatchNormalization" and is_convolved):
            convolved_names.add(node.output[0])
        if node.op_type == "PRelu" and is_convolved and node.input[1] in initializers:
            slopes = numpy_helper.to_array(initializers[node.input[1]])
            shape = shapes.get(node.input[0], [])
            if len(shape) == 4 and slopes.shape in ((shape[1], 1, 1), (1, shape[1], 1, 1)):
                nodes += _expand_prelu(graph, node, slopes.reshape(-1, 1, 1))
                continue
        nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)


def _expand_prelu(graph: GraphProto, node: NodeProto, slopes: np.ndarray) -> list[NodeProto]:
    """Return the nodes that replace `node`, and add their weights to `graph`. `slopes` has shape (channels, 1, 1)."""
    output = node.output[0]
    nodes = []

    def add_node(name: str, operator: str, operand: str, weights: np.ndarray | None = None) -> str:
        inputs = [operand]
        if weights is not None:
            inputs.append(f"{output}/{name}_weights")
            graph.initializer.append(numpy_helper.from_array(weights, inputs[-1]))
        attributes: dict[str, Any] = {"group": len(slopes)} if operator == "Conv" else {}
        nodes.append(helper.make_node(operator, inputs, [f"{output}/{name}"], **attributes))
        return f"{output}/{name}"

    if slopes.max() < MAX_FOLDED_SLOPE:  # a positive 1 - a commutes with Relu, and is folded into the convolution
        scaled = add_node("scaled", "Mul", node.input[0], 1 - slopes)
        positive_term = add_node("positive", "Relu", scaled)
        linear_term = add_node("linear", "Conv", scaled, (slopes / (1 - slopes))[..., None])
    else:
        positive_term = add_node("positive", "Conv", add_node("relu", "Relu", node.input[0]), 1 - slopes[..., None])
        linear_term = add_node("linear", "Conv", node.input[0], slopes[..., None])
    return [*nodes, helper.make_node("Add", [linear_term, positive_term], [output])]
