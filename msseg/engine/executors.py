"""Who runs the tasks: this machine's threads, or the Dask cluster of `cluster.py`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from msseg.workers import Piece, Result, Streams, Workers


class Executor(Streams, Protocol):
    """A task is handed the threads that it may use."""

    def call(self, task: Callable[[Workers], Result]) -> Result: ...

    def map(
        self, task: Callable[[Piece, Workers], Result], pieces: Sequence[Piece]
    ) -> list[Result]: ...


@dataclass(frozen=True)
class Threads:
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
