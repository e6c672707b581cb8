"""Who runs the work: this machine's threads, or the Dask cluster of `cluster.py`."""

import collections
import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from msseg.errors import SettingError
from msseg.records import Record
from msseg.tiling import resources

if TYPE_CHECKING:
    from msseg.arrays import Array

Piece = TypeVar("Piece")
Result = TypeVar("Result")

STRIP_VALUES = 131_072  # worth handing to a thread, yet small enough for the CPU's cache
SEARCH_SHARE = 0.95  # of the progress. What follows the search does not report.
FETCHED_ROWS = 256  # read or written at a time, where an image may not fit in memory

_allowed_cores = functools.cache(resources.cores)  # asked on every call of the API


def usable_cores() -> int:
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(present or 1, _allowed_cores()))


def spans(length: int, size: float) -> list[slice]:
    """0..length in consecutive pieces of `size`, or at least 1."""
    step = max(int(size), 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def strips(shape: tuple[int, ...]) -> list[slice]:
    """The rows of an array, in pieces that suit a quick pass over it."""
    row_values = shape[1] * (shape[2] if len(shape) > 2 else 1)
    return spans(shape[0], max(STRIP_VALUES / row_values, min(shape[0] / 64, 16)))


@functools.cache
def _pool(helpers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(helpers, "msseg")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


class Streams(Protocol):
    """Whatever can run a job on many pieces: this machine's threads, or a cluster.

    On a cluster, the job, the pieces and the results are pickled.
    """

    def stream(
        self, job: Callable[[Piece], Result], pieces: Iterable[Piece]
    ) -> Iterator[Result]: ...


def _ignore(_: float) -> None:
    """Unlike a lambda, this can be pickled."""


class Workers(Record):
    """How many threads to use, and whom to tell what share of the mode search is done."""

    count: int = 1
    report: Callable[[float], None] = _ignore

    @classmethod
    def of(cls, threads: int | None) -> Self:
        return cls(min(int(threads or usable_cores()), 1024))

    def tapering(self, length: int, smallest: float, largest: float) -> list[slice]:
        """0..length in ever smaller pieces, so that few are needed and all threads end together."""
        pieces = []
        start = 0
        while start < length:
            size = max(int(min(max((length - start) / (3 * self.count), smallest), largest)), 16)
            pieces.append(slice(start, start := min(start + size, length)))
        return pieces

    def map(
        self, job: Callable[[Piece], Result], pieces: Sequence[Piece], *, progress: bool = False
    ) -> list[Result]:
        """The calling thread works too, so short passes wait for no one, and calls may nest.

        It takes the first piece. Only a call from that thread can count on help once the other
        pieces are done, so a piece that is long and has parallel work of its own should go first.
        """
        waiting = collections.deque(enumerate(pieces))
        results: dict[int, Result] = {}

        def work(taken: tuple[int, Piece] | None) -> None:
            try:
                while taken:
                    number, piece = taken
                    results[number] = job(piece)
                    if progress:
                        self.report(len(results) / len(pieces))
                    taken = _take(waiting)
            finally:
                waiting.clear()  # After an error or Ctrl-C, the other threads stop too.

        first = _take(waiting)
        helpers = [
            _pool(self.count - 1).submit(lambda: work(_take(waiting)))
            for _ in range(min(self.count, len(pieces)) - 1)
        ]
        work(first)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return [results[number] for number in range(len(pieces))]

    def stream(self, job: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
        """The results in order. Only a few are computed ahead, so memory stays flat."""
        if self.count == 1:
            yield from map(job, pieces)
            return
        ahead: collections.deque[tuple[Piece, Future[Result]]] = collections.deque()
        try:
            for piece in pieces:
                ahead.append((piece, _pool(self.count - 1).submit(job, piece)))
                if len(ahead) > 2 * self.count:
                    yield _first_result(job, ahead)
            while ahead:
                yield _first_result(job, ahead)
        finally:
            for _, future in ahead:
                future.cancel()

    def sort(self, keys: "Array") -> None:
        """In place: split at medians until each thread has a part, then sort the parts."""

        def halves(part: "Array") -> tuple["Array", "Array"]:
            part.partition(len(part) // 2)
            return part[: len(part) // 2], part[len(part) // 2 :]

        parts = [keys]
        while len(parts) < self.count and len(parts[0]) > STRIP_VALUES:
            parts = [half for pair in self.map(halves, parts) for half in pair]
        self.map(lambda part: part.sort(), parts)


def _first_result(
    job: Callable[[Piece], Result], ahead: collections.deque[tuple[Piece, Future[Result]]]
) -> Result:
    """Rather than wait, the calling thread takes on the pieces that no helper has begun."""
    for place in range(len(ahead)):
        piece, future = ahead[place]
        if not ahead[0][1].done() and future.cancel():
            ahead[place] = piece, Future()
            ahead[place][1].set_result(job(piece))
    return ahead.popleft()[1].result()


def _take(waiting: collections.deque[tuple[int, Piece]]) -> tuple[int, Piece] | None:
    with contextlib.suppress(IndexError):
        return waiting.popleft()
    return None


class Executor(Streams, Protocol):
    """A task is handed the threads that it may use."""

    def call(self, task: Callable[[Workers], Result]) -> Result: ...

    def map(
        self, task: Callable[[Piece, Workers], Result], pieces: Sequence[Piece]
    ) -> list[Result]: ...

    def on_part(self, number: int, count: int) -> "Executor":
        """Its progress is that of one of `count` equal parts of the work, which take turns."""


def part_of(report: Callable[[float], None], number: int, count: int) -> Callable[[float], None]:
    return lambda share: report((number + share) / count)


class Threads(Record):
    workers: Workers
    side_by_side: bool = True  # whether memory allows a block for each thread
    most_streams: int = 1024  # how many threads memory allows to work on outputs at once

    def call(self, task: Callable[[Workers], Result]) -> Result:
        return task(self.workers)

    def map(
        self, task: Callable[[Piece, Workers], Result], pieces: Sequence[Piece]
    ) -> list[Result]:
        if len(pieces) == 1:
            return [task(pieces[0], self.workers)]
        across_blocks = self.workers
        within_block = Workers(count=1)
        # With few blocks, some threads would idle at the end, so all share each block instead.
        if not self.side_by_side or len(pieces) < 4 * self.workers.count:
            across_blocks = Workers(count=1, report=self.workers.report)
            within_block = Workers(self.workers.count)
        return across_blocks.map(lambda piece: task(piece, within_block), pieces, progress=True)

    def stream(self, job: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
        return Workers(min(self.workers.count, self.most_streams)).stream(job, pieces)

    def on_part(self, number: int, count: int) -> Self:
        workers = Workers(self.workers.count, part_of(self.workers.report, number, count))
        return replace(self, workers=workers)


class _Progress:
    """Tells a caller of shares that never fall, from one thread at a time, until it is `done`."""

    def __init__(self, callback: Callable[[float], object] | None = None) -> None:
        self._callback = callback
        self._share = -1.0
        self._lock = threading.Lock()

    def __call__(self, share: float) -> None:
        with self._lock:
            if self._callback and share > self._share:
                self._share = share
                self._callback(SEARCH_SHARE * share)

    def done(self) -> None:
        self._callback = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Progress, ()  # A stage that is kept has nothing more to tell.


@contextlib.contextmanager
def working(threads: int | None, callback: Callable[[float], object] | None) -> Iterator[Workers]:
    """The threads of one call from Python. `callback` gets the share done: 0 first, and 1 last."""
    if callback is not None and not callable(callback):
        raise SettingError(f"progress must be a function of one number, not {callback!r}")
    progress = _Progress(callback)
    try:
        progress(0)
        yield replace(Workers.of(threads), report=progress)
    finally:
        progress.done()
    if callback:
        callback(1.0)
