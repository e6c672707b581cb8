"""Each kind of output: whether its format will do, and how it is written."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from msseg.arrays import Array, rounded
from msseg.errors import OutputError, load_extra
from msseg.features.space import Space
from msseg.files.formats import (
    CSV,
    GEOJSON,
    GEOPACKAGE,
    HOLD_STACKS,
    KINDS,
    NIFTI,
    PGM,
    PNG,
    SVG,
    TABLES,
    TIFF,
    ZARR,
    Format,
)
from msseg.files.previews import montage
from msseg.files.safety.staging import writing
from msseg.files.write import products
from msseg.files.write.images import (
    PALETTE_SIZE,
    is_animated,
    misfit,
    require_sides,
    write_image,
    write_palette_png,
)
from msseg.image.axes import require_picture
from msseg.image.source import Source, frames_of, series_of
from msseg.records import Record
from msseg.regions.partition import Partition
from msseg.settings import Cut
from msseg.stages.regions import Regions
from msseg.tiling.boxes import Box
from msseg.tiling.workers import Streams, Workers

NUMBERED = "labels", "class_map"
SIDE_BY_SIDE_PIXELS = 16_000_000  # beyond this, outputs are written in turn, to save memory


class Target(Record):
    kind: str
    name: str
    format: Format
    draft: Path
    cut: Cut | None = None
    smooth: float | None = None  # of outlines, in pixels

    @property
    def is_image(self) -> bool:
        return KINDS[self.kind].is_image

    @property
    def needs_statistics(self) -> bool:
        return KINDS[self.kind].needs_statistics

    def is_montage(self, source: Source) -> bool:
        """Whether it shows a stack's planes side by side, since its format has only one."""
        holds_stack = self.format in HOLD_STACKS or is_animated(source, self.format)
        return self.is_image and bool(source.metadata.leading) and not holds_stack


def output_format(kind: str, form: Format | None, source: Source) -> Format:
    """The format of an output, if it can hold the result. `form` is None on standard output."""
    if KINDS[kind].formats is TABLES:
        return form or CSV
    if kind == "boundaries":
        require_picture(source.layout.size)
    if kind == "polygons":
        if len(source.layout.size) == 3:
            raise OutputError("a volume's regions have no polygons: choose a plane with --page")
        if form == SVG and source.layout.frames:
            raise OutputError("SVG holds one picture: choose a frame with --page")
        is_map = form != SVG and source.metadata.geotags
        if is_map:
            load_extra("rasterio", "geo", "--polygons")
        if is_map or form == GEOPACKAGE:
            load_extra("pyogrio", "geo", "--polygons")
        return form or GEOJSON
    is_stack = bool(source.metadata.leading)
    was_tiff = source.metadata.is_tiff or (is_stack and not source.metadata.animation)
    form = form or (TIFF if was_tiff or (is_stack and kind in NUMBERED) else PNG)
    require_sides(source.size, form)
    if form in (NIFTI, ZARR):
        load_extra("nibabel" if form == NIFTI else "zarr", "stacks", form.name)
    if is_stack and kind in (*NUMBERED, "boundaries") and form not in HOLD_STACKS:
        what = "classes" if kind == "class_map" else kind
        raise OutputError(f"{form.name} cannot hold a stack of {what}: use .tif")
    is_coloured = kind == "overlay" or (kind != "boundaries" and source.bands > 1)
    if form == PGM and is_coloured:
        raise OutputError("PGM holds only grey: use .ppm or .png")
    if kind == "filtered" and not form.is_preview and (lost := misfit(source, form)):
        raise OutputError(f"{form.name} cannot hold {lost}: use .tif, or .jpg for a preview")
    return form


def write_filtered(
    target: Target,
    source: Source,
    space: Space,
    frames: Sequence[Callable[[Box], Array]],
    workers: Streams,
) -> None:
    """`frames` give each frame's new pixels."""
    pairs = zip(frames_of(source), frames, strict=True)
    images = [products.recoloured(*pair) for pair in pairs]
    with writing(target.name):
        _write_picture(target, _joined(source, images), space, workers)


def _image(result: Regions, image_of: Callable[[Partition], Source]) -> Source:
    return _joined(result.place.image, [image_of(frame) for frame in result.frames])


def _joined(source: Source, frames: list[Source]) -> Source:
    return frames[0] if source.layout.frames is None else series_of(frames)


def write_regions(targets: list[Target], result: Regions) -> None:
    """The outputs of one cut."""
    if any(target.needs_statistics for target in targets):
        _ = [frame.statistics for frame in result.frames]  # before several threads ask
    # Small outputs are written side by side. A large one keeps all workers busy by itself.
    is_small = math.prod(result.place.image.size) <= SIDE_BY_SIDE_PIXELS
    slowest_first = sorted(targets, key=lambda target: target.kind != "polygons")
    workers = result.place.workers if is_small else Workers()
    workers.map(functools.partial(_write, result), slowest_first)


