"""Read several files as the bands of one scene, on the grid of the finest."""

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from msseg.errors import InputError, dimensions
from msseg.files.formats import extension
from msseg.files.read.images import open_image
from msseg.files.reading import Header, Probe, Reading
from msseg.image.bands import Band
from msseg.image.source import Held, Picture, Source
from msseg.tiling.workers import Workers

if TYPE_CHECKING:
    from msseg.image.grids import Grid

LEAST_OVERLAP = 0.25  # as a share of the smaller of two files. With less, they are tiles.


def probe_bands(names: Sequence[str], reading: Reading) -> Probe:
    """The scene with the bands of `reading`. Files that have none of those are not read.

    A file that has no windows is decoded here already, within the limit on size.
    """
    files: dict[str, Source] = {}
    for name in names:
        with _naming(name):
            own = replace(reading, values_only=True, partner=files.get(names[0]))
            files[name] = open_image(name, own, by_windows=True)
    finest = _finest(files)
    base = files[finest]
    bands = [(name, band) for name in names for band in range(files[name].bands)]
    if reading.bands and max(reading.bands) > len(bands):
        raise InputError(f"there is no band {max(reading.bands)}: the files have {len(bands)}")
    bands = [bands[number - 1] for number in reading.bands] if reading.bands else bands

    parts = []
    for name, run in itertools.groupby(bands, operator.itemgetter(0)):
        file = files[name]
        window = functools.partial(_own_window, file, [band for _, band in run])
        with _naming(name):
            parts.append(_on_grid(replace(file, window=window), base, finest))
    dtype = np.result_type(*(files[name].dtype for name, _ in bands))
    has_windows = not any(isinstance(files[name].window, Held) for name, _ in bands)
    header = Header(base.layout.size, len(bands), dtype, has_windows, base.layout.frames or 1)
    placement = base.metadata.placement()
    is_microscopy = bool(placement.dialect or placement.spacing) and not placement.geotags
    metadata = replace(
        placement,
        stack=base.metadata.stack,
        animation=None,
        has_channels=bool(placement.leading) or is_microscopy,
        nodata=np.nan if dtype.kind == "f" else None,
        bands=tuple(_named_band(name, files[name], band) for name, band in bands),
        band_numbers=reading.bands,
        # Three bands of a map may be a picture's colours, as they would be in one file.
        measured=not placement.geotags or dtype.itemsize > 1,
        is_tiff=True,
    )

    def decode(by_windows: bool) -> Source:
        threads = 1 if by_windows else reading.threads
        source = Source(base.size, functools.partial(_window, parts, threads), metadata)
        return source.loaded() if metadata.leading and not by_windows else source

    return Probe(header, decode)


def _window(parts: list[Source], threads: int, *box: slice) -> Picture:
    return Picture.of_bands(Workers(threads).map(lambda part: part.window(*box), parts))


def _own_window(file: Source, bands: list[int], *box: slice) -> Picture:
    """Some bands of a file, with all its gaps in the mask. It has one if any window might."""
    picture = file.window(*box)
    picture = replace(picture, pixels=picture.pixels[..., bands])
    scene = file.scene_of(picture)
    valid = scene.valid
    has_cover = picture.alpha is not None or picture.mask is not None
    if valid is None and (has_cover or file.metadata.nodata is not None):
        valid = np.ones(scene.size, bool)
    return Picture(scene.pixels, mask=valid)


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"the band {name}: {error}") from error


def _finest(files: dict[str, Source]) -> str:
    """The first of the files with the smallest pixels."""
    first = next(iter(files))
    for name, file in files.items():
        if file.metadata.leading != files[first].metadata.leading:
            raise InputError(f"the bands {first} and {name} are stacks of different kinds")
        if file.metadata.leading and file.metadata.geotags:
            raise InputError(f"the band {name} is a stack of maps: choose one with --page")
        if bool(file.metadata.geotags) != bool(files[first].metadata.geotags):
            raise InputError(f"only one of the bands {first} and {name} is georeferenced")
    if not files[first].metadata.geotags:
        return _with_true_spacing(files)
    if all(file.metadata.geotags == files[first].metadata.geotags for file in files.values()):
        return first
    from msseg.image.grids import Grid

    areas = {}
    for name, file in files.items():
        with _naming(name):
            areas[name] = Grid.of(files[first]).pixel_area(Grid.of(file))
    least = min(areas.values())
    # Another CRS makes pixels of the same size differ a little.
    return next(name for name in files if math.isclose(areas[name], least, rel_tol=0.05))


def _with_true_spacing(files: dict[str, Source]) -> str:
    """The first of the files that give the size of a pixel, which must all agree, or of all."""
    spacings = {name: file.metadata.spacing for name, file in files.items()}
    known = {name: spacing for name, spacing in spacings.items() if spacing and spacing.unit}
    for (name, spacing), (other_name, other) in itertools.combinations(known.items(), 2):
        if not spacing.agrees_with(other):
            raise InputError(
                f"the bands {name} and {other_name} have pixels of different sizes, "
                f"{spacing.as_option()} and {other.as_option()}: resample or correct one of them"
            )
    return next(iter(known or files))


def _on_grid(part: Source, base: Source, base_name: str) -> Source:
    from msseg.image.grids import Grid, same_grid

    if part.size == base.size and same_grid(base.metadata, part.metadata, base.size):
        return part
    if not base.metadata.geotags:
        raise InputError(
            f"it is {dimensions(part.size)} pixels and {base_name} is {dimensions(base.size)}, "
            "and no georeferencing says how they fit"
        )
    grid = Grid.of(base)  # which says so if rasterio is missing
    own = Grid.of(part)
    if max(_share_within(own, grid), _share_within(grid, own)) < LEAST_OVERLAP:
        raise InputError(
            f"it does not overlap {base_name}, or hardly: join tiles that lie side by side "
            "with gdalbuildvrt, and name the .vrt file"
        )
    from msseg.files.read.warping import warped

    # Blending would give the pixels along an edge values of their own, and so a thin region.
    return warped(part, grid, "nearest", base_name)


def _share_within(grid: "Grid", other: "Grid") -> float:
    """How much of a grid lies within another, judged by points that are spread over it."""
    from msseg.image.grids import apply_affine

    shares = (np.arange(20) + 0.5) / 20
    pixels = np.array(list(itertools.product(shares, shares))) * grid.size[::-1]
    places = other.pixels_at(apply_affine(grid.transform, pixels), grid.crs)
    return float(((places >= 0) & (places < other.size[::-1])).all(axis=1).mean())


def _named_band(name: str, file: Source, band: int) -> Band:
    """It is named after its file, and keeps its calibration and the colours that show it."""
    stem = Path(name).name.removesuffix(extension(name))
    own = file.metadata.each_band(file.bands)[band]
    return replace(own, name=stem if file.bands == 1 else f"{stem} {band + 1}", primary="")
