"""Time a scale's merging, and superpixels beside SLIC: benchmark_merging.py PHOTOGRAPH."""

import functools
import math
import sys
import time
from collections.abc import Callable

import numpy as np
from PIL import Image
from skimage.segmentation import slic

import msseg


def seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def main(photograph: str) -> None:
    noise = np.random.default_rng(0).uniform(0, 100, (1415, 1415, 3))
    # Under so narrow a window, each pixel is a region.
    merge = functools.partial(
        msseg.segment_image, hs=1, hr=0.01, min_size=1, range=(0, 100), space="bands", threads=1
    )
    merge(noise[:20, :20], scale=30)
    for side in 354, 708, 1415:
        spent = seconds(functools.partial(merge, noise[:side, :side], scale=30))
        each = 1e9 * spent / (side**2 * math.log2(side**2))
        print(f"{side**2:,} regions: {spent:.2f} CPU s, {each:.0f} ns for each n log n")

    image = np.asarray(Image.open(photograph).convert("RGB").resize((4000, 3000)))
    superpixels = functools.partial(msseg.segment_image, superpixels=400, threads=1)
    superpixels(image[:200, :200], search="pooled")
    print(f"400 superpixels of 12 megapixels: {seconds(lambda: superpixels(image)):.2f} CPU s")
    print(f"SLIC: {seconds(lambda: slic(image, 400)):.2f} CPU s")


if __name__ == "__main__":
    main(*sys.argv[1:])
