"""One input's way from its file to its outputs."""

import logging
import math
import time
from typing import Any

from msseg.api import tasks
from msseg.api.jobs import Job, Output
from msseg.api.opening import opened
from msseg.api.report import Report
from msseg.api.request import Request
from msseg.api.workplace import Run
from msseg.engine.budget import Budget
from msseg.files.formats import GEOPACKAGE, JPEG, TIFF
from msseg.files.safety.staging import Stage
from msseg.files.source import Source
from msseg.files.write.outputs import Target, output_format
from msseg.workers import Workers

TASKS = {
    "filter": tasks.filter_task,
    "segment": tasks.segment_task,
    "objects": tasks.objects_task,
    "measure": tasks.measure_task,
}
SMALL_PIXELS = 1_000_000


def run_job(
    job: Job, request: Request, budget: Budget, workers: Workers, is_one_of_many: bool = False
) -> Report:
    start = time.perf_counter()
    facts: dict[str, Any] = {"skipped": True}
    if job.outputs or not request.templates:  # Counting objects needs no output.
        threads = 1 if is_one_of_many else workers.count
        with (
            Stage(request.overwrite) as stage,
            opened(job, request, budget, threads, stage=stage) as (source, in_tiles),
        ):
            if is_one_of_many and math.prod(source.size) < SMALL_PIXELS:
                workers = Workers(report=workers.report)  # The other cores have their own files.
            targets = [_target(output, source, stage) for output in job.outputs]
            run = Run(job, request, source, targets, stage, in_tiles, budget, workers)
            facts = _image_facts(source) | TASKS[request.task](run)
        _note_lost_georeferencing(source, targets)
    names = [output.name for output in job.outputs]
    seconds = round(time.perf_counter() - start, 4)
    return Report(input=job.input, outputs=names, **facts, seconds=seconds)


def _target(output: Output, source: Source, stage: Stage) -> Target:
    form = output_format(output.kind, output.format, source)
    if form == GEOPACKAGE:
        from msseg.files.vectors.geopackage import require_room

        require_room(output.name, source.bands)
    return Target(output.kind, output.name, form, stage.draft(output.name), output.cut)


def _image_facts(source: Source) -> dict[str, Any]:
    has_bands = source.bands > 1
    spacing = source.layout.spacing
    numbers = source.metadata.band_numbers or range(1, source.bands + 1)
    names = zip(numbers, source.metadata.names(source.bands), strict=True)
    return {
        "axes": source.metadata.leading + "yx" + "c" * has_bands,
        "shape": [*source.size, *[source.bands] * has_bands],
        "spacing": spacing and list(spacing.steps),
        "unit": spacing and spacing.unit,
        "band_names": {str(number): name for number, name in names if name},
    }


def _note_lost_georeferencing(source: Source, targets: list[Target]) -> None:
    for target in targets if source.metadata.geotags else ():
        if target.kind in ("filtered", "labels", "class_map") and target.format not in (TIFF, JPEG):
            logging.getLogger("msseg").info(
                "%s holds no georeferencing; .tif does", target.format.name
            )
