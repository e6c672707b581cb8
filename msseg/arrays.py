"""Arrays: their types for annotations, their layout for vectors, and rounding and saving them."""

import math
from pathlib import Path
from types import SimpleNamespace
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


def as_lines(array: Array, kept_axes: int = 1) -> Array:
    """A view of a contiguous array, in which all but its last axes have become one."""
    return array.reshape(math.prod(array.shape[:-kept_axes]), *array.shape[-kept_axes:])


def save_npy(path: Path, array: Array) -> None:
    """Like `np.save`, but raises OSError unless every byte was written."""
    with path.open("wb") as file:
        # Given a real file, numpy writes through a C stream and can miss that its last flush
        # failed. Given only `write`, it sends 16 MiB at a time through Python, which checks.
        np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)


def limits(dtype: np.dtype) -> tuple[float, float]:
    """The lowest and highest floats that convert to a type."""
    if dtype.kind in "bf":
        return (0.0, 1.0) if dtype.kind == "b" else (-np.inf, np.inf)
    return float(np.iinfo(dtype).min), float(np.floor(np.nextafter(np.iinfo(dtype).max + 1.0, 0)))


def rounded(values: Array, dtype: np.dtype) -> Array:
    """The nearest values of another type. `values` is spoilt."""
    if dtype.kind != "f":
        np.rint(values, out=values).clip(*limits(dtype), out=values)
    return values.astype(dtype)


def middles(length: int, parts: int) -> Array:
    """The index in the middle of each of so many equal parts."""
    return (2 * np.arange(parts) + 1) * length // (2 * parts)
