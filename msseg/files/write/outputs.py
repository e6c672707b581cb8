"""Each kind of output: whether its format will do, and how it is written."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from msseg.arrays import Array
from msseg.engine.executors import Executor
from msseg.errors import OutputError
from msseg.extras import load_extra
from msseg.features.space import Space, rounded
from msseg.files.formats import CSV, GEOJSON, HOLD_STACKS, NIFTI, PGM, PNG, SVG, TIFF, ZARR, Format
from msseg.files.safety.staging import writing
from msseg.files.source import Source
from msseg.files.stacks import frames_of, montage, series_of
from msseg.files.tables.neighbours import write_neighbours
from msseg.files.tables.regions import write_table
from msseg.files.write import products
from msseg.files.write.class_maps import PALETTE_SIZE, write_palette_png
from msseg.files.write.images import is_animated, misfit, require_room, write_image
from msseg.grid.boxes import Box
from msseg.regions.columns import Naming, RegionTable
from msseg.regions.label_map import LabelMap
from msseg.regions.statistics import Statistics, measure
from msseg.settings import Cut
from msseg.tree.limits import require_picture
from msseg.workers import Streams, Workers

if TYPE_CHECKING:
    from msseg.tree.merge_tree import MergeTree

MEASURED = "painted", "table", "polygons"  # the outputs that need the regions' statistics
NUMBERED = "labels", "class_map"
SIDE_BY_SIDE_PIXELS = 16_000_000  # beyond this, outputs are written in turn, to save memory


@dataclass(frozen=True)
class Target:
    kind: str
    name: str
    format: Format
    draft: Path
    cut: Cut | None = None

    @property
    def is_image(self) -> bool:
        return self.kind not in ("table", "neighbours", "polygons")

    def is_montage(self, source: Source) -> bool:
        """Whether it shows a stack's planes side by side, since its format has only one."""
        holds_stack = self.format in HOLD_STACKS or is_animated(source, self.format)
        return self.is_image and bool(source.metadata.leading) and not holds_stack


def output_format(kind: str, form: Format | None, source: Source) -> Format:
    """The format of an output, if it can hold the result. `form` is None on standard output."""
    if kind in ("table", "neighbours"):
        return form or CSV
    if kind == "boundaries":
        require_picture(source.layout.size)
    if kind == "polygons":
        if len(source.layout.size) == 3:
            raise OutputError("a volume's regions have no polygons: choose a plane with --page")
        if form == SVG and source.layout.frames:
            raise OutputError("SVG holds one picture: choose a frame with --page")
        for module in () if form == SVG else ("rasterio", "pyogrio"):
            load_extra(module, "geo", "--polygons")
        return form or GEOJSON
    is_stack = bool(source.metadata.leading)
    was_tiff = source.metadata.is_tiff or (is_stack and not source.metadata.animation)
    form = form or (TIFF if was_tiff or (is_stack and kind in NUMBERED) else PNG)
    require_room(source.size, form)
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


@dataclass(frozen=True)
class Frame:
    """One frame's regions. An image without a time axis has one frame, of no number."""

    number: int | None
    source: Source
    regions: LabelMap
    executor: Executor
    tree: "MergeTree | None" = None
    names: Array | None = None  # for each label, what its file calls it
    parents: Array | None = None  # for each label, its label at the next scale
    classes: Array | None = None  # for each label

    @functools.cached_property
    def statistics(self) -> Statistics:
        source = self.source  # Workers are sent what the function uses, which should be little.
        dead = source.metadata.dead_bands
        return measure(self.regions, lambda box: source.pixels(*box), self.executor, dead)

    @property
    def naming(self) -> Naming:
        return Naming(self.source.layout.spacing, self.number, self.names)

    @property
    def table(self) -> RegionTable:
        metadata = self.source.metadata
        bands = metadata.each_band(self.source.bands)
        extra = {"parent": self.parents, "class": self.classes}
        return RegionTable(
            statistics=self.statistics,
            band_numbers=metadata.band_numbers,
            scales=np.array([band.scale for band in bands]),
            offsets=np.array([band.offset for band in bands]),
            naming=self.naming,
            is_map=bool(metadata.geotags),
            extra={name: values for name, values in extra.items() if values is not None},
        )


@dataclass(frozen=True)
class Segmentation:
    """All that the writers of regions are given."""

    source: Source
    space: Space
    frames: list[Frame]
    executor: Executor
    class_numbers: Array | None = None  # those in use, rising from 0
    marker_colours: Array | None = None  # for the classes from 1
    smooth: float | None = None  # of outlines, in pixels
    memory: int | None = None  # the bytes that smoothing or the borders may take

    @classmethod
    def of(cls, source: Source, space: Space, labels: list[LabelMap], executor: Executor) -> Self:
        """`labels` are each frame's."""
        has_time = source.layout.frames is not None
        frames = [
            Frame(number if has_time else None, frame, labels[number], executor)
            for number, frame in enumerate(frames_of(source))
        ]
        return cls(source, space, frames, executor)

    @property
    def count(self) -> int:
        """Of the regions in all frames."""
        return sum(frame.regions.count for frame in self.frames)

    def classified(self, classes: list[Array], marker_colours: Array | None = None) -> Self:
        """`classes` are for each frame's labels."""
        frames = [replace(f, classes=own) for f, own in zip(self.frames, classes, strict=True)]
        numbers = np.unique(np.concatenate(classes))
        return replace(self, frames=frames, class_numbers=numbers, marker_colours=marker_colours)

    def class_places(self, frame: Frame) -> Array:
        """For each label, where its class stands in `class_numbers`."""
        assert self.class_numbers is not None
        return np.searchsorted(self.class_numbers, np.asarray(frame.classes)).astype(np.int32)

    def class_means(self) -> Array:
        """The mean band values of each class in use, over all frames."""
        places = np.concatenate([self.class_places(frame) for frame in self.frames])
        areas = np.concatenate([frame.statistics.area for frame in self.frames])
        sums = np.concatenate([frame.statistics.sums for frame in self.frames])
        totals = np.column_stack([np.bincount(places, band) for band in sums.T])
        means: Array = totals / np.maximum(np.bincount(places, areas), 1)[:, None]
        return np.nan_to_num(means)

    def image(self, image_of: Callable[[Frame], Source]) -> Source:
        return _joined(self.source, [image_of(frame) for frame in self.frames])


