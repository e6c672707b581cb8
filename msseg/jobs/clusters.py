"""Cluster the points of a table, or the colours of an image."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.features.space import Space
from msseg.files import formats, previews
from msseg.files.magic import NPY_MAGIC, decoding, holds_points
from msseg.files.read.images import open_file
from msseg.files.safety.staging import writing
from msseg.files.tables.points import PointTable, read_points
from msseg.files.tables.sheets import SheetLayout
from msseg.files.write.outputs import Target, output_format, write_filtered
from msseg.image.scene import Scene
from msseg.image.source import Source
from msseg.jobs.commands import Cluster, Compare, refuse
from msseg.jobs.planning import Output
from msseg.jobs.running import Run
from msseg.points.bandwidth import bandwidth_of
from msseg.points.clustering import Clusters, cluster_points
from msseg.points.palette import COLOUR_BANDWIDTH_QUANTILE, find_classes
from msseg.points.sample import Sample, colour_sample
from msseg.settings import (
    MANY_POINTS,
    Classes,
    Clustering,
    take,
)
from msseg.solvers.plan import make_plan
from msseg.tiling.workers import Workers

IMAGE_OPTIONS = (
    *("hs", "hr", "grouping", "colours", "space", "range", "bands", "show"),
    *("nodata", "mask", "axes", "spacing", "series", "page"),
)
TABLE_OPTIONS = "columns", "weights", "delimiter", "decimal", "header"


def run_cluster(command: Cluster, run: Run) -> None:
    report = run.report
    (output,) = run.job.outputs
    data = read_image_or_points(command, run)
    is_image = isinstance(data, Source)
    if output.format:
        formats.format_of("-o", output.name, formats.IMAGES if is_image else formats.POINTS)
    settings = take(Clustering, vars(command))
    if settings.bin_seeding is None:
        is_many = isinstance(data, Source) or len(data.sample.points) > MANY_POINTS
        settings = replace(settings, bin_seeding=is_many)
    draft = run.drafts.draft(output.name)
    if isinstance(data, Source):
        target = Target(
            "painted", output.name, output_format("painted", output.format, data), draft
        )
        clusters = _posterise(data, target, command, settings, run)
    else:
        clusters = _label_rows(data, output, draft, settings, run.workers)
        report.columns = data.names
        report.modes = clusters.centres.tolist()
        _note_columns(data, command)
    report.clusters = len(clusters.centres)
    report.sizes = clusters.weights.tolist()
    report.bandwidth = clusters.bandwidth
    report.solver = settings.solver
    report.kernel = settings.kernel
    report.tol = settings.tol
    report.bin_seeding = bool(settings.bin_seeding)
    report.iterations = len(clusters.points_left) - 1
    report.visits = clusters.visits


def read_image_or_points(command: Cluster | Compare, run: Run) -> Source | PointTable:
    """Options for the other kind of input are refused."""
    name = run.job.input.file
    if formats.is_store(name):
        refuse(command, TABLE_OPTIONS, "is for tables, but the input is an image")
        return run.open()
    with decoding(), open_file(name) as file:
        is_array = file.read(len(NPY_MAGIC)) == NPY_MAGIC
        file.seek(0)
        if holds_points(file) and not (is_array and _asks_for_image(command, run.job.outputs)):
            advice = ": give a grey .npy image a third axis of length 1" if is_array else ""
            refuse(command, IMAGE_OPTIONS, f"is for images, but the input holds points{advice}")
            layout = SheetLayout(command.delimiter, command.decimal, command.header)
            return read_points(file.read(), command.columns, command.weights, layout)
        refuse(command, TABLE_OPTIONS, "is for tables, but the input is an image")
        return run.open(file=file)


def _asks_for_image(command: Cluster | Compare, outputs: tuple[Output, ...]) -> bool:
    """An array of two dimensions may be points or a grey image, so the options decide."""
    if isinstance(command, Compare):
        return bool(command.axes or command.hs or command.hr)
    form = outputs[0].format
    return bool(command.axes or (form and form not in formats.POINTS.values()))


def _label_rows(
    table: PointTable, output: Output, draft: Path, settings: Clustering, workers: Workers
) -> Clusters:
    clusters = cluster_points(table.sample, settings, workers)
    with writing(output.name):
        table.write(draft, output.format, clusters.labels)
    return clusters


def _note_columns(table: PointTable, command: Cluster) -> None:
    log = logging.getLogger("msseg")
    unused = [name for name in table.unused if name != command.weights]
    if unused and not command.columns:
        log.info("copied but not clustered: %s", ", ".join(unused))
    if table.label_name != "label":
        log.info("the table has a label column, so the new one is %s", table.label_name)


def _posterise(
    source: Source, target: Target, command: Cluster, settings: Clustering, run: Run
) -> Clusters:
    """The report gets the palette, in the file's units and as hex codes."""
    workers = run.workers
    count = command.colours
    scene = source.scene()
    space = make_plan(source.layout, scene.part, command.settings).space
    if not len(valid_pixels := scene.valid_pixels()):
        raise InputError("the image has no valid pixels")
    sample, kinds = colour_sample(valid_pixels, space)
    if count:
        clusters, palette = _exact_palette(
            sample, valid_pixels, kinds, space, settings, count, workers
        )
    else:
        clusters, palette = _palette_of_modes(sample, scene, space, settings, workers)
    colours = palette[clusters.labels].take(kinds, axis=0)
    if scene.valid is None:
        pixels = colours.reshape(scene.pixels.shape)
    else:
        pixels = scene.pixels.copy()
        pixels[scene.valid] = colours
    write_filtered(target, source, space, [pixels.__getitem__], workers)
    shown = previews.as_rgb(previews.to_display(palette[None], space, view=source.metadata.view))[0]
    numbers = source.metadata.band_numbers or range(1, palette.shape[1] + 1)
    run.report.columns = [f"band_{number}" for number in numbers]
    run.report.modes = palette.tolist()
    run.report.hex = ["#" + colour.tobytes().hex() for colour in shown]
    return clusters


def _palette_of_modes(
    sample: Sample, scene: Scene, space: Space, settings: Clustering, workers: Workers
) -> tuple[Clusters, Array]:
    if settings.bandwidth is None:
        estimate = bandwidth_of(sample, COLOUR_BANDWIDTH_QUANTILE)
        settings = replace(
            settings, bandwidth=settings.narrowing * max(estimate, 2 * space.percent)
        )
    clusters = cluster_points(sample, settings, workers)
    inside = scene.valid_pixels()[:1].repeat(len(clusters.centres), axis=0)
    if space.name == "luv" and space.low[0] >= 0:  # so that the palette stays within the gamut
        inside[:, space.bands] = 0
    return clusters, space.to_pixels(clusters.centres.T, inside)


def _exact_palette(
    sample: Sample,
    pixels: Array,
    kinds: Array,
    space: Space,
    settings: Clustering,
    count: Classes,
    workers: Workers,
) -> tuple[Clusters, Array]:
    """The palette has the image's own colours, so no two of them can round to one."""
    found = find_classes(
        Sample(sample.points / space.percent, sample.weights), count, workers, settings
    )
    examples = np.empty(len(sample.points), np.intp)
    examples[kinds] = np.arange(len(kinds))
    centres = sample.points[found.examples]
    clusters = replace(found.search, labels=found.labels, centres=centres, weights=found.weights)
    return clusters, pixels[examples[found.examples]]
