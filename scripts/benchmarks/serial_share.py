"""Run an msseg command, and print the share of its CPU time that more cores could not shorten.

    python -m scripts.benchmarks.serial_share segment scene.tif --memory 2GB --labels labels.tif

That is all the time outside the tasks that an executor could hand to a cluster.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

from msseg.cli import run
from msseg.tiling.workers import Threads

task_seconds: list[float] = []


def with_timed_tasks(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(executor: Threads, task: Callable[..., Any], pieces: Any) -> Any:
        def timed(*arguments: Any) -> Any:
            start = time.thread_time()
            result = task(*arguments)
            task_seconds.append(time.thread_time() - start)
            return result

        return method(executor, timed, pieces)

    return call


if __name__ == "__main__":
    Threads.map = with_timed_tasks(Threads.map)
    Threads.stream = with_timed_tasks(Threads.stream)
    status = run(sys.argv[1:])
    total = time.process_time()
    serial = total - sum(task_seconds)
    print(f"{serial:.1f} s of {total:.1f} s ({serial / total:.1%}) lay outside the tasks")
    sys.exit(status)
