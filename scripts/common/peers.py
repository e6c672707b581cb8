"""Run the other mean shift tools, where they are installed."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from msseg.arrays import Array
from scripts.common.measuring import Usage, best_seconds, process

HAS_OPENCV = find_spec("cv2") is not None
HAS_ORFEO = shutil.which("otbcli_Segmentation") is not None

# pymeanshift builds only beside an old numpy, so it runs in a Python of its own.
EDISON = """
import sys, time, numpy, pymeanshift
path, hs, hr, min_size, level = sys.argv[1:]
labels, seconds = [], 0
for image in numpy.load(path).values():
    start = time.perf_counter()
    labels.append(pymeanshift.segment(image, int(hs), float(hr), int(min_size), int(level))[1])
    seconds += time.perf_counter() - start
numpy.savez(path, *labels)
print(seconds)
"""


def edison(
    python: str,
    images: Sequence[Array],
    hs: int = 8,
    hr: float = 8,
    min_size: int = 20,
    level: int = 1,
) -> tuple[list[Array], float]:
    """The labels, and the seconds in all."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "images.npz"), *images)
        seconds = subprocess.check_output(
            [python, "-c", EDISON, *map(str, (path, hs, hr, min_size, level))]
        )
        with np.load(path) as labels:
            return list(labels.values()), float(seconds)


def fastest_edison(python: str, images: Sequence[Array]) -> float:
    level = min((0, 1, 2), key=lambda level: edison(python, images[:2], level=level)[1])
    return edison(python, images, level=level)[1]


def opencv(image: Array, hs: int) -> float:
    import cv2

    return best_seconds(lambda: cv2.pyrMeanShiftFiltering(image, hs, 20, maxLevel=0), 1 + (hs < 16))


def orfeo_segmentation(name: str) -> Usage:
    options = (
        "-filter.meanshift.spatialr 8 -filter.meanshift.ranger 20 -filter.meanshift.minsize 20"
    )
    line = f"-filter meanshift {options} -mode raster -mode.raster.out orfeo.tif uint32"
    return process("otbcli_Segmentation", "-in", name, *line.split(), repeats=1)


def orfeo_large_scale(name: str, polygons: bool) -> Usage:
    for stale in Path().glob("orfeo.*"):
        stale.unlink()
    output = (
        "vector -mode.vector.out orfeo.shp"
        if polygons
        else "raster -mode.raster.out orfeo.tif uint32"
    )
    line = f"-spatialr 8 -ranger 20 -minsize 20 -mode {output}"
    return process("otbcli_LargeScaleMeanShift", "-in", name, *line.split(), repeats=1)