def _write(result: Regions, target: Target) -> None:
    with writing(target.name):
        WRITERS[target.kind](target, result)


def _write_painted(target: Target, result: Regions) -> None:
    means = None if result.class_numbers is None else result.class_means()

    def painted(frame: Partition) -> Source:
        if means is None:
            return products.painted(frame.image, frame.labels, frame.statistics)
        colours = rounded(means.copy(), frame.image.dtype)
        classes = frame.labels.renumbered(result.class_places(frame))
        return products.painted_with(frame.image, classes, colours)

    _write_picture(target, _image(result, painted), result.space, result.place.executor)


def _write_class_map(target: Target, result: Regions) -> None:
    def class_image(frame: Partition) -> Source:
        classes = frame.labels.renumbered(np.asarray(frame.classes))
        return products.label_image(frame.image, classes, target.format)

    image = _image(result, class_image)
    numbers = np.asarray(result.class_numbers)
    if target.format != PNG or numbers[-1] >= PALETTE_SIZE:
        write_image(target.draft, target.format, image, result.place.executor)
        return
    palette = np.zeros((PALETTE_SIZE, 3), np.uint8)
    if result.class_colours is None:
        means = result.class_means()
        palette[numbers] = products.display_colours(result.place.image, result.space, means)
    else:
        palette[1 : len(result.class_colours) + 1] = result.class_colours
    write_palette_png(target.draft, image.pixels()[..., 0], palette)


def _write_labels(target: Target, result: Regions) -> None:
    image = _image(result, lambda f: products.label_image(f.image, f.labels, target.format))
    write_image(target.draft, target.format, image, result.place.executor)


def _write_overlay(target: Target, result: Regions) -> None:
    is_stack = bool(result.place.image.metadata.leading)
    image = _image(
        result, lambda f: products.preview(f.image, result.space, target.format, f.labels, is_stack)
    )
    _write_preview(target, image, result.place.executor)


def _write_boundaries(target: Target, result: Regions) -> None:
    def boundaries(frame: Partition) -> Source:
        tree = result.trees[frame.number or 0]
        return products.boundary_image(frame.image, tree.boundaries, target.format)

    write_image(target.draft, target.format, _image(result, boundaries), result.place.executor)


def _write_table(target: Target, result: Regions) -> None:
    from msseg.files.tables.regions import write_table

    tables = [frame.table for frame in result.frames]
    write_table(target.draft, target.format, tables, result.place.executor)


def _write_neighbours(target: Target, result: Regions) -> None:
    from msseg.files.tables.regions import write_neighbours

    write_neighbours(target.draft, target.format, result.frames, result.place.executor)


def _write_polygons(target: Target, result: Regions) -> None:
    if target.format == SVG:
        _write_svg(target, result)
        return
    from msseg.files.vectors.polygons import write_polygons

    frames = [(frame.labels, frame.table) for frame in result.frames]
    place = result.place
    budget = result.frames[0].budget
    write_polygons(
        target.draft,
        target.format,
        frames,
        place.image.metadata,
        place.executor,
        target.smooth,
        budget,
    )


def _write_svg(target: Target, result: Regions) -> None:
    from msseg.files.vectors.svg import write_svg

    (frame,) = result.frames
    means = frame.statistics.means
    if result.class_numbers is not None:
        means = result.class_means()[result.class_places(frame)]
    colours = products.display_colours(frame.image, result.space, means)
    workers = result.place.executor
    write_svg(
        target.draft, frame.labels, frame.table, colours, workers, target.smooth, frame.budget
    )


WRITERS = {
    "painted": _write_painted,
    "labels": _write_labels,
    "class_map": _write_class_map,
    "overlay": _write_overlay,
    "table": _write_table,
    "neighbours": _write_neighbours,
    "polygons": _write_polygons,
    "boundaries": _write_boundaries,
}


def _write_picture(target: Target, image: Source, space: Space, workers: Streams) -> None:
    if misfit(image, target.format):
        is_stack = bool(image.metadata.leading)
        preview = products.preview(image, space, target.format, is_part_of_stack=is_stack)
        _write_preview(target, preview, workers)
    else:
        write_image(target.draft, target.format, image, workers)


def _write_preview(target: Target, preview: Source, workers: Streams) -> None:
    if target.is_montage(preview):
        preview = montage(preview)
        require_sides(preview.size, target.format)
    write_image(target.draft, target.format, preview, workers)
