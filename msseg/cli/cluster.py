"""`msseg cluster`: the points of a table, or the colours of an image."""

import time
from dataclasses import replace
from typing import Any

import click

from msseg import render
from msseg.cli.console import Console, aligned, counted
from msseg.cli.options import take
from msseg.cli.single import naming, only_job, read_image_or_points
from msseg.engine import pipeline
from msseg.errors import InputError
from msseg.files import formats
from msseg.files.safety.staging import Stage, writing
from msseg.files.source import Source
from msseg.files.tables.points import PointTable
from msseg.files.write.outputs import Target, settle, write_filtered
from msseg.points.bandwidth import bandwidth_of
from msseg.points.clustering import Clustering, Clusters, cluster_points
from msseg.points.colours import colour_sample
from msseg.points.spread import table_bandwidth
from msseg.settings import MANY_POINTS, Settings
from msseg.workers import Workers

COLOUR_BANDWIDTH_QUANTILE = 0.1


def run_cluster(given: dict[str, Any]) -> int:
    start, settings = time.perf_counter(), take(Clustering, given)
    request, job = only_job(given, {"clusters": given["output"]})
    (output,) = job.outputs
    workers = Workers.of(settings.threads)
    with (
        naming(job.input),
        Console(request.quiet).attached() as console,
        Stage(request.overwrite) as stage,
    ):
        workers = replace(workers, report=lambda share: console.progress(job.input, share))
        data = read_image_or_points(job, request, given, workers.count)
        is_image = isinstance(data, Source)
        if output.format:
            formats.format_of("-o", output.name, formats.IMAGES if is_image else formats.POINTS)
        if settings.bin_seeding is None:
            settings = replace(
                settings,
                bin_seeding=isinstance(data, Source) or len(data.sample.points) > MANY_POINTS,
            )
        more: dict[str, list[str]] = {}
        draft = stage.draft(output.name)
        if isinstance(data, PointTable):
            if settings.bandwidth is None:
                estimate = settings.narrowing * table_bandwidth(data.sample)
                settings = replace(settings, bandwidth=estimate)
            clusters = cluster_points(data.sample, settings, workers)
            with writing(output.name):
                data.write(draft, output.format, clusters.labels)
            if not given["columns"] and (
                unused := [n for n in data.unused if n != given["weights"]]
            ):
                console.note(f"copied but not clustered: {', '.join(unused)}")
            if data.label_name != "label":
                console.note(f"the table has a label column, so the new one is {data.label_name}")
            names, modes = data.names, clusters.centres.tolist()
        else:
            target = Target("painted", output.name, settle("painted", output.format, data), draft)
            clusters, modes, more = _posterise(data, target, request.settings, settings, workers)
            names = [f"band_{n}" for n in data.metadata.band_numbers or range(1, len(modes[0]) + 1)]

    facts = {"input": job.input, "outputs": [output.name], "columns": names, "modes": modes} | more
    facts |= {
        "clusters": len(modes),
        "sizes": clusters.weights.tolist(),
        "bandwidth": clusters.bandwidth,
    }
    facts |= {name: getattr(settings, name) for name in ("solver", "kernel", "tol", "bin_seeding")}
    facts |= {"iterations": len(clusters.points_left) - 1, "visits": clusters.visits}
    if request.as_json:
        console.record(facts | {"seconds": round(time.perf_counter() - start, 4)})
    else:
        rows = zip(
            range(len(modes)),
            clusters.weights,
            *zip(*modes, strict=True),
            *more.values(),
            strict=True,
        )
        click.echo(aligned(["label", "size", *names, *more], list(rows)), err=output.name == "-")
        found = counted(len(modes), "cluster")
        console.say(f"{job.input}: {found} (bandwidth {clusters.bandwidth:.4g})")
    return 0


def _posterise(
    source: Source, target: Target, reading: Settings, settings: Clustering, workers: Workers
) -> tuple[Clusters, list[list[float]], dict[str, list[str]]]:
    """Also returns the palette, in the file's units and as hex codes."""
    scene = source.scene()
    space = pipeline.make_plan(source.size, scene.part, reading).space
    if not len(valid_pixels := scene.valid_pixels()):
        raise InputError("the image has no valid pixels")
    sample, kinds = colour_sample(valid_pixels, space)
    if settings.bandwidth is None:
        estimate = bandwidth_of(sample, COLOUR_BANDWIDTH_QUANTILE)
        settings = replace(
            settings, bandwidth=settings.narrowing * max(estimate, 2 * space.percent)
        )
    clusters = cluster_points(sample, settings, workers)

    inside = valid_pixels[:1].repeat(len(clusters.centres), axis=0)
    if space.name == "luv" and space.low[0] >= 0:  # so that the palette stays within the gamut
        inside[:, scene.live_bands] = 0
    palette = space.to_pixels(clusters.centres.T, inside)
    colours = palette[clusters.labels].take(kinds, axis=0)
    if scene.valid is None:
        pixels = colours.reshape(scene.pixels.shape)
    else:
        pixels = scene.pixels.copy()
        pixels[scene.valid] = colours
    write_filtered(target, source, space, pixels.__getitem__, workers)
    shown = render.as_rgb(render.to_display(palette[None], space))[0]
    return clusters, palette.tolist(), {"hex": ["#" + colour.tobytes().hex() for colour in shown]}
