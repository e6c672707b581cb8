"""One input's way from its file to its outputs, whole or in tiles."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msseg.api.opening import opened
from msseg.api.request import Job, Request
from msseg.api.tile_size import choose_tile, require_room_for_regions, require_streaming
from msseg.arrays import Array
from msseg.engine import pipeline
from msseg.engine.blocks import TileJob
from msseg.engine.budget import Budget
from msseg.engine.executors import Crew, LocalCrew, connected
from msseg.engine.scenes import filter_scene, segment_scene
from msseg.engine.store import Tiling
from msseg.files.formats import NPY, PNG
from msseg.files.safety.staging import Stage, writing
from msseg.files.source import Source
from msseg.files.write.outputs import Target, settle, write_filtered, write_segmented
from msseg.regions.label_map import LabelMap
from msseg.workers import Workers

SMALL_PIXELS = 1_000_000

Result = LabelMap | Callable[[slice], Array]  # regions, or the filtered rows


def run_job(
    job: Job, request: Request, budget: Budget, workers: Workers, is_one_of_many: bool
) -> dict[str, Any]:
    """Returns the facts for `--json`."""
    threads = 1 if is_one_of_many else workers.count
    with (
        opened(job, request, budget, threads) as (source, in_tiles),
        Stage(request.overwrite) as stage,
    ):
        if is_one_of_many and source.size[0] * source.size[1] < SMALL_PIXELS:
            workers = Workers(report=workers.report)  # the other cores have files of their own
        targets = [
            Target(o.kind, o.name, settle(o.kind, o.format, source), stage.draft(o.name), o.cut)
            for o in job.outputs
        ]
        if in_tiles:
            facts = _run_in_tiles(
                source, request, targets, stage.scratch(targets[0].name), budget, workers
            )
        else:
            facts = _run_whole(source, request, targets, workers)
    for target in targets if source.metadata.geotags else ():
        if target.kind in ("filtered", "labels") and target.format in (PNG, NPY):
            logging.getLogger("msseg").info(
                "%s holds no georeferencing; .tif does", target.format.name
            )
    return facts


def _run_whole(
    source: Source, request: Request, targets: list[Target], workers: Workers
) -> dict[str, Any]:
    scene = source.scene()
    plan = pipeline.make_plan(source.size, scene.part, request.settings)
    modes = pipeline.seek(scene, plan, workers)
    result: Result
    if "filtered" in request.templates:
        result = pipeline.filtered(scene, plan, modes, workers).__getitem__
    else:
        result = LabelMap.of(pipeline.group(plan, modes, workers))
    iterations = modes.iterations
    del modes  # the writers can use its memory
    return _write(plan, result, iterations, source, targets, LocalCrew(workers))


def _run_in_tiles(
    source: Source,
    request: Request,
    targets: list[Target],
    folder: Path,
    budget: Budget,
    workers: Workers,
) -> dict[str, Any]:
    require_streaming(source, targets, budget)
    tile, side_by_side = choose_tile(source, request, budget, workers.count)
    with writing(targets[0].name), contextlib.ExitStack() as stack:
        crew: Crew = LocalCrew(workers, side_by_side)
        if request.scheduler:
            crew = stack.enter_context(connected(request.scheduler, workers.report))
        plan = crew.call(lambda _: pipeline.make_plan(source.size, source.scene, request.settings))
        job = TileJob(source.scene, plan, Tiling(source.size, tile, folder))
        result, iterations = (filter_scene if "filtered" in request.templates else segment_scene)(
            job, crew
        )
        if isinstance(result, LabelMap):
            require_room_for_regions(result.count, source, targets, budget)
        facts = _write(plan, result, iterations, source, targets, crew)
    return facts | {"tiles": len(job.tiling.areas())}


def _write(
    plan: pipeline.Plan,
    result: Result,
    iterations: float,
    source: Source,
    targets: list[Target],
    crew: Crew,
) -> dict[str, Any]:
    levels = plan.space.levels.tolist()
    facts = dataclasses.asdict(plan.settings) | {"iterations": round(iterations, 3)}
    facts |= {"hs": plan.hs, "hr": plan.hr, "space": plan.space.name, "range": levels}
    del facts["nodata"], facts["threads"]
    if isinstance(result, LabelMap):
        counts = crew.call(functools.partial(write_segmented, targets, source, plan.space, result))
        return facts | {"regions": counts if len(counts) > 1 else counts[0]}
    crew.call(functools.partial(write_filtered, targets[0], source, plan.space, result))
    del facts["min_size"], facts["grouping"]
    return facts
