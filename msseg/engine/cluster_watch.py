"""Notice when a Dask cluster can no longer finish its tasks. Dask itself would wait for ever."""

import logging
import time
from typing import Any

from msseg.errors import MssegError

CHECK_INTERVAL = 0.5  # seconds between questions to the scheduler
LONGEST_SILENCE = 120  # seconds; a scheduler answers nothing while it takes in a large task


class ClusterWatch:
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
