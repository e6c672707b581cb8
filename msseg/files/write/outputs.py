"""Each kind of output: whether its format will do, and how it is written."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msseg.arrays import Array
from msseg.errors import OutputError
from msseg.extras import load_extra
from msseg.features.space import Space
from msseg.files.formats import CSV, GEOJSON, PGM, PNG, TIFF, Format
from msseg.files.safety.staging import writing
from msseg.files.source import Source
from msseg.files.tables.regions import write_table
from msseg.files.write import products
from msseg.files.write.images import misfit, require_room, write_image
from msseg.regions.label_map import LabelMap
from msseg.regions.statistics import measure
from msseg.settings import Cut
from msseg.workers import Workers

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


def settle(kind: str, form: Format | None, source: Source) -> Format:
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
    pixels_of: Callable[[slice], Array],
    workers: Workers,
) -> None:
    with writing(target.name):
        _write_picture(target, products.recoloured(source, pixels_of), space, workers.count)


def write_segmented(
    targets: list[Target], source: Source, space: Space, leaves: LabelMap, workers: Workers
) -> list[int]:
    """Returns the number of regions in each cut."""
    cuts = list(dict.fromkeys(target.cut for target in targets if target.kind != "boundaries"))
    maps = [leaves]
    if cuts != [None] or any(target.kind == "boundaries" for target in targets):
        from msseg.tree.growing import grow_tree

        tree = grow_tree(leaves, source.pixels, space, workers)
        maps = [tree.label_map(cut) if cut else leaves for cut in cuts]
        for target in (target for target in targets if target.kind == "boundaries"):
            with writing(target.name):
                image = products.boundary_image(source, tree.boundaries, target.format)
                write_image(target.draft, target.format, image, workers.count)
    for cut, regions in zip(cuts, maps, strict=True):
        chosen = [target for target in targets if target.cut == cut and target.kind != "boundaries"]
        _write_regions(chosen, source, space, regions, workers)
    return [regions.count for regions in maps or [leaves]]


def _write_regions(
    targets: list[Target], source: Source, space: Space, regions: LabelMap, workers: Workers
) -> None:
    statistics = functools.cache(
        lambda: measure(regions, source.pixels, source.metadata.dead_bands)
    )
    if any(target.kind in ("painted", "table", "polygons") for target in targets):
        statistics()  # once, before the threads ask for it

    def write(target: Target) -> None:
        draft, form, threads = target.draft, target.format, workers.count
        with writing(target.name):
            if target.kind == "painted":
                _write_picture(
                    target, products.painted(source, regions, statistics()), space, threads
                )
            elif target.kind == "labels":
                write_image(draft, form, products.label_image(source, regions, form), threads)
            elif target.kind == "overlay":
                write_image(draft, form, products.preview(source, space, form, regions), threads)
            elif target.kind == "table":
                write_table(draft, form, statistics().table_pieces(source.metadata.band_numbers))
            else:
                from msseg.files.vectors.polygons import write_polygons

                write_polygons(draft, form, regions, statistics(), source.metadata, workers)

    is_large = regions.size[0] * regions.size[1] > SIDE_BY_SIDE_PIXELS
    (Workers() if is_large else workers).map(write, targets)


def _write_picture(target: Target, image: Source, space: Space, threads: int) -> None:
    if misfit(image, target.format):
        image = products.preview(image, space, target.format)
    write_image(target.draft, target.format, image, threads)
