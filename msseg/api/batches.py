"""Run the jobs of a batch, several at a time."""

import contextlib
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from msseg.api.jobs import Job
from msseg.api.report import Report
from msseg.api.request import Request
from msseg.api.running import run_job
from msseg.engine.budget import Budget
from msseg.errors import MssegError
from msseg.files.formats import CSV
from msseg.files.safety.staging import Stage, writing
from msseg.files.tables.joining import join_tables
from msseg.workers import Workers


def run_jobs(
    jobs: list[Job], request: Request, progress: Callable[[str, float], None]
) -> Generator[Report, None, None]:
    """A report for each job, in order. `progress` is told an input's name and the share done."""
    shared = [output for output in jobs[0].outputs if output.is_shared]
    with Stage(request.overwrite) as stage:
        # Each job writes its part of a shared table to the scratch folder, as a file of its own.
        parts = {
            (number, output): str(stage.scratch(output.name) / f"part-{number}-{place}")
            for number in range(len(jobs))
            for place, output in enumerate(shared)
        }
        redirected = [
            replace(
                job, outputs=tuple(replace(o, name=parts.get((n, o), o.name)) for o in job.outputs)
            )
            for n, job in enumerate(jobs)
        ]
        done = []
        with contextlib.closing(_run_each(redirected, request, progress)) as reports:
            for number, report in enumerate(reports):
                if not report.error:
                    done.append(number)
                    report.outputs = [output.name for output in jobs[number].outputs]
                yield report
        for output in shared if done else ():
            tables = [(jobs[number].input, Path(parts[number, output])) for number in done]
            with writing(output.name):
                join_tables(stage.draft(output.name), output.format or CSV, tables)


def _run_each(
    jobs: list[Job], request: Request, progress: Callable[[str, float], None]
) -> Generator[Report, None, None]:
    budget = Budget(request.memory)
    workers = Workers.of(request.settings.threads)

    def attempt(job: Job) -> Report:
        start = time.perf_counter()
        own = replace(workers, report=lambda share: progress(job.input, share))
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
