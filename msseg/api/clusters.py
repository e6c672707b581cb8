"""Cluster the points of a table, or the colours of an image."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from msseg import render
from msseg.api.jobs import Output
from msseg.api.single import Call, naming, read_image_or_points
from msseg.arrays import Array
from msseg.engine.plan import make_plan
from msseg.errors import InputError
from msseg.features.space import Space
from msseg.files import formats
from msseg.files.safety.staging import Stage, writing
from msseg.files.source import Source
from msseg.files.tables.points import PointTable
from msseg.files.write.outputs import Target, output_format, write_filtered
from msseg.points.bandwidth import bandwidth_of
from msseg.points.clustering import Clustering, Clusters, cluster_points
from msseg.points.colours import colour_sample
from msseg.points.palette import COLOUR_BANDWIDTH_QUANTILE, find_classes
from msseg.points.sample import Sample
from msseg.scene import Scene
from msseg.settings import MANY_POINTS, Classes, Settings, require_classes, take
from msseg.workers import Workers


def cluster_file(call: Call, progress: Callable[[str, float], None]) -> dict[str, Any]:
    """Returns the facts for `--json`."""
    start = time.perf_counter()
    settings = take(Clustering, call.options)
    if call["colours"] is not None:
        require_classes("colours", call["colours"])
        call.refuse(("bandwidth", "min_size", "bin_seeding"), "contradicts --colours")
    request, job = call.only_job({"clusters": call["output"]})
    (output,) = job.outputs
    workers = replace(Workers.of(settings.threads), report=lambda share: progress("", share))
    with naming(job.input), Stage(request.overwrite) as stage:
        data = read_image_or_points(job, request, call, workers.count)
        if output.format:
            choices = formats.IMAGES if isinstance(data, Source) else formats.POINTS
            formats.format_of("-o", output.name, choices)
        if settings.bin_seeding is None:
            is_many = isinstance(data, Source) or len(data.sample.points) > MANY_POINTS
            settings = replace(settings, bin_seeding=is_many)
        draft = stage.draft(output.name)
        if isinstance(data, Source):
            form = output_format("painted", output.format, data)
            target = Target("painted", output.name, form, draft)
            clusters, modes = _posterise(
                data, target, request.settings, settings, call["colours"], workers
            )
        else:
            clusters = _label_rows(data, output, draft, settings, workers)
            modes = {"columns": data.names, "modes": clusters.centres.tolist()}
            _note_columns(data, call)

    return {
        "input": job.input,
        "outputs": [output.name],
        **modes,
        "clusters": len(clusters.centres),
        "sizes": clusters.weights.tolist(),
        "bandwidth": clusters.bandwidth,
        **{name: getattr(settings, name) for name in ("solver", "kernel", "tol", "bin_seeding")},
        "iterations": len(clusters.points_left) - 1,
        "visits": clusters.visits,
        "seconds": round(time.perf_counter() - start, 4),
    }


def _label_rows(
    table: PointTable, output: Output, draft: Path, settings: Clustering, workers: Workers
) -> Clusters:
    clusters = cluster_points(table.sample, settings, workers)
    with writing(output.name):
        table.write(draft, output.format, clusters.labels)
    return clusters


def _note_columns(table: PointTable, call: Call) -> None:
    log = logging.getLogger("msseg")
    unused = [name for name in table.unused if name != call["weights"]]
    if unused and not call["columns"]:
        log.info("copied but not clustered: %s", ", ".join(unused))
    if table.label_name != "label":
        log.info("the table has a label column, so the new one is %s", table.label_name)


def _posterise(
    source: Source,
    target: Target,
    reading: Settings,
    settings: Clustering,
    count: Classes | None,
    workers: Workers,
) -> tuple[Clusters, dict[str, Any]]:
    """Also returns the palette, in the file's units and as hex codes."""
    scene = source.scene()
    space = make_plan(source.layout, scene.part, reading).space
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
    shown = render.as_rgb(render.to_display(palette[None], space, view=source.metadata.view))[0]
    numbers = source.metadata.band_numbers or range(1, palette.shape[1] + 1)
    return clusters, {
        "columns": [f"band_{number}" for number in numbers],
        "modes": palette.tolist(),
        "hex": ["#" + colour.tobytes().hex() for colour in shown],
    }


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
