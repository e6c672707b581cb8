"""One image segmented with many bandwidths, on a contact sheet."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
from skimage.transform import resize

from msseg import render
from msseg.api.opening import opened
from msseg.api.single import Call, naming
from msseg.arrays import ALL, Array
from msseg.engine.budget import Budget
from msseg.engine.pipeline import in_memory, segment_scene
from msseg.engine.plan import Plan, make_plan
from msseg.errors import InputError, SettingError
from msseg.files.safety.staging import Stage, writing
from msseg.files.source import Metadata, Picture, Source
from msseg.files.write.images import write_image
from msseg.files.write.outputs import output_format
from msseg.merging.hierarchy import Hierarchy
from msseg.merging.partition import Partition
from msseg.regions.label_map import LabelMap
from msseg.regions.statistics import measure
from msseg.scene import Scene
from msseg.settings import Cut, make_cuts
from msseg.wording import counted
from msseg.workers import Workers

MAX_PANELS = 144
PANEL_SIDES = 256, 800  # smaller pictures are enlarged, and larger ones reduced


def sweep_file(call: Call, progress: Callable[[str, float], None]) -> None:
    request, job = call.only_job({"overlay": call["output"]})
    grid = [
        [replace(request.settings, hs=hs, hr=hr) for hr in call["all_hr"]] for hs in call["all_hs"]
    ]
    cuts = make_cuts(scale=call["scale"] or (), shape=call["shape"])
    if cuts:  # The scales take the columns, and a row is for each bandwidth that the user named.
        all_hs = call["all_hs"] if "all_hs" in call.chosen else [None]
        all_hr = call["all_hr"] if "all_hr" in call.chosen else [None]
        grid = [[replace(request.settings, hs=hs, hr=hr)] for hs in all_hs for hr in all_hr]
    total = len(grid) * (len(cuts) or len(grid[0]))
    (output,) = job.outputs
    if total > MAX_PANELS:
        raise SettingError(f"a sheet holds {MAX_PANELS} panels, not {total}")

    workers = Workers.of(request.settings.threads)
    with naming(job.input), Stage(request.overwrite) as stage:
        draft = stage.draft(output.name)
        # With a crop, a scene that is too large for memory can be read by windows.
        reading = replace(
            request,
            can_tile=bool(call["crop"]),
            settings=replace(request.settings, solver="ms", beta=None),
        )
        with opened(job, reading, Budget(None), workers.count) as (source, _):
            scene = source.scene(*_within(call["crop"], source.size))
            # The levels are the whole image's, so that the settings carry over from a crop.
            hr: Literal["auto"] | None = "auto" if "auto" in call["all_hr"] else None
            common = make_plan(source.layout, source.scene, replace(request.settings, hr=hr))
        view = source.metadata.view
        panels: list[list[tuple[Array, str]]] = [[] for _ in grid]
        for row, all_settings in zip(panels, grid, strict=True):
            for settings in all_settings:
                row += _panels(scene, common.with_bandwidths(settings), cuts, view, workers)
                progress(row[-1][1], 1)
        sheet = Source.of(Picture(render.contact_sheet(panels)), Metadata())
        form = output_format("overlay", output.format, sheet)
        with writing(output.name):
            write_image(draft, form, sheet, workers)


def _within(crop: tuple[slice, slice] | None, size: tuple[int, ...]) -> tuple[slice, slice]:
    if crop is None:
        return ALL, ALL
    rows, columns = (
        slice(*span.indices(length)[:2]) for span, length in zip(crop, size, strict=True)
    )
    if rows.start == rows.stop or columns.start == columns.stop:
        raise InputError(f"--crop lies outside the image's {size[1]} × {size[0]} pixels")
    return rows, columns


def _panels(
    scene: Scene, plan: Plan, cuts: tuple[Cut, ...], view: render.View, workers: Workers
) -> list[tuple[Array, str]]:
    """One for each cut, or one of the mean shift regions."""
    work, executor = in_memory(scene, plan, workers)
    regions = segment_scene(work, executor).regions
    leaves = Partition(regions, scene.pixels.__getitem__, plan.space, plan.layout.spacing, executor)
    hierarchy = Hierarchy(leaves, work.store, cuts)
    return [
        _panel(scene, plan, hierarchy.regions(cut), cut, view, workers) for cut in cuts or [None]
    ]


def _panel(
    scene: Scene,
    plan: Plan,
    regions: LabelMap,
    cut: Cut | None,
    view: render.View,
    workers: Workers,
) -> tuple[Array, str]:
    means = measure(regions, scene.pixels.__getitem__, workers).means
    colours = render.to_display(means[None], plan.space, view=view)[0]
    colours[0] = render.PAPER

    longest = max(regions.size)
    scale = min(max(PANEL_SIDES[0] // longest, 1), PANEL_SIDES[1] / longest)
    shape = [max(round(side * scale), 1) for side in regions.size]
    labels = resize(regions.window(), shape, order=0, preserve_range=True, anti_aliasing=False)
    painted = render.as_rgb(colours[labels])
    # Faint outlines show regions of like colour without hiding the picture.
    picture = (0.7 * painted + 0.3 * render.outlined(painted.copy(), labels)).astype(np.uint8)
    used = f"hs {plan.hs:g}, hr {plan.hr:g}" + (f", scale {cut.scale:g}" if cut else "")
    return picture, f"{used}: {counted(regions.count, 'region')}"
