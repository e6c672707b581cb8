"""msseg alone: every path and feature, first runs, and a large scene."""

import functools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tifffile

import msseg
from msseg.arrays import Array
from msseg.settings import KERNELS, SOLVERS
from scripts.benchmarks.inputs import Inputs, with_bands
from scripts.common import SAMPLES
from scripts.common.measuring import MSSEG, Row, Rows, best_seconds, duration, process

HEADER = "case", "Python", "command", "peak memory"
FIRST_RUNS_HEADER = "command", "compiling", "first run", "second run"
SCENE_HEADER = "case", "command", "for each pixel", "peak memory"
OUTPUTS = ("-o x.png", "-o x.jpg", "--labels x.png", "--overlay x.png", "--table x.csv")
OUTPUTS += ("--polygons x.gpkg", "--boundaries x.png", "--labels x.tif --tile 512")
FUNCTIONS = {"segment --labels x.tif": msseg.segment_image, "filter -o x.tif": msseg.filter_image}
FIRST_RUNS = (
    "filter small.tif -o x.png",
    "filter large.tif -o x.png",
    "segment small.tif --labels x.tif",
    "segment large.tif --labels x.tif",
    "segment large.tif -o x.png --table x.csv",
    "objects nuclei.tif --table x.csv",
    "measure labels.tif small.tif -o x.csv",
    "sweep small.tif -o x.png",
    "cluster small.tif -o x.png",
    "compare small.tif",
)


def case(name: str, image: Array, command: str = "segment --labels x.tif", **options: Any) -> Row:
    options = {"hr": 8} | options
    tifffile.imwrite(
        "image.tif",
        image,
        photometric="rgb" if image.shape[2:] == (3,) else "minisblack",
        planarconfig="contig",
    )
    flags = [f"--{key} {value}" for key, value in options.items()]
    function = FUNCTIONS.get(command)
    call = functools.partial(function, image, **options) if function else None
    line = " ".join([command, "image.tif", *flags])
    return timed(name, call, line, pixels=image.shape[0] * image.shape[1])


def timed(name: str, call: Callable[[], object] | None, line: str, pixels: int = 0) -> Row:
    """A command, and the call in Python that does the same, if there is one."""
    usage = process(MSSEG, *line.split(), "-qf", repeats=2)
    peak = usage.peak
    if pixels > 10**7:
        peak += f" ({usage.peak_bytes / pixels:.0f} B a pixel)"
    return name, best_seconds(call, 2) if call else "", usage.seconds, peak


