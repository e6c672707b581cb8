"""`msseg sweep`: one image segmented with many bandwidths, on a contact sheet."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from PIL import Image

from msseg import render
from msseg.api.opening import opened
from msseg.arrays import ALL, Array
from msseg.cli.console import Console, counted
from msseg.cli.single import naming, only_job
from msseg.engine import pipeline
from msseg.engine.budget import Budget
from msseg.errors import InputError, SettingError
from msseg.files.formats import PNG
from msseg.files.safety.staging import Stage, writing
from msseg.files.source import Metadata, Picture, Source
from msseg.files.write.images import require_room, write_image
from msseg.regions.label_map import LabelMap
from msseg.regions.statistics import measure
from msseg.scene import Scene
from msseg.settings import Settings
from msseg.workers import Workers

MAX_PANELS = 144
PANEL_SIDES = 256, 800  # smaller pictures are enlarged, and larger ones reduced


def run_sweep(given: dict[str, Any]) -> int:
    request, job = only_job(given, {"overlay": given["output"]})
    grid = [
        [replace(request.settings, hs=hs, hr=hr) for hr in given["all_hr"]]
        for hs in given["all_hs"]
    ]
    total, (output,) = len(grid) * len(grid[0]), job.outputs
    if total > MAX_PANELS:
        raise SettingError(f"a sheet holds {MAX_PANELS} panels, not {total}")

    workers = Workers.of(request.settings.threads)
    with (
        naming(job.input),
        Console(request.quiet, total).attached() as console,
        Stage(request.overwrite) as stage,
    ):
        draft = stage.draft(output.name)
        # With a crop, a scene that is too large for memory can be read by windows.
        reading = replace(
            request, can_tile=bool(given["crop"]), settings=Settings(nodata=given["nodata"])
        )
        with opened(job, reading, Budget(None), workers.count) as (source, _):
            scene = source.scene(*_within(given["crop"], source.size))
            # The levels are the whole image's, so that the settings carry over from a crop.
            hr: Literal["auto"] | None = "auto" if "auto" in given["all_hr"] else None
            common = pipeline.make_plan(source.size, source.scene, replace(request.settings, hr=hr))
        panels: list[list[tuple[Array, str]]] = [[] for _ in grid]
        for row, all_settings in zip(panels, grid, strict=True):
            for settings in all_settings:
                row.append(_panel(scene, common.with_bandwidths(settings), workers))
                console.progress(row[-1][1], 1)
        sheet = Source.of(Picture(render.contact_sheet(panels)), Metadata())
        require_room(sheet.size, output.format or PNG)
        with writing(output.name):
            write_image(draft, output.format or PNG, sheet, workers.count)
    return 0


def _within(crop: tuple[slice, slice] | None, size: tuple[int, int]) -> tuple[slice, slice]:
    if crop is None:
        return ALL, ALL
    rows, columns = (
        slice(*span.indices(length)[:2]) for span, length in zip(crop, size, strict=True)
    )
    if rows.start == rows.stop or columns.start == columns.stop:
        raise InputError(f"--crop lies outside the image's {size[1]} × {size[0]} pixels")
    return rows, columns


def _panel(scene: Scene, plan: pipeline.Plan, workers: Workers) -> tuple[Array, str]:
    regions = pipeline.segmented(scene, plan, workers)
    means = measure(LabelMap.of(regions), scene.pixels.__getitem__).means
    colours = render.to_display(means[None], plan.space)[0]
    colours[0] = render.PAPER

    longest = max(regions.labels.shape)
    scale = min(max(PANEL_SIDES[0] // longest, 1), PANEL_SIDES[1] / longest)
    height, width = (max(round(side * scale), 1) for side in regions.labels.shape)
    labels = np.asarray(
        Image.fromarray(regions.labels).resize((width, height), Image.Resampling.NEAREST)
    )
    painted = render.as_rgb(colours[labels])
    # Faint outlines show regions of like colour without hiding the picture.
    picture = (0.7 * painted + 0.3 * render.outlined(painted.copy(), labels)).astype(np.uint8)
    return picture, f"hs {plan.hs:g}, hr {plan.hr:g}: {counted(regions.count, 'region')}"
