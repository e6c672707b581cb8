"""Keep the jobs that run side by side under one memory limit."""

import contextlib
import functools
import threading
from collections.abc import Iterator

from msseg import cgroups
from msseg.errors import InputError

PROCESS_BYTES = 250_000_000  # Python, numba and the codecs
SURELY_FREE = 100_000_000


def whole_image_bytes(shape: tuple[int, ...], itemsize: int, solver: str) -> int:
    rows, columns, bands = shape
    pixel = bands * (2 * itemsize + 8) + 24  # input, output, features and modes; the grouping
    if solver != "ms":
        pixel += 12 * bands + 64  # the points, their copy and their cells
    return rows * (columns + 32) * pixel  # Rows are padded for the vectors.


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
            f"{shape[1]:,} × {shape[0]:,} pixels need {(need + PROCESS_BYTES) / 1e9:,.2f} GB, "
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
