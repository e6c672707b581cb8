"""The work on one tile. Each task reads its own window, and leaves its pixels on disk."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from msseg import pipeline
from msseg.arrays import Array
from msseg.regions.labelling import label_links
from msseg.regions.links import LEFT, UP, unlink_outside
from msseg.scene import Scene
from msseg.solvers.modes import PixelModes
from msseg.tiles.tiling import Area, Tiling, within
from msseg.workers import Workers

USUAL_DRIFT = 10  # in units of hs; a tile whose windows go farther is redone with more margin


@dataclass(frozen=True)
class Rims:
    """What stitching needs of a tile's labels, which count from 1."""

    first_pixels: Array  # each label's, as an index into the scene
    top: Array  # 0 where a pixel is not joined to the one beyond the seam
    left: Array
    bottom: Array
    right: Array


@dataclass(frozen=True)
class Report:
    pixels: int = 0  # valid ones
    steps: float = 0
    rims: Rims | None = None


def search_margin(hs: float, reach: float) -> int:
    return math.ceil(hs * (reach + USUAL_DRIFT)) + 2


@dataclass(frozen=True)
class TileJob:
    scene_of: Callable[[slice, slice], Scene]
    plan: pipeline.Plan
    tiling: Tiling

    def filter(self, area: Area, workers: Workers) -> Report:
        if not (found := self._seek(area, area, workers)):
            return Report()
        core, modes = found
        self.tiling.save(area, pipeline.filtered(core, self.plan, modes, workers))
        return Report(core.valid_count, core.valid_count * modes.iterations)

    def segment(self, area: Area, workers: Workers) -> Report:
        # Whether two neighbours are joined depends only on the modes within `min_size` of them.
        around = self.tiling.grown(area, self.plan.settings.min_size + 1)
        if not (found := self._seek(area, around, workers)):
            return Report()
        pixels, modes = found[0].valid_count, found[1]
        del found
        links = pipeline.group_with_links(self.plan, modes, workers)[1][within(area, around)].copy()
        steps = pixels * modes.iterations
        del modes

        joined_up, joined_left = links[0] & UP > 0, links[:, 0] & LEFT > 0
        unlink_outside(links)
        regions = label_links(links, workers)
        labels = regions.labels
        self.tiling.save(area, labels.astype(np.min_scalar_type(regions.count)))
        firsts = np.maximum.accumulate(labels.ravel()).searchsorted(
            np.arange(1, regions.count + 1, dtype=np.int32)
        )
        rows, columns = np.divmod(firsts, labels.shape[1])
        firsts = (rows + area[0].start) * self.tiling.size[1] + columns + area[1].start
        top, left = labels[0] * joined_up, labels[:, 0] * joined_left
        return Report(
            pixels, steps, Rims(firsts, top, left, labels[-1].copy(), labels[:, -1].copy())
        )

    def _seek(self, core: Area, area: Area, workers: Workers) -> tuple[Scene, PixelModes] | None:
        """The scene in `core`, and the modes in `area`. None if `core` has no valid pixel."""
        hs, reach = self.plan.hs, self.plan.settings.reach
        margin = search_margin(hs, reach)
        while True:
            window = self.tiling.grown(area, margin)
            scene = self.scene_of(*window)
            if not (inner := scene.part(*within(core, window))).valid_count:
                return None
            modes = pipeline.seek(scene, self.plan, workers, area=within(area, window))
            if modes.extent <= margin or margin >= max(self.tiling.size):
                return inner, modes
            margin *= 2
