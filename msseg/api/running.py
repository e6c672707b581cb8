"""One input's way from its file to its outputs."""

import contextlib
import dataclasses
import logging
import math
import time
from pathlib import Path
from typing import Any

from msseg.api.jobs import Job, Output
from msseg.api.opening import opened
from msseg.api.report import Report
from msseg.api.request import Request
from msseg.api.tile_size import choose_tile, require_room_for_regions, require_streaming
from msseg.engine.blocks import Work
from msseg.engine.budget import Budget
from msseg.engine.executors import Executor, Threads
from msseg.engine.pipeline import filter_scene, segment_scene
from msseg.engine.plan import Plan, make_plan
from msseg.engine.store import Store
from msseg.files.formats import JPEG, TIFF
from msseg.files.safety.staging import Stage, writing
from msseg.files.source import Source
from msseg.files.write.outputs import (
    Segmentation,
    Target,
    output_format,
    write_filtered,
    write_segmented,
)
from msseg.grid.boxes import Blocks
from msseg.workers import Workers

SMALL_PIXELS = 1_000_000


def run_job(
    job: Job, request: Request, budget: Budget, workers: Workers, is_one_of_many: bool = False
) -> Report:
    start = time.perf_counter()
    facts: dict[str, Any] = {"skipped": True}
    if job.outputs:
        threads = 1 if is_one_of_many else workers.count
        with (
            Stage(request.overwrite) as stage,
            opened(job, request, budget, threads, stage=stage) as (source, in_tiles),
        ):
            if is_one_of_many and math.prod(source.size) < SMALL_PIXELS:
                workers = Workers(report=workers.report)  # The other cores have their own files.
            targets = [_target(output, source, stage) for output in job.outputs]
            scratch = stage.scratch(targets[0].name) if in_tiles else None
            facts = _produce(request, source, targets, scratch, budget, workers)
        _note_lost_georeferencing(source, targets)
    names = [output.name for output in job.outputs]
    seconds = round(time.perf_counter() - start, 4)
    return Report(input=job.input, outputs=names, **facts, seconds=seconds)


def _target(output: Output, source: Source, stage: Stage) -> Target:
    form = output_format(output.kind, output.format, source)
    return Target(output.kind, output.name, form, stage.draft(output.name), output.cut)


def _produce(
    request: Request,
    source: Source,
    targets: list[Target],
    scratch: Path | None,
    budget: Budget,
    workers: Workers,
) -> dict[str, Any]:
    """Write the drafts, and return the report's facts. With a scratch folder, work in tiles."""
    in_tiles = scratch is not None
    with contextlib.ExitStack() as stack:
        store = Store.of_one_block(source.size)
        executor: Executor = Threads(workers)
        if in_tiles:
            require_streaming(source, targets, budget)
            tile, executor = choose_tile(source, request, budget, workers)
            store = Store(Blocks(source.size, tile), scratch)
            stack.enter_context(writing(targets[0].name))  # The tiles wait on that output's disk.
        if request.scheduler:
            from msseg.engine.cluster import connected

            executor = stack.enter_context(connected(request.scheduler, workers.report))

        # An image in memory has its valid pixels found once, instead of for each window.
        read = source.scene if in_tiles else source.scene().part
        settings = request.settings
        plan = make_plan(source.size, read, settings, executor if in_tiles else None)
        facts = _settings_used(plan)

        work = Work(read, plan, store)
        if "filtered" in request.templates:
            filtered = filter_scene(work, executor)
            write_filtered(targets[0], source, plan.space, filtered.pixels, executor)
            del facts["min_size"], facts["grouping"]
            facts["iterations"] = round(filtered.iterations, 3)
        else:
            segmented = segment_scene(work, executor)
            require_room_for_regions(segmented.regions.count, source, targets, budget)
            leaves = Segmentation(source, plan.space, segmented.regions, executor)
            counts = write_segmented(targets, leaves, workers)
            facts["iterations"] = round(segmented.iterations, 3)
            facts["regions"] = counts if len(counts) > 1 else counts[0]
    return facts | ({"tiles": len(store.blocks)} if in_tiles else {})


def _settings_used(plan: Plan) -> dict[str, Any]:
    facts = dataclasses.asdict(plan.settings) | {
        "hs": plan.hs,
        "hr": plan.hr,
        "search": plan.search,
    }
    del facts["nodata"], facts["threads"]
    return facts | {"space": plan.space.name, "range": plan.space.levels.tolist()}


def _note_lost_georeferencing(source: Source, targets: list[Target]) -> None:
    for target in targets if source.metadata.geotags else ():
        if target.kind in ("filtered", "labels") and target.format not in (TIFF, JPEG):
            logging.getLogger("msseg").info(
                "%s holds no georeferencing; .tif does", target.format.name
            )
