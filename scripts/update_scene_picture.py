"""Rewrite the picture in docs/scenes.md."""

import tempfile
from pathlib import Path

import imageio.v3 as iio
import matplotlib.pyplot as plt
import pyogrio.raw
import rasterio
import rasterio.plot
import shapely
import shapely.plotting

import msseg

ROOT = Path(__file__).resolve().parents[1]
LANDSAT = ROOT / "sample_images/landsat"
BANDS = sorted(LANDSAT.glob("b*.tif"))

if __name__ == "__main__":
    options = {"as_bands": True, "mask": LANDSAT / "area.geojson"}
    with tempfile.TemporaryDirectory() as scratch:
        preview = Path(scratch, "preview.jpg")
        polygons = Path(scratch, "regions.gpkg")
        msseg.filter_file(BANDS, preview, hs=0.5, **options)  # Such a window changes no pixel.
        msseg.segment_file(BANDS, polygons=polygons, smooth=1, **options)
        picture = iio.imread(preview)
        shapes = shapely.from_wkb(pyogrio.raw.read(polygons)[2])
    with rasterio.open(BANDS[0]) as band:
        extent = rasterio.plot.plotting_extent(band)
    axes = plt.figure(figsize=(8.4, 3.75)).add_axes((0, 0, 1, 1))
    axes.imshow(picture, extent=extent, interpolation="bilinear")
    for outline in shapely.boundary(shapes):
        shapely.plotting.plot_line(outline, axes, add_points=False, color="yellow", linewidth=0.5)
    axes.set(xlim=extent[:2], ylim=extent[2:])
    axes.set_axis_off()
    plt.savefig(ROOT / "docs/images/scene.jpg", dpi=100, pil_kwargs={"quality": 85})
