"""Run the jobs of a request, several at a time, and report on each."""

import collections
import contextlib
import dataclasses
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msseg.api.request import Batch, Job, Request, plan_batch
from msseg.cli.console import Console, counted
from msseg.engine.budget import Budget
from msseg.errors import MssegError
from msseg.workers import Workers

SHOWN_EXTENSIONS = 5


def run_batch(request: Request) -> int:
    batch = plan_batch(request)
    jobs = batch.jobs
    from msseg.api.job import run_job

    budget, failures = Budget(request.memory), 0
    workers = Workers.of(request.settings.threads)
    with (
        Console(request.quiet, len(jobs)).attached() as console,
        _lanes(min(workers.count, len(jobs))) as lanes,
    ):

        def attempt(job: Job) -> dict[str, Any]:
            start = time.perf_counter()
            facts: dict[str, Any] = {"input": job.input, "outputs": []}
            own = dataclasses.replace(
                workers, report=lambda share: console.progress(job.input, share)
            )
            try:
                if job.outputs:
                    facts |= run_job(
                        job, request, budget, own, is_one_of_many=len(jobs) > 4 * own.count
                    )
                    facts["outputs"] = [output.name for output in job.outputs]
                else:
                    facts["skipped"] = True
            except MssegError as error:
                facts["error"] = str(error)
            except MemoryError:
                facts["error"] = "not enough memory"
            except Exception as error:  # Our own fault on one file must not end a night's batch.
                facts["error"] = f"msseg failed unexpectedly: {error!r}"
            own.report(1)
            return facts | {"seconds": round(time.perf_counter() - start, 4)}

        for facts in lanes.map(attempt, jobs):
            if "error" in facts:
                failures += 1
                console.fail(f"{facts['input']}: {facts['error']}")
            elif not request.as_json:
                console.say(f"{facts['input']}: {_summary(facts)}")
            if request.as_json:
                console.record(facts)
        _note_passed_over(batch, console)
        if failures and len(jobs) > 1:
            console.say(f"msseg: {failures} of {len(jobs)} inputs failed")
    return int(failures > 0)


@contextlib.contextmanager
def _lanes(count: int) -> Iterator[ThreadPoolExecutor]:
    """A thread for each file in flight."""
    lanes = ThreadPoolExecutor(count)
    try:
        yield lanes
    finally:
        lanes.shutdown(cancel_futures=True)


def _note_passed_over(batch: Batch, console: Console) -> None:
    if batch.not_images:
        extensions = collections.Counter(path.suffix.lower() or "none" for path in batch.not_images)
        shown = [extension for extension, _ in extensions.most_common(SHOWN_EXTENSIONS)]
        if len(extensions) > SHOWN_EXTENSIONS:
            shown.append("and others")
        files = counted(len(batch.not_images), "file")
        console.note(f"passed over {files} without an image's extension ({', '.join(shown)})")
    if batch.earlier_outputs:
        console.note(
            f"passed over {counted(batch.earlier_outputs, 'file')} that this command writes"
        )


def _summary(facts: dict[str, Any]) -> str:
    if "skipped" in facts:
        return "skipped, its outputs exist"
    counts = facts.get("regions", [])
    summary = (
        ", ".join(counted(n, "region") for n in (counts if isinstance(counts, list) else [counts]))
        or "filtered"
    )
    lows, highs = zip(*facts["range"], strict=True)
    levels = f"{facts['space']} {min(lows):g} to {max(highs):g}"
    return (
        f"{summary} in {facts['seconds']:.2f} s (hs {facts['hs']:g}, hr {facts['hr']:g}, {levels})"
    )
