"""Write scenes with GDAL, and compare tiled runs with whole ones."""

from pathlib import Path

import numpy as np
import rasterio

from msseg.files.read.images import open_image

TRANSFORM = rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_000)
OUTPUTS = "--labels {0}/l.tif -o {0}/p.tif --overlay {0}/o.tif --table {0}/t.csv"


def save(name, pixels, mask=None, **profile):
    bands = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    profile = {"crs": "EPSG:32633", "transform": TRANSFORM, "driver": "GTiff"} | profile
    with rasterio.open(
        name,
        "w",
        height=bands.shape[1],
        width=bands.shape[2],
        count=len(bands),
        dtype=bands.dtype,
        **profile,
    ) as file:
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def assert_tiles_change_nothing(cli, options, tiling, name="scene.tif"):
    for folder, more in ("whole", ""), ("tiled", tiling):
        cli(f"segment {name} {OUTPUTS.format(folder)} {options} {more}")
    assert contents("tiled") == contents("whole")


def spiral_and_ring():
    y, x = np.mgrid[-45:45, -45:45]
    spiral = (np.hypot(x, y) - 10 * np.arctan2(y, x) / (2 * np.pi)) % 10 < 5
    return np.uint8(np.hstack([spiral * 200, np.digitize(np.hypot(x, y), [20, 35]) % 2 * 120]))


def read_image(name, reading):
    """The `Source` of a file, with the bands that `reading` chooses."""
    source = open_image(name, reading)
    return (source.with_bands(reading.bands) if reading.bands else source).without_dead_bands()