def paths(inputs: Inputs) -> Rows:
    image = inputs.mosaic(1000, 1000)
    for solver in SOLVERS:
        for kernel in KERNELS:
            narrower = {"hs": 4, "hr": 4} if kernel == "gaussian" else {}
            yield case(f"{solver}, {kernel}", image, solver=solver, kernel=kernel, **narrower)
    yield case("grey", image[..., 1])
    for bands in 4, 8, 13:
        yield case(f"{bands} bands", with_bands(image, bands))
    for hs in 2, 4, 16, 32, 64:
        yield case(f"hs {hs}", image, hs=hs)
    for rows, columns in (100, 100), (3000, 4000), (4000, 6000):
        yield case(f"{rows * columns / 1e6:g} megapixels", inputs.mosaic(rows, columns))
    yield case("12 megapixels, fdms", inputs.mosaic(3000, 4000), solver="fdms")
    yield case("noise", np.random.default_rng(0).integers(0, 256, image.shape, np.uint8))
    yield case("flat art", image[::50, ::50].repeat(50, 0).repeat(50, 1))
    strip = np.maximum(image, 1)
    strip[:, len(strip) // 10 :] = 0
    yield case("90% masked", strip, nodata=0)
    yield case("`--regions 20`", image, regions=20)
    yield case("`filter`", image, "filter -o x.tif")
    for output in OUTPUTS:
        yield case(f"`{output}`", image, f"segment {output}")
    for command in "cluster -o x.png", "sweep -o x.png", "compare":
        yield timed(f"`{command}`", None, f"{command} image.tif")


def features(inputs: Inputs) -> Rows:
    """Each at two sizes, the second ten times the first."""
    nuclei = tifffile.imread(SAMPLES / "nuclei.tif")
    for side in 1000, 3162:
        size = f"{side**2 / 1e6:.0f} MP"
        image = inputs.mosaic(side, side)
        for option, value in ("scale", 40), ("superpixels", 400), ("merge", 0.4):
            yield case(f"{size}, `--{option} {value}`", image, **{option: value})
        for outputs in "--classes 8 -o x.tif", "--polygons x.svg", "--neighbours x.csv":
            yield case(f"{size}, `{outputs}`", image, f"segment {outputs}")
        labels = msseg.segment_image(image)
        tifffile.imwrite("labels.tif", labels)
        call = functools.partial(msseg.region_table, labels, image)
        yield timed(f"{size}, `measure`", call, "measure labels.tif image.tif -o x.csv")
        field = np.pad(nuclei, (0, side), "symmetric")[: len(image), : len(image)]
        tifffile.imwrite("field.tif", field)
        call = functools.partial(msseg.find_objects, field)
        yield timed(f"{size}, `objects`", call, "objects field.tif --labels x.tif")
    image = inputs.mosaic(2048, 2048)
    yield case("4 MP, `filter`", image, "filter -o x.tif")
    yield case("4 MP, `filter`, Gaussian", image, "filter -o x.tif", kernel="gaussian", hs=4, hr=4)
    yield case("4 MP, `filter`, 13 bands", with_bands(image, 13), "filter -o x.tif")


def first_runs(inputs: Inputs) -> Rows:
    """Each command with no compiled code at hand."""
    tifffile.imwrite("small.tif", inputs.photos[0])
    tifffile.imwrite("large.tif", inputs.mosaic(1200, 1200))
    tifffile.imwrite("labels.tif", msseg.segment_image(inputs.photos[0]))
    shutil.copy(SAMPLES / "nuclei.tif", "nuclei.tif")
    for line in FIRST_RUNS:
        with tempfile.TemporaryDirectory() as cache:
            first, second = (
                process(MSSEG, *line.split(), "-qf", repeats=1, NUMBA_CACHE_DIR=cache)
                for _ in range(2)
            )
        compiling = duration(first.seconds - second.seconds)
        yield f"`{line}`", compiling, first.seconds, second.seconds


def scene(inputs: Inputs) -> Rows:
    """400 megapixels in four bands, beside a crop that fits in memory."""
    side = inputs.shrunk(20_000)
    tile = 512
    period = 2048  # The mosaic is this high, and each repeat of it lies a little to the right.
    base = inputs.mosaic(period * inputs.shrink, (side + period) * inputs.shrink)

    def tiles() -> Iterator[Array]:
        for top in range(0, side, tile):
            shift = top // period * 200
            for left in range(shift, shift + side, tile):
                yield with_bands(base[top % period :][:tile, left : left + tile], 4, top + left)

    layout = {
        "photometric": "minisblack",
        "planarconfig": "contig",
        "tile": (tile, tile),
        "compression": "zlib",
        "compressionargs": {"level": 1},
        "predictor": True,
    }
    tifffile.imwrite(
        "scene.tif", tiles(), shape=(side, side, 4), dtype=np.uint16, bigtiff=True, **layout
    )
    crop_side = inputs.shrunk(period)
    tifffile.imwrite("crop.tif", with_bands(base[:crop_side, :crop_side], 4), **layout)
    # The scene runs only once, so the kernels for tiles are compiled first.
    warm_up = "segment -qf crop.tif --tile 128 --search pooled --labels x.tif --table x.csv"
    process(MSSEG, *warm_up.split(), "-o", "y.tif", repeats=1)
    for name, pixels, outputs, repeats in (
        ("crop.tif", crop_side**2, "--labels x.tif", 3),
        ("scene.tif", side**2, "--labels x.tif", 1),
        ("scene.tif", side**2, "--labels x.tif -o y.tif --table x.csv", 1),
    ):
        line = f"segment -qf {name} --memory 2GB {outputs}"
        usage = process(MSSEG, *line.split(), repeats=repeats)
        each = f"{usage.seconds / pixels * 1e9:.0f} ns"
        yield f"{pixels / 1e6:.3g} megapixels, `{outputs}`", usage.seconds, each, usage.peak
