"""Rewrite the pictures in the README and the manual."""

from pathlib import Path

import imageio.v3 as iio
import numpy as np

import msseg
from msseg import render
from msseg.arrays import Array
from msseg.cli import run

ROOT = Path(__file__).resolve().parents[1]
COFFEE, PICTURES = ROOT / "sample_images/coffee.png", ROOT / "docs/images"


def painted(labels: Array, image: Array) -> Array:
    table = msseg.region_table(labels, image)
    return (
        np.column_stack([table[f"mean_{n}"] for n in (1, 2, 3)])
        .round()
        .astype(np.uint8)[labels - 1]
    )


if __name__ == "__main__":
    photo = iio.imread(COFFEE)
    labels, tree = msseg.segment_image(photo), msseg.merge_tree(photo)
    first = [
        (photo, "input"),
        (msseg.filter_image(photo, hs=16, hr=12), "filter --hs 16 --hr 12"),
        (painted(labels, photo), f"segment: {labels.max()} regions"),
    ]
    cuts = [(painted(tree.cut(regions=n), photo), f"segment --regions {n}") for n in (100, 20, 5)]
    iio.imwrite(
        PICTURES / "overview.jpg", render.contact_sheet([first, cuts]), quality=88, subsampling=0
    )
    run(
        ["sweep", str(COFFEE), "--hs", "4,16", "--hr", "3,6,16", "-fo", str(PICTURES / "sweep.jpg")]
    )
