"""Each region's size, place, shape and band values, as sums that add up from cell to cell."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel
from msseg.tiling.boxes import Blocks, Box, Size, grown, within
from msseg.tiling.label_map import LabelMap
from msseg.tiling.workers import Streams, strips

ORIGIN, SUM, SQUARES, LEAST, GREATEST = range(5)
MOMENTS = 5


class Statistics(NamedTuple):
    """Each array but `size` has an entry for each label, 0 included."""

    area: Array
    open_sides: Array  # (labels, axes): the pixels' sides on the outline that face along each axis
    index_sums: Array  # (labels, axes)
    boxes: Array  # (labels, 2, axes): the least index, and one past the greatest
    # (labels, axes, axes): the sums of the products of two indices' distances from the centroid
    scatter: Array
    # (labels, bands, MOMENTS). The sums are of differences from a value of the region's own, its
    # origin, so that its variance loses no digits.
    moments: Array
    size: Array  # of the scene

    @classmethod
    def empty(cls, labels: int, size: Size, bands: int) -> "Statistics":
        axes = len(size)
        return cls(
            area=np.zeros(labels, np.int64),
            open_sides=np.zeros((labels, axes), np.int64),
            index_sums=np.zeros((labels, axes), np.int64),
            boxes=np.zeros((labels, 2, axes), np.int32),
            scatter=np.zeros((labels, axes, axes)),
            moments=np.zeros((labels, bands, MOMENTS)),
            size=np.array(size),
        )

    @property
    def sums(self) -> Array:
        """Of each band's values."""
        sums: Array = self.moments[..., ORIGIN] * self.area[:, None] + self.moments[..., SUM]
        return sums

    @property
    def centroids(self) -> Array:
        centroids: Array = self.index_sums / np.maximum(self.area, 1)[:, None]
        return centroids

    @property
    def means(self) -> Array:
        areas = np.maximum(self.area, 1)[:, None]
        means: Array = self.moments[..., ORIGIN] + self.moments[..., SUM] / areas
        return means

    @property
    def deviations(self) -> Array:
        areas = np.maximum(self.area, 1)[:, None]
        variances = self.moments[..., SQUARES] / areas - (self.moments[..., SUM] / areas) ** 2
        deviations: Array = np.sqrt(np.maximum(variances, 0))
        return deviations

    def of(self, labels: Array | slice) -> "Statistics":
        return Statistics._make([*(array[labels] for array in self[:-1]), self.size])


def measure(
    regions: LabelMap,
    pixels_of: Callable[[Box], Array],
    workers: Streams,
    dead_bands: Sequence[int] = (),
) -> Statistics:
    """The workers sum the cells of a fixed grid, so no tiling changes a bit. Dead bands are NaN."""
    total = None
    cells = Blocks.cells(regions.size)
    for labels, part in workers.stream(lambda box: _measure_cell(regions, pixels_of, box), cells):
        if total is None:
            total = Statistics.empty(regions.count + 1, regions.size, part.moments.shape[1])
        _add_cell(part, labels, np.empty(len(regions.size)), total)
    assert total is not None  # A scene has at least one cell.
    total.moments[:, list(dead_bands)] = np.nan
    return total


def _measure_cell(
    regions: LabelMap, pixels_of: Callable[[Box], Array], box: Box
) -> tuple[Array, Statistics]:
    """The labels that the cell holds, and their sums."""
    # The perimeter needs the neighbours before the cell, which are 0 outside the scene.
    around = grown(box, regions.size, before=1, after=0)
    padding = [(1 - span.start, 0) for span in within(box, around)]
    labels = np.pad(regions.window(*around), padding)
    places = np.zeros(regions.count + 1, np.int32)  # Pages that stay untouched cost no memory.
    present = np.empty(min(labels.size, regions.count) + 1, np.int32)
    present = present[: _number_present(labels.reshape(-1), places, present)]

    pixels = pixels_of(box)
    sums = Statistics.empty(len(present), regions.size, pixels.shape[-1])
    corner = np.array([span.start for span in box])
    planes = [(pixels, labels, labels[:0])]
    if len(box) == 3:
        planes = list(zip(pixels, labels[1:], labels[:-1], strict=True))
    for number, (plane, here, behind) in enumerate(planes):
        for strip in strips(plane.shape):
            with np.errstate(invalid="ignore"):  # signalling NaNs under the mask
                values = plane[strip].astype(np.float64, order="C")
            first = corner + (number, strip.start, 0)[-len(box) :]
            _add_rows(
                labels=here[strip.start :],
                behind=behind[strip.start :],
                first=first,
                values=values,
                gaps=np.empty(len(box)),
                sums=sums,
            )
    return present.copy(), sums


@kernel
def _number_present(labels: Array, places: Array, present: Array) -> int:
    """Replace each label by its place in `present`, whose length is returned. 0 stays 0."""
    present[0] = 0
    count = 1
    for i in range(labels.size):
        label = np.uint32(labels[i])
        if label and not places[label]:
            places[label] = count
            present[count] = label
            count += 1
        labels[i] = places[label]
    return count


