"""Segmenting a volume beside SLIC, and a gigavoxel beside a crop of it."""

import functools

import numpy as np
import tifffile
from skimage.segmentation import slic

import msseg
from msseg.arrays import Array
from scripts.benchmarks.inputs import Inputs
from scripts.common import SAMPLES
from scripts.common.measuring import MSSEG, Rows, best_seconds, duration, process

HEADER = "case", "time", "for each voxel", "peak memory"
SPACING = 0.29, 0.26, 0.26  # that of cells3d


def save_mirrored(name: str, volume: Array, side: int) -> None:
    """A cube filled with mirror images of the volume, which leave no seams."""
    planes, rows, columns = (
        np.pad(np.arange(n), (0, side), "symmetric")[:side] for n in volume.shape
    )
    tifffile.imwrite(
        name,
        (volume[plane][np.ix_(rows, columns)] for plane in planes),
        shape=(side,) * 3,
        dtype=volume.dtype,
        imagej=True,
        resolution=(1 / SPACING[2], 1 / SPACING[1]),
        metadata={"axes": "ZYX", "spacing": SPACING[0], "unit": "um"},
    )


def rows(inputs: Inputs) -> Rows:
    volume = (
        tifffile.imread(inputs.cells) if inputs.cells else np.load(SAMPLES / "nuclei_stack.npy")
    )
    ours = best_seconds(functools.partial(msseg.segment_image, volume, axes="zyx", spacing=SPACING))
    yield "`segment_image`", ours, f"{ours / volume.size * 1e9:.0f} ns", ""
    theirs = best_seconds(functools.partial(slic, volume, spacing=SPACING, channel_axis=None), 2)
    yield (
        "`skimage.segmentation.slic`",
        duration(theirs),
        f"{theirs / volume.size * 1e9:.0f} ns",
        "",
    )
    # The large cube runs only once, so the kernels for tiles are compiled first.
    save_mirrored("cube.tif", volume, 64)
    warm_up = "segment cube.tif -qf --labels labels.tif --tile 32 --search pooled"
    process(MSSEG, *warm_up.split(), repeats=1)
    for side, repeats in (inputs.shrunk(256), 2), (inputs.shrunk(1024), 1):
        save_mirrored("cube.tif", volume, side)
        line = "segment cube.tif -qf --labels labels.tif --memory 2GB"
        usage = process(MSSEG, *line.split(), repeats=repeats)
        each = f"{usage.seconds / side**3 * 1e9:.0f} ns"
        yield f"the command, {side}³ voxels", usage.seconds, each, usage.peak
