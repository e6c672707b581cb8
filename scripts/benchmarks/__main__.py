"""Run the speed benchmarks, all of them or those that are named, and print Markdown tables.

Other tools are timed beside msseg where they are installed. `volumes` and `scene` take minutes, and
some gigabytes of disk. To see whether a change costs time, run with --save before it and
with --compare after it. The status is 1 if any row has become over 5% slower.
"""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from scripts.benchmarks import alone, beside_peers, camera, merging, outlines, solvers, volumes
from scripts.benchmarks.inputs import Inputs
from scripts.common import SAMPLES
from scripts.common.measuring import Rows, Seconds, print_table

TOLERANCE = 0.05
FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)


class Benchmark(NamedTuple):
    header: Sequence[str]
    rows: Callable[[Inputs], Rows]  # It runs in an empty folder.


BENCHMARKS = {
    "camera": Benchmark(camera.HEADER, camera.rows),
    "arrays": Benchmark(beside_peers.HEADER, beside_peers.arrays),
    "points": Benchmark(beside_peers.HEADER, beside_peers.points),
    "commands": Benchmark(beside_peers.HEADER, beside_peers.commands),
    "orfeo": Benchmark(beside_peers.HEADER, beside_peers.orfeo),
    "first": Benchmark(alone.FIRST_RUNS_HEADER, alone.first_runs),
    "paths": Benchmark(alone.HEADER, alone.paths),
    "features": Benchmark(alone.HEADER, alone.features),
    "merging": Benchmark(merging.HEADER, merging.rows),
    "polygons": Benchmark(outlines.POLYGONS_HEADER, outlines.polygons),
    "svg": Benchmark(outlines.DRAWINGS_HEADER, outlines.drawings),
    "volumes": Benchmark(volumes.HEADER, volumes.rows),
    "scene": Benchmark(alone.SCENE_HEADER, alone.scene),
    "solvers": Benchmark(solvers.HEADER, solvers.rows),
}

Times = dict[str, float]  # msseg's seconds, by "benchmark: case: column"


def run_benchmark(name: str, inputs: Inputs) -> Times:
    """Print its table, a row at a time."""
    header, make_rows = BENCHMARKS[name]
    print(f"## {name}\n")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        rows = print_table(header, make_rows(inputs))
    return {
        f"{name}: {row[0]}: {column}": cell
        for row in rows
        for column, cell in zip(header, row, strict=True)
        if isinstance(cell, Seconds)
    }


def compare(earlier: Times, now: Times) -> int:
    """Print the times that both runs have, and return how many have become too slow."""
    shared = [key for key in now if key in earlier]
    if not shared:
        raise click.ClickException("the earlier run has none of these rows")
    slower = [key for key in shared if now[key] > (1 + TOLERANCE) * earlier[key]]

    def row(key: str) -> list[object]:
        change = f"{now[key] / earlier[key] - 1:+.1%}"
        verdict = "**slower**" if key in slower else ""
        return [key, Seconds(earlier[key]), Seconds(now[key]), change, verdict]

    print_table(["case", "earlier", "now", "change", ""], map(row, shared))
    print(f"{len(slower)} of {len(shared)} times are over {TOLERANCE:.0%} slower")
    return len(slower)


def read_times(path: Path) -> Times:
    try:
        return {key: float(value) for key, value in json.loads(path.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise click.ClickException(f"{path} was not written by --save") from error


@click.command(help=__doc__, epilog=f"The names are {', '.join(BENCHMARKS)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)), metavar="[NAME]...")
@click.option("--save", type=click.Path(dir_okay=False, path_type=Path), help="Write JSON here.")
@click.option("--compare", "earlier", type=FILE, help="What --save wrote, with the same inputs.")
@click.option(
    "--photos",
    "photo_folder",
    type=FOLDER,
    default=SAMPLES,
    help="Colour photographs, at least 300 pixels a side. By default the samples.",
)
@click.option("--camera", type=FOLDER, help="Large JPEG photographs, in place of a mosaic.")
@click.option("--image", type=FILE, help="An image for `polygons`, in place of a mosaic.")
@click.option("--cells", type=FILE, help="The nuclei of cells3d as a TIFF, in place of the sample.")
@click.option("--opencv", multiple=True, default=[8], help="An hs at which `camera` times OpenCV.")
@click.option("--edison", type=os.path.abspath, metavar="PYTHON", help="One with pymeanshift.")
@click.option("--vtracer", type=os.path.abspath, metavar="PYTHON", help="One with vtracer.")
@click.option(
    "--shrink",
    type=click.IntRange(1, 10),
    default=1,
    help="Divide the made inputs' sides by this, to try a benchmark out.",
)
def main(names: tuple[str, ...], save: Path | None, earlier: Path | None, **options: Any) -> None:
    earlier_times = read_times(earlier) if earlier else None
    if save:
        save.parent.mkdir(parents=True, exist_ok=True)
    inputs = Inputs(**options)
    times: Times = {}
    for name in names or BENCHMARKS:
        times |= run_benchmark(name, inputs)
        if save:  # after each benchmark, so that an interrupted run keeps what it has
            save.write_text(json.dumps(times, indent=1) + "\n")
    if earlier_times is not None and compare(earlier_times, times):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