@kernel
def _add_rows(
    labels: Array, behind: Array, first: Array, values: Array, gaps: Array, sums: Statistics
) -> None:
    """Add the rows of `values`, whose first pixel has the index `first`, one run at a time.

    `labels` has one more row above and one more column before. So has `behind`, the plane before,
    which is empty in two dimensions. `gaps` is room for a number along each axis.
    """
    height, width, _ = values.shape
    for row in range(height):
        line, above = labels[row + 1], labels[row]
        stop = 0
        while stop < width:
            start = stop
            label = line[start + 1]
            open_above = open_behind = 0
            while stop < width and line[np.uint64(stop + 1)] == label:
                stop += 1
                open_above += above[np.uint64(stop)] != label
            if label == 0:
                continue
            if behind.size:
                for column in range(start, stop):
                    open_behind += behind[row + 1, column + 1] != label
            # Only the sides that face backwards are counted, as just as many face forwards.
            sums.open_sides[label, -1] += 2 * (line[start] != label)
            sums.open_sides[label, -2] += 2 * open_above
            sums.open_sides[label, 0] += 2 * open_behind
            _add_values(values[row], start, stop, sums.area[label] == 0, sums.moments[label])
            _add_run(first, row, start, stop, label, gaps, sums)


@inlined
def _add_values(values: Array, start: int, stop: int, is_first: bool, moments: Array) -> None:
    for band in range(values.shape[1]):
        if is_first:
            for moment in ORIGIN, LEAST, GREATEST:
                moments[band, moment] = values[start, band]
        origin = moments[band, ORIGIN]
        least = moments[band, LEAST]
        greatest = moments[band, GREATEST]
        total = squares = 0.0
        for column in range(np.uint64(start), np.uint64(stop)):
            value = values[column, band]
            least = value if value < least else least
            greatest = value if value > greatest else greatest
            total += value - origin
            squares += (value - origin) * (value - origin)
        moments[band, SUM] += total
        moments[band, SQUARES] += squares
        moments[band, LEAST] = least
        moments[band, GREATEST] = greatest


@inlined
def _add_run(
    first: Array, row: int, start: int, stop: int, label: int, gaps: Array, sums: Statistics
) -> None:
    length = stop - start
    area = sums.area[label]
    for axis in range(first.size):
        low = high = first[axis] + (row if axis == first.size - 2 else 0)
        if axis == first.size - 1:
            low += start
            high += stop - 1
        gaps[axis] = (low + high) / 2 - sums.index_sums[label, axis] / max(area, 1)
        sums.index_sums[label, axis] += length * (low + high) // 2
        _widen_box(sums, label, axis, low, high + 1)
    sums.scatter[label, -1, -1] += length * (length * length - 1.0) / 12
    _add_gap_scatter(sums.scatter[label], gaps, area, length)
    sums.area[label] += length


@inlined
def _add_gap_scatter(scatter: Array, gaps: Array, area: int, added: int) -> None:
    """Two parts scatter more together than apart, by the gaps between their centroids."""
    weight = np.float64(area) * added / (area + added)
    for first in range(gaps.size):
        for second in range(gaps.size):
            scatter[first, second] += weight * gaps[first] * gaps[second]


@inlined
def _widen_box(sums: Statistics, label: int, axis: int, start: int, stop: int) -> None:
    if sums.area[label] == 0 or start < sums.boxes[label, 0, axis]:
        sums.boxes[label, 0, axis] = start
    sums.boxes[label, 1, axis] = max(sums.boxes[label, 1, axis], stop)


@kernel
def _add_cell(part: Statistics, labels: Array, gaps: Array, total: Statistics) -> None:
    """Add a cell's sums, which have an entry for each of `labels`, to the scene's."""
    for place in range(labels.size):
        label, area = labels[place], part.area[place]
        if area == 0:
            continue
        for band in range(total.moments.shape[1]):
            own, added = total.moments[label, band], part.moments[place, band]
            if total.area[label] == 0:
                for moment in ORIGIN, LEAST, GREATEST:
                    own[moment] = added[moment]
            own[LEAST] = min(own[LEAST], added[LEAST])
            own[GREATEST] = max(own[GREATEST], added[GREATEST])
            shift = added[ORIGIN] - own[ORIGIN]
            own[SQUARES] += added[SQUARES] + shift * (2 * added[SUM] + area * shift)
            own[SUM] += added[SUM] + area * shift
        for axis in range(total.boxes.shape[2]):
            centroid = total.index_sums[label, axis] / max(total.area[label], 1)
            gaps[axis] = part.index_sums[place, axis] / area - centroid
            for other in range(gaps.size):
                total.scatter[label, axis, other] += part.scatter[place, axis, other]
            total.open_sides[label, axis] += part.open_sides[place, axis]
            total.index_sums[label, axis] += part.index_sums[place, axis]
            _widen_box(total, label, axis, part.boxes[place, 0, axis], part.boxes[place, 1, axis])
        _add_gap_scatter(total.scatter[label], gaps, total.area[label], area)
        total.area[label] += area
