"""Open a job's input and mask within the limits on size and memory, and decide on tiles."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from msseg.api.jobs import Job
from msseg.api.request import Request
from msseg.engine.budget import Budget, whole_image_bytes
from msseg.errors import InputError
from msseg.files.read.images import read_image, with_mask
from msseg.files.read.unpacking import unpacked
from msseg.files.safety.staging import Stage, writing
from msseg.files.source import Reading, Source
from msseg.scene import require_size
from msseg.settings import MAX_PIXELS, MAX_TILED_PIXELS

AS_TIFF = "save it as an upright, single-image TIFF to have it read in tiles"


@contextlib.contextmanager
def opened(
    job: Job,
    request: Request,
    budget: Budget,
    threads: int,
    file: BinaryIO | None = None,
    stage: Stage | None = None,
) -> Iterator[tuple[Source, bool]]:
    """The input, and whether to work in tiles. Memory is set aside until the block ends."""
    in_tiles = bool(request.tile or request.scheduler)
    with contextlib.ExitStack() as held:

        def admit(shape: tuple[int, int, int], dtype: np.dtype, has_windows: bool) -> bool:
            """Decide on tiles, wait for the memory, and say whether to read by windows."""
            nonlocal in_tiles
            require_size(*shape, MAX_TILED_PIXELS if has_windows else MAX_PIXELS)
            need = whole_image_bytes(shape, dtype.itemsize, request.settings.solver)
            if shape[0] * shape[1] > MAX_PIXELS or not budget.fits(need):
                in_tiles = True
                decoding_need = 4 * int(np.prod(shape)) * dtype.itemsize
                if not request.can_tile:
                    raise budget.refusal(shape, need, "cut out a part of it")
                if request.settings.solver != "ms":
                    raise budget.refusal(shape, need, "only --solver ms works in tiles")
                if not has_windows and not budget.fits(2 * decoding_need):
                    raise budget.refusal(shape, need, AS_TIFF)
                need = budget.limit  # A job in tiles runs alone.
            held.enter_context(budget.reserved(need))
            return admit_windows(has_windows)

        def admit_mask(shape: tuple[int, int, int], dtype: np.dtype, has_windows: bool) -> bool:
            require_size(*shape, MAX_TILED_PIXELS if has_windows and in_tiles else MAX_PIXELS)
            return admit_windows(has_windows)

        def admit_windows(has_windows: bool) -> bool:
            if request.scheduler and not has_windows:
                raise InputError(f"workers cannot read windows of this file: {AS_TIFF}")
            return in_tiles and has_windows

        def unpack(source: Source, bytes_per_pixel: int) -> Source:
            if stage is None:
                return source
            name = job.outputs[0].name
            with writing(name):
                return unpacked(source, bytes_per_pixel, stage.scratch(name), budget.limit // 3)

        reading = Reading(
            page=request.page,
            bands=request.bands,
            nodata=request.settings.nodata,
            threads=threads,
            admit=admit,
            unpack=unpack,
        )
        source = read_image(job.input, reading, file)
        if job.mask is not None:
            source = with_mask(
                source, job.mask, Reading(threads=threads, admit=admit_mask, unpack=unpack)
            )
        yield source, in_tiles
