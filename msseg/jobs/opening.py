"""Open a job's input and mask within the limits on size and memory, and decide on tiles."""

import contextlib
import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from msseg.arrays import ALL, Array
from msseg.errors import InputError
from msseg.files.previews import with_view
from msseg.files.read.bands import open_bands
from msseg.files.read.images import open_image
from msseg.files.read.masks import chosen_boxes, open_mask, skipping_outside
from msseg.files.reading import Reading
from msseg.files.safety.staging import Stage, writing
from msseg.image.axes import Layout
from msseg.image.scene import MAX_PIXELS, MAX_TILED_PIXELS, require_size
from msseg.image.source import Picture, Source
from msseg.jobs.commands import Command
from msseg.jobs.planning import Job
from msseg.settings import Settings
from msseg.solvers.plan import bandwidths_for, choose_search
from msseg.stages.tile_size import whole_image_bytes
from msseg.tiling.resources import SharedBudget
from msseg.tiling.workers import spans

AS_TIFF = "save it as an upright TIFF to have it read in tiles"
# The outputs that hold the input's pixels outside the mask too.
SHOW_ALL = "filtered", "painted", "overlay", "clusters", "sheet"


@dataclass(frozen=True)
class Access:
    """How a command means to go through its input."""

    memory: SharedBudget
    threads: int
    settings: Settings  # of any search, which decide how much memory a pixel takes
    can_tile: bool = True
    takes_stacks: bool = True
    bands: tuple[int, ...] | None = None


