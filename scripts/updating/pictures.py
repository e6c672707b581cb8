"""Rewrite the pictures in the README and the manual."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pyogrio.raw
import rasterio
import rasterio.plot
import shapely
import shapely.plotting
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from skimage.transform import resize

import msseg
from msseg.arrays import Array
from msseg.cli import run
from msseg.files import previews
from scripts.common import ROOT

PICTURES = ROOT / "docs/images"
PANEL_ROWS = 320
COFFEE = "sample_images/coffee.png"
NUCLEI = "sample_images/nuclei.tif"
LANDSAT = ROOT / "sample_images/landsat"


def output_of(line: str) -> Array:
    """Run a command whose last option names a picture."""
    with tempfile.TemporaryDirectory() as folder:
        if run([*shlex.split(line), f"{folder}/out.png", "--quiet"]):
            raise SystemExit(line)
        return iio.imread(f"{folder}/out.png")


def panel(picture: Array, caption: str, shape: tuple[int, int]) -> tuple[Array, str]:
    picture = np.atleast_3d(picture)
    if picture.shape[2] == 4:  # on white paper
        picture = np.where(picture[..., 3:] > 0, picture[..., :3], 255)
    scaled = resize(previews.as_rgb(picture), shape, preserve_range=True)
    return scaled.round().astype(np.uint8), caption


def save_row(name: str, pictures: list[tuple[Array, str]], aspect: float) -> None:
    shape = PANEL_ROWS, round(PANEL_ROWS * aspect)
    row = [panel(picture, caption, shape) for picture, caption in pictures]
    iio.imwrite(PICTURES / name, previews.contact_sheet([row]), quality=88, subsampling=0)


def draw_climbing() -> None:
    hs, hr = 12, 12
    columns = np.arange(120)
    row = np.random.default_rng(3).normal(np.where(columns < 60, 30, 70), 4)[None]
    figure = Figure((9, 3), dpi=90, layout="constrained")
    before, after = figure.subplots(1, 2, sharey=True)
    before.plot(columns, row[0], ".", color="0.5")
    for start in 48 + row[0, 48:60].argmax(), 60 + row[0, 60:70].argmin():
        path = [(start, row[0, start])]
        for steps in range(1, 12):
            modes = msseg.find_modes(row, hs=hs, hr=hr, space="raw", max_iter=steps)
            path.append((modes.position[0, start, 1], modes.colour[0, start, 0]))
        corner = np.subtract(path[0], (hs, hr))
        before.add_patch(Rectangle(corner, 2 * hs, 2 * hr, fill=False, color="tab:blue"))
        before.plot(*np.transpose(path), ".-", color="tab:blue")
        before.plot(*path[-1], "*", color="tab:red", markersize=14)
    before.set(
        title="Two windows, their paths and their modes", xlabel="position", ylabel="brightness"
    )
    after.plot(columns, msseg.filter_image(row, hs=hs, hr=hr, space="raw")[0], ".", color="tab:red")
    after.set(title="Each pixel in the brightness of its mode", xlabel="position")
    figure.savefig(PICTURES / "climbing.png", metadata={"Software": None})


def draw_photographs() -> None:
    filtered = "filter --hs 16 --hr 12"
    cuts = [
        (output_of(f"segment {COFFEE} {cut} -o"), f"segment {cut}")
        for cut in ("--regions 20", "--classes 6")
    ]
    save_row(
        "photographs.jpg",
        [(iio.imread(COFFEE), "input"), (output_of(f"{filtered} {COFFEE} -o"), filtered), *cuts],
        1.5,
    )
    options = {
        "regions": "",
        "level 0.2": "--merge 0.2",
        "level 0.4": "--merge 0.4",
        "4 classes": "--classes 4",
    }
    words = [(output_of(f"segment {COFFEE} {option} -o"), word) for word, option in options.items()]
    save_row("words.jpg", words, 1.5)
    sheet = output_of(f"sweep {COFFEE} --hs 4,16 --hr 3,6,16 -o")
    iio.imwrite(PICTURES / "sweep.jpg", sheet, quality=80)


def draw_microscopy() -> None:
    save_row(
        "microscopy.jpg",
        [
            (output_of(f"objects {NUCLEI} --overlay"), "objects"),
            (output_of(f"objects {NUCLEI} --exclude-border --overlay"), "objects --exclude-border"),
            (
                output_of("objects sample_images/coins.png --overlay")[:, 40:343],
                "objects, on coins",
            ),
        ],
        1,
    )


def draw_scene() -> None:
    bands = sorted(LANDSAT.glob("b*.tif"))
    options = {"as_bands": True, "mask": LANDSAT / "area.geojson"}
    with tempfile.TemporaryDirectory() as scratch:
        preview = Path(scratch, "preview.jpg")
        polygons = Path(scratch, "regions.gpkg")
        msseg.filter_file(bands, preview, hs=0.5, **options)  # Such a window changes no pixel.
        msseg.segment_file(bands, polygons=polygons, smooth=1, **options)
        picture = iio.imread(preview)
        shapes = shapely.from_wkb(pyogrio.raw.read(polygons)[2])
    with rasterio.open(bands[0]) as band:
        extent = rasterio.plot.plotting_extent(band)
    figure = Figure((8.4, 3.75))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(picture, extent=extent, interpolation="bilinear")
    for outline in shapely.boundary(shapes):
        shapely.plotting.plot_line(outline, axes, add_points=False, color="yellow", linewidth=0.5)
    axes.set(xlim=extent[:2], ylim=extent[2:])
    axes.set_axis_off()
    figure.savefig(PICTURES / "scene.jpg", dpi=100, pil_kwargs={"quality": 85})


def draw_tutorial_results() -> None:
    """These come from the tutorials' own commands."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "sample_images", "sample_images")
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        for page in "photographs", "microscopy":
            text = (ROOT / f"docs/{page}.md").read_text("utf-8")
            script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
            subprocess.run(["sh", "-ec", script], check=True, env=os.environ | {"PATH": path})
        scribbles = iio.imread("out/scribbles.png")
        drawn = np.where(scribbles[..., 3:] > 0, scribbles[..., :3], iio.imread(COFFEE))
        save_row(
            "markers.jpg", [(drawn, "markers"), (iio.imread("out/mask.png"), "--class-map")], 1.5
        )
        iio.imwrite(PICTURES / "stack.jpg", iio.imread("out/planes.png"), quality=85)


if __name__ == "__main__":
    with contextlib.chdir(ROOT):
        draw_climbing()
        draw_photographs()
        draw_microscopy()
        draw_scene()
        draw_tutorial_results()
