"""The cost of polygons, what smoothing does to them, and an SVG beside vtracer's.

The SVGs are compared with the picture if there is a `chromium` on the PATH to render them.
"""

import os
import shutil
import subprocess
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pyogrio.raw
import shapely
import tifffile
from skimage.color import deltaE_cie76, rgb2lab

from msseg.arrays import Array
from scripts.benchmarks.inputs import Inputs
from scripts.common import SAMPLES
from scripts.common.measuring import MSSEG, Rows, duration, process

POLYGONS_HEADER = "output", "time", "added", "peak memory", "polygons", "vertices", "area"
DRAWINGS_HEADER = "SVG by", "size", "time", "ΔE from painted", "ΔE from photograph"
ASTRONAUT = SAMPLES / "astronaut.png"
SIDE = 4000
TRACE = "import sys, vtracer; vtracer.convert_image_to_svg_py(*sys.argv[1:])"
QUIET_BROWSER = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--hide-scrollbars"),
)


def polygons(inputs: Inputs) -> Rows:
    if not inputs.image:
        tifffile.imwrite("scene.tif", inputs.mosaic(SIDE, SIDE))
    segment = MSSEG, "segment", inputs.image or "scene.tif", "-f", "--labels", "labels.tif"
    alone = process(*segment, repeats=3)  # The first run may have to compile.
    yield "labels alone", alone.seconds, "", alone.peak, "", "", ""
    for output in "x.gpkg", "x.geojson", "x.gpkg --smooth 1":
        name, *options = output.split()
        usage = process(*segment, "--polygons", name, *options, repeats=2)
        shapes = shapely.from_wkb(pyogrio.raw.read(name, columns=[])[2])
        yield (
            f"`{output}`",
            usage.seconds,
            f"{usage.seconds / alone.seconds - 1:.0%}",
            usage.peak,
            f"{len(shapes):,}",
            f"{shapely.get_num_coordinates(shapes).sum():,}",
            f"{shapely.area(shapes).sum():,.0f}",
        )


def drawings(inputs: Inputs) -> Rows:
    painted = "painted.png"
    segment = MSSEG, "segment", ASTRONAUT, "-f", "--classes", 12
    process(*segment, "-o", painted, repeats=1)
    commands = {"msseg": (*segment, "--polygons")}
    if inputs.vtracer:
        commands["vtracer, from the photograph"] = inputs.vtracer, "-c", TRACE, ASTRONAUT
        commands["vtracer, from the painted image"] = inputs.vtracer, "-c", TRACE, painted
    references = [rgb2lab(iio.imread(name)) for name in (painted, ASTRONAUT)]
    for number, (name, command) in enumerate(commands.items()):
        svg = Path(f"drawing{number}.svg").absolute()
        seconds = process(*command, svg).seconds
        errors = ["no chromium"] * len(references)
        if shutil.which("chromium"):
            colours = rgb2lab(rendered(svg, references[0].shape))
            errors = [f"{np.mean(deltaE_cie76(colours, each)):.2f}" for each in references]
        taken = seconds if name == "msseg" else duration(seconds)
        yield name, f"{svg.stat().st_size / 1e3:.0f} kB", taken, *errors


def rendered(svg: Path, size: tuple[int, ...]) -> Array:
    """On magenta, which would show in any gap."""
    picture = svg.with_suffix(".png")
    command = [shutil.which("chromium"), *QUIET_BROWSER, f"--user-data-dir={svg}.profile"]
    if os.geteuid() == 0:
        command.append("--no-sandbox")
    command += [f"--window-size={size[1]},{size[0] + 200}", "--default-background-color=ff00ffff"]
    subprocess.run([*command, f"--screenshot={picture}", svg], check=True, capture_output=True)
    return iio.imread(picture)[: size[0], : size[1], :3]
