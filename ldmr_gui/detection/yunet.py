"""YuNet inference with ONNX Runtime, or with OpenCV, which is over twice as slow, where that is not installed."""

from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import cv2
import numpy as np

from ldmr_gui.inference.model_cache import compute_model_key, read_cached_model, write_cached_model
from ldmr_gui.inference.onnx_session import open_session
from ldmr_gui.utils.array_types import FloatArray, ImageArray

REWRITE_VERSION = 1  # part of the cache key; increment it whenever `_rewrite_for_dynamic_size` changes
MIN_SCORE = 0.1  # lower-scoring detections are discarded
NMS_IOU_THRESHOLD = 0.3  # boxes with a larger intersection over union are the same face
STRIDES = 8, 16, 32
OUTPUT_NAMES = "cls", "obj", "bbox", "kps"

type YuNetRunner = Callable[[ImageArray], FloatArray]
"""Maps an RGB image to an array (face_count, 15): x, y, width, height, five landmarks and score. Not thread-safe."""


def load_yunet(weights: bytes) -> YuNetRunner:
    """Return a runner for the ONNX model `weights`, using the fastest installed runtime."""
    return create_onnx_runner(weights) if find_spec("onnxruntime") else create_opencv_runner(weights)


def create_opencv_runner(weights: bytes) -> YuNetRunner:
    """Return a runner that uses OpenCV's `FaceDetectorYN`."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)  # loading YuNet logs a spurious warning
    model = np.frombuffer(weights, np.uint8)
    empty_config = np.empty(0, np.uint8)
    detector = cv2.FaceDetectorYN.create("onnx", model, empty_config, (32, 32), MIN_SCORE, NMS_IOU_THRESHOLD)

    def detect_faces(image: ImageArray) -> FloatArray:
        detector.setInputSize(image.shape[1::-1])
        rows = detector.detect(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1]
        return np.empty((0, 15)) if rows is None else rows

    return detect_faces


def create_onnx_runner(weights: bytes) -> YuNetRunner:
    """Return a runner that uses ONNX Runtime. It zero-pads each image to a multiple of the largest stride."""
    session = _load_session(weights)
    input_name = session.get_inputs()[0].name

    def detect_faces(image: ImageArray) -> FloatArray:
        height, width = image.shape[:2]
        padded_shape = -(-height // STRIDES[-1]) * STRIDES[-1], -(-width // STRIDES[-1]) * STRIDES[-1]
        bgr_planes = np.zeros((1, 3, *padded_shape), np.float32)
        bgr_planes[0, ::-1, :height, :width] = cv2.split(image)
        (cells,) = session.run(None, {input_name: bgr_planes})
        return _decode_detections(cells[0], padded_shape)

    return detect_faces


def _decode_detections(cells: FloatArray, shape: tuple[int, int]) -> FloatArray:
    """Convert the network's output for an input of `shape` to detection rows, with non-maximum suppression.

    `cells` has shape (cell_count, 16): the class and objectness scores, then the box's center, the logarithm of its
    size and five landmarks, in units of the cell's stride.
    """
    scores = np.sqrt(np.clip(cells[:, 0] * cells[:, 1], 0, 1))
    cell_indices = np.flatnonzero(scores >= MIN_SCORE)
    anchors = _compute_anchors(shape)[cell_indices]
    offsets = cells[cell_indices, 2:].reshape(-1, 7, 2)
    scores = scores[cell_indices]
    strides = anchors[:, 2:]
    points = (offsets + anchors[:, None, :2]) * strides[:, None]
    sizes = np.exp(offsets[:, 1]) * strides
    rows = np.column_stack([points[:, 0] - sizes / 2, sizes, points[:, 2:].reshape(-1, 10), scores])
    return rows[[*cv2.dnn.NMSBoxes(rows[:, :4].astype(np.int32), scores, MIN_SCORE, NMS_IOU_THRESHOLD)]]


@lru_cache(16)
def _compute_anchors(shape: tuple[int, int]) -> FloatArray:
    """Return the column, row and stride of each output cell, with shape (cell_count, 3)."""
    grids = [
        np.mgrid[stride : stride + 1, : shape[0] // stride, : shape[1] // stride].reshape(3, -1) for stride in STRIDES
    ]
    return np.hstack(grids)[::-1].T.astype(np.float32, order="C")


@lru_cache(1)
def _load_session(weights: bytes) -> Any:
    cache_name = f"yunet-{compute_model_key(weights)}-{REWRITE_VERSION}"
    model = read_cached_model(cache_name)
    if model is None:
        model = _rewrite_for_dynamic_size(weights)
        write_cached_model(cache_name, model)
    return open_session(model)


def _rewrite_for_dynamic_size(weights: bytes) -> bytes:
    """Convert the 640 × 640 model `weights` to one that accepts any input size and has one concatenated output."""
    from onnx import TensorProto, helper, load_from_string  # slow to import, so the result is cached

    model = load_from_string(weights)
    graph = model.graph
    for dimension, name in zip(graph.input[0].type.tensor_type.shape.dim[2:], ("height", "width"), strict=True):
        dimension.dim_param = name
    del graph.value_info[:], graph.output[:]
    for output_name in OUTPUT_NAMES:
        input_names = [f"{output_name}_{stride}" for stride in STRIDES]
        graph.node.append(helper.make_node("Concat", input_names, [f"all_{output_name}"], axis=1))
    graph.node.append(
        helper.make_node("Concat", [f"all_{output_name}" for output_name in OUTPUT_NAMES], ["cells"], axis=2)
    )
    graph.output.append(helper.make_tensor_value_info("cells", TensorProto.FLOAT, None))
    return model.SerializeToString()
