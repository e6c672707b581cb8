"""The processor time of a scale's merging, and of superpixels beside SLIC, on one thread."""

import functools
import math
import time

import numpy as np
from PIL import Image
from skimage.segmentation import slic

import msseg
from scripts.benchmarks.inputs import Inputs
from scripts.common.measuring import Rows, best_seconds, duration

HEADER = "case", "time", "for each n log₂ n"

cpu_seconds = functools.partial(best_seconds, repeats=1, clock=time.process_time)


def rows(inputs: Inputs) -> Rows:
    noise = np.random.default_rng(0).uniform(0, 100, (1415, 1415, 3))
    # Under so narrow a window, each pixel is a region.
    merge = functools.partial(
        msseg.segment_image, hs=1, hr=0.01, min_size=1, range=(0, 100), space="bands", threads=1
    )
    merge(noise[:20, :20], scale=30)  # so that no compiling is timed
    for side in map(inputs.shrunk, (354, 708, 1415)):
        seconds = cpu_seconds(functools.partial(merge, noise[:side, :side], scale=30))
        each = 1e9 * seconds / (side**2 * math.log2(side**2))
        yield f"`--scale`, {side**2:,} regions", seconds, f"{each:.0f} ns"

    photograph = Image.fromarray(inputs.camera_photos[0])
    image = np.asarray(photograph.resize((inputs.shrunk(4000), inputs.shrunk(3000))))
    superpixels = functools.partial(msseg.segment_image, superpixels=400, threads=1)
    superpixels(image[:200, :200], search="pooled")
    yield "400 superpixels of 12 megapixels", cpu_seconds(lambda: superpixels(image)), ""
    yield "scikit-image's SLIC for the same", duration(cpu_seconds(lambda: slic(image, 400))), ""
