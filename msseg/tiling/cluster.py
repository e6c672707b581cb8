"""Run the tasks on a Dask cluster, and notice when it can no longer finish them."""

import collections
import contextlib
import itertools
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from msseg import __version__
from msseg.errors import MssegError, load_extra
from msseg.jit import sources
from msseg.records import Record
from msseg.tiling.workers import Piece, Result, Threads, Workers, part_of

PATIENCE = 20  # seconds to wait for the scheduler, or for a worker while it has none
POLL_INTERVAL = 0.005  # seconds between looks for a finished task
TASKS_AHEAD = 4  # for each of the cluster's threads, when results are streamed
CHECK_INTERVAL = 0.5  # seconds between questions to the scheduler
LONGEST_SILENCE = 120  # seconds; a scheduler answers nothing while it takes in a large task


class ClusterWatch:
    """Dask itself would wait for ever."""

    def __init__(self, client: Any, address: str, patience: float) -> None:
        self._client = client
        self._address = address
        self._patience = patience
        self._next_check = 0.0
        self._deadline: float | None = None  # for a worker to join, while there is none

    def check(self) -> None:
        """Raise if the scheduler is lost, or if it has had no workers for too long."""
        if time.monotonic() < self._next_check:
            return
        has_workers = self._has_workers()
        now = time.monotonic()
        self._next_check = now + CHECK_INTERVAL
        if has_workers:
            self._deadline = None
        elif self._deadline is None:
            self._deadline = now + self._patience
            logging.getLogger("msseg").info(
                "the cluster at %s has no workers; waiting %g s for one",
                self._address,
                self._patience,
            )
        elif now > self._deadline:
            raise MssegError(
                f"the cluster at {self._address} has had no workers for {self._patience:g} s: "
                f"start some with dask worker {self._address}"
            )

    def lost_scheduler(self) -> MssegError:
        return MssegError(f"lost the connection to the Dask scheduler at {self._address}")

    def _has_workers(self) -> bool:
        if self._client.status != "running":
            raise self.lost_scheduler()
        try:
            return bool(self._client.nthreads(callback_timeout=LONGEST_SILENCE))
        except OSError as error:
            raise self.lost_scheduler() from error


class DaskCluster(Record):
    """Each task takes one thread, as Dask expects."""

    client: Any
    watch: ClusterWatch
    report: Callable[[float], None]

    def call(self, task: Callable[[Workers], Result]) -> Result:
        (result,) = self._run(lambda _: task(Workers()), [None], ahead=1)
        return result

    def map(
        self, task: Callable[[Piece, Workers], Result], pieces: Sequence[Piece]
    ) -> list[Result]:
        results = []
        for result in self._run(lambda piece: task(piece, Workers()), pieces, ahead=len(pieces)):
            results.append(result)
            self.report(len(results) / len(pieces))
        return results

    def stream(self, job: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
        threads = sum(self.client.nthreads().values())
        return self._run(job, pieces, ahead=TASKS_AHEAD * max(threads, 1))

    def on_part(self, number: int, count: int) -> "DaskCluster":
        return DaskCluster(self.client, self.watch, part_of(self.report, number, count))

    def __reduce__(self) -> tuple[Any, ...]:
        """A task that is sent a stage with its executor works on it alone."""
        return Threads, (Workers(),)

    def _run(
        self, job: Callable[[Piece], Result], pieces: Iterable[Piece], ahead: int
    ) -> Iterator[Result]:
        from cloudpickle import dumps  # type: ignore[import-untyped]

        # As a task of its own, the job travels once to each worker, and outlives a lost one.
        pickled_job = self.client.submit(bytes, dumps(job), pure=False)
        runner = _checked_runner()
        futures = (
            self.client.submit(runner, pickled_job, dumps(piece), pure=False) for piece in pieces
        )
        running = collections.deque(itertools.islice(futures, ahead))
        while running:
            yield self._result(running.popleft())
            running.extend(itertools.islice(futures, 1))

    def _result(self, future: Any) -> Any:
        while True:
            if future.done():
                with contextlib.suppress(TimeoutError):  # Its worker was lost just now.
                    return future.result(timeout=PATIENCE)
            self.watch.check()
            time.sleep(POLL_INTERVAL)


def _checked_runner() -> Callable[[bytes, bytes], Any]:
    """A function that runs a task on a piece, if the worker has the same msseg as we do.

    Every task checks, because workers may join at any time. Dask sends a nested function whole, so
    this one runs even where msseg is missing, as long as it uses no global name of this package.
    """
    version = __version__
    digest = sources.DIGEST

    def run_task(pickled_task: bytes, pickled_piece: bytes) -> Any:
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
        if (
            not hasattr(getattr(msseg, "jit", None), "sources")
            or digest != msseg.jit.sources.DIGEST
        ):
            raise refusal(f"msseg {version} with other code")
        return pickle.loads(pickled_task)(pickle.loads(pickled_piece))

    return run_task


@contextlib.contextmanager
def connected(address: str, report: Callable[[float], None]) -> Iterator[DaskCluster]:
    distributed = load_extra("distributed", "distributed", "--scheduler")
    try:
        client = distributed.Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MssegError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    watch = ClusterWatch(client, address, PATIENCE)
    with client:
        try:
            yield DaskCluster(client, watch, report)
        except Exception as error:
            # A client without its scheduler fails in many ways, depending on the moment.
            if client.status != "running":
                raise watch.lost_scheduler() from error
            if isinstance(error, OSError | CancelledError | ImportError | distributed.KilledWorker):
                raise MssegError(f"the cluster at {address} failed: {error}") from error
            raise
