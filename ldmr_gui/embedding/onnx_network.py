"""An ONNX file that maps one image to one embedding. The input's size, layout and type are read from the file."""

from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ldmr_gui.inference.model_cache import compute_model_key, read_cached_model, write_cached_model
from ldmr_gui.inference.onnx_session import FEATURE_OUTPUT, open_session
from ldmr_gui.utils.array_types import FloatArray, ImageArray
from ldmr_gui.utils.errors import InputError, describe_error

REWRITE_VERSION = 1  # increment it whenever `graph_rewrite` produces a different model
DEFAULT_SIDE = 112  # for a file that leaves its input size open
VALID_SIDES = range(32, 513)
VALID_EMBEDDING_SIZES = range(32, 8193)
MAX_MODEL_BYTES = 2 * 1024**3
_INPUT_TYPES: dict[str, type] = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}


class ChannelOrder(StrEnum):
    RGB = "rgb"
    BGR = "bgr"


class InputScaling(NamedTuple):
    """The network gets `(pixel - mean) / scale`, for pixels in 0..255. Both fields are in RGB order."""

    mean: tuple[float, float, float] = (0, 0, 0)
    scale: tuple[float, float, float] = (1, 1, 1)


class NetworkOutput(NamedTuple):
    embedding: FloatArray
    """Shape (embedding_size,), not normalized."""
    activations: FloatArray | None
    """Shape (channels, rows, columns), or None for a network that has no suitable activation maps."""


class OnnxNetwork:
    """A thread-safe ONNX face network. The constructor raises `InputError` if `path` is not a face network."""

    def __init__(self, path: Path, channel_order: ChannelOrder = ChannelOrder.RGB) -> None:
        self.path = path
        self.channel_order = channel_order
        try:
            model, model_key = _load_model(path)
            self._session = open_session(model)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"The face network {path} cannot be read: {describe_error(error)}.") from error
        except ImportError as error:
            raise InputError("A face network needs ONNX Runtime, which has no build for this system.") from error
        except Exception as error:  # the errors of onnx and ONNX Runtime share no base class
            raise InputError(f"{path} is not an ONNX model that can be run: {describe_error(error)[:200]}") from error
        self.key = f"{model_key}-{channel_order}"
        """Changes whenever the outputs may change."""
        self._read_input_format()
        output_names = [output.name for output in self._session.get_outputs()]
        self._output_names = output_names[:1]
        if FEATURE_OUTPUT in output_names:
            self._output_names.append(FEATURE_OUTPUT)
        embedding, activations = self.run(np.zeros((*self.input_shape, 3), np.uint8), InputScaling())
        self.embedding_size = len(embedding)
        self.activation_count = 0 if activations is None else activations.size
        if self.embedding_size not in VALID_EMBEDDING_SIZES:
            raise self.create_error(f"it outputs {self.embedding_size:,} values, not an embedding of 32 to 8,192")

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the model's path, since an inference session cannot be pickled."""
        return OnnxNetwork, (self.path.absolute(), self.channel_order)

    def run(self, aligned_crop: ImageArray, scaling: InputScaling) -> NetworkOutput:
        """Run the network on `aligned_crop`, an RGB image of `input_shape`."""
        planes = np.array(cv2.split(aligned_crop), np.float32)
        if self._input_type is not np.uint8:
            mean, scale = np.array(scaling, np.float32)[..., None, None]
            planes = (planes - mean) / scale
        if self._channel_count == 1:
            planes = planes.mean(0, keepdims=True)
        if self.channel_order is ChannelOrder.BGR:
            planes = planes[::-1]
        image = planes if self._is_channels_first else planes.transpose(1, 2, 0)
        batch = np.ascontiguousarray(np.broadcast_to(image, (self._batch_size, *image.shape)), self._input_type)
        try:
            embeddings, *activations = self._session.run(self._output_names, {self._input_name: batch})
            embedding = np.reshape(embeddings, (self._batch_size, -1))[0].astype(np.float32)
        except Exception as error:
            raise self.create_error("it fails on an image") from error
        if not np.isfinite(embedding).all():
            return NetworkOutput(np.zeros_like(embedding), np.zeros_like(activations[0][0]) if activations else None)
        return NetworkOutput(embedding, activations[0][0] if activations else None)

    def create_error(self, cause: str) -> InputError:
        """Return the error that rejects the file as a face network, for the reason `cause`."""
        return InputError(f"{self.path} is not a face network: {cause}.")

    def _read_input_format(self) -> None:
        inputs = self._session.get_inputs()
        sizes = [size if isinstance(size, int) and size > 0 else 0 for value in inputs for size in value.shape]
        if len(inputs) != 1 or len(sizes) != 4 or inputs[0].type not in _INPUT_TYPES or not {*sizes[1::2]} & {1, 3}:
            raise self.create_error("it does not take one image of floating-point or uint8 values")
        self._input_name = inputs[0].name
        self._input_type = _INPUT_TYPES[inputs[0].type]
        self._batch_size = sizes[0] or 1
        self._is_channels_first = sizes[1] in (1, 3)
        self._channel_count, rows, columns = sizes[1:] if self._is_channels_first else (sizes[3], *sizes[1:3])
        self.input_shape = rows or DEFAULT_SIDE, columns or DEFAULT_SIDE
        if not all(side in VALID_SIDES for side in self.input_shape):
            raise self.create_error(f"it takes images of {columns} × {rows} pixels, and each side must be 32 to 512")


def _load_model(path: Path) -> tuple[bytes, str]:
    """Return the rewritten model and a key for its weights."""
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise InputError(f"The face network {path} is above the limit of 2 GB.")
    content = path.read_bytes()
    key = compute_model_key(content)
    cache_name = f"network-{key}-{REWRITE_VERSION}"
    model = read_cached_model(cache_name)
    if model:
        return model, key
    from ldmr_gui.inference.graph_rewrite import rewrite_model

    model, has_external_data = rewrite_model(content, path.parent)
    if has_external_data:  # `key` does not hash those weights, so nothing may be cached under it
        return model, compute_model_key(model)
    write_cached_model(cache_name, model)
    return model, key
