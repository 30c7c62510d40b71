"""Type aliases for the arrays that are passed between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IndexArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
type Int8Array = NDArray[np.int8]  # a quantized feature map
type GrayImage = NDArray[np.uint8]  # (height, width)
type ImageArray = NDArray[np.uint8]  # (height, width) or RGB (height, width, 3)
