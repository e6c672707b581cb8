"""How far the quick searches end from the slow ones, on a folder of JPEG photographs."""

from pathlib import Path

import click
import imageio.v3 as iio
import numpy as np

import msseg
from msseg.arrays import Array
from msseg.features.space import to_planes
from msseg.image.axes import Layout
from msseg.image.scene import Scene
from msseg.settings import Settings
from msseg.solvers import exact
from msseg.solvers.plan import make_plan
from msseg.tiling.workers import Workers
from scripts.common.measuring import Row, Rows, print_table

HR = 8
SAMPLED_PIXELS = 1000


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


def error_rows(photos: list[Array], widths: tuple[int, ...]) -> Rows:
    for hs in widths:
        each = np.array([errors(photo, hs) for photo in photos])
        means = each.mean(axis=1)
        far = f"{(each > HR).mean():.1%}"
        yield [f"hs {hs}", f"{means.mean():.2f} ({means.max():.2f})", f"{np.median(each):.2f}", far]


def merging_error(photos: list[Array]) -> Row:
    """How far fdms ends from dms on photographs, in mean ΔE, and its share of the visits."""
    trials = []
    for photo in photos:
        plain, fast = (msseg.find_modes(photo, hr=HR, solver=s) for s in ("dms", "fdms"))
        trials.append(
            (np.linalg.norm(plain.colour - fast.colour, axis=2).mean(), fast.visits / plain.visits)
        )
    return [
        f"{np.mean(column):.2f} (at most {max(column):.2f})" for column in zip(*trials, strict=True)
    ]


@click.command(help=__doc__)
@click.argument("search", type=click.Choice(["pooled", "fdms"]))
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--hs", "widths", multiple=True, default=[8, 32, 64, 128], help="For `pooled`.")
def main(search: str, folder: Path, widths: tuple[int, ...]) -> None:
    photos = [iio.imread(path) for path in sorted(folder.glob("*.jpg"))]
    if not photos:
        raise click.ClickException(f"{folder} has no .jpg files")
    if search == "pooled":
        header = ["", "mean ΔE (worst)", "median ΔE", "off by over hr"]
        print_table(header, error_rows(photos, widths))
    else:
        print_table(["ΔE from dms", "share of its visits"], [merging_error(photos)])


if __name__ == "__main__":
    main()
