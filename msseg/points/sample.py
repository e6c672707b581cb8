"""Weighted points: checking them, pooling them, and the coordinates that the solvers work in."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from msseg.arrays import Array
from msseg.errors import InputError, SettingError
from msseg.features.space import Space
from msseg.records import Record

MAX_DIMENSIONS = 4096  # the kernels keep a vector for each on the stack
MAX_COORDINATE = 1e150  # whose square is still finite
EXACT_BITS = 52  # integers up to this long are exact in a float64
QUANTILE_POINTS = 2048  # enough to find the middle and the widest axes
MAX_BANDWIDTHS = 1e100  # from the origin, so that sums of squared distances stay finite
KEY_BYTES = np.dtype(np.uint64).itemsize


class Sample(Record):
    points: Array  # float64 (points, dimensions)
    weights: Array


def refuse_masked(values: object, name: str = "point") -> None:
    """Converting a masked array would bring out the values under its mask."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        row = np.atleast_1d(np.ma.getmaskarray(values)).nonzero()[0][0]
        raise InputError(f"{name} {row + 1} is masked: leave such rows out, or fill them")


def to_points(points: ArrayLike) -> Array:
    """A caller's points as finite float64 (points, dimensions)."""
    refuse_masked(points)
    array = np.asarray(points)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "buif":
        raise InputError(
            f"points are a (points, dimensions) array of numbers, not {array.dtype} {array.shape}"
        )
    if array.shape[1] > MAX_DIMENSIONS:
        raise InputError(f"{array.shape[1]:,} dimensions is over the limit of {MAX_DIMENSIONS:,}")
    array = array.astype(np.float64, copy=False)
    usable = (abs(array) < MAX_COORDINATE).all(axis=1)
    if not usable.all():
        raise InputError(f"point {usable.argmin() + 1} is NaN, infinite or beyond 1e150")
    return array


def to_sample(points: ArrayLike, weights: ArrayLike | None = None) -> Sample:
    """A caller's points and weights. Without weights, each point weighs 1."""
    points = to_points(points)
    refuse_masked(weights, "weight")
    weights = np.asarray(1.0 if weights is None else weights, np.float64)
    if weights.shape not in ((), (len(points),)):
        raise InputError(f"{len(points)} points need as many weights, not {weights.shape}")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("weights must be finite, not negative, and not all zero")
    return Sample(points, np.broadcast_to(weights, len(points)))


def distinct(rows: Array) -> tuple[Array, Array]:
    """The index of one row of each kind, in sorted order, and each row's kind.

    `np.unique(axis=0)` gives the same, ten times more slowly.
    """
    order = np.argsort(rows[:, 0])
    first = rows[order, 0]
    is_new = np.append(True, first[1:] != first[:-1])
    if not is_new.all():
        order = np.lexsort(rows.T[::-1])
        ordered = rows[order]
        is_new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    kinds = np.empty(len(rows), np.intp)
    kinds[order] = is_new.cumsum() - 1
    return order[is_new], kinds


def without_repeats(sample: Sample) -> tuple[Sample, Array]:
    """The same whatever the points' order, with each point's new index, or -1 if it weighs 0."""
    firsts, kinds = distinct(sample.points)
    weights = np.bincount(kinds, sample.weights)
    kept = weights > 0
    places = np.where(kept, kept.cumsum() - 1, -1)[kinds]
    return Sample(sample.points[firsts[kept]], weights[kept]), places


def binned(sample: Sample, size: float) -> Sample:
    """One point for each occupied cube of a grid, at its members' weighted mean."""
    cubes = np.round(sample.points / size)
    least = cubes.min(axis=0)
    lengths = cubes.max(axis=0) - least + 1
    if np.log2(lengths).sum() < EXACT_BITS:  # One number for each cube sorts faster than many.
        strides = np.cumprod([1, *lengths[:-1]])
        _, kinds = np.unique((cubes - least) @ strides, return_inverse=True)
    else:
        kinds = distinct(cubes)[1]
    weights = np.bincount(kinds, sample.weights)
    sums = [np.bincount(kinds, sample.weights * values) for values in sample.points.T]
    return Sample(np.column_stack(sums) / weights[:, None], weights)


def colour_sample(pixels: Array, space: Space) -> tuple[Sample, Array]:
    """The distinct colours of (pixels, bands), weighted by their counts, and each pixel's index."""
    width = pixels.shape[1] * pixels.itemsize
    if width <= KEY_BYTES:  # One number for each colour sorts faster than many.
        packed = np.zeros((len(pixels), KEY_BYTES), np.uint8)
        packed[:, :width] = np.ascontiguousarray(pixels).view(np.uint8)
        keys, kinds = np.unique(packed.view(np.uint64)[:, 0], return_inverse=True)
        colours = keys[:, None].view(np.uint8)[:, :width].copy().view(pixels.dtype)
    else:
        firsts, kinds = distinct(pixels)
        colours = pixels[firsts]
    features = space.to_features(colours).T.astype(np.float64)
    counts = np.bincount(kinds).astype(np.float64)
    return Sample(points=features, weights=counts), kinds


class Frame(Record):
    """Units of the bandwidth. The two widest axes come first, since cells divide only those."""

    origin: Array
    bandwidth: float
    axes: Array

    @classmethod
    def around(cls, points: Array, bandwidth: float) -> Self:
        some = points[:: 1 + len(points) // QUANTILE_POINTS]
        low, middle, high = np.quantile(some, [0.1, 0.5, 0.9], axis=0)
        axes = np.argsort(low - high, kind="stable")
        axes[:2] = axes[:2][::-1]  # the columns are finer than the strips
        return cls(origin=middle, bandwidth=bandwidth, axes=axes)

    def inward(self, points: Array) -> Array:
        if points.shape[1] != len(self.axes):
            raise InputError(
                f"the points must have {len(self.axes)} dimensions, not {points.shape[1]}"
            )
        offsets: Array = (points - self.origin)[:, self.axes]
        if abs(offsets).max() > MAX_BANDWIDTHS * self.bandwidth:
            raise SettingError(
                f"the bandwidth {self.bandwidth:g} is far too small for these points"
            )
        offsets /= self.bandwidth
        if len(self.axes) == 1:  # Cells need two axes.
            return np.column_stack([np.zeros(len(points)), offsets])
        return offsets

    def outward(self, scaled: Array) -> Array:
        unpadded = scaled[:, -len(self.axes) :]
        points: Array = unpadded[:, self.axes.argsort()] * self.bandwidth + self.origin
        return points
