"""Open a job's input and mask within the limits on size and memory, and decide on tiles."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, NamedTuple

from msseg.files.previews import with_view
from msseg.files.read.bands import probe_bands
from msseg.files.read.companions import chosen_boxes, open_mask, skipping_outside
from msseg.files.read.images import probe_image
from msseg.files.reading import AS_TIFF, Header, Probe, Reading, Scratch
from msseg.files.safety.staging import Drafts
from msseg.image.axes import Layout
from msseg.image.scene import MAX_PIXELS
from msseg.image.source import Source
from msseg.jobs.commands import Command
from msseg.jobs.planning import Job
from msseg.records import Record
from msseg.settings import Settings
from msseg.solvers.plan import bandwidths_for, choose_search
from msseg.stages.tile_size import whole_image_bytes
from msseg.tiling.resources import Budget, SharedBudget

# The outputs that hold the input's pixels outside the mask too.
SHOW_ALL = "filtered", "painted", "overlay", "clusters", "sheet"


class Access(Record):
    """How a command means to go through its input."""

    memory: SharedBudget
    threads: int
    settings: Settings  # of any search, which decide how much memory a pixel takes
    can_tile: bool = True
    takes_stacks: bool = True
    bands: tuple[int, ...] | None = None


class Choice(NamedTuple):
    """How an input will be gone through."""

    in_tiles: bool
    by_windows: bool  # whether it is read a part at a time, rather than held
    need: int  # the bytes to set aside


@contextlib.contextmanager
def opened(
    job: Job,
    command: Command,
    access: Access,
    drafts: Drafts | None = None,
    file: BinaryIO | None = None,
) -> Iterator[tuple[Source, bool]]:
    """The input, and whether to work in tiles. Memory is set aside until the block ends."""
    budget = access.memory.budget
    mask_name = job.companions.get("mask")
    kinds = {output.kind for output in job.outputs}
    skips_outside = bool(mask_name and kinds and kinds.isdisjoint(SHOW_ALL))
    output = job.outputs[0].name if job.outputs else "-"
    reading = Reading(
        series=job.input.series,
        page=command.page,
        bands=access.bands,
        nodata=command.nodata,
        axes=command.given_axes,
        takes_stacks=access.takes_stacks,
        threads=access.threads,
        scratch=Scratch(drafts, output, budget) if drafts else None,
    )
    probing: contextlib.AbstractContextManager[Probe]
    if job.input.band_files:
        probing = contextlib.nullcontext(probe_bands(job.input.band_files, reading))
        bands = None  # They are chosen already.
    else:
        probing = probe_image(job.input.file, reading, file)
        bands = access.bands

    with contextlib.ExitStack() as held:
        with probing as probe:
            choice = choose_access(probe.header, budget, command, access, skips_outside)
            held.enter_context(access.memory.reserved(choice.need))
            source = probe.read(choice.by_windows)
        if spacing := command.given_spacing:
            source = source.with_spacing(spacing)
        mask = None
        if mask_name is not None:
            as_mask = replace(reading, bands=None, nodata=None)
            mask = open_mask(source, mask_name, as_mask, on_cluster=bool(command.scheduler))
        source = _chosen_part(source, bands, mask, skips_outside, choice.in_tiles)
        source = with_view(source, command.shown_bands)
        yield source, choice.in_tiles


def choose_access(
    header: Header, budget: Budget, command: Command, access: Access, skips_outside: bool = False
) -> Choice:
    """Refuses an image that fits neither whole nor in tiles.

    `skips_outside` says that only the pixels inside a mask are needed.
    """
    header.require_size(header.has_windows)
    in_tiles = bool(command.tile or command.scheduler)
    need = _whole_bytes(header, access.settings)
    by_frames = header.frames > 1 and header.has_windows and access.can_tile
    if header.frames > 1 and not by_frames:
        need += 2 * header.stored_bytes
    if math.prod(header.size) > MAX_PIXELS or not budget.fits(need):
        if not access.can_tile:
            raise budget.refusal(header.shape, need, "cut out a part of it")
        if access.settings.solver != "ms":
            raise budget.refusal(header.shape, need, "only --solver ms works in tiles")
        if not header.has_windows and not budget.fits(8 * header.stored_bytes):
            raise budget.refusal(header.shape, need, AS_TIFF)
        in_tiles = True
        need = budget.limit  # A job in tiles runs alone.
    if command.scheduler:
        header.require_windows()
    in_parts = skips_outside and header.frames == 1 and len(header.size) == 2
    return Choice(in_tiles, header.has_windows and (in_tiles or by_frames or in_parts), need)


def _chosen_part(
    source: Source,
    bands: tuple[int, ...] | None,
    mask: Source | None,
    skips_outside: bool,
    in_tiles: bool,
) -> Source:
    """The bands and the area that were asked for. A picture that needs no tiles is loaded."""
    is_picture = len(source.size) == 2
    if mask and not mask.layout.frames and not in_tiles:
        mask = mask.loaded()
    if mask and is_picture and skips_outside:
        source = skipping_outside(source, mask)
    if bands:
        source = source.with_bands(bands)
    if is_picture and not in_tiles:
        source = source.loaded()
    source = source.without_dead_bands(chosen_boxes(mask) if mask and is_picture else None)
    return replace(source, user_mask=mask)


def _whole_bytes(header: Header, settings: Settings) -> int:
    """The header gives no spacing yet, so a window in units counts as a small one."""
    size = header.size
    in_pixels = replace(settings, hs=1) if isinstance(settings.hs, str) else settings
    search = choose_search(size, bandwidths_for(Layout(size), in_pixels), settings.search)
    return whole_image_bytes(header.shape, header.dtype.itemsize, settings.solver, search)
