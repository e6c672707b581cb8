"""Move values between two grids that cover the same scene with different numbers of pixels."""

import math

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import kernel
from msseg.objects.filters import beside
from msseg.records import Record
from msseg.tiling.boxes import Box, Size, whole


class GridBox(Record):
    """A box of a grid. Positions count from the grid's corner, so all windows agree on values."""

    size: Size  # of the whole grid
    box: Box

    @classmethod
    def whole(cls, size: Size) -> "GridBox":
        return cls(size, whole(size))

    def on_grid(self, size: Size) -> "GridBox":
        """The pixels of another grid that cover this window."""
        spans = (
            slice(span.start * new // old, -(-span.stop * new // old))
            for span, old, new in zip(self.box, self.size, size, strict=True)
        )
        return GridBox(size, tuple(spans))


def resampled(values: Array, source: GridBox, target: GridBox) -> Array:
    """Linear interpolation, which averages where the target's pixels are larger."""
    # The last axis is the slow one to pick from, so it is done while the array is small.
    is_shrinking = target.size[-1] < source.size[-1]
    for axis in sorted(range(values.ndim), reverse=not is_shrinking):
        if source.size[axis] == target.size[axis]:
            values = _nearest_along(values, source, target, axis)
            continue
        centres = _centres(source, target, axis)
        radius = max(source.size[axis] / target.size[axis], 1)
        taps = np.floor(centres - radius) + 1 + np.arange(math.ceil(2 * radius))[:, None]
        weights = np.maximum(radius - abs(taps - centres), 0)
        weights /= sum(weights)
        shape = values.shape
        places = (taps - source.box[axis].start).clip(0, shape[axis] - 1).astype(np.uint32)
        lines = np.ascontiguousarray(values, np.float32)
        lines = lines.reshape(math.prod(shape[:axis]), shape[axis], -1)
        sums = np.zeros((len(lines), len(centres), lines.shape[2]), np.float32)
        _add_taps(lines, places, weights.astype(np.float32), sums)
        values = sums.reshape(*shape[:axis], -1, *shape[axis + 1 :])
    return values


@kernel
def _add_taps(lines: Array, places: Array, weights: Array, sums: Array) -> None:
    """Along the middle axis. `places` and `weights` have a row for each tap."""
    count, length, width = sums.shape
    for block in range(count):
        for tap in range(len(places)):
            if width == 1:  # A loop over one value would cost more than its work.
                for place in range(length):
                    sums[block, place, 0] += (
                        weights[tap, place] * lines[block, places[tap, place], 0]
                    )
                continue
            for place in range(length):
                weight = weights[tap, place]
                values = lines[block, places[tap, place]]
                totals = sums[block, place]
                for line in range(width):
                    totals[line] += weight * values[line]


def nearest(values: Array, source: GridBox, target: GridBox) -> Array:
    for axis in reversed(range(values.ndim)):
        values = _nearest_along(values, source, target, axis)
    return values


def resampled_labels(labels: Array, source: GridBox, target: GridBox) -> Array:
    """Like `nearest`, but where two labels meet, the pixels around vote, which leaves no stairs."""
    result = nearest(labels, source, target)
    if target.size[-1] <= source.size[-1]:
        return result
    is_contested = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        for other in beside(labels, axis):
            is_contested |= (other != labels) & (other > 0)
    is_contested &= labels > 0
    places = np.flatnonzero(nearest(is_contested, source, target))
    indices = np.unravel_index(places, result.shape)
    centres = np.array([_centres(source, target, a)[index] for a, index in enumerate(indices)])
    corners = np.floor(centres) + np.array([*np.ndindex((2,) * labels.ndim)])[..., None]
    weights = (1 - abs(corners - centres)).prod(axis=1)
    corners = corners.astype(int).swapaxes(0, 1)
    own = tuple(corner - span.start for corner, span in zip(corners, source.box, strict=True))
    voters = labels.take(np.ravel_multi_index(own, labels.shape, mode="clip"))
    votes = sum(weight * (voters == voter) for weight, voter in zip(weights, voters, strict=True))
    result.put(places, np.choose(np.argmax(votes * (voters > 0), axis=0), voters))
    return result


def _nearest_along(values: Array, source: GridBox, target: GridBox, axis: int) -> Array:
    if (source.size[axis], source.box[axis]) == (target.size[axis], target.box[axis]):
        return values
    places = np.floor(_centres(source, target, axis) + 0.5).astype(int)
    return np.asarray(values.take(places - source.box[axis].start, axis, mode="clip"))


def _centres(source: GridBox, target: GridBox, axis: int) -> Array:
    """Of the target's pixels, on the source's grid."""
    span = target.box[axis]
    step = source.size[axis] / target.size[axis]
    return (np.arange(span.start, span.stop) + 0.5) * step - 0.5
