"""One image segmented with many bandwidths, on a contact sheet."""

from dataclasses import replace

import numpy as np

from msseg.arrays import ALL, Array, middles
from msseg.errors import InputError, counted
from msseg.files import previews
from msseg.files.safety.staging import writing
from msseg.files.write.images import write_image
from msseg.files.write.outputs import output_format
from msseg.image.source import Metadata, Picture, Source
from msseg.jobs.commands import Sweep
from msseg.jobs.running import Run
from msseg.regions.partition import Partition
from msseg.settings import Cut, Settings
from msseg.solvers.plan import Plan, make_plan
from msseg.stages.modes import Modes
from msseg.stages.workplace import Workplace
from msseg.tiling.workers import Workers

PANEL_SIDES = 256, 800  # smaller pictures are enlarged, and larger ones reduced


def run_sweep(command: Sweep, run: Run) -> None:
    (output,) = run.job.outputs
    draft = run.drafts.draft(output.name)
    # With a crop, a scene that is too large for memory can be read by windows.
    image = run.open(replace(run.access, can_tile=bool(command.crop), settings=Settings()))
    crop = image.scene(*_within(command.crop, image.size))
    place = Workplace.of(
        Source.of(Picture(crop.pixels, mask=crop.valid), image.metadata), run.workers
    )
    # The levels are the whole image's, so that the settings carry over from a crop.
    is_auto = "auto" in (command.all_hr or ())
    settings = replace(command.settings, hr="auto") if is_auto else command.settings
    common = make_plan(image.layout, image.scene, settings)

    def segment(settings: Settings, workers: Workers) -> list[tuple[Array, str]]:
        plan = common.with_settings(settings)
        leaves = Modes(place.with_workers(workers), plan).regions()
        cuts = command.scales or [None]
        return [_panel(leaves.cut(cut, command.scales).frames[0], plan, cut) for cut in cuts]

    all_settings = [settings for row in command.rows for settings in row]
    found = [panel for own in place.map_alike(segment, all_settings) for panel in own]
    across = len(found) // len(command.rows)
    panels = [found[first : first + across] for first in range(0, len(found), across)]
    sheet = Source.of(Picture(previews.contact_sheet(panels)), Metadata())
    with writing(output.name):
        write_image(draft, output_format("overlay", output.format, sheet), sheet, run.workers)


def _within(crop: tuple[slice, slice] | None, size: tuple[int, ...]) -> tuple[slice, slice]:
    if crop is None:
        return ALL, ALL
    rows, columns = (
        slice(*span.indices(length)[:2]) for span, length in zip(crop, size, strict=True)
    )
    if rows.start == rows.stop or columns.start == columns.stop:
        raise InputError(f"--crop lies outside the image's {size[1]} × {size[0]} pixels")
    return rows, columns


def _panel(partition: Partition, plan: Plan, cut: Cut | None) -> tuple[Array, str]:
    regions = partition.labels
    view = partition.image.metadata.view
    colours = previews.to_display(partition.statistics.means[None], plan.space, view=view)[0]
    colours[0] = previews.PAPER

    longest = max(regions.size)
    scale = min(max(PANEL_SIDES[0] // longest, 1), PANEL_SIDES[1] / longest)
    nearest = (middles(side, max(round(side * scale), 1)) for side in regions.size)
    labels = regions.window()[np.ix_(*nearest)]
    # Faint outlines show regions of like colour without hiding the picture.
    colours = previews.as_rgb(colours[None])[0]
    faint = (0.7 * colours + 0.3 * np.array(previews.OUTLINE)).astype(np.uint8)
    palette = np.concatenate([colours, faint])
    picture = palette.take(labels + previews.edges(labels) * len(colours), axis=0)
    used = f"hs {plan.hs:g}, hr {plan.hr:g}" + (f", scale {cut.scale:g}" if cut else "")
    return picture, f"{used}: {counted(regions.count, 'region')}"
