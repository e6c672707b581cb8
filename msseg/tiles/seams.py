"""Join the tiles' labels across their seams, and number them as the whole image would."""

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.regions.forest import numbers_after
from msseg.regions.label_map import LabelMap
from msseg.tiles.tasks import Rims
from msseg.tiles.tiling import Area, Tiling

MAX_REGIONS = 2**31 - 2


def stitch(tiling: Tiling, all_rims: list[Rims | None]) -> LabelMap:
    """`all_rims` has None for each empty tile."""
    counts = np.array([len(rims.first_pixels) if rims else 0 for rims in all_rims])
    before, total = counts.cumsum() - counts, int(counts.sum())
    if total > MAX_REGIONS:
        raise InputError(f"{total:,} regions is over the limit of {MAX_REGIONS:,}")
    # The pieces are ranked by first pixel, so that a set's lowest member has the region's.
    ranks = np.empty(total + 1, np.int32)
    order = np.concatenate([[-1], *(rims.first_pixels for rims in all_rims if rims)]).argsort()
    ranks[order] = np.arange(total + 1, dtype=np.int32)

    pairs = [np.empty((0, 2), np.int32)]
    for tile, rims in enumerate(all_rims):
        for other, near, far in (
            (tile - tiling.across, "top", "bottom"),
            (tile - 1, "left", "right"),
        ):
            if rims and (joined := getattr(rims, near) > 0).any():
                here, there = getattr(rims, near)[joined], getattr(all_rims[other], far)[joined]
                pairs.append(ranks[np.column_stack([before[tile] + here, before[other] + there])])
    numbers = numbers_after(np.concatenate(pairs), total)[ranks]

    def blank(area: Area) -> Array:
        return np.zeros([span.stop - span.start for span in area], np.int32)

    def renumber(tile: int, labels: Array) -> Array:
        table = numbers[before[tile] : before[tile] + counts[tile] + 1].copy()
        table[0] = 0
        return table.take(labels)

    return LabelMap(
        tiling.size, int(numbers.max()), lambda rows: tiling.rows(rows, blank, renumber, counts)
    )
