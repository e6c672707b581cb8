"""Open a job's input and mask, within the limits on size and memory."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from msseg.cli.budget import PROCESS_BYTES, Budget, whole_image_bytes
from msseg.cli.request import Job, Request
from msseg.errors import InputError
from msseg.files.reading import read_image, with_mask
from msseg.files.source import Reading, Source
from msseg.scene import require_size


@contextlib.contextmanager
def opened(
    job: Job, request: Request, budget: Budget, threads: int, file: BinaryIO | None = None
) -> Iterator[Source]:
    """The input, with memory set aside for work on it until the block ends."""
    with contextlib.ExitStack() as held:

        def admit(shape: tuple[int, int, int], dtype: np.dtype, has_windows: bool) -> bool:
            require_size(*shape)
            need = whole_image_bytes(shape, dtype.itemsize, request.settings)
            if not budget.fits(need):
                raise InputError(
                    f"{shape[1]:,} × {shape[0]:,} pixels need "
                    f"{(need + PROCESS_BYTES) / 1e9:.2g} GB, more than is free or --memory allows"
                )
            held.enter_context(budget.reserved(need))
            return False

        def admit_mask(shape: tuple[int, int, int], dtype: np.dtype, has_windows: bool) -> bool:
            require_size(*shape)
            return False

        reading = Reading(request.page, request.bands, request.settings.nodata, threads, admit)
        source = read_image(job.input, reading, file)
        if job.mask is not None:
            source = with_mask(source, job.mask, Reading(threads=threads, admit=admit_mask))
        yield source
