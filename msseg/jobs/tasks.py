"""What `filter`, `segment`, `objects` and `measure` do with one input: steps along the stages."""

import logging
from dataclasses import replace

from msseg.errors import InputError
from msseg.files.reading import Reading
from msseg.files.write.outputs import Target, write_filtered, write_regions
from msseg.image.source import Source
from msseg.jobs.commands import Command, Filter, Measure, Objects, Segment
from msseg.jobs.report import Report
from msseg.jobs.room import with_room
from msseg.jobs.running import Run
from msseg.settings import Cut
from msseg.solvers.plan import Plan
from msseg.stages.modes import Modes, settings_for
from msseg.stages.regions import Regions
from msseg.stages.tile_size import TileCost, search_cost
from msseg.stages.workplace import Workplace


def run_filter(command: Filter, run: Run) -> None:
    image = _open(run)
    (target,) = run.draft(image)
    place = run.workplace(image, search_cost(image, command.settings, is_segmenting=False))
    modes = Modes(place, place.plan(command.settings))
    filtered = modes.filtered()
    write_filtered(target, image, modes.plan.space, filtered.frames, place.executor)
    _report_search(run.report, modes.plan, filtered.iterations)
    run.note_lost_georeferencing(image)


def run_segment(command: Segment, run: Run) -> None:
    image = _open(run)
    targets = run.draft(image, command.smooth)
    settings = settings_for(command.cuts, command.settings, image.layout)
    markers = None
    if name := run.job.companions.get("markers"):
        from msseg.files.read.companions import read_markers

        markers = read_markers(name, image, _reading(command), run.in_tiles, run.workers)
    place = run.workplace(image, search_cost(image, settings, is_segmenting=True))
    modes = Modes(place, place.plan(settings))
    leaves = with_room(
        modes.regions(),
        targets,
        command.cuts,
        has_classes=bool(command.classes),
        has_markers=bool(markers),
    )

    by_cut: dict[Cut | None, list[Target]] = {}
    for target in targets:
        if target.kind == "boundaries":
            write_regions([target], leaves)
        else:
            by_cut.setdefault(target.cut, []).append(target)
    counts = []
    class_counts = []
    for cut, own_targets in by_cut.items():
        regions = leaves.cut(cut, among=command.cuts)
        if markers:
            regions = regions.marked(markers)
        elif command.classes:
            regions = regions.classified(command.classes)
        write_regions(own_targets, regions)
        counts.append(regions.count)
        if regions.class_numbers is not None:
            class_counts.append(len(regions.class_numbers) - 1)

    report = run.report
    _report_search(report, modes.plan, leaves.iterations)
    report.min_size = modes.plan.min_size
    report.grouping = modes.plan.grouping
    report.regions = _one_or_all(counts or [leaves.count])
    if class_counts:
        report.classes = _one_or_all(class_counts)
    run.note_lost_georeferencing(image)


def run_objects(command: Objects, run: Run) -> None:
    from msseg.stages.objects import label_objects, plan_for_objects

    image = run.open(replace(run.access, bands=None))
    _report_image(run.report, image)
    targets = run.draft(image, command.smooth)
    detected = image
    if bands := command.given_bands:
        detected = image.with_bands(bands).without_dead_bands()
    survey = replace(Workplace.of(detected, run.workers), by_windows=True)
    plan, cost = plan_for_objects(survey, command)
    run.in_tiles |= not run.memory.budget.fits(cost.need(image.layout.size))
    place = run.workplace(image, cost)
    labels = label_objects(replace(place, image=detected), plan)
    if targets:
        regions = Regions.of(place, place.plan(command.settings).space, labels)
        write_regions(targets, with_room(regions, targets))

    report = run.report
    counts = [frame.count for frame in labels]
    report.objects = sum(counts)
    report.diameter = round(plan.diameter, 2)
    report.dark = plan.dark
    if image.layout.frames:
        report.objects_by_frame = counts
    run.note_lost_georeferencing(image)


def run_measure(command: Measure, run: Run) -> None:
    from msseg.files.read.companions import open_labels

    image = _open(run)
    targets = run.draft(image)
    size = image.layout.size
    place = run.workplace(image, TileCost.of_windows(size, (0,) * len(size), 0))
    space = place.plan(command.settings).space
    name = run.job.companions["labels"]
    try:
        frames = open_labels(name, image, _reading(command), run.in_tiles)
        regions = Regions.from_labels(place, space, frames)
    except InputError as error:
        raise InputError(f"the labels {name}: {error}") from error
    write_regions(targets, with_room(regions, targets, advice=""))
    if all(frame.labels.count == 1 for frame in regions.frames):
        advice = "if it is a mask of several things, `msseg objects` can number them"
        logging.getLogger("msseg").info("%s holds a single label; %s", name, advice)
    run.report.labels = name
    run.report.regions = regions.count


def _open(run: Run) -> Source:
    image = run.open()
    _report_image(run.report, image)
    return image


def _reading(command: Command) -> Reading:
    """What the user said of the image that holds for its companions too."""
    return Reading(series=command.series, page=command.page, axes=command.given_axes)


def _one_or_all(counts: list[int]) -> int | list[int]:
    return counts if len(counts) > 1 else counts[0]


def _report_image(report: Report, image: Source) -> None:
    has_bands = image.bands > 1
    spacing = image.layout.spacing
    numbers = image.metadata.band_numbers or range(1, image.bands + 1)
    names = zip(numbers, image.metadata.names(image.bands), strict=True)
    report.axes = image.metadata.leading + "yx" + "c" * has_bands
    report.shape = [*image.size, *[image.bands] * has_bands]
    report.spacing = list(spacing) if spacing else None
    report.unit = spacing.unit if spacing else None
    report.band_names = {str(number): name for number, name in names if name}


def _report_search(report: Report, plan: Plan, iterations: float) -> None:
    settings = plan.settings
    report.solver = settings.solver
    report.kernel = settings.kernel
    report.beta = settings.beta
    report.tol = settings.tol
    report.max_iter = settings.step_limit
    report.hs = plan.hs
    report.hr = plan.hr
    report.search = plan.search
    report.space = plan.space.name
    report.range = plan.space.levels.tolist()
    report.iterations = round(iterations, 3)
