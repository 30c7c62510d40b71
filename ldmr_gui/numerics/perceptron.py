"""Inference with a small fitted multilayer perceptron."""

import msgspec
import numpy as np

from ldmr_gui.utils.array_types import FloatArray


class Layer(msgspec.Struct, frozen=True):
    """An affine layer: `features @ weights + biases`."""

    weights: np.ndarray
    """Shape (input_count, output_count)."""
    biases: np.ndarray


class Perceptron(msgspec.Struct, frozen=True):
    """Affine layers with a ReLU between them, and one output. With a single layer it is a logistic regression."""

    layers: tuple[Layer, ...]

    def compute_logits(self, features: FloatArray) -> FloatArray:
        """Return the output, of shape (...,), for `features` of shape (..., input_count)."""
        *hidden_layers, output_layer = self.layers
        for layer in hidden_layers:
            features = np.maximum(features @ layer.weights + layer.biases, 0)
        return (features @ output_layer.weights + output_layer.biases)[..., 0]


def compute_sigmoid(logits: FloatArray | float) -> FloatArray:
    """Return the logistic function of `logits`, without overflow. `scipy.special` is too slow to import."""
    return np.asarray((1 + np.tanh(logits / 2)) / 2)
