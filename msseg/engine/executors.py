"""Who runs the tasks: this machine's threads, or a Dask cluster. A task is handed its threads."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from msseg import __version__, sources
from msseg.engine.cluster_watch import ClusterWatch
from msseg.errors import MssegError
from msseg.extras import load_extra
from msseg.workers import Workers

Piece = TypeVar("Piece")
Result = TypeVar("Result")

PATIENCE = 20  # seconds to wait for the scheduler, or for a worker while it has none
POLL_INTERVAL = 0.005  # seconds between looks for finished tasks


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
    watch: ClusterWatch
    report: Callable[[float], None]

    def call(self, task: Callable[[Workers], Result]) -> Result:
        return self._run(lambda _, workers: task(workers), [None], lambda share: None)[0]

    def map(
        self, task: Callable[[Piece, Workers], Result], pieces: Sequence[Piece]
    ) -> list[Result]:
        return self._run(task, pieces, self.report)

    def _run(
        self,
        task: Callable[[Piece, Workers], Result],
        pieces: Sequence[Piece],
        report: Callable[[float], None],
    ) -> list[Result]:
        from cloudpickle import dumps  # type: ignore[import-untyped]
        from distributed import as_completed

        runner = _checked_runner(dumps(lambda piece: task(piece, Workers())))
        futures = self.client.map(runner, [dumps(piece) for piece in pieces], pure=False)
        finished: Any = as_completed(futures, loop=self.client.loop, with_results=True)  # type: ignore[no-untyped-call]
        results = {}
        for _ in futures:
            while not finished.has_ready():
                self.watch.check()
                time.sleep(POLL_INTERVAL)
            future, result = next(finished)
            if isinstance(result, CancelledError):  # Dask hands this over in place of a result.
                raise result
            results[future.key] = result
            future.release()  # so that it is not computed again if its worker is lost
            report(len(results) / len(pieces))
        return [results[future.key] for future in futures]


def _checked_runner(pickled_task: bytes) -> Callable[[bytes], Any]:
    """A function that runs the task on a piece, if the worker has the same msseg as we do.

    Every task checks, because workers may join at any time. Dask sends a nested function whole, so
    this one runs even where msseg is missing, as long as it uses no global name of this package.
    """
    version = __version__
    digest = sources.DIGEST

    def run_tile(pickled_piece: bytes) -> Any:
        import pickle

        from distributed import get_worker

        def refusal(found: str) -> ImportError:
            return ImportError(
                f"the worker {get_worker().address} has {found}: "
                f"install this copy of msseg {version} on every worker, and restart them"
            )

        try:
            import msseg
        except ImportError:
            raise refusal("no msseg") from None
        found_version = getattr(msseg, "__version__", "of an unknown version")
        if found_version != version:
            raise refusal(f"msseg {found_version}")
        if not hasattr(msseg, "sources") or digest != msseg.sources.DIGEST:
            raise refusal(f"msseg {version} with other code")
        return pickle.loads(pickled_task)(pickle.loads(pickled_piece))

    return run_tile


@contextlib.contextmanager
def connected(address: str, report: Callable[[float], None]) -> Iterator[ClusterCrew]:
    distributed = load_extra("distributed", "distributed", "--scheduler")
    try:
        client = distributed.Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MssegError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    watch = ClusterWatch(client, address, PATIENCE)
    with client:
        try:
            yield ClusterCrew(client, watch, report)
        except Exception as error:
            # A client without its scheduler fails in many ways, depending on the moment.
            if client.status != "running":
                raise watch.lost_scheduler() from error
            if isinstance(error, OSError | CancelledError | ImportError | distributed.KilledWorker):
                raise MssegError(f"the cluster at {address} failed: {error}") from error
            raise
