"""One input's way from its file to its outputs."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Iterable
from typing import Any

from msseg.api.answers import write_cuts
from msseg.api.jobs import Job, Output
from msseg.api.opening import opened
from msseg.api.report import Report
from msseg.api.request import Request
from msseg.api.tile_size import choose_tile, require_room_for_regions, require_streaming
from msseg.engine.blocks import Work
from msseg.engine.budget import Budget
from msseg.engine.executors import Executor, Threads
from msseg.engine.pipeline import filter_scene, for_each_frame, segment_scene
from msseg.engine.plan import Plan, make_plan
from msseg.engine.store import Store
from msseg.files.formats import JPEG, TIFF
from msseg.files.read.markers import read_markers
from msseg.files.safety.staging import Stage, writing
from msseg.files.source import Source
from msseg.files.stacks import frames_of
from msseg.files.write.outputs import (
    Segmentation,
    Target,
    output_format,
    write_filtered,
)
from msseg.grid.boxes import Blocks
from msseg.merging.superpixels import superpixel_settings
from msseg.tree.limits import require_picture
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
            facts = _produce(job, request, source, targets, stage, in_tiles, budget, workers)
        _note_lost_georeferencing(source, targets)
    names = [output.name for output in job.outputs]
    seconds = round(time.perf_counter() - start, 4)
    return Report(input=job.input, outputs=names, **facts, seconds=seconds)


def _target(output: Output, source: Source, stage: Stage) -> Target:
    form = output_format(output.kind, output.format, source)
    return Target(output.kind, output.name, form, stage.draft(output.name), output.cut)


def _produce(
    job: Job,
    request: Request,
    source: Source,
    targets: list[Target],
    stage: Stage,
    in_tiles: bool,
    budget: Budget,
    workers: Workers,
) -> dict[str, Any]:
    """Write the drafts, and return the report's facts."""
    layout = source.layout
    for cut in request.cuts:
        if cut.level is not None:
            require_picture(layout.size)
        if cut.superpixels:
            settings = superpixel_settings(request.settings, layout, cut.superpixels)
            request = dataclasses.replace(request, settings=settings)
    markers = read_markers(job.markers, source, in_tiles, workers) if job.markers else None
    with contextlib.ExitStack() as stack:
        blocks = Blocks(layout.size, layout.size)
        executor: Executor = Threads(workers)
        scratch = None
        if in_tiles or layout.frames:
            require_streaming(source, targets, budget)
            scratch = stage.scratch(targets[0].name)
            stack.enter_context(writing(targets[0].name))  # The results wait on that output's disk.
        if in_tiles:
            tile, executor = choose_tile(source, request, budget, workers)
            blocks = Blocks(layout.size, tile)
        if request.scheduler:
            from msseg.engine.cluster import connected

            executor = stack.enter_context(connected(request.scheduler, workers.report))

        # An image in memory has its valid pixels found once, instead of for each window.
        read = source.scene if scratch else source.scene().part
        plan = make_plan(layout, read, request.settings, executor if in_tiles else None)
        facts = _settings_used(plan, source)
        works = [Work(read, plan, Store(blocks, scratch))]
        if layout.frames:
            works = [
                Work(frame.scene, plan, Store(blocks, scratch, name=f"frame{number}"))
                for number, frame in enumerate(frames_of(source))
            ]

        if "filtered" in request.templates:
            filtered = for_each_frame(filter_scene, works, executor)
            pixels = [frame.pixels for frame in filtered]
            write_filtered(targets[0], source, plan.space, pixels, executor)
            del facts["min_size"], facts["grouping"]
            steps = [frame.iterations for frame in filtered]
        else:
            segmented = for_each_frame(segment_scene, works, executor)
            labels = [frame.regions for frame in segmented]
            leaves = Segmentation.of(source, plan.space, labels, executor)
            leaves = dataclasses.replace(leaves, smooth=request.smooth, memory=budget.limit)
            require_room_for_regions(leaves.count, source, targets, budget)
            stores = [work.store for work in works]
            facts |= _counts(write_cuts(request, targets, leaves, stores, markers, workers))
            steps = [frame.iterations for frame in segmented]
    facts["iterations"] = round(sum(steps) / len(steps), 3)
    return facts | ({"tiles": len(blocks)} if in_tiles else {})


def _counts(cuts: Iterable[Segmentation]) -> dict[str, Any]:
    """Of the regions, and of any classes. They are lists if there are several cuts."""
    counts: dict[str, list[int]] = {}
    for cut in cuts:
        counts.setdefault("regions", []).append(cut.count)
        if cut.class_numbers is not None:
            counts.setdefault("classes", []).append(len(cut.class_numbers) - 1)
    return {name: each if len(each) > 1 else each[0] for name, each in counts.items()}


def _settings_used(plan: Plan, source: Source) -> dict[str, Any]:
    facts = dataclasses.asdict(plan.settings)
    del facts["nodata"], facts["threads"]
    spacing = plan.layout.spacing
    return facts | {
        "hs": plan.hs,
        "hr": plan.hr,
        "search": plan.search,
        "space": plan.space.name,
        "range": plan.space.levels.tolist(),
        "min_size": plan.min_size,
        "axes": source.metadata.leading + "yx" + "c" * (source.bands > 1),
        "shape": [*source.size, source.bands][: len(source.size) + (source.bands > 1)],
        "spacing": spacing and list(spacing.steps),
        "unit": spacing and spacing.unit,
    }


def _note_lost_georeferencing(source: Source, targets: list[Target]) -> None:
    for target in targets if source.metadata.geotags else ():
        if target.kind in ("filtered", "labels", "class_map") and target.format not in (TIFF, JPEG):
            logging.getLogger("msseg").info(
                "%s holds no georeferencing; .tif does", target.format.name
            )
