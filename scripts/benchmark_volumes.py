"""Time the segmenting of a volume beside SLIC, and of a gigavoxel beside a crop of it."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import tifffile
from measuring import MSSEG, best_seconds, duration, print_table, process
from skimage.segmentation import slic

import msseg
from msseg.arrays import Array

SPACING = 0.29, 0.26, 0.26
CROP_SIDE = 256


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


def rows(volume: Array, side: int, memory: str) -> Iterator[list[str]]:
    ours = best_seconds(functools.partial(msseg.segment_image, volume, axes="zyx", spacing=SPACING))
    theirs = best_seconds(functools.partial(slic, volume, spacing=SPACING, channel_axis=None), 2)
    for case, seconds in ("`segment_image`", ours), ("`skimage.segmentation.slic`", theirs):
        yield [case, duration(seconds), f"{seconds / volume.size * 1e9:.0f} ns", ""]
    for length, repeats in (CROP_SIDE, 2), (side, 1):
        save_mirrored("cube.tif", volume, length)
        line = "segment cube.tif -qf --labels labels.tif --memory", memory
        seconds, peak = process(MSSEG, *line[0].split(), line[1], repeats=repeats)
        each = f"{seconds / length**3 * 1e9:.0f} ns"
        yield [f"the command, {length}³ voxels", duration(seconds), each, f"{peak / 1e6:.0f} MB"]


@click.command(help=__doc__)
@click.argument("cells", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--side", default=1024)
@click.option("--memory", default="2GB")
def main(cells: Path, side: int, memory: str) -> None:
    """CELLS is the nuclear channel of scikit-image's cells3d, as a TIFF."""
    volume = tifffile.imread(cells)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print_table(["case", "time", "for each voxel", "peak memory"], rows(volume, side, memory))


if __name__ == "__main__":
    main()
