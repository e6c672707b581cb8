"""Run the jobs of a batch, several at a time."""

import dataclasses
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor

from msseg.api.jobs import Job
from msseg.api.report import Report
from msseg.api.request import Request
from msseg.api.running import run_job
from msseg.engine.budget import Budget
from msseg.errors import MssegError
from msseg.workers import Workers


def run_jobs(
    jobs: list[Job], request: Request, progress: Callable[[str, float], None]
) -> Generator[Report, None, None]:
    """A report for each job, in order. `progress` is told an input's name and the share done."""
    budget = Budget(request.memory)
    workers = Workers.of(request.settings.threads)

    def attempt(job: Job) -> Report:
        start = time.perf_counter()
        own = dataclasses.replace(workers, report=lambda share: progress(job.input, share))
        try:
            return run_job(job, request, budget, own, is_one_of_many=len(jobs) > 4 * own.count)
        except MssegError as error:
            reason = str(error)
        except MemoryError:
            reason = "not enough memory"
        except Exception as error:  # Our own fault on one file must not end a night's batch.
            reason = f"msseg failed unexpectedly: {error!r}"
        finally:
            own.report(1)
        seconds = round(time.perf_counter() - start, 4)
        return Report(input=job.input, outputs=[], error=reason, seconds=seconds)

    lanes = ThreadPoolExecutor(min(workers.count, len(jobs)))  # one for each file in flight
    try:
        yield from lanes.map(attempt, jobs)
    finally:
        lanes.shutdown(cancel_futures=True)
