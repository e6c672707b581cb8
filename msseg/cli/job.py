"""One input's way from its file to its outputs."""

import dataclasses
from typing import Any

import numpy as np

from msseg import pipeline
from msseg.cli.budget import Budget
from msseg.cli.opening import opened
from msseg.cli.request import Job, Request
from msseg.files.outputs import Target, settle, write_filtered, write_regions
from msseg.files.staging import Stage
from msseg.regions.label_map import LabelMap
from msseg.workers import Workers

SMALL_PIXELS = 1_000_000


def run_job(
    job: Job, request: Request, budget: Budget, workers: Workers, is_one_of_many: bool
) -> dict[str, Any]:
    """Returns the facts for `--json`."""
    threads = 1 if is_one_of_many else workers.count
    with opened(job, request, budget, threads) as source, Stage(request.overwrite) as stage:
        if is_one_of_many and source.size[0] * source.size[1] < SMALL_PIXELS:
            workers = Workers(report=workers.report)  # the other cores have files of their own
        targets = [
            Target(o.kind, o.name, settle(o.kind, o.name, o.format, source), stage.draft(o.name))
            for o in job.outputs
        ]
        scene = source.scene()
        plan = pipeline.make_plan(source.size, scene.rows, request.settings)
        modes = pipeline.seek(scene, plan, workers)
        facts = _settings_used(plan) | {"iterations": round(modes.iterations, 3)}
        if targets[0].kind == "filtered":
            pixels = pipeline.filtered(scene, plan, modes, workers)
            del modes, facts["min_size"], facts["grouping"]
            write_filtered(targets[0], source, plan.space, pixels.__getitem__, workers.count)
            return facts
        regions = LabelMap.of(pipeline.group(plan, modes, workers))
        del modes
        write_regions(targets, source, plan.space, regions, workers)
        return facts | {"regions": regions.count}


def _settings_used(plan: pipeline.Plan) -> dict[str, Any]:
    levels = np.column_stack([plan.space.low, plan.space.high]).tolist()
    used = {"hs": plan.hs, "hr": plan.hr, "space": plan.space.name, "range": levels}
    settings = dataclasses.asdict(plan.settings) | used
    return {name: value for name, value in settings.items() if name not in ("nodata", "threads")}
