"""Where one input is worked on: its tiles, who runs them, and where their results wait."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from msseg.api.jobs import Job
from msseg.api.request import Request
from msseg.api.tile_size import TileCost, choose_tile, require_streaming
from msseg.engine.budget import Budget
from msseg.engine.executors import Executor, Threads
from msseg.engine.pipeline import Site
from msseg.engine.store import Store
from msseg.files.safety.staging import Stage, writing
from msseg.files.source import Source
from msseg.files.stacks import frames_of
from msseg.files.write.outputs import Target
from msseg.grid.boxes import Blocks
from msseg.scene import Scene
from msseg.workers import Streams, Workers


@dataclass(frozen=True)
class Run:
    """An input that has been opened, and the drafts of its outputs."""

    job: Job
    request: Request
    source: Source
    targets: list[Target]
    stage: Stage
    in_tiles: bool
    budget: Budget
    workers: Workers


@dataclass(frozen=True)
class Workplace:
    read: Callable[..., Scene]  # any box of all frames
    sites: list[Site]  # one for each frame
    executor: Executor
    in_tiles: bool

    @property
    def samplers(self) -> Streams | None:
        """Who helps to sample an image that is not in memory."""
        return self.executor if self.in_tiles else None

    @property
    def facts(self) -> dict[str, Any]:
        return {"tiles": len(self.sites[0].store.blocks)} if self.in_tiles else {}


@contextlib.contextmanager
def workplace(run: Run, cost: TileCost) -> Iterator[Workplace]:
    source = run.source
    layout = source.layout
    with contextlib.ExitStack() as stack:
        blocks = Blocks(layout.size, layout.size)
        executor: Executor = Threads(run.workers)
        scratch = None
        if run.in_tiles or layout.frames:
            require_streaming(source, run.targets, run.budget)
            name = run.targets[0].name if run.targets else "-"
            scratch = run.stage.scratch(name)
            stack.enter_context(writing(name))  # The results wait on that output's disk.
        if run.in_tiles:
            tile, executor = choose_tile(source, cost, run.request.tile, run.budget, run.workers)
            blocks = Blocks(layout.size, tile)
        if run.request.scheduler:
            from msseg.engine.cluster import connected

            executor = stack.enter_context(connected(run.request.scheduler, run.workers.report))

        # An image in memory has its valid pixels found once, instead of for each window.
        read = source.scene if scratch else source.scene().part
        sites = [Site(read, Store(blocks, scratch))]
        if layout.frames:
            sites = [
                Site(frame.scene, Store(blocks, scratch, name=f"frame{number}"))
                for number, frame in enumerate(frames_of(source))
            ]
        yield Workplace(read, sites, executor, run.in_tiles)