@contextlib.contextmanager
def opened(
    job: Job,
    command: Command,
    access: Access,
    stage: Stage | None = None,
    file: BinaryIO | None = None,
) -> Iterator[tuple[Source, bool]]:
    """The input, and whether to work in tiles. Memory is set aside until the block ends."""
    settings = access.settings
    budget = access.memory.budget
    mask_name = job.companions.get("mask")
    in_tiles = bool(command.tile or command.scheduler)
    kinds = {output.kind for output in job.outputs}
    skips_outside = bool(mask_name and kinds and kinds.isdisjoint(SHOW_ALL))
    with contextlib.ExitStack() as held:

        def admit(
            shape: tuple[int, ...], dtype: np.dtype, has_windows: bool, frames: int = 1
        ) -> bool:
            """Decide on tiles, wait for the memory, and say whether to read by windows."""
            nonlocal in_tiles
            require_size(shape, MAX_TILED_PIXELS if has_windows else MAX_PIXELS)
            need = _whole_bytes(shape, dtype, settings)
            stored_bytes = frames * math.prod(shape) * dtype.itemsize
            by_frames = frames > 1 and has_windows and access.can_tile
            if frames > 1 and not by_frames:
                need += 2 * stored_bytes
            if math.prod(shape[:-1]) > MAX_PIXELS or not budget.fits(need):
                in_tiles = True
                if not access.can_tile:
                    raise budget.refusal(shape, need, "cut out a part of it")
                if settings.solver != "ms":
                    raise budget.refusal(shape, need, "only --solver ms works in tiles")
                if not has_windows and not budget.fits(8 * stored_bytes):
                    raise budget.refusal(shape, need, AS_TIFF)
                need = budget.limit  # A job in tiles runs alone.
            held.enter_context(access.memory.reserved(need))
            in_parts = skips_outside and has_windows and frames == 1 and len(shape) == 3
            return admit_windows(has_windows) or by_frames or in_parts

        def admit_mask(
            shape: tuple[int, ...], dtype: np.dtype, has_windows: bool, frames: int = 1
        ) -> bool:
            # A flat mask may be far larger than the image, which needs only its own part of it.
            in_parts = has_windows and (frames > 1 or len(shape) == 3)
            by_windows = admit_windows(has_windows) or in_parts
            require_size(shape, MAX_TILED_PIXELS if by_windows else MAX_PIXELS)
            return by_windows

        def admit_windows(has_windows: bool) -> bool:
            if command.scheduler and not has_windows:
                raise InputError(f"workers cannot read windows of this file: {AS_TIFF}")
            return in_tiles and has_windows

        def unpack(source: Source, bytes_per_pixel: int) -> Source:
            if stage is None:
                return source
            name = job.outputs[0].name if job.outputs else "-"
            with writing(name):
                return unpacked(source, bytes_per_pixel, stage.scratch(name), budget.limit // 3)

        reading = Reading(
            series=job.input.series,
            page=command.page,
            bands=access.bands,
            nodata=command.nodata,
            axes=command.given_axes,
            takes_stacks=access.takes_stacks,
            threads=access.threads,
            admit=admit,
            unpack=unpack,
        )
        if job.input.band_files:
            source = open_bands(job.input.band_files, reading)
            reading = replace(reading, bands=None)  # They are chosen already.
        else:
            source = open_image(job.input.file, reading, file)
        if spacing := command.given_spacing:
            source = source.with_spacing(spacing)
        mask = None
        if mask_name is not None:
            mask = open_mask(
                source,
                mask_name,
                replace(reading, series=None, bands=None, nodata=None, admit=admit_mask),
            )
        source = _chosen_part(source, reading.bands, mask, skips_outside, in_tiles)
        source = with_view(source, command.shown_bands)
        yield source, in_tiles


def _chosen_part(
    source: Source,
    bands: tuple[int, ...] | None,
    mask: Source | None,
    skips_outside: bool,
    in_tiles: bool,
) -> Source:
    """The bands and the area that were asked for. A picture that needs no tiles is loaded."""
    is_picture = len(source.size) == 2
    if mask and len(mask.size) == 2 and not in_tiles:
        mask = mask.loaded()
    if mask and is_picture and skips_outside:
        source = skipping_outside(source, mask)
    if bands:
        source = source.with_bands(bands)
    if is_picture and not in_tiles:
        source = source.loaded()
    source = source.without_dead_bands(chosen_boxes(mask) if mask and is_picture else None)
    return replace(source, user_mask=mask)


def _whole_bytes(shape: tuple[int, ...], dtype: np.dtype, settings: Settings) -> int:
    """The header gives no spacing yet, so a window in units counts as a small one."""
    size = shape[:-1]
    in_pixels = replace(settings, hs=1) if isinstance(settings.hs, str) else settings
    search = choose_search(size, bandwidths_for(Layout(size), in_pixels), settings.search)
    return whole_image_bytes(shape, dtype.itemsize, settings.solver, search)


# JOINED Copy an image whose windows are slow to read into plain files, where any window is quick.


def unpacked(stored: Source, bytes_per_pixel: int, folder: Path, bytes_at_once: int) -> Source:
    """`stored` has no separate alpha, as the samples of a TIFF are before they are interpreted."""
    pixel_file, mask_file = (folder / f"{uuid.uuid4().hex}.raw" for _ in range(2))
    with pixel_file.open("wb") as pixels, mask_file.open("wb") as masks:
        for rows in spans(stored.size[0], bytes_at_once / bytes_per_pixel / stored.size[1]):
            picture = stored.window(rows, ALL)
            pixels.writelines(row.tobytes() for row in picture.pixels)
            if picture.mask is not None:
                masks.write(picture.mask.tobytes())
            dtype = picture.pixels.dtype
            bands = picture.pixels.shape[2]
            has_mask = picture.mask is not None
            del picture
    size = stored.size

    def window(rows: slice, columns: slice) -> Picture:
        def read(path: Path, kind: np.dtype, *more: int) -> Array:
            return np.array(np.memmap(path, kind, "r", shape=(*size, *more))[rows, columns])

        mask = read(mask_file, np.dtype(bool)) if has_mask else None
        return Picture(read(pixel_file, dtype, bands), None, mask)

    return replace(stored, window=window)
