"""The benchmarks of msseg alone. Each yields (case, API time, command time, peak memory)."""

import functools
from collections.abc import Iterator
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
    repeats, pixels = 2 + (image.size < 10**7), image.shape[0] * image.shape[1]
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
