"""Score superpixels and markers on BSDS500 val."""

import itertools
import time
from pathlib import Path

import click
import numpy as np
from scipy.ndimage import distance_transform_edt
from skimage.segmentation import slic

import msseg
from msseg.arrays import Array
from scripts.common import bsds

CORE_DEPTH = 0.6  # of a region's deepest pixel


def cores(truth: Array) -> Array:
    markers = np.zeros(truth.shape, np.int32)
    for number in np.unique(truth):
        depth = distance_transform_edt(np.pad(truth == number, 1))[1:-1, 1:-1]
        markers[depth >= CORE_DEPTH * depth.max()] = number
    return markers


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--every", type=click.IntRange(1), default=1, help="Take one photograph in so many.")
def main(folder: Path, every: int) -> None:
    rows = []
    for photograph in itertools.islice(bsds.photographs(folder, "val"), 0, None, every):
        image, truth = photograph.image, photograph.truths[0]
        start = time.process_time()
        labels = msseg.segment_image(image, superpixels=400, threads=1)
        middle = time.process_time()
        slic(image, 400)
        seconds = middle - start, time.process_time() - middle
        asa = bsds.score(bsds.overlaps(labels, photograph.truths)).asa
        largest = np.bincount(labels.ravel()).max() * 400 / labels.size
        right = (msseg.merge_tree(image, threads=1).grow(cores(truth)) == truth).mean()
        rows.append((asa, largest, right, *seconds))
    table = np.array(rows)
    print(f"superpixels: ASA {table[:, 0].mean():.4f}, largest {table[:, 1].max():.2f} mean areas")
    print("median CPU seconds, ours and SLIC's:", np.median(table[:, 3:], axis=0))
    print(f"markers: {table[:, 2].mean():.1%} right in {len(table)} photographs")


if __name__ == "__main__":
    main()
