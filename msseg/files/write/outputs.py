"""Each kind of output: whether its format will do, and how it is written."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from msseg.arrays import Array
from msseg.engine.executors import Executor
from msseg.errors import OutputError
from msseg.extras import load_extra
from msseg.features.space import Space
from msseg.files.formats import CSV, GEOJSON, HOLD_STACKS, NIFTI, PGM, PNG, TIFF, ZARR, Format
from msseg.files.safety.staging import writing
from msseg.files.source import Source
from msseg.files.stacks import frames_of, montage, series_of
from msseg.files.tables.regions import write_table
from msseg.files.write import products
from msseg.files.write.images import is_animated, misfit, require_room, write_image
from msseg.grid.boxes import Box
from msseg.regions.columns import RegionTable
from msseg.regions.label_map import LabelMap
from msseg.regions.statistics import Statistics, measure
from msseg.settings import Cut
from msseg.tree.limits import require_picture
from msseg.workers import Streams, Workers

if TYPE_CHECKING:
    from msseg.tree.merge_tree import MergeTree

MEASURED = "painted", "table", "polygons"  # the outputs that need the regions' statistics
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
        return self.kind not in ("table", "polygons")

    def is_montage(self, source: Source) -> bool:
        """Whether it shows a stack's planes side by side, since its format has only one."""
        holds_stack = self.format in HOLD_STACKS or is_animated(source, self.format)
        return self.is_image and bool(source.metadata.leading) and not holds_stack


def output_format(kind: str, form: Format | None, source: Source) -> Format:
    """The format of an output, if it can hold the result. `form` is None on standard output."""
    if kind == "table":
        return form or CSV
    if kind == "boundaries":
        require_picture(source.layout.size)
    if kind == "polygons":
        if len(source.layout.size) == 3:
            raise OutputError("a volume's regions have no polygons: choose a plane with --page")
        for module in "rasterio", "shapely", "pyogrio":
            load_extra(module, "geo", "--polygons")
        return form or GEOJSON
    is_stack = bool(source.metadata.leading)
    was_tiff = source.metadata.is_tiff or (is_stack and not source.metadata.animation)
    form = form or (TIFF if was_tiff or (is_stack and kind == "labels") else PNG)
    require_room(source.size, form)
    if form in (NIFTI, ZARR):
        load_extra("nibabel" if form == NIFTI else "zarr", "stacks", form.name)
    if is_stack and kind in ("labels", "boundaries") and form not in HOLD_STACKS:
        raise OutputError(f"{form.name} cannot hold a stack of {kind}: use .tif")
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

    @functools.cached_property
    def statistics(self) -> Statistics:
        source = self.source  # Workers are sent what the function uses, which should be little.
        dead = source.metadata.dead_bands
        return measure(self.regions, lambda box: source.pixels(*box), self.executor, dead)

    @property
    def table(self) -> RegionTable:
        metadata = self.source.metadata
        return RegionTable(
            statistics=self.statistics,
            band_numbers=metadata.band_numbers,
            spacing=self.source.layout.spacing,
            frame=self.number,
            is_map=bool(metadata.geotags),
        )


@dataclass(frozen=True)
class Segmentation:
    """All that the writers of regions are given."""

    source: Source
    space: Space
    frames: list[Frame]
    executor: Executor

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

    def image(self, image_of: Callable[[Frame], Source]) -> Source:
        return _joined(self.source, [image_of(frame) for frame in self.frames])


def _joined(source: Source, frames: list[Source]) -> Source:
    return frames[0] if source.layout.frames is None else series_of(frames)


def write_segmented(targets: list[Target], leaves: Segmentation, workers: Workers) -> list[int]:
    """Returns the number of regions in each cut."""
    if any(target.cut or target.kind == "boundaries" for target in targets):
        frames = [replace(frame, tree=_merge_tree(frame, leaves.space)) for frame in leaves.frames]
        leaves = replace(leaves, frames=frames)
    counts = []
    for cut in dict.fromkeys(target.cut for target in targets):
        chosen = [target for target in targets if target.cut == cut]
        result = replace(leaves, frames=[_cut(frame, cut) for frame in leaves.frames])
        if any(target.kind in MEASURED for target in chosen):
            _ = [frame.statistics for frame in result.frames]  # before several threads ask
        # Small outputs are written side by side. A large one keeps all workers busy by itself.
        is_small = math.prod(result.source.size) <= SIDE_BY_SIDE_PIXELS
        (workers if is_small else Workers()).map(functools.partial(_write, result), chosen)
        if any(target.kind != "boundaries" for target in chosen):
            counts.append(result.count)
    return counts or [leaves.count]


def _merge_tree(frame: Frame, space: Space) -> "MergeTree":
    from msseg.tree.growing import grow_tree

    grow = functools.partial(grow_tree, frame.regions, frame.source.pixels, space)
    return frame.executor.call(grow)


def _cut(frame: Frame, cut: Cut | None) -> Frame:
    return replace(frame, regions=frame.tree.label_map(cut)) if cut and frame.tree else frame


def _write(result: Segmentation, target: Target) -> None:
    with writing(target.name):
        WRITERS[target.kind](target, result)


def _write_painted(target: Target, result: Segmentation) -> None:
    image = result.image(lambda f: products.painted(f.source, f.regions, f.statistics))
    _write_picture(target, image, result.space, result.executor)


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
        assert frame.tree  # `write_segmented` grows it for this output.
        return products.boundary_image(frame.source, frame.tree.boundaries, target.format)

    write_image(target.draft, target.format, result.image(boundaries), result.executor)


def _write_table(target: Target, result: Segmentation) -> None:
    tables = [frame.table for frame in result.frames]
    write_table(target.draft, target.format, tables, result.executor)


def _write_polygons(target: Target, result: Segmentation) -> None:
    from msseg.files.vectors.polygons import write_polygons

    frames = [(frame.regions, frame.table) for frame in result.frames]
    write_polygons(target.draft, target.format, frames, result.source.metadata, result.executor)


WRITERS = {
    "painted": _write_painted,
    "labels": _write_labels,
    "overlay": _write_overlay,
    "table": _write_table,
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
