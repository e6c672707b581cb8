"""Array types for annotations, and memory laid out for vectors."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
ALL = slice(None)
LINE = 16  # float32 in a cache line, and in the widest vector


def aligned_zeros(shape: tuple[int, ...]) -> Array:
    """float32 zeros that start on a cache line."""
    spare = np.zeros(math.prod(shape) + LINE, np.float32)
    start = -spare.ctypes.data % (4 * LINE) // spare.itemsize
    return spare[start : start + spare.size - LINE].reshape(shape)


def padded_length(length: int) -> int:
    """With room for a vector to start at the last entry."""
    # An odd number of lines spreads the rows of an array over the cache.
    return (-(-(length + LINE) // LINE) | 1) * LINE
