"""Where an image is worked on: its tiles, who runs them, and where their results wait."""

import functools
import math
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Self

from msseg.image.forms import Form
from msseg.image.scene import Scene
from msseg.image.source import Source, frames_of
from msseg.records import Record
from msseg.settings import Settings
from msseg.solvers.plan import Plan, make_plan
from msseg.stages.tile_size import TileCost, choose_tile
from msseg.tiling.boxes import Blocks, Size
from msseg.tiling.resources import Budget
from msseg.tiling.stitching import Store
from msseg.tiling.workers import Executor, Result, Threads, Workers

SMALL_FRAME = 2**20  # pixels. Several such frames fit in memory at once, and gain by it.


class Site(Record):
    """One frame: how it is read, and where its blocks' results wait."""

    number: int | None  # in a time series
    image: Source
    read: Callable[..., Scene]  # takes a slice for each axis
    store: Store


class Workplace(Record):
    """The first stage: an image, and the means to work on it."""

    image: Source
    workers: Workers  # this process's threads
    executor: Executor  # runs the tiles: those threads, or a cluster
    form: Form  # in which results are given back as arrays
    budget: Budget
    by_windows: bool = False  # whether the image is too large or too slow to be read whole
    tile: Size | None = None  # None makes each frame one block
    scratch: Path | None = None  # the folder for the blocks' results, if they are not held

    @classmethod
    def of(cls, image: Source, workers: Workers, budget: Budget | None = None) -> Self:
        return cls(
            image=image,
            workers=workers,
            executor=Threads(workers),
            form=Form(image.metadata.leading + "yxc"),
            budget=budget or Budget(),
            by_windows=image.layout.frames is not None,
        )

    def in_tiles(self, cost: TileCost, side: int | None = None) -> Self:
        """As large as memory allows, unless the user gave their `side`."""
        tile, executor = choose_tile(self.image, cost, side, self.budget, self.workers)
        return replace(self, tile=tile, executor=executor, by_windows=True)

    def with_workers(self, workers: Workers) -> Self:
        """For an image in memory."""
        return replace(self, workers=workers, executor=Threads(workers))

    @property
    def blocks(self) -> Blocks:
        size = self.image.layout.size
        return Blocks(size, self.tile or size)

    @functools.cached_property
    def read(self) -> Callable[..., Scene]:
        """Gives any box of all frames. An image in memory has its valid pixels found once."""
        return self.image.scene if self.by_windows else self.image.scene().part

    def plan(self, settings: Settings) -> Plan:
        is_small = math.prod(self.image.size) <= SMALL_FRAME  # Threads would cost it time.
        samplers = self.executor if self.tile else None if is_small else self.workers
        return make_plan(self.image.layout, self.read, settings, samplers)

    def sites(self) -> list[Site]:
        """One for each frame, with an empty store."""
        if self.image.layout.frames is None:
            return [Site(None, self.image, self.read, Store(self.blocks, self.scratch))]
        return [
            Site(number, frame, frame.scene, Store(self.blocks, self.scratch, f"frame{number}"))
            for number, frame in enumerate(frames_of(self.image))
        ]

    def for_each_frame(self, task: Callable[[Site, Executor], Result]) -> list[Result]:
        """Frames of one block are tasks of their own. Larger ones take turns."""
        sites = self.sites()
        executor = self.executor
        if len(sites) == 1 or len(self.blocks) > 1:
            return [task(site, executor.on_part(n, len(sites))) for n, site in enumerate(sites)]
        return self.map_alike(lambda site, workers: task(site, Threads(workers)), sites)

    def map_alike(self, task: Callable[[Any, Workers], Result], items: list[Any]) -> list[Result]:
        """Tasks that each take a frame's memory. Those of a small frame run side by side."""
        executor = self.executor
        if isinstance(executor, Threads) and math.prod(self.blocks.size) > SMALL_FRAME:
            executor = replace(executor, side_by_side=False)
        return executor.map(task, items)

    def __getstate__(self) -> dict[str, Any]:
        """Without `read`, which would bring a second copy of the pixels."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
