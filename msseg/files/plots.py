"""Figures of how the solvers converge."""

import io
from pathlib import Path
from typing import Any

from msseg.arrays import Array
from msseg.errors import load_extra

SNAPSHOT_ROUNDS = (1, 2, 4)


def new_figure() -> Any:
    return load_extra("matplotlib.figure", "plot", "--plot").Figure(layout="constrained")


def plot_convergence(
    figure: Any,
    path: Path,
    extension: str,
    points_left: dict[str, tuple[int, ...]],
    snapshots: dict[str, list[Array]],
    clusters: dict[str, tuple[Array, Array, Array]],
) -> None:
    """For 2-D points, each solver has snapshots, and its points with their labels and modes."""
    columns = len(SNAPSHOT_ROUNDS) + 1
    figure.set_size_inches(10, 3.5 + 2.2 * len(snapshots))
    grid = figure.add_gridspec(
        1 + len(snapshots), columns, height_ratios=[1.5] + [1] * len(snapshots)
    )
    curves = figure.add_subplot(grid[0, :], xlabel="round", ylabel="points left", yscale="log")
    for (solver, counts), style in zip(points_left.items(), ("-", "-", "-", "--"), strict=True):
        curves.plot([count for count in counts if count], style, marker=".", label=solver)
    curves.legend()
    curves.xaxis.get_major_locator().set_params(integer=True)

    for row, (solver, stages) in enumerate(snapshots.items(), 1):
        points, labels, modes = clusters[solver]
        final = figure.add_subplot(grid[row, -1], title=f"{solver}: {len(modes)} clusters")
        final.scatter(*points.T, s=3, c=labels % 10, cmap="tab10", vmin=0, vmax=9, rasterized=True)
        final.scatter(*modes.T, c="black", marker="+")
        for column, (number, positions) in enumerate(zip(SNAPSHOT_ROUNDS, stages, strict=True)):
            title = f"{solver}: round {number}"
            axes = figure.add_subplot(grid[row, column], title=title, sharex=final, sharey=final)
            axes.scatter(*positions.T, s=3, rasterized=True)
    # The PDF writer hides a full disk behind an error of its own, so it draws into memory.
    drawn = io.BytesIO()
    figure.savefig(drawn, format=extension, dpi=100)
    path.write_bytes(drawn.getvalue())
