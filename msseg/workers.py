"""The threads that kernels run on."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeVar

if TYPE_CHECKING:
    from msseg.arrays import Array

Piece = TypeVar("Piece")
Result = TypeVar("Result")

STRIP_VALUES = 65_536  # a strip and its float64 temporaries stay in the CPU's cache
FETCHED_ROWS = 256  # read or written at a time, where an image may not fit in memory


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spans(length: int, size: float) -> list[slice]:
    """0..length in consecutive pieces of `size`, or at least 1."""
    step = max(int(size), 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def strips(shape: tuple[int, ...]) -> list[slice]:
    """The rows of an array, in pieces that suit a quick pass over it."""
    row_values = shape[1] * (shape[2] if len(shape) > 2 else 1)
    return spans(shape[0], STRIP_VALUES / row_values)


@dataclass(frozen=True)
class Workers:
    """A thread pool, and whom to tell what share of the mode search is done."""

    count: int = 1
    pool: ThreadPoolExecutor | None = None
    report: Callable[[float], None] = lambda share: None

    @classmethod
    def start(cls, threads: int | None) -> Self:
        count = min(threads or usable_cores(), 1024)
        return cls(count, ThreadPoolExecutor(count, "msseg") if count > 1 else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.pool:
            self.pool.shutdown(cancel_futures=True)

    def tapering(self, length: int, smallest: float, largest: float) -> list[slice]:
        """0..length in ever smaller pieces, so that few are needed and all threads end together."""
        pieces, start = [], 0
        while start < length:
            size = max(int(min(max((length - start) / (3 * self.count), smallest), largest)), 16)
            pieces.append(slice(start, start := min(start + size, length)))
        return pieces

    def each(self, job: Callable[[Piece], Result], pieces: Sequence[Piece]) -> Iterator[Result]:
        """The results in order, as they become ready."""
        return self.pool.map(job, pieces) if self.pool and len(pieces) > 1 else map(job, pieces)

    def map(
        self, job: Callable[[Piece], Result], pieces: Sequence[Piece], *, progress: bool = False
    ) -> list[Result]:
        results = []
        for result in self.each(job, pieces):
            results.append(result)
            if progress:
                self.report(len(results) / len(pieces))
        return results

    def sort(self, keys: "Array") -> None:
        """In place: split at medians until each thread has a part, then sort the parts."""

        def halves(part: "Array") -> tuple["Array", "Array"]:
            part.partition(len(part) // 2)
            return part[: len(part) // 2], part[len(part) // 2 :]

        parts = [keys]
        while len(parts) < self.count and len(parts[0]) > STRIP_VALUES:
            parts = [half for pair in self.map(halves, parts) for half in pair]
        self.map(lambda part: part.sort(), parts)
