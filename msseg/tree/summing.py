"""The second pass: add up the miniature's cues over each region and along each boundary."""

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import kernel, shared
from msseg.regions.label_map import LabelMap
from msseg.tree import cost
from msseg.tree.cost import (
    ALIGNMENT,
    AREA,
    COLUMN,
    CUES,
    FRAME,
    LENGTH,
    RADIUS_SQUARED,
    ROW,
    SIGNED,
    VALUES,
    Sums,
)
from msseg.tree.cues import CHROMA_SLOPE, LIGHT_SLOPE, Cues, smooth_histograms
from msseg.tree.survey import Survey


def sum_cues(regions: LabelMap, pairs: Array, survey: Survey, cues: Cues) -> Sums:
    """For few regions: memory grows with the square of their number."""
    edge_numbers = np.zeros((regions.count + 1,) * 2, np.int32)
    edge_numbers[pairs[:, 0], pairs[:, 1]] = np.arange(len(pairs))
    totals = np.zeros((regions.count + 1, cost.BIN_STARTS[-1]))
    edges = np.zeros((len(pairs), cost.EDGE_SUMS))
    cells = survey.cell_rows, survey.cell_columns
    for rows, labels in regions.strips():
        _add_rows(labels, rows.start, *cells, cues, edge_numbers, totals, edges)

    area = totals[:, AREA].sum()
    totals[:, FRAME] *= area**0.5
    sums = (totals / area).astype(np.float32)
    smooth_histograms(sums[:, cost.BINS :])
    edges = (edges / area**0.5).astype(np.float32)
    rims = np.zeros((len(sums), cost.RIM_SUMS), np.float32)
    np.add.at(rims, pairs, edges[:, None, : cost.RIM_SUMS])
    return Sums(sums, rims, edges)


@shared
def _add_crack(
    cues: Cues, y: int, x: int, other_y: int, other_x: int, is_flat: int, sign: int, edge: Array
) -> None:
    """One pixel's length of boundary, between the cell (y, x) and the one above or to its left."""
    edge[LENGTH] += 1
    for i in range(cues.edges.shape[0]):
        edge[CUES + i] += 0.5 * (cues.edges[i, y, x] + cues.edges[i, other_y, other_x])
    _, height, width = cues.sides.shape
    down, across = is_flat, 1 - is_flat
    near_y, near_x = min(y + down, height - 1), min(x + across, width - 1)
    far_y, far_x = max(other_y - down, 0), max(other_x - across, 0)
    squares = 0.0
    for i in range(3):
        step = (cues.sides[i, near_y, near_x] - cues.sides[i, far_y, far_x]) / max(
            near_y - far_y + near_x - far_x, 1
        )
        edge[SIGNED + i] += sign * step
        squares += step * step
    # Where the boundary follows an edge, the step across it is the whole slope there.
    light = cues.edges[LIGHT_SLOPE, y, x] + cues.edges[LIGHT_SLOPE, other_y, other_x]
    chroma = cues.edges[CHROMA_SLOPE, y, x] + cues.edges[CHROMA_SLOPE, other_y, other_x]
    edge[ALIGNMENT] += min(np.sqrt(squares / ((light * light + chroma * chroma) / 4 + 0.01)), 1)
    edge[SIGNED + 3 + is_flat] += sign


@kernel
def _add_rows(
    labels: Array,
    top: int,
    cell_rows: Array,
    cell_columns: Array,
    cues: Cues,
    edge_numbers: Array,
    totals: Array,
    edges: Array,
) -> None:
    height, width = cell_rows.size, cell_columns.size
    for row in range(top, top + len(labels) - 1):
        here, above, y, run = labels[row - top + 1], labels[row - top], cell_rows[row], 0
        for column in range(width):
            label, x = here[column], cell_columns[column]
            if not label:
                continue
            for is_flat in range(2):
                other = above[column] if is_flat else here[max(column - 1, 0)]
                if other and other != label:
                    edge = edges[edge_numbers[min(label, other), max(label, other)]]
                    other_y, other_x = cell_rows[row - is_flat], cell_columns[column - 1 + is_flat]
                    _add_crack(
                        cues, y, x, other_y, other_x, is_flat, 1 if label > other else -1, edge
                    )
            total = totals[label]
            if row in (0, height - 1) or column in (0, width - 1):
                total[FRAME] += 1
            # Pixels of one region in one cell are added together.
            run += 1
            if column + 1 < width and here[column + 1] == label and cell_columns[column + 1] == x:
                continue
            down, across = (
                (y + 0.5) / cues.bins.shape[1] - 0.5,
                (x + 0.5) / cues.bins.shape[2] - 0.5,
            )
            total[AREA] += run
            total[ROW] += run * down
            total[COLUMN] += run * across
            total[RADIUS_SQUARED] += run * (down * down + across * across)
            for i in range(cues.values.shape[0]):
                total[VALUES + i] += run * cues.values[i, y, x]
            for i in range(cues.bins.shape[0]):
                total[cost.BINS + cues.bins[i, y, x]] += run
            run = 0
