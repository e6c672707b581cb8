"""Compile the kernels that a command needs last, by running them on a tiny image.

On a first run, the command starts this as a second process, since numba compiles on one core. The
code is in the cache by the time that the command needs it. Where a kernel depends on the image, we
guess that it is a colour photograph. For as long as the command lasts, this goes on with the
kernels that later commands are likely to need.
"""

import sys

import numpy as np

from msseg.api.arrays import find_modes, merge_tree
from msseg.api.measures import region_table
from msseg.arrays import LINE, padded_length
from msseg.features.space import SPARE_ROWS, Planes, Space, to_image
from msseg.files.tables.decimals import format_rows
from msseg.image.axes import Layout
from msseg.regions import outlines, simplifying
from msseg.regions.pieces import find_pieces, join_blocks
from msseg.settings import DEFAULT_HR, Settings
from msseg.solvers.following import PoolModes, follow_pools
from msseg.solvers.plan import Plan
from msseg.solvers.pools import Pools
from msseg.solvers.search import Bandwidths, PixelModes, empty_paths
from msseg.tiling.boxes import whole
from msseg.tiling.label_map import LabelMap
from msseg.tiling.resources import Budget
from msseg.tiling.stitching import Store
from msseg.tiling.workers import Workers

SIZE = 4, 4


def compile_grouping() -> None:
    colours = np.zeros((SIZE[0], 1, SIZE[1]), np.float32)
    modes = PixelModes(colours, *empty_paths(SIZE, are_wanted=False), iterations=0, visits=0)
    plan = Plan.of(Settings(), Space("raw", np.zeros(1), np.ones(1)), Layout(SIZE), DEFAULT_HR)
    store = Store.of_one_block(SIZE)
    pieces = find_pieces(plan, modes, whole(SIZE), whole(SIZE), store, Workers())
    join_blocks(store, [pieces], plan, Budget()).window()


def compile_tables() -> None:
    region_table(np.ones(SIZE, np.int32), np.zeros(SIZE))
    format_rows(np.zeros((1, 1)), [","])


def compile_following() -> None:
    bandwidths = Bandwidths(hs=8, hr=DEFAULT_HR, aspect=(1.0, 1.0), solving=Settings())
    padded = np.zeros((1, SIZE[0] + SPARE_ROWS, 3, padded_length(SIZE[1])), np.float32)
    planes = Planes(padded, SIZE)
    pools = Pools(  # one empty cell
        table=np.zeros((6, LINE), np.float32),
        firsts=np.zeros((1, 1, 2), np.int64),
        counts=(1, 1, 1),
        cell=(1, *SIZE),
        cells_per_pixel=(1.0, 1 / SIZE[0], 1 / SIZE[1]),
    )
    modes = PoolModes.zeros(pools, planes.bands, with_offsets=False)
    follow_pools(planes, whole(SIZE), pools, modes, bandwidths, Workers())


def compile_pixels() -> None:
    colours = np.zeros((SIZE[0], 3, SIZE[1]), np.float32)
    space = Space("luv", np.zeros(3), np.full(3, 255.0))
    to_image(colours, np.zeros((*SIZE, 3), np.uint8), space, Workers())


def compile_exact() -> None:
    find_modes(np.zeros((*SIZE, 3), np.uint8))


def compile_tree() -> None:
    merge_tree(np.zeros((*SIZE, 3), np.uint8), labels=np.indices(SIZE)[0] + 1).cut(0.5)


def compile_outlines() -> None:
    labels = np.indices(SIZE, np.int32)[0] + 1
    all_vertices = slice(0, SIZE[0] + 1), slice(0, SIZE[1] + 1)
    corners = outlines.find_corners(LabelMap.of(labels, SIZE[0]), all_vertices)
    simplifying.smoothed(outlines.join_corners(corners), SIZE, 1.0)


KERNEL_GROUPS = {
    "grouping": compile_grouping,
    "tables": compile_tables,
    "exact": compile_exact,
    "pixels": compile_pixels,
    "tree": compile_tree,
    "outlines": compile_outlines,
    "following": compile_following,
}

if __name__ == "__main__":
    for name in *sys.argv[1:], *KERNEL_GROUPS:
        KERNEL_GROUPS[name]()