def _joined(source: Source, frames: list[Source]) -> Source:
    return frames[0] if source.layout.frames is None else series_of(frames)


def write_segmented(targets: list[Target], result: Segmentation, workers: Workers) -> None:
    """The outputs of one cut."""
    if any(target.kind in (*MEASURED, "class_map") for target in targets):
        _ = [frame.statistics for frame in result.frames]  # before several threads ask
    # Small outputs are written side by side. A large one keeps all workers busy by itself.
    is_small = math.prod(result.source.size) <= SIDE_BY_SIDE_PIXELS
    slowest_first = sorted(targets, key=lambda target: target.kind != "polygons")
    (workers if is_small else Workers()).map(functools.partial(_write, result), slowest_first)


def _write(result: Segmentation, target: Target) -> None:
    with writing(target.name):
        WRITERS[target.kind](target, result)


def _write_painted(target: Target, result: Segmentation) -> None:
    means = None if result.class_numbers is None else result.class_means()

    def painted(frame: Frame) -> Source:
        if means is None:
            return products.painted(frame.source, frame.regions, frame.statistics)
        colours = rounded(means.copy(), frame.source.dtype)
        classes = frame.regions.renumbered(result.class_places(frame))
        return products.painted_with(frame.source, classes, colours)

    _write_picture(target, result.image(painted), result.space, result.executor)


def _write_class_map(target: Target, result: Segmentation) -> None:
    def class_image(frame: Frame) -> Source:
        classes = frame.regions.renumbered(np.asarray(frame.classes))
        return products.label_image(frame.source, classes, target.format)

    image = result.image(class_image)
    numbers = np.asarray(result.class_numbers)
    if target.format != PNG or numbers[-1] >= PALETTE_SIZE:
        write_image(target.draft, target.format, image, result.executor)
        return
    palette = np.zeros((PALETTE_SIZE, 3), np.uint8)
    if result.marker_colours is None:
        means = result.class_means()
        palette[numbers] = products.display_colours(result.source, result.space, means)
    else:
        palette[1 : len(result.marker_colours) + 1] = result.marker_colours
    write_palette_png(target.draft, image.pixels()[..., 0], palette)


def _write_labels(target: Target, result: Segmentation) -> None:
    image = result.image(lambda f: products.label_image(f.source, f.regions, target.format))
    write_image(target.draft, target.format, image, result.executor)


def _write_overlay(target: Target, result: Segmentation) -> None:
    is_stack = bool(result.source.metadata.leading)
    image = result.image(
        lambda f: products.preview(f.source, result.space, target.format, f.regions, is_stack)
    )
    _write_preview(target, image, result.executor)


def _write_boundaries(target: Target, result: Segmentation) -> None:
    def boundaries(frame: Frame) -> Source:
        assert frame.tree  # The caller grows it for this output.
        return products.boundary_image(frame.source, frame.tree.boundaries, target.format)

    write_image(target.draft, target.format, result.image(boundaries), result.executor)


def _write_table(target: Target, result: Segmentation) -> None:
    tables = [frame.table for frame in result.frames]
    write_table(target.draft, target.format, tables, result.executor)


def _write_neighbours(target: Target, result: Segmentation) -> None:
    frames = [(frame.regions, frame.naming) for frame in result.frames]
    write_neighbours(target.draft, target.format, frames, result.executor, result.memory)


def _write_polygons(target: Target, result: Segmentation) -> None:
    if target.format == SVG:
        _write_svg(target, result)
        return
    from msseg.files.vectors.polygons import write_polygons

    frames = [(frame.regions, frame.table) for frame in result.frames]
    how = result.executor, result.smooth, result.memory
    write_polygons(target.draft, target.format, frames, result.source.metadata, *how)


def _write_svg(target: Target, result: Segmentation) -> None:
    from msseg.files.vectors.svg import write_svg

    (frame,) = result.frames
    means = frame.statistics.means
    if result.class_numbers is not None:
        means = result.class_means()[result.class_places(frame)]
    colours = products.display_colours(frame.source, result.space, means)
    how = result.executor, result.smooth, result.memory
    write_svg(target.draft, frame.regions, frame.table, colours, *how)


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
        require_room(preview.size, target.format)
    write_image(target.draft, target.format, preview, workers)
