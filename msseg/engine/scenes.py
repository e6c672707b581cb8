"""Filter or segment a whole scene, tile by tile."""

from collections.abc import Callable

import numpy as np

from msseg.arrays import Array
from msseg.engine.blocks import Report, TileJob
from msseg.engine.executors import Crew
from msseg.engine.seams import stitch
from msseg.engine.store import Area
from msseg.regions.label_map import LabelMap


def filter_scene(job: TileJob, crew: Crew) -> tuple[Callable[[slice], Array], float]:
    """A function that gives filtered rows, and the mean steps a pixel."""
    reports = crew.map(job.filter, job.tiling.areas())
    saved = np.array([report.pixels > 0 for report in reports])

    def original(area: Area) -> Array:
        return job.scene_of(*area).pixels.copy()

    def pixels_of(rows: slice) -> Array:
        return job.tiling.rows(rows, original, lambda _, pixels: pixels, saved)

    return pixels_of, _mean_steps(reports)


def segment_scene(job: TileJob, crew: Crew) -> tuple[LabelMap, float]:
    reports = crew.map(job.segment, job.tiling.areas())
    steps, tiles = _mean_steps(reports), [report.pieces for report in reports]
    del reports
    return stitch(job.tiling, tiles, job.plan.settings), steps


def _mean_steps(reports: list[Report]) -> float:
    return sum(report.steps for report in reports) / max(
        sum(report.pixels for report in reports), 1
    )
