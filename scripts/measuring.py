"""Clocks, test images and Markdown tables for the benchmarks."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from msseg.arrays import Array

# A child's peak memory includes that of the process that forked it, so a small one stands between.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
MSSEG = str(Path(sys.executable).with_name("msseg"))


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int


def best_seconds(call: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*command: object, repeats: int = 3, **environment: str) -> Usage:
    """The quickest of some runs of a command."""
    usages = []
    for _ in range(repeats):
        line = [sys.executable, "-S", "-c", METER, *map(str, command)]
        done = subprocess.run(line, env=os.environ | environment, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        seconds, peak = done.stdout.split()
        usages.append(Usage(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)))
    return min(usages)


def mosaic(photos: Sequence[Array], rows: int, columns: int) -> Array:
    """A large image with a photograph's detail: the photographs side by side, unscaled."""
    image, pieces = np.empty((rows, columns, 3), np.uint8), itertools.cycle(photos)
    for top, left in itertools.product(range(0, rows, 300), range(0, columns, 300)):
        cell = image[top : top + 300, left : left + 300]
        cell[:] = next(pieces)[: cell.shape[0], : cell.shape[1]]
    return image


def with_bands(image: Array, bands: int, seed: int = 0) -> Array:
    """12-bit mixtures of the three colours, with a sensor's noise."""
    mixtures = np.random.default_rng(0).dirichlet(np.full(3, 0.4), bands).T.astype(np.float32)
    noise = np.random.default_rng(seed).integers(1, 17, (*image.shape[:2], bands), np.uint16)
    return (image @ (16 * mixtures)).astype(np.uint16) + noise


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
