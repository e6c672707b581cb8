"""The default search on camera photographs, beside OpenCV."""

import functools
from collections.abc import Callable

import numpy as np

import msseg
from msseg.arrays import Array
from scripts.benchmarks.inputs import Inputs
from scripts.common import peers
from scripts.common.measuring import Rows, Seconds, best_seconds, duration

HEADER = "case", "msseg", "OpenCV", "ratio", "share of `exact` at hs 8 (worst)"
WIDTHS = 8, 32, 64, 128
HR = 8


def seconds(photos: list[Array], call: Callable[[Array], object], repeats: int = 2) -> Array:
    return np.array([best_seconds(functools.partial(call, photo), repeats) for photo in photos])


def rows(inputs: Inputs) -> Rows:
    photos = inputs.camera_photos
    ours = functools.partial(msseg.filter_image, hr=HR)
    for hs, search in (8, "exact"), (8, "pooled"), (32, "pooled"):  # so that no compiling is timed
        ours(photos[0][:64, :64], hs=hs, search=search)
    narrow = seconds(photos, functools.partial(ours, search="exact"), 1)
    for hs in WIDTHS:
        times = seconds(photos, functools.partial(ours, hs=hs))
        beside = ["", ""]
        if hs in inputs.opencv and peers.HAS_OPENCV:
            import cv2

            call = functools.partial(cv2.pyrMeanShiftFiltering, sp=hs, sr=20)
            theirs = seconds(photos, call, 1).sum()
            beside = [duration(theirs), f"{theirs / times.sum():.1f}×"]
        shares = times / narrow
        yield [
            f"hs {hs}",
            Seconds(times.sum()),
            *beside,
            f"{shares.mean():.2f} ({shares.max():.2f})",
        ]
    yield ["hs 8, `exact`", Seconds(narrow.sum()), "", "", "1"]
