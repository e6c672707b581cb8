"""Filters of arrays in any number of dimensions, made of shifted copies.

They are several times faster than scipy's, and a pixel's result does not depend on where it lies.
Each pass combines a pixel with the two that lie a `gap` away, so growing gaps reach far cheaply.
"""

import math

import numpy as np
from scipy import ndimage

from msseg.arrays import ALL, Array, Mask
from msseg.jit.compiling import kernel


def along(axis: int, start: int | None, stop: int | None) -> tuple[slice, ...]:
    return *[ALL] * axis, slice(start, stop)


def beside(values: Array, axis: int, gap: int = 1) -> tuple[Array, Array]:
    """The values before and after each pixel. The edge's values go on outside the array."""
    length = values.shape[axis]
    shape = list(values.shape)
    shape[axis] += 2 * gap
    padded = np.empty(shape, values.dtype)
    padded[along(axis, 0, gap)] = values[along(axis, 0, 1)]
    padded[along(axis, gap, -gap)] = values
    padded[along(axis, -gap, None)] = values[along(axis, -1, None)]
    return padded[along(axis, 0, length)], padded[along(axis, 2 * gap, None)]


def _of_both_sides(combine: np.ufunc, values: Array, axis: int, gap: int) -> Array:
    """`combine` of the two arrays of `beside`, in one flat pass and then the edges."""
    if values.shape[axis] <= 2 * gap:
        result: Array = combine(*beside(values, axis, gap))
        return result
    flat = values.ravel()
    shift = gap * math.prod(values.shape[axis + 1 :])
    result = np.empty(values.shape, values.dtype)
    combine(flat[: -2 * shift], flat[2 * shift :], out=result.ravel()[shift:-shift])
    first = values[along(axis, 0, 1)]
    last = values[along(axis, -1, None)]
    combine(first, values[along(axis, gap, 2 * gap)], out=result[along(axis, 0, gap)])
    combine(values[along(axis, -2 * gap, -gap)], last, out=result[along(axis, -gap, None)])
    return result


def blurred(values: Array, *gaps: int) -> Array:
    """Nearly a Gaussian blur, to whose variance each gap adds half its square."""
    for gap in gaps:
        for axis in range(values.ndim):
            total = _of_both_sides(np.add, values, axis, gap)
            total += values
            total += values
            values = total
        values *= 0.25**values.ndim
    return values


def highest(values: Array, *gaps: int) -> Array:
    """The maximum in a box that reaches as far as the sum of the gaps."""
    return _extreme(np.maximum, values, gaps)


def lowest(values: Array, *gaps: int) -> Array:
    return _extreme(np.minimum, values, gaps)


def _extreme(choose: np.ufunc, values: Array, gaps: tuple[int, ...]) -> Array:
    for gap in gaps:
        for axis in range(values.ndim):
            outer = _of_both_sides(choose, values, axis, gap)
            values = choose(outer, values, out=outer)
    return values


def steepness(values: Array) -> Array:
    """The length of the gradient."""
    total = np.zeros(values.shape, values.dtype)
    for axis in range(values.ndim):
        change = _of_both_sides(np.subtract, values, axis, 1)
        total += np.square(change, out=change)
    total *= 0.25
    return np.sqrt(total, out=total)


def curvatures(values: Array, gap: int = 1) -> tuple[Array, Array]:
    """The mean of the two principal curvatures within each plane, and half their difference.

    Both are times the square of the gap. The mean is positive on a bright spot.
    """
    planes = values.reshape(-1, *values.shape[-2:])
    left = planes[..., :1].repeat(gap, -1)
    right = planes[..., -1:].repeat(gap, -1)
    padded = np.ascontiguousarray(np.concatenate([left, planes, right], -1), np.float32)
    mean = np.empty(planes.shape, np.float32)
    difference = np.empty_like(mean)
    _curvatures(padded, gap, mean, difference)
    return mean.reshape(values.shape), difference.reshape(values.shape)


@kernel
def _curvatures(padded: Array, gap: int, means: Array, differences: Array) -> None:
    """Each row of `padded` goes on for `gap` pixels at both ends."""
    count, height, width = means.shape
    half = np.float32(0.5)
    for plane in range(count):
        for row in range(height):
            above = padded[plane, max(row - gap, 0)]
            own = padded[plane, row]
            below = padded[plane, min(row + gap, height - 1)]
            for left in range(width):
                # Unsigned indices need no check for wrapping, so the loop is vectorised.
                middle = np.uint64(left + gap)
                right = np.uint64(left + 2 * gap)
                vertical = above[middle] + below[middle]
                horizontal = own[left] + own[right]
                stretch = vertical - horizontal
                twist = half * ((above[left] - below[left]) - (above[right] - below[right]))
                means[plane, row, left] = own[middle] - half * (vertical + horizontal) + own[middle]
                differences[plane, row, left] = half * np.sqrt(stretch * stretch + twist * twist)


def depth_in(inside: Mask, reach: int) -> Array:
    """Each pixel's distance from the nearest one outside, up to `reach`."""
    squares = inside * np.int16(reach**2)
    for axis in range(inside.ndim):
        nearest = squares.copy()
        for gap in range(1, min(reach, inside.shape[axis])):
            farther = squares + np.int16(gap**2)
            early = along(axis, 0, -gap)
            late = along(axis, gap, None)
            np.minimum(nearest[early], farther[late], out=nearest[early])
            np.minimum(nearest[late], farther[early], out=nearest[late])
        squares = nearest
    return np.sqrt(squares, dtype=np.float32)


def filled(values: Array, valid: Mask) -> Array:
    """Each invalid pixel takes the nearest valid one's value, as if the image ended there."""
    nearest = ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True)
    result: Array = values[tuple(nearest)]
    return result
