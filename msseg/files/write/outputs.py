"""Each kind of output: whether its format will do, and how it is written."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from msseg.arrays import Array
from msseg.engine.executors import Executor
from msseg.errors import OutputError
from msseg.extras import load_extra
from msseg.features.space import Space
from msseg.files.formats import CSV, GEOJSON, PGM, PNG, TIFF, Format
from msseg.files.safety.staging import writing
from msseg.files.source import Source
from msseg.files.tables.regions import write_table
from msseg.files.write import products
from msseg.files.write.images import misfit, require_room, write_image
from msseg.grid.boxes import Box
from msseg.regions.label_map import LabelMap
from msseg.regions.statistics import Statistics, measure
from msseg.settings import Cut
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


def output_format(kind: str, form: Format | None, source: Source) -> Format:
    """The format of an output, if it can hold the result. `form` is None on standard output."""
    if kind == "table":
        return form or CSV
    if kind == "polygons":
        for module in "rasterio", "shapely", "pyogrio":
            load_extra(module, "geo", "--polygons")
        return form or GEOJSON
    form = form or (TIFF if source.metadata.is_tiff else PNG)
    require_room(source.size, form)
    is_coloured = kind == "overlay" or (
        kind != "boundaries" and source.corner().pixels.shape[2] > 1
    )
    if form == PGM and is_coloured:
        raise OutputError("PGM holds only grey: use .ppm or .png")
    if kind == "filtered" and not form.is_preview and (lost := misfit(source, form)):
        raise OutputError(f"{form.name} cannot hold {lost}: use .tif, or .jpg for a preview")
    return form


def write_filtered(
    target: Target,
    source: Source,
    space: Space,
    pixels_of: Callable[[Box], Array],
    workers: Streams,
) -> None:
    with writing(target.name):
        _write_picture(target, products.recoloured(source, pixels_of), space, workers)


@dataclass(frozen=True)
class Segmentation:
    """All that the writers of regions are given."""

    source: Source
    space: Space
    regions: LabelMap
    executor: Executor
    tree: "MergeTree | None" = None

    @functools.cached_property
    def statistics(self) -> Statistics:
        source = self.source  # Workers are sent what the function uses, which should be little.
        dead = source.metadata.dead_bands
        return measure(self.regions, lambda box: source.pixels(*box), self.executor, dead)


def write_segmented(targets: list[Target], leaves: Segmentation, workers: Workers) -> list[int]:
    """Returns the number of regions in each cut."""
    if any(target.cut or target.kind == "boundaries" for target in targets):
        leaves = replace(leaves, tree=_merge_tree(leaves))
    counts = []
    for cut in dict.fromkeys(target.cut for target in targets):
        chosen = [target for target in targets if target.cut == cut]
        result = leaves
        if cut and leaves.tree:
            result = replace(leaves, regions=leaves.tree.label_map(cut))
        if any(target.kind in MEASURED for target in chosen):
            _ = result.statistics  # once, before several threads ask for it
        # Small outputs are written side by side. A large one keeps all workers busy by itself.
        is_small = math.prod(result.regions.size) <= SIDE_BY_SIDE_PIXELS
        (workers if is_small else Workers()).map(functools.partial(_write, result), chosen)
        if any(target.kind != "boundaries" for target in chosen):
            counts.append(result.regions.count)
    return counts or [leaves.regions.count]


def _merge_tree(leaves: Segmentation) -> "MergeTree":
    from msseg.tree.growing import grow_tree

    grow = functools.partial(grow_tree, leaves.regions, leaves.source.pixels, leaves.space)
    return leaves.executor.call(grow)


def _write(result: Segmentation, target: Target) -> None:
    with writing(target.name):
        WRITERS[target.kind](target, result)


def _write_painted(target: Target, result: Segmentation) -> None:
    image = products.painted(result.source, result.regions, result.statistics)
    _write_picture(target, image, result.space, result.executor)


def _write_labels(target: Target, result: Segmentation) -> None:
    image = products.label_image(result.source, result.regions, target.format)
    write_image(target.draft, target.format, image, result.executor)


def _write_overlay(target: Target, result: Segmentation) -> None:
    image = products.preview(result.source, result.space, target.format, result.regions)
    write_image(target.draft, target.format, image, result.executor)


def _write_boundaries(target: Target, result: Segmentation) -> None:
    assert result.tree  # `write_segmented` grows it for this output.
    image = products.boundary_image(result.source, result.tree.boundaries, target.format)
    write_image(target.draft, target.format, image, result.executor)


def _write_table(target: Target, result: Segmentation) -> None:
    bands = result.source.metadata.band_numbers
    write_table(target.draft, target.format, result.statistics, bands, result.executor)


def _write_polygons(target: Target, result: Segmentation) -> None:
    from msseg.files.vectors.polygons import write_polygons

    described = result.regions, result.statistics, result.source.metadata
    write_polygons(target.draft, target.format, *described, result.executor)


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
        image = products.preview(image, space, target.format)
    write_image(target.draft, target.format, image, workers)
