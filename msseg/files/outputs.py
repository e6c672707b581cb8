"""Each kind of output: whether its format will do, and how it is written."""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msseg.arrays import ALL, Array
from msseg.errors import OutputError
from msseg.features.space import Space
from msseg.files import products
from msseg.files.formats import CSV, NPY, PNG, TIFF, Format
from msseg.files.source import Source
from msseg.files.staging import writing
from msseg.files.tables import write_table
from msseg.files.writing import misfit, require_room, write_image
from msseg.regions.label_map import LabelMap
from msseg.regions.statistics import measure
from msseg.workers import Workers


@dataclass(frozen=True)
class Target:
    kind: str
    name: str
    format: Format
    draft: Path


def settle(kind: str, name: str, form: Format | None, source: Source) -> Format:
    """The format of an output, if it can hold the result. `form` is None on standard output."""
    if kind == "table":
        return form or CSV
    form = form or (TIFF if source.metadata.is_tiff else PNG)
    require_room(source.size, form)
    if kind == "filtered" and not form.is_preview and (lost := misfit(source, form)):
        raise OutputError(f"{form.name} cannot hold {lost}: use .tif, or .jpg for a preview")
    if source.metadata.geotags and form in (PNG, NPY) and kind in ("filtered", "labels"):
        logging.getLogger("msseg").info("%s holds no georeferencing; .tif does", form.name)
    return form


def write_filtered(
    target: Target, source: Source, space: Space, pixels_of: Callable[[slice], Array], threads: int
) -> None:
    _write_picture(target, products.recoloured(source, pixels_of), space, threads)


def write_regions(
    targets: list[Target], source: Source, space: Space, regions: LabelMap, workers: Workers
) -> None:
    kinds = {target.kind for target in targets}
    statistics = functools.cache(
        lambda: measure(regions, lambda rows: source.window(rows, ALL).pixels)
    )
    if kinds & {"painted", "table"}:
        statistics()  # once, before the threads ask for it

    def write(target: Target) -> None:
        draft, form = target.draft, target.format
        with writing(target.name):
            if target.kind == "painted":
                image = products.painted(source, regions, statistics().means)
                _write_picture(target, image, space, workers.count)
            elif target.kind == "labels":
                write_image(draft, form, products.label_image(source, regions, form), workers.count)
            elif target.kind == "overlay":
                write_image(
                    draft, form, products.preview(source, space, form, regions), workers.count
                )
            else:
                write_table(draft, form, statistics().table_pieces(source.metadata.band_numbers))

    workers.map(write, targets)


def _write_picture(target: Target, image: Source, space: Space, threads: int) -> None:
    if misfit(image, target.format):
        image = products.preview(image, space, target.format)
    with writing(target.name):
        write_image(target.draft, target.format, image, threads)
