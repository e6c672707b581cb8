"""The image reduced to a fixed size, so that a level means the same at any resolution."""

from typing import Self

import numpy as np

from msseg.arrays import Array
from msseg.features.levels import widening
from msseg.jit.compiling import kernel
from msseg.records import Record
from msseg.regions.graph import Columns
from msseg.regions.partition import FARTHEST, Partition
from msseg.tiling.workers import FETCHED_ROWS, spans, strips

MAX_CELLS = 160_000  # about the size of the photographs that the weights are fitted on
MID_RANGE = 50  # Bands run from 0 to 100.
COMPONENT_VARIANCE = 6  # the factor on a component's variance, shared among the bands
CHANNEL_LIMIT = 200  # beyond any real colour


class Thumbnail(Record):
    """Its pixels are called cells."""

    sums: Array  # (1 + bands, rows, columns): each cell's valid pixels, then their sum in each band
    cell_rows: Array  # for each row of the image, its row of cells
    cell_columns: Array

    @classmethod
    def empty(cls, rows: int, columns: int, bands: int) -> Self:
        """For an image of this size."""
        shrink = max((rows * columns / MAX_CELLS) ** 0.5, 1)
        height = max(round(rows / shrink), 1)
        width = max(round(columns / shrink), 1)
        return cls(
            sums=np.zeros((1 + bands, height, width), np.float32),
            cell_rows=_cell_of_each(rows, cells=height),
            cell_columns=_cell_of_each(columns, cells=width),
        )

    @property
    def valid(self) -> Array:
        valid: Array = self.sums[0] > 0
        return valid

    def colour(self, *, is_luv: bool) -> Array:
        """Lightness and two chroma channels. Other bands give their mean and two components."""
        bands = self.sums[1:] / np.maximum(self.sums[0], 1)
        colour = np.zeros((3, *bands.shape[1:]), np.float32)
        if is_luv or len(bands) == 1:
            colour[: len(bands)] = bands
        else:
            # Back to the contrast of one band.
            bands = MID_RANGE + (bands - MID_RANGE) * widening(len(bands))
            colour[0] = bands.mean(axis=0)
            colour[1:] = _two_principal_components(bands - colour[0], self.valid)
        return colour.clip(-CHANNEL_LIMIT, CHANNEL_LIMIT, out=colour)


def scan_image(leaves: Partition) -> tuple[Thumbnail, Columns]:
    """One pass over a picture gives its thumbnail, and each region's `area` and `colour`."""
    height, width = leaves.labels.size
    bands = len(leaves.space.low)
    thumbnail = Thumbnail.empty(rows=height, columns=width, bands=bands)
    areas = np.zeros(leaves.labels.count + 1)
    colours = np.zeros((len(areas), bands))
    for rows in spans(height, FETCHED_ROWS):
        labels = np.require(leaves.labels.rows(rows), requirements=["C", "W"])
        pixels = leaves.image.pixels(rows)
        for strip in strips(pixels.shape):
            _add_strip(
                labels=labels[strip],
                values=leaves.space.to_percent(pixels[strip]).clip(-FARTHEST, FARTHEST),
                cell_rows=thumbnail.cell_rows[rows][strip],
                cell_columns=thumbnail.cell_columns,
                cell_sums=thumbnail.sums,
                areas=areas,
                colours=colours,
            )
    return thumbnail, {"area": areas, "colour": colours}


@kernel
def _add_strip(
    labels: Array,
    values: Array,
    cell_rows: Array,
    cell_columns: Array,
    cell_sums: Array,
    areas: Array,
    colours: Array,
) -> None:
    bands, height, width = values.shape
    for row in range(height):
        for column in range(width):
            # Unsigned, so that numba need not test for negative indices.
            label = np.uint32(labels[row, column])
            if not label:
                continue
            y = np.uint32(cell_rows[row])
            x = np.uint32(cell_columns[column])
            cell_sums[0, y, x] += 1
            areas[label] += 1
            for band in range(bands):
                cell_sums[1 + band, y, x] += values[band, row, column]
                colours[label, band] += values[band, row, column]


def _cell_of_each(pixels: int, cells: int) -> Array:
    centres = np.arange(pixels) + 0.5
    return (centres * (cells / pixels)).astype(np.int32)


def _two_principal_components(bands: Array, valid: Array) -> Array:
    """`bands` is centred in place."""
    bands -= bands[:, valid].mean(axis=1)[:, None, None]
    _, rising_axes = np.linalg.eigh(np.cov(bands[:, valid], bias=True))
    axes = rising_axes.T[::-1][:2]
    return np.tensordot(axes * (COMPONENT_VARIANCE / len(bands)) ** 0.5, bands, 1)
