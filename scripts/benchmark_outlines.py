"""The cost of polygons, what smoothing does to them, and an SVG beside vtracer's.

The SVGs are rendered by the `chromium` on the PATH. --vtracer names a Python that has vtracer.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pyogrio.raw
import shapely
import tifffile
from measuring import MSSEG, duration, mosaic, print_table, process
from skimage.color import deltaE_cie76, rgb2lab

from msseg.arrays import Array

SAMPLES = Path(__file__).parents[1] / "sample_images"
ASTRONAUT = SAMPLES / "astronaut.png"
SIDE = 4000
TRACE = "import sys, vtracer; vtracer.convert_image_to_svg_py(*sys.argv[1:])"
QUIET_BROWSER = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--hide-scrollbars"),
)


def polygons(folder: Path, image: Path | None, repeats: int) -> None:
    photos = [iio.imread(SAMPLES / f"{name}.png") for name in ("astronaut", "chelsea", "coffee")]
    scene = image or folder / "scene.tif"
    if not image:
        tifffile.imwrite(scene, mosaic(photos, SIDE, SIDE))
    segment = MSSEG, "segment", scene, "-f", "--labels", folder / "labels.tif"
    outputs = {"exact.gpkg": (), "exact.geojson": (), "smooth.gpkg": ("--smooth", 1)}
    alone = process(*segment, repeats=repeats + 1)  # The first run may have to compile.
    rows = [["labels alone", duration(alone.seconds), "", f"{alone.peak_bytes / 1e6:.0f} MB"]]
    for name, options in outputs.items():
        usage = process(*segment, "--polygons", folder / name, *options, repeats=repeats)
        added = f"{usage.seconds / alone.seconds - 1:.0%}"
        rows.append([name, duration(usage.seconds), added, f"{usage.peak_bytes / 1e6:.0f} MB"])
    print_table([scene.name if image else "16 megapixels", "Time", "Added", "Peak memory"], rows)

    rows = []
    for name in "exact.gpkg", "smooth.gpkg":
        shapes = shapely.from_wkb(pyogrio.raw.read(folder / name, columns=[])[2])
        vertices = shapely.get_num_coordinates(shapes).sum()
        rows.append([name, f"{len(shapes):,}", f"{vertices:,}", shapely.area(shapes).sum()])
    print_table(["File", "Polygons", "Vertices", "Area"], rows)


def rendered(svg: Path, size: tuple[int, ...]) -> Array:
    """On magenta, which would show in any gap."""
    picture = svg.with_suffix(".png")
    command = [shutil.which("chromium"), *QUIET_BROWSER, f"--user-data-dir={svg}.profile"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [f"--window-size={size[1]},{size[0] + 200}", "--default-background-color=ff00ffff"]
    subprocess.run([*command, f"--screenshot={picture}", svg], check=True, capture_output=True)
    return iio.imread(picture)[: size[0], : size[1], :3]


def drawings(folder: Path, options: list[str], vtracer: str | None) -> None:
    painted = folder / "painted.png"
    segment = MSSEG, "segment", ASTRONAUT, "-f", *options
    process(*segment, "-o", painted, repeats=1)
    commands = {"msseg": (*segment, "--polygons")}
    if vtracer:
        commands["vtracer, from the photograph"] = vtracer, "-c", TRACE, ASTRONAUT
        commands["vtracer, from the painted image"] = vtracer, "-c", TRACE, painted
    references = [rgb2lab(iio.imread(name)) for name in (painted, ASTRONAUT)]
    rows = []
    for number, (name, command) in enumerate(commands.items()):
        svg = folder / f"drawing{number}.svg"
        seconds = process(*command, svg).seconds
        colours = rgb2lab(rendered(svg, references[0].shape))
        errors = (f"{np.mean(deltaE_cie76(colours, each)):.2f}" for each in references)
        rows.append([name, f"{svg.stat().st_size / 1e3:.0f} kB", duration(seconds), *errors])
    print_table(["SVG by", "Size", "Time", "ΔE from painted", "ΔE from photograph"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["polygons", "svg"])
    parser.add_argument("--image", type=Path, help="for the polygons, instead of a mosaic")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--svg-options", default="--classes 12")
    parser.add_argument("--vtracer", metavar="PYTHON")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.only != "svg":
            polygons(Path(scratch), given.image, given.repeats)
        if given.only != "polygons":
            drawings(Path(scratch), given.svg_options.split(), given.vtracer)
