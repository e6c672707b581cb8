"""Filters of arrays in any number of dimensions, made of shifted copies.

They are several times faster than scipy's, and a pixel's result does not depend on where it lies.
Each pass combines a pixel with the two that lie a `gap` away, so growing gaps reach far cheaply.
"""

import numpy as np
from scipy import ndimage

from msseg.arrays import ALL, Array, Mask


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


def blurred(values: Array, *gaps: int) -> Array:
    """Nearly a Gaussian blur, to whose variance each gap adds half its square."""
    for gap in gaps:
        for axis in range(values.ndim):
            total = np.add(*beside(values, axis, gap))
            total += values
            total += values
            total *= 0.25
            values = total
    return values


def highest(values: Array, *gaps: int) -> Array:
    """The maximum in a box that reaches as far as the sum of the gaps."""
    return _extreme(np.maximum, values, gaps)


def lowest(values: Array, *gaps: int) -> Array:
    return _extreme(np.minimum, values, gaps)


def _extreme(choose: np.ufunc, values: Array, gaps: tuple[int, ...]) -> Array:
    for gap in gaps:
        for axis in range(values.ndim):
            outer = choose(*beside(values, axis, gap))
            values = choose(outer, values, out=outer)
    return values


def slope(values: Array, axis: int) -> Array:
    before, after = beside(values, axis)
    change: Array = after - before
    change *= 0.5
    return change


def curvatures(values: Array, gap: int = 1) -> tuple[Array, Array]:
    """The mean of the two principal curvatures within each plane, and half their difference.

    Both are times the square of the gap. The mean is positive on a bright spot.
    """
    rows = values.ndim - 2
    above, below = beside(values, rows, gap)
    vertical = above + below
    horizontal = np.add(*beside(values, rows + 1, gap))
    twist = np.subtract(*beside(above - below, rows + 1, gap))
    mean = 2 * values - 0.5 * (vertical + horizontal)
    return mean, 0.5 * np.sqrt((vertical - horizontal) ** 2 + 0.25 * twist**2)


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
