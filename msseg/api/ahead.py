"""Compile the kernels that do not depend on the image, by running them on a tiny one.

On a first run, the command starts this as a second process, since numba compiles on one core. The
code is in the cache by the time that the command needs it.
"""

import sys

import numpy as np

from msseg.api.tables import region_table
from msseg.decimals import format_rows
from msseg.engine.pipeline import regions_of
from msseg.engine.plan import Plan
from msseg.features.space import Space
from msseg.grid.layout import Layout
from msseg.settings import DEFAULT_HR, Settings
from msseg.solvers.modes import PixelModes, empty_paths
from msseg.workers import Workers

SIZE = 4, 4


def compile_grouping() -> None:
    colours = np.zeros((SIZE[0], 1, SIZE[1]), np.float32)
    modes = PixelModes(colours, *empty_paths(SIZE, are_wanted=False), iterations=0, visits=0)
    plan = Plan(Settings(), Space("raw", np.zeros(1), np.ones(1)), Layout(SIZE), DEFAULT_HR)
    regions_of(modes, plan, Workers()).window()


def compile_tables() -> None:
    region_table(np.ones(SIZE, np.int32), np.zeros(SIZE))
    format_rows(np.zeros((1, 1)), [","])


if __name__ == "__main__":
    if "grouping" in sys.argv:
        compile_grouping()
    compile_tables()
