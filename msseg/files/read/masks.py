"""The user's mask on an image's grid, and reading no more of the image than the mask touches."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from msseg.arrays import Mask
from msseg.errors import InputError
from msseg.files.magic import decoding, vector_format
from msseg.files.read.companions import beside, fitted
from msseg.files.read.images import probe_image
from msseg.files.reading import Reading
from msseg.image.source import Picture, Source
from msseg.tiling.boxes import Blocks, Box, bounded, intersection, size_of, whole, within
from msseg.tiling.workers import spans

CELL = 512  # the side of the squares that are read or passed over, as large as most files' tiles


def open_mask(source: Source, name: str, reading: Reading, on_cluster: bool = False) -> Source:
    """An image on any grid, or polygons in any CRS."""
    try:
        if form := vector_format(name):
            from msseg.files.read.areas import open_area

            with decoding():
                return open_area(name, form, source)
        with probe_image(name, beside(source, reading)) as probe:
            if on_cluster:
                probe.header.require_windows()
            # A mask may be far larger than the image, which needs only its own part of it.
            mask = probe.read(by_windows=True).without_dead_bands()
        if _is_on_another_grid(mask, source):
            return _warped(mask, source)
        return fitted(mask, source, reading)
    except InputError as error:
        raise InputError(f"the mask {name}: {error}") from error


def _is_on_another_grid(mask: Source, source: Source) -> bool:
    if not (mask.metadata.geotags and source.metadata.geotags):
        return False
    from msseg.image.grids import same_grid

    size = source.size[-2:]
    return mask.size[-2:] != size or not same_grid(source.metadata, mask.metadata, size)


def _warped(mask: Source, source: Source) -> Source:
    from msseg.image.grids import Grid

    if mask.metadata.leading:
        raise InputError("it is a stack on another grid than the image: warp it with gdalwarp")

    def window(*box: slice) -> Picture:
        return Picture(mask.chosen(*box)[..., None].view(np.uint8))

    grid = Grid.of(source)  # which says so if rasterio is missing
    from msseg.files.read.warping import warped

    return warped(replace(mask, window=window), grid, "nearest", "the image")


def chosen_boxes(mask: Source) -> Iterator[Box]:
    """Boxes that together hold all that a mask lets in."""
    for rows in spans(mask.size[0], CELL):
        strip = rows, whole(mask.size)[1]
        yield from _boxes_around(mask.chosen(*strip), strip)


def skipping_outside(source: Source, mask: Source) -> Source:
    """The same picture inside the mask. Outside, it is zeros wherever that saves reading."""
    first = next(chosen_boxes(mask), whole(source.size))
    sample = source.window(*(slice(span.start, span.start + 1) for span in first)).map(np.copy)
    return replace(source, window=functools.partial(_window, source, mask, sample))


def _window(source: Source, mask: Source, sample: Picture, *box: slice) -> Picture:
    box = bounded(box, source.size)
    parts = _boxes_around(mask.chosen(*box), box)
    if parts == [box]:
        return source.window(*box)
    if not parts:
        return sample.blank(size_of(box))
    return Picture.assembled(box, ((part, source.window(*part)) for part in parts))


def _boxes_around(is_chosen: Mask, box: Box) -> list[Box]:
    """Few boxes that hold the chosen pixels of `box`, and touch no cell that has none."""
    cells = Blocks(tuple(span.stop for span in box), (CELL, CELL))
    runs: list[Box] = []  # of cells side by side
    for _, cell in cells.touching(box):
        rows, columns = intersection(cell, box)
        if is_chosen[within((rows, columns), box)].any():
            if runs and runs[-1][0] == rows and runs[-1][1].stop == columns.start:
                columns = slice(runs.pop()[1].start, columns.stop)
            runs.append((rows, columns))
    stacked: list[Box] = []
    for rows, columns in runs:
        if stacked and stacked[-1][1] == columns and stacked[-1][0].stop == rows.start:
            rows = slice(stacked.pop()[0].start, rows.stop)
        stacked.append((rows, columns))
    return [_tightened(part, is_chosen[within(part, box)]) for part in stacked]


def _tightened(box: Box, is_chosen: Mask) -> Box:
    places = (np.flatnonzero(is_chosen.any(axis=axis)) for axis in (1, 0))
    return tuple(
        slice(span.start + int(found[0]), span.start + int(found[-1]) + 1)
        for span, found in zip(box, places, strict=True)
    )
