"""Keep the jobs that run side by side under one memory limit."""

import contextlib
import functools
import math
import threading
from collections.abc import Iterator

from msseg import cgroups
from msseg.errors import InputError
from msseg.wording import dimensions

PROCESS_BYTES = 250_000_000  # Python, numba and the codecs
SURELY_FREE = 100_000_000


def search_bytes(shape: tuple[int, ...], itemsize: int) -> int:
    """For the pixels that are read, their features and their pools."""
    return _padded_pixels(shape) * shape[-1] * (itemsize + 4) + math.prod(shape[:-1]) * 4


def whole_image_bytes(shape: tuple[int, ...], itemsize: int, solver: str, search: str) -> int:
    """`shape` ends with the bands."""
    bands = shape[-1]
    pixel = bands * (2 * itemsize + 8) + 24  # input, output, features and modes; the grouping
    if solver != "ms":
        points = 12 * bands + 64  # with their copy and their cells
        pixel += points if search == "exact" else points // 2  # Even texture pools in pairs.
    return _padded_pixels(shape) * pixel


def _padded_pixels(shape: tuple[int, ...]) -> int:
    return math.prod(shape[:-2]) * (shape[-2] + 32)  # Rows are padded for the vectors.


class Budget:
    def __init__(self, memory: int | None) -> None:
        self._memory = memory
        self._used = 0
        self._change = threading.Condition()

    @functools.cached_property
    def limit(self) -> int:
        """Bytes for images and their results."""
        if self._memory:
            return max(self._memory - PROCESS_BYTES, self._memory // 4)
        import psutil

        return int(min(psutil.virtual_memory().available, cgroups.free_memory()) * 0.75)

    def fits(self, need: int) -> bool:
        return (not self._memory and need < SURELY_FREE) or need <= self.limit

    def refusal(self, shape: tuple[int, ...], need: int, advice: str) -> InputError:
        return InputError(
            f"{dimensions(shape[:-1])} pixels need {(need + PROCESS_BYTES) / 1e9:,.2f} GB, "
            f"more than {'--memory allows' if self._memory else 'is free'}: {advice}"
        )

    @contextlib.contextmanager
    def reserved(self, need: int) -> Iterator[None]:
        with self._change:
            self._change.wait_for(lambda: not self._used or self.fits(self._used + need))
            self._used += need
        try:
            yield
        finally:
            with self._change:
                self._used -= need
                self._change.notify_all()
