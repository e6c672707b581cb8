"""Add up the thumbnail's cues over each region and along each border."""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.hierarchy.learnt.cues import Cues, smooth_histograms
from msseg.hierarchy.learnt.tables import (
    BORDER_CUE,
    BORDER_SUM,
    COLOUR_CHANNELS,
    HISTOGRAM_COUNT,
    REGION_CUE,
    REGION_SUM,
    RIM_SUMS,
)
from msseg.hierarchy.learnt.thumbnail import Thumbnail
from msseg.jit.compiling import kernel, shared
from msseg.tiling.label_map import LabelMap

SQUARED_SLOPE_FLOOR = 0.01  # keeps the alignment steady where the image is flat


class Sums(NamedTuple):
    """All that a merge's cost depends on."""

    regions: Array  # a row for each label; see `tables.RegionSum`
    rims: Array  # a row for each label: the first sums of all its borders together
    borders: Array  # a row for each pair of adjacent labels; see `tables.BorderSum`

    @classmethod
    def for_ward(cls, regions: Array) -> "Sums":
        """Each region has its area, then its sum in each band."""
        unused = np.empty((0, 0), np.float32)
        return cls(regions=regions.astype(np.float32), rims=unused, borders=unused)


def sum_cues(regions: LabelMap, pairs: Array, thumbnail: Thumbnail, cues: Cues) -> Sums:
    """For few regions: memory grows with the square of their number."""
    label_count = regions.count + 1
    border_between = np.zeros((label_count, label_count), np.int32)
    border_between[pairs[:, 0], pairs[:, 1]] = np.arange(len(pairs))
    region_sums = np.zeros((label_count, REGION_SUM.end))
    border_sums = np.zeros((len(pairs), BORDER_SUM.end))
    for rows, labels in regions.strips():
        _add_strip(
            labels=labels,
            top=rows.start,
            cell_rows=thumbnail.cell_rows,
            cell_columns=thumbnail.cell_columns,
            cues=cues,
            border_between=border_between,
            region_sums=region_sums,
            border_sums=border_sums,
        )

    # Areas become shares of the image, and lengths shares of the root of its area.
    area = region_sums[:, REGION_SUM.area].sum()
    region_sums[:, REGION_SUM.frame] *= area**0.5
    region_sums /= area
    shares = region_sums.astype(np.float32)
    smooth_histograms(shares[:, REGION_SUM.bins :])
    borders = (border_sums / area**0.5).astype(np.float32)
    rims = np.zeros((label_count, RIM_SUMS), np.float32)
    np.add.at(rims, pairs, borders[:, None, :RIM_SUMS])
    return Sums(regions=shares, rims=rims, borders=borders)


@kernel
def _add_strip(
    labels: Array,
    top: int,
    cell_rows: Array,
    cell_columns: Array,
    cues: Cues,
    border_between: Array,
    region_sums: Array,
    border_sums: Array,
) -> None:
    """`labels` starts one row above the image's row `top`."""
    height = cell_rows.size
    width = cell_columns.size
    for row in range(top, top + len(labels) - 1):
        above = labels[row - top]
        here = labels[row - top + 1]
        y = cell_rows[row]
        run = 0
        for column in range(width):
            label = here[column]
            if not label:
                continue
            x = cell_columns[column]
            for down in range(2):  # the step that leads here: from the left, then from above
                other = above[column] if down else here[max(column - 1, 0)]
                if other and other != label:
                    border = border_sums[border_between[min(label, other), max(label, other)]]
                    other_y = cell_rows[row - down]
                    other_x = cell_columns[column - 1 + down]
                    sign = 1 if label > other else -1
                    _add_border_edge(cues, y, x, other_y, other_x, down, sign, border)
            region = region_sums[label]
            if row == 0 or row == height - 1 or column == 0 or column == width - 1:
                region[REGION_SUM.frame] += 1
            # Pixels of one region in one cell are added together.
            run += 1
            if column + 1 == width or here[column + 1] != label or cell_columns[column + 1] != x:
                _add_pixels(cues, np.uint32(y), np.uint32(x), run, region)
                run = 0


@shared
def _add_pixels(cues: Cues, y: np.uint32, x: np.uint32, count: int, region: Array) -> None:
    """Pixels in the cell (y, x), which is unsigned so that numba need not test for negatives."""
    _, height, width = cues.bins.shape
    row = (y + 0.5) / height - 0.5
    column = (x + 0.5) / width - 0.5
    region[REGION_SUM.area] += count
    region[REGION_SUM.row] += count * row
    region[REGION_SUM.column] += count * column
    region[REGION_SUM.radius_squared] += count * (row * row + column * column)
    for cue in range(REGION_CUE.end):
        region[REGION_SUM.cues + cue] += count * cues.region[cue, y, x]
    for number in range(HISTOGRAM_COUNT):
        region[REGION_SUM.bins + np.uint16(cues.bins[number, y, x])] += count


@shared
def _add_border_edge(
    cues: Cues, y: int, x: int, other_y: int, other_x: int, down: int, sign: int, border: Array
) -> None:
    """One pixel's length of border, between the cell (y, x) and the one above or to its left.

    `down` is 1 if the other lies above. `sign` is 1 if it is in the border's first region.
    """
    here = cues.border[:, y, x]
    there = cues.border[:, other_y, other_x]
    border[BORDER_SUM.length] += 1
    border[BORDER_SUM.normal_down if down else BORDER_SUM.normal_across] += sign
    for cue in range(BORDER_CUE.end):
        border[BORDER_SUM.cues + cue] += 0.5 * (here[cue] + there[cue])

    # The colours are compared one cell further out on each side.
    _, height, width = cues.colour.shape
    across = 1 - down
    after_y = min(y + down, height - 1)
    after_x = min(x + across, width - 1)
    before_y = max(other_y - down, 0)
    before_x = max(other_x - across, 0)
    distance = max(after_y - before_y + after_x - before_x, 1)
    step_squared = 0.0
    for channel in range(COLOUR_CHANNELS):
        change = cues.colour[channel, after_y, after_x] - cues.colour[channel, before_y, before_x]
        step = change / distance
        border[BORDER_SUM.lightness_step + channel] += sign * step
        step_squared += step * step

    # Where the border follows an edge in the image, the step across it is the whole slope there.
    light = here[BORDER_CUE.medium_light_slope] + there[BORDER_CUE.medium_light_slope]
    chroma = here[BORDER_CUE.medium_chroma_slope] + there[BORDER_CUE.medium_chroma_slope]
    slope_squared = (light * light + chroma * chroma) / 4 + SQUARED_SLOPE_FLOOR
    border[BORDER_SUM.alignment] += min(np.sqrt(step_squared / slope_squared), 1)
