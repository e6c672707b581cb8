"""Score the default regions and the merge tree beyond small colour photographs."""

import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import imageio.v3 as iio
import numpy as np

import msseg
from msseg.arrays import Array
from scripts.common import bsds
from scripts.common.measuring import print_table

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
LEVELS = np.arange(0.25, 0.61, 0.025).round(3)
VIEWS = {
    "as given": bsds.View(),
    "in grey": bsds.View(is_grey=True),
    "enlarged four times": bsds.View(scale=4),
}


def score_cuts(view: bsds.View, photograph: bsds.Photograph) -> list[bsds.Score]:
    """At level 0, and at each of LEVELS."""
    seen = view.of(photograph)
    tree = msseg.merge_tree(seen.image, threads=1)
    leaves = tree.cut(0)
    tables = bsds.overlaps(leaves, seen.truths)
    firsts = np.unique(leaves, return_index=True)[1]
    cuts = (np.append(0, tree.cut(level).flat[firsts]) for level in (0, *LEVELS))
    return [bsds.score(bsds.merged(tables, numbers)) for numbers in cuts]


def view_row(name: str, photographs: list[bsds.Photograph]) -> list[str]:
    with ThreadPoolExecutor() as pool:
        scores = pool.map(functools.partial(score_cuts, VIEWS[name]), photographs)
        leaves, *cuts = (bsds.overall(list(level)) for level in zip(*scores, strict=True))
    covering, level = max(zip((cut.covering for cut in cuts), LEVELS, strict=True))
    return [name, f"{leaves.asa:.3f}", f"{leaves.regions:.0f}", f"{covering:.3f} ({level:g})"]


def stray_share(image: Array) -> float:
    """Of the pixels, whose mode lies over 3 hr from the mean mode of their region."""
    modes, labels = msseg.find_modes(image), msseg.segment_image(image)
    table = msseg.region_table(labels, modes.colour)
    means = np.column_stack([table[f"mean_{n + 1}"] for n in range(modes.colour.shape[2])])
    return float((np.linalg.norm(means[labels - 1] - modes.colour, axis=2) > 3 * modes.hr).mean())


def smallest_of_twenty(image: Array) -> float:
    areas = np.bincount(msseg.segment_image(image, regions=20).ravel())[1:]
    return float(areas.min() / areas.sum())


@click.command(help=__doc__)
@click.option("--bsds", "data_set", type=FOLDER, help="BSDS500, whose val part is scored.")
@click.option("--camera", type=FOLDER, help="A folder of large JPEG photographs.")
def main(data_set: Path | None, camera: Path | None) -> None:
    if data_set:
        photographs = list(bsds.photographs(data_set, "val"))
        rows = (view_row(name, photographs) for name in VIEWS)
        print_table(["BSDS500 val", "ASA", "regions", "best covering (level)"], rows)
    if camera:
        images = map(iio.imread, sorted(camera.glob("*.jpg")))
        strays, smallest = np.array([(stray_share(i), smallest_of_twenty(i)) for i in images]).T
        rows = [
            ["stray pixels", f"{strays.mean():.2%}", f"{strays.max():.2%}"],
            ["the smallest of 20 regions", f"{smallest.mean():.3%}", f"{smallest.min():.3%}"],
        ]
        print_table([f"{len(strays)} photographs", "mean", "worst"], rows)


if __name__ == "__main__":
    main()
