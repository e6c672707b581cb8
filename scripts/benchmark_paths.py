"""The benchmarks of msseg alone. Each yields (case, API time, command time, peak memory)."""

import functools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from measuring import MSSEG, best_seconds, duration, mosaic, process, with_bands

import msseg
from msseg.arrays import Array
from msseg.settings import KERNELS, SOLVERS

Rows = Iterator[tuple[str, str, str, str]]
OUTPUTS = ("-o x.png", "-o x.jpg", "--labels x.png", "--overlay x.png", "--table x.csv")
OUTPUTS += ("--polygons x.gpkg", "--boundaries x.png", "--labels x.tif --tile 512")
SAMPLES = Path(__file__).resolve().parents[1] / "sample_images"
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


def case(
    name: str, image: Array, command: str = "segment --labels x.tif", **options: Any
) -> tuple[str, str, str, str]:
    options = {"hr": 8} | options
    tifffile.imwrite(
        "image.tif",
        image,
        photometric="rgb" if image.shape[2:] == (3,) else "minisblack",
        planarconfig="contig",
    )
    flags = [text for key, value in options.items() for text in (f"--{key}", value)]
    repeats, pixels = 2, image.shape[0] * image.shape[1]
    usage = process(MSSEG, *command.split(), "-qf", "image.tif", *flags, repeats=repeats)
    function = {
        "segment --labels x.tif": msseg.segment_image,
        "filter -o x.tif": msseg.filter_image,
    }.get(command)
    api = (
        duration(best_seconds(functools.partial(function, image, **options), repeats))
        if function
        else ""
    )
    per_pixel = f" ({usage.peak_bytes / pixels:.0f} B a pixel)" * (pixels > 10**7)
    return name, api, duration(usage.seconds), f"{usage.peak_bytes / 1e6:.0f} MB{per_pixel}"


def paths(photos: list[Array], _: object) -> Rows:
    image = mosaic(photos, 1000, 1000)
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
        yield case(f"{rows * columns / 1e6:g} megapixels", mosaic(photos, rows, columns))
    yield case("12 megapixels, fdms", mosaic(photos, 3000, 4000), solver="fdms")
    yield case("noise", np.random.default_rng(0).integers(0, 256, image.shape, np.uint8))
    yield case("flat art", image[::50, ::50].repeat(50, 0).repeat(50, 1))
    yield case("90% masked", np.maximum(image, 1) * (np.arange(1000) < 100)[:, None], nodata=0)
    yield case("`--regions 20`", image, regions=20)
    yield case("`filter`", image, "filter -o x.tif")
    for output in OUTPUTS:
        yield case(f"`{output}`", image, f"segment {output}")
    for command in "cluster -o x.png", "sweep -o x.png", "compare":
        usage = process(MSSEG, *command.split(), "-qf", "image.tif", repeats=2)
        yield f"`{command}`", "", duration(usage.seconds), f"{usage.peak_bytes / 1e6:.0f} MB"


def features(photos: list[Array], _: object) -> Rows:
    """Each at two sizes, the second ten times the first."""
    nuclei = tifffile.imread(SAMPLES / "nuclei.tif")
    for side in 1000, 3162:
        size = f"{side**2 / 1e6:.0f} MP"
        image = mosaic(photos, side, side)
        for option, value in ("scale", 40), ("superpixels", 400), ("merge", 0.4):
            yield case(f"{size}, `--{option} {value}`", image, **{option: value})
        for outputs in "--classes 8 -o x.tif", "--polygons x.svg", "--neighbours x.csv":
            yield case(f"{size}, `{outputs}`", image, f"segment {outputs}")
        labels = msseg.segment_image(image)
        tifffile.imwrite("labels.tif", labels)
        call = functools.partial(msseg.region_table, labels, image)
        yield timed(f"{size}, `measure`", call, "measure labels.tif image.tif -o x.csv")
        field = np.pad(nuclei, (0, side), "symmetric")[:side, :side]
        tifffile.imwrite("field.tif", field)
        call = functools.partial(msseg.find_objects, field)
        yield timed(f"{size}, `objects`", call, "objects field.tif --labels x.tif")
    image = mosaic(photos, 2048, 2048)
    yield case("4 MP, `filter`", image, "filter -o x.tif")
    yield case("4 MP, `filter`, Gaussian", image, "filter -o x.tif", kernel="gaussian", hs=4, hr=4)
    yield case("4 MP, `filter`, 13 bands", with_bands(image, 13), "filter -o x.tif")


def timed(name: str, call: Callable[[], object], line: str) -> tuple[str, str, str, str]:
    usage = process(MSSEG, *line.split(), "-qf", repeats=2)
    peak = f"{usage.peak_bytes / 1e6:.0f} MB"
    return name, duration(best_seconds(call, 2)), duration(usage.seconds), peak


def first_runs(photos: list[Array], _: object) -> Rows:
    """Each command with no compiled code at hand."""
    tifffile.imwrite("small.tif", photos[0])
    tifffile.imwrite("large.tif", mosaic(photos, 1200, 1200))
    tifffile.imwrite("labels.tif", msseg.segment_image(photos[0]))
    shutil.copy(SAMPLES / "nuclei.tif", "nuclei.tif")
    for line in FIRST_RUNS:
        with tempfile.TemporaryDirectory() as cache:
            first, second = (
                process(MSSEG, *line.split(), "-qf", repeats=1, NUMBA_CACHE_DIR=cache)
                for _ in range(2)
            )
        compiling = duration(first.seconds - second.seconds)
        yield f"`{line}`", compiling, duration(first.seconds), duration(second.seconds)


def scene(photos: list[Array], _: object) -> Rows:
    """Needs 4 GB of disk."""
    side, tile = 20_000, 512
    base = mosaic(photos, 2048, side + 2048)

    def tiles() -> Iterator[Array]:
        for top in range(0, side, tile):
            for left in range(top // 2048 * 200, top // 2048 * 200 + side, tile):
                yield with_bands(base[top % 2048 :][:tile, left : left + tile], 4, top + left)

    layout = {
        "photometric": "minisblack",
        "planarconfig": "contig",
        "compression": "zlib",
        "predictor": True,
    }
    layout |= {"tile": (tile, tile), "compressionargs": {"level": 1}}
    tifffile.imwrite(
        "scene.tif", tiles(), shape=(side, side, 4), dtype=np.uint16, bigtiff=True, **layout
    )
    tifffile.imwrite("crop.tif", with_bands(base[:, :2048], 4), **layout)
    for name, pixels, outputs in (
        ("crop.tif", 2048**2, "--labels x.tif"),
        ("scene.tif", side**2, "--labels x.tif"),
        ("scene.tif", side**2, "--labels x.tif -o y.tif --table x.csv"),
    ):
        usage = process(
            MSSEG,
            "segment",
            "-qf",
            name,
            "--memory",
            "2GB",
            *outputs.split(),
            repeats=1 + 2 * (pixels < 10**7),
        )
        taken = f"{duration(usage.seconds)} ({usage.seconds / pixels * 1e9:.0f} ns a pixel)"
        yield (
            f"{pixels / 1e6:.0f} megapixels, `{outputs}`",
            "",
            taken,
            f"{usage.peak_bytes / 1e6:.0f} MB",
        )
