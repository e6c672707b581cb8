"""The work on one tile. Each task reads its own window, and leaves its pixels on disk."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array
from msseg.engine import pipeline
from msseg.engine.store import Area, Tiling, within
from msseg.regions.graph import RegionGraph, graph_of
from msseg.regions.labelling import label_links
from msseg.regions.links import VALID, unlink_outside
from msseg.regions.specks import SPECK_SIZE
from msseg.scene import Scene
from msseg.solvers.modes import PixelModes
from msseg.workers import Workers

USUAL_DRIFT = 10  # in units of hs; a tile whose windows go farther is redone with more margin


@dataclass(frozen=True)
class Pieces:
    """What stitching needs of a tile's labels, which count from 1."""

    first_pixels: Array  # each label's, as an index into the scene
    graph: RegionGraph
    above: Array  # this tile's labels for the last row of the tile above; empty if there is none
    before: Array  # and for the last column of the tile to its left
    last_row: Array
    last_column: Array


@dataclass(frozen=True)
class Report:
    pixels: int = 0  # valid ones
    steps: float = 0
    pieces: Pieces | None = None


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
        # Whether two neighbours are in one piece depends only on the modes near them.
        around = self.tiling.grown(area, SPECK_SIZE + 1)
        if not (found := self._seek(area, around, workers)):
            return Report()
        pixels, modes = found[0].valid_count, found[1]
        del found
        # A tile labels one row and column of its neighbours too, which ties their pieces to its.
        overlap = [int(span.start > 0) for span in area]
        rows, columns = (slice(max(span.start - 1, 0), span.stop) for span in area)
        inside = within((rows, columns), around)
        links = pipeline.find_pieces(self.plan, modes, workers)[1][inside].copy()
        unlink_outside(links)
        if all(overlap):  # The corner pixel touches none of this tile's.
            links[0, 0] = 0
            links[0, 1] &= VALID
            links[1, 0] &= VALID
        regions = label_links(links, workers)
        graph = graph_of(
            regions,
            modes.colours,
            self.plan.hr,
            workers,
            with_hard_borders=self.plan.absorbs_on_graph,
            corner=[span.start for span in inside],
            overlap=overlap,
        )
        steps = pixels * modes.iterations
        del modes

        labels = regions.labels
        own = labels[overlap[0] :, overlap[1] :]
        self.tiling.save(area, own.astype(np.min_scalar_type(regions.count)))
        firsts = np.maximum.accumulate(labels.ravel()).searchsorted(
            np.arange(1, regions.count + 1, dtype=np.int32)
        )
        first_rows, first_columns = np.divmod(firsts, labels.shape[1])
        pieces = Pieces(
            first_pixels=(first_rows + rows.start) * self.tiling.size[1]
            + (first_columns + columns.start),
            graph=graph,
            above=labels[: overlap[0], overlap[1] :].flatten(),
            before=labels[overlap[0] :, : overlap[1]].flatten(),
            last_row=own[-1].copy(),
            last_column=own[:, -1].copy(),
        )
        return Report(pixels, steps, pieces)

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
