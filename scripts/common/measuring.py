"""Clocks, and Markdown tables of what they measure."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

# A child's peak memory includes that of the process that forked it, so a small one stands between.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
MSSEG = str(Path(sys.executable).with_name("msseg"))


Row = Sequence[object]
Rows = Iterator[Row]


class Seconds(float):
    """A time that prints with its unit.

    The benchmarks save and compare the cells of this type, so other tools' times are given as text.
    """

    def __str__(self) -> str:
        return duration(self)


class Usage(NamedTuple):
    seconds: Seconds
    peak_bytes: int

    @property
    def peak(self) -> str:
        return f"{self.peak_bytes / 1e6:.0f} MB"


def best_seconds(
    call: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.perf_counter
) -> Seconds:
    times = []
    for _ in range(repeats):
        start = clock()
        call()
        times.append(clock() - start)
    return Seconds(min(times))


def process(*command: object, repeats: int = 3, **environment: str) -> Usage:
    """The quickest of some runs of a command."""
    usages = []
    for _ in range(repeats):
        line = [sys.executable, "-S", "-c", METER, *map(str, command)]
        done = subprocess.run(line, env=os.environ | environment, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        seconds, peak = done.stdout.split()
        unit = 1 if sys.platform == "darwin" else 1024
        usages.append(Usage(Seconds(seconds), int(peak) * unit))
    return min(usages)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def print_table(header: Sequence[str], rows: Iterable[Row]) -> list[Row]:
    """Print each row as soon as it is made, and return them all."""

    def show(row: Row) -> Row:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
        return row

    show(header)
    show(["---"] * len(header))
    shown = [show(row) for row in rows]
    print()
    return shown
