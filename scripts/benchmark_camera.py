"""Time the default search on camera photographs beside OpenCV, and measure its error."""

import functools
from collections.abc import Iterator
from pathlib import Path

import click
import imageio.v3 as iio
import numpy as np
from measuring import best_seconds, duration, print_table

import msseg
from msseg.arrays import Array
from msseg.features.space import to_planes
from msseg.image.axes import Layout
from msseg.image.scene import Scene
from msseg.settings import Settings
from msseg.solvers import exact
from msseg.solvers.plan import make_plan
from msseg.tiling.workers import Workers

Widths = tuple[int, ...]
HR = 8
SAMPLED_PIXELS = 1000


def seconds(photos: list[Array], call: object, repeats: int = 2) -> Array:
    return np.array([best_seconds(functools.partial(call, photo), repeats) for photo in photos])


def errors(photo: Array, hs: int) -> Array:
    """The ΔE between the default search and the exact one, at random pixels."""
    scene = Scene(photo)
    plan = make_plan(Layout(scene.size), scene.part, Settings(hs=hs, hr=HR))
    workers = Workers.of(None)
    planes = to_planes(scene.pixels, None, plan.space, workers)
    places = np.random.default_rng(0).integers(0, scene.size, (SAMPLED_PIXELS, 2))

    def exact_mode(place: list[int]) -> Array:
        pixel = tuple(slice(index, index + 1) for index in place)
        return exact.seek_modes(planes, pixel, plan.bandwidths, False, Workers()).colours.ravel()

    found = msseg.find_modes(photo, hs=hs, hr=HR).colour[*places.T]
    return np.linalg.norm(found - workers.map(exact_mode, places.tolist()), axis=1)


def speed_rows(photos: list[Array], widths: Widths, opencv_widths: Widths) -> Iterator[list[str]]:
    import cv2

    ours = functools.partial(msseg.filter_image, hr=HR)
    for hs, search in (8, "exact"), (8, "pooled"), (32, "pooled"):  # so that no compiling is timed
        ours(photos[0][:64, :64], hs=hs, search=search)
    narrow = seconds(photos, functools.partial(ours, search="exact"), 1)
    for hs in widths:
        times = seconds(photos, functools.partial(ours, hs=hs))
        beside = ["", ""]
        if hs in opencv_widths:
            call = functools.partial(cv2.pyrMeanShiftFiltering, sp=hs, sr=20)
            theirs = seconds(photos, call, 1).sum()
            beside = [duration(theirs), f"{theirs / times.sum():.1f}×"]
        shares = times / narrow
        yield [
            f"hs {hs}",
            duration(times.sum()),
            *beside,
            f"{shares.mean():.2f} ({shares.max():.2f})",
        ]
    yield ["hs 8, `exact`", duration(narrow.sum()), "", "", "1"]


def error_rows(photos: list[Array], widths: Widths) -> Iterator[list[str]]:
    for hs in widths:
        each = np.array([errors(photo, hs) for photo in photos])
        means = each.mean(axis=1)
        far = f"{(each > HR).mean():.1%}"
        yield [f"hs {hs}", f"{means.mean():.2f} ({means.max():.2f})", f"{np.median(each):.2f}", far]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("table", type=click.Choice(["speed", "errors"]))
@click.option("--hs", "widths", multiple=True, default=[8, 32, 64, 128])
@click.option("--opencv", multiple=True, default=[8], help="Also time OpenCV at this hs.")
def main(folder: Path, table: str, widths: Widths, opencv: Widths) -> None:
    photos = [iio.imread(path) for path in sorted(folder.glob("*.jpg"))]
    if table == "speed":
        header = ["", "msseg", "OpenCV", "ratio", "share of `exact` at hs 8 (worst)"]
        print_table(header, speed_rows(photos, widths, opencv))
    else:
        header = ["", "mean ΔE (worst)", "median ΔE", "off by over hr"]
        print_table(header, error_rows(photos, widths))


if __name__ == "__main__":
    main()
