"""Score superpixels and markers on BSDS500 val: merging_quality.py FOLDER [EVERY_NTH]."""

import itertools
import sys
import time
from pathlib import Path

import bsds
import numpy as np
from scipy.ndimage import distance_transform_edt
from skimage.segmentation import slic

import msseg
from msseg.arrays import Array

CORE_DEPTH = 0.6  # of a region's deepest pixel


def cores(truth: Array) -> Array:
    markers = np.zeros(truth.shape, np.int32)
    for number in np.unique(truth):
        depth = distance_transform_edt(np.pad(truth == number, 1))[1:-1, 1:-1]
        markers[depth >= CORE_DEPTH * depth.max()] = number
    return markers


def main(folder: str, step: str = "1") -> None:
    rows = []
    for photograph in itertools.islice(bsds.photographs(Path(folder), "val"), 0, None, int(step)):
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
    main(*sys.argv[1:])
