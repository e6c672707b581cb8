"""Each region's size, place, shape and band values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import kernel
from msseg.regions.label_map import LabelMap
from msseg.workers import spans, strips

AREA, ROW_SUM, COLUMN_SUM, PERIMETER, TOP, LEFT, BOTTOM, RIGHT = range(8)


@dataclass(frozen=True)
class Statistics:
    """A row per label, 0 included."""

    shape: Array  # int64, with the columns named above
    # Sums are taken from a value of the region's own, so that its variance loses no digits.
    moments: Array  # float64 (regions, bands, 3): that value; sum and sum of squares around it

    @property
    def area(self) -> Array:
        return self.shape[:, AREA]

    @property
    def boxes(self) -> Array:
        """(labels, 2, axes): each region's least index along each axis, and one past its last."""
        return self.shape[:, TOP:].reshape(-1, 2, 2)

    @property
    def means(self) -> Array:
        origin, sums, _ = np.moveaxis(self.moments, -1, 0)
        means: Array = origin + sums / np.maximum(self.area, 1)[:, None]
        return means

    @property
    def deviations(self) -> Array:
        _, means, squares = np.moveaxis(self.moments, -1, 0) / np.maximum(self.area, 1)[:, None]
        deviations: Array = np.sqrt(np.maximum(squares - means * means, 0))
        return deviations

    def of(self, labels: Array | slice) -> "Statistics":
        return Statistics(self.shape[labels], self.moments[labels])

    def table(self, band_numbers: Sequence[int] | None, labels: Array) -> dict[str, Array]:
        """Named columns with a row per label. Boxes include their minimum, not their maximum."""
        labels = labels[self.area[labels] > 0]
        chosen = self.of(labels)
        shape, means, deviations = chosen.shape.T, chosen.means.T, chosen.deviations.T
        area = chosen.area
        columns = {
            "label": labels,
            "area": area,
            "centroid_row": shape[ROW_SUM] / area,
            "centroid_col": shape[COLUMN_SUM] / area,
            "min_row": shape[TOP],
            "min_col": shape[LEFT],
            "max_row": shape[BOTTOM],
            "max_col": shape[RIGHT],
            "perimeter": shape[PERIMETER],
        }
        numbers = band_numbers or range(1, len(means) + 1)
        for name, values in ("mean", means), ("std", deviations):
            columns |= {f"{name}_{n}": band for n, band in zip(numbers, values, strict=True)}
        return {name: np.ascontiguousarray(values) for name, values in columns.items()}

    def table_pieces(self, band_numbers: Sequence[int] | None) -> Iterator[dict[str, Array]]:
        for piece in spans(len(self.shape), 2**15):
            yield self.table(band_numbers, np.arange(piece.start, piece.stop))


def measure(
    regions: LabelMap, pixels_of: Callable[[slice], Array], dead_bands: Sequence[int] = ()
) -> Statistics:
    """`pixels_of` gives rows of the image. The values of dead bands are NaN."""
    shape = np.zeros((regions.count + 1, 8), np.int64)
    moments = np.zeros((regions.count + 1, pixels_of(slice(0, 1)).shape[2], 3))
    for rows, labels in regions.strips():
        pixels = pixels_of(rows)
        for strip in strips(pixels.shape):
            with np.errstate(invalid="ignore"):  # signalling NaNs under the mask
                values = pixels[strip].astype(np.float64, order="C")
            _add_rows(labels[strip.start :], rows.start + strip.start, values, shape, moments)
    moments[:, list(dead_bands)] = np.nan
    return Statistics(shape, moments)


@kernel
def _add_rows(labels: Array, top: int, values: Array, shape: Array, moments: Array) -> None:
    """Add the rows that `values` holds, one run of equal labels at a time.

    `values` starts at the image's row `top`, and `labels` one row above.
    """
    width = labels.shape[1]
    for row in range(top, top + values.shape[0]):
        stop = 0
        while stop < width:
            start, label, covered = stop, labels[row - top + 1, stop], 0
            while stop < width and labels[row - top + 1, stop] == label:
                covered += labels[row - top, stop] == label
                stop += 1
            if label == 0:
                continue
            length, is_new = stop - start, shape[label, AREA] == 0
            if is_new:
                shape[label, TOP], shape[label, LEFT] = row, start
            shape[label, AREA] += length
            shape[label, ROW_SUM] += length * row
            shape[label, COLUMN_SUM] += length * (start + stop - 1) // 2
            shape[label, PERIMETER] += 2 * (1 + length - covered)
            shape[label, LEFT] = min(shape[label, LEFT], start)
            shape[label, BOTTOM] = row + 1
            shape[label, RIGHT] = max(shape[label, RIGHT], stop)
            for band in range(values.shape[2]):
                if is_new:
                    moments[label, band, 0] = values[row - top, start, band]
                origin, total, squares = moments[label, band, 0], 0.0, 0.0
                for column in range(start, stop):
                    change = values[row - top, column, band] - origin
                    total += change
                    squares += change * change
                moments[label, band, 1] += total
                moments[label, band, 2] += squares
