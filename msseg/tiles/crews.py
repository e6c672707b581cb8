"""Who runs the tasks: this machine's threads, or a Dask cluster. A task is handed its threads."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from msseg.errors import MssegError
from msseg.extras import load_extra
from msseg.workers import Workers

Piece = TypeVar("Piece")
Result = TypeVar("Result")

PATIENCE = 20  # seconds to wait for the scheduler, and then for its first worker


class Crew(Protocol):
    def call(self, task: Callable[[Workers], Result]) -> Result: ...

    def map(
        self, task: Callable[[Piece, Workers], Result], pieces: Sequence[Piece]
    ) -> list[Result]: ...


@dataclass(frozen=True)
class LocalCrew:
    workers: Workers
    side_by_side: bool = True  # whether memory allows a tile for each thread

    def call(self, task: Callable[[Workers], Result]) -> Result:
        return task(self.workers)

    def map(
        self, task: Callable[[Piece, Workers], Result], pieces: Sequence[Piece]
    ) -> list[Result]:
        outer, inner = self.workers, Workers()
        if not self.side_by_side or len(pieces) < 4 * outer.count:
            outer, inner = Workers(report=outer.report), Workers(outer.count)
        return outer.map(lambda piece: task(piece, inner), pieces, progress=True)


@dataclass(frozen=True)
class ClusterCrew:
    """Each task takes one thread, as Dask expects."""

    client: Any
    report: Callable[[float], None]

    def call(self, task: Callable[[Workers], Result]) -> Result:
        result: Result = self.client.submit(task, Workers(), pure=False).result()
        return result

    def map(
        self, task: Callable[[Piece, Workers], Result], pieces: Sequence[Piece]
    ) -> list[Result]:
        from distributed import as_completed

        futures = self.client.map(functools.partial(_alone, task), pieces, pure=False)
        results = {}
        for future, result in as_completed(futures, loop=self.client.loop, with_results=True):  # type: ignore[no-untyped-call]
            results[future.key] = result
            future.release()  # so that it is not computed again if its worker is lost
            self.report(len(results) / len(pieces))
        return [results[future.key] for future in futures]


def _alone(task: Callable[[Piece, Workers], Result], piece: Piece) -> Result:
    return task(piece, Workers())


@contextlib.contextmanager
def connected(address: str, report: Callable[[float], None]) -> Iterator[ClusterCrew]:
    distributed = load_extra("distributed", "distributed", "--scheduler")
    try:
        client = distributed.Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MssegError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
            yield ClusterCrew(client, report)
        except (OSError, CancelledError, ImportError, distributed.KilledWorker) as error:
            raise MssegError(f"the cluster at {address} failed: {error}") from error
