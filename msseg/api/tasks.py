"""What each command does with an opened input. Each writes the drafts, and returns its facts."""

import dataclasses
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from msseg.api.answers import write_cuts
from msseg.api.tile_size import TileCost, room_after_regions, search_cost
from msseg.api.workplace import Run, workplace
from msseg.engine.blocks import Work
from msseg.engine.executors import Executor
from msseg.engine.pipeline import (
    Filtered,
    Segmented,
    Site,
    filter_scene,
    for_each_frame,
    segment_scene,
)
from msseg.engine.plan import Plan, make_plan
from msseg.errors import InputError
from msseg.files.read.companions import open_labels
from msseg.files.read.markers import read_markers
from msseg.files.reading import Reading
from msseg.files.write.outputs import Segmentation, write_filtered, write_segmented
from msseg.merging.superpixels import superpixel_settings
from msseg.regions.label_map import LabelMap
from msseg.regions.renumbering import renumber
from msseg.tree.limits import require_picture
from msseg.workers import Result

Facts = dict[str, Any]


def filter_task(run: Run) -> Facts:
    settings = run.request.settings
    with workplace(run, search_cost(run.source, settings, is_segmenting=False)) as place:
        plan = make_plan(run.source.layout, place.read, settings, place.samplers)
        frames = for_each_frame(_under(plan, filter_scene), place.sites, place.executor)
        pixels = [frame.pixels for frame in frames]
        write_filtered(run.targets[0], run.source, plan.space, pixels, place.executor)
    facts = _search_facts(plan, frames) | place.facts
    del facts["min_size"], facts["grouping"]
    return facts


def segment_task(run: Run) -> Facts:
    source = run.source
    settings = run.request.settings
    for cut in run.request.cuts:
        if cut.level is not None:
            require_picture(source.layout.size)
        if cut.superpixels:
            settings = superpixel_settings(settings, source.layout, cut.superpixels)
    markers = None
    if run.job.markers:
        markers = read_markers(run.job.markers, source, _reading(run), run.in_tiles, run.workers)
    with workplace(run, search_cost(source, settings, is_segmenting=True)) as place:
        plan = make_plan(source.layout, place.read, settings, place.samplers)
        frames = for_each_frame(_under(plan, segment_scene), place.sites, place.executor)
        leaves = _segmentation(run, plan, [frame.regions for frame in frames], place.executor)
        stores = [site.store for site in place.sites]
        counts = _counts(write_cuts(run.request, run.targets, leaves, stores, markers, run.workers))
    return _search_facts(plan, frames) | counts | place.facts


def objects_task(run: Run) -> Facts:
    from msseg.objects.pipeline import find_in_scene
    from msseg.objects.plan import plan_objects

    request = run.request
    assert request.objects
    source = run.source
    detected = source
    if request.detected_bands:
        detected = replace(source.with_bands(request.detected_bands), user_mask=source.user_mask)
        detected = detected.without_dead_bands()
    plan = plan_objects(
        source.layout, detected.scene, request.settings, request.objects, run.workers
    )
    pixel_bytes = plan.bytes_per_pixel + source.bands * source.dtype.itemsize
    fits = run.budget.fits(math.prod(source.layout.size) * pixel_bytes)
    cost = TileCost.of_windows(source.layout.size, plan.margins, pixel_bytes)

    def find(site: Site, executor: Executor) -> LabelMap:
        return find_in_scene(site.read, plan, site.store, executor)

    with workplace(replace(run, source=detected, in_tiles=run.in_tiles or not fits), cost) as place:
        labels = for_each_frame(find, place.sites, place.executor)
        if run.targets:
            shown = make_plan(source.layout, source.scene, request.settings, place.samplers)
            result = _segmentation(run, shown, labels, place.executor)
            write_segmented(run.targets, result, run.workers)
    counts = [frame.count for frame in labels]
    facts = {"objects": sum(counts), "diameter": round(plan.diameter, 2), "dark": plan.dark}
    return facts | ({"objects_by_frame": counts} if source.layout.frames else {}) | place.facts


def measure_task(run: Run) -> Facts:
    source = run.source
    size = source.layout.size
    name = run.job.label_file
    assert name
    with workplace(run, TileCost.of_windows(size, (0,) * len(size), 0)) as place:
        try:
            frames = open_labels(name, source, _reading(run), run.in_tiles)
            labels, names = zip(*(renumber(size, f, place.executor) for f in frames), strict=True)
        except InputError as error:
            raise InputError(f"the labels {name}: {error}") from error
        plan = make_plan(source.layout, place.read, run.request.settings, place.samplers)
        result = _segmentation(run, plan, list(labels), place.executor)
        named = [replace(frame, names=own) for frame, own in zip(result.frames, names, strict=True)]
        write_segmented(run.targets, replace(result, frames=named), run.workers)
    if all(frame.count == 1 for frame in labels):
        advice = "if it is a mask of several things, `msseg objects` can number them"
        logging.getLogger("msseg").info("%s holds a single label; %s", name, advice)
    return {"labels": name, "regions": result.count}


def _reading(run: Run) -> Reading:
    """What the user said of the image that holds for its companions too."""
    return Reading(page=run.request.page, axes=run.request.settings.given_axes)


def _under(
    plan: Plan, pipeline: Callable[[Work, Executor], Result]
) -> Callable[[Site, Executor], Result]:
    return lambda site, executor: pipeline(Work(site.read, plan, site.store), executor)


def _segmentation(run: Run, plan: Plan, labels: list[LabelMap], executor: Executor) -> Segmentation:
    result = Segmentation.of(run.source, plan.space, labels, executor)
    source = run.source
    held = math.prod(source.layout.size) * (source.bands * source.dtype.itemsize + 4)  # and labels
    room = run.budget.limit - (0 if run.in_tiles else held)
    room = room_after_regions(result.count, source, run.request, run.targets, room)
    return replace(result, smooth=run.request.smooth, memory=room)


def _counts(cuts: Iterable[Segmentation]) -> Facts:
    """Of the regions, and of any classes. They are lists if there are several cuts."""
    counts: dict[str, list[int]] = {}
    for cut in cuts:
        counts.setdefault("regions", []).append(cut.count)
        if cut.class_numbers is not None:
            counts.setdefault("classes", []).append(len(cut.class_numbers) - 1)
    return {name: each if len(each) > 1 else each[0] for name, each in counts.items()}


def _search_facts(plan: Plan, frames: Sequence[Filtered | Segmented]) -> Facts:
    facts = dataclasses.asdict(plan.settings)
    del facts["nodata"], facts["threads"], facts["axes"], facts["spacing"]
    return facts | {
        "hs": plan.hs,
        "hr": plan.hr,
        "search": plan.search,
        "space": plan.space.name,
        "range": plan.space.levels.tolist(),
        "min_size": plan.min_size,
        "iterations": round(sum(frame.iterations for frame in frames) / len(frames), 3),
    }
