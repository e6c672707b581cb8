"""What a TIFF's tags and descriptions say about an image."""

import re
from dataclasses import replace
from html import escape
from typing import Any
from xml.etree import ElementTree

import numpy as np

from msseg.files.source import CENTIMETRE, IMAGEJ, OME, BandItem, Metadata, Resolution, Tag

# Pixel scale, tie points, transform, the three GeoKey tags, and RPCs.
GEOTAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
GDAL_METADATA, GDAL_NODATA = 42112, 42113
MICROMETRES = ("micron", "microns", "um", "µm", "μm", "\\u00B5m")
PER_CENTIMETRE = dict.fromkeys(MICROMETRES, 1e4) | {"Å": 1e8, "nm": 1e7, "mm": 10, "cm": 1}


def read_tags(page: Any) -> Metadata:
    """What the page's own tags hold."""
    geotags = tuple(_copy(page.tags[code]) for code in GEOTAGS if code in page.tags)
    nodata = page.tags.valueof(GDAL_NODATA)
    items = re.findall(
        r'sample="(\d+)" role="(\w+)">(.*?)</Item>', page.tags.valueof(GDAL_METADATA, "")
    )
    across, down = page.resolution if "XResolution" in page.tags else (0, 0)
    return Metadata(
        nodata=float(nodata.replace(",", ".")) if nodata else None,
        resolution=_checked(across, down, int(page.resolutionunit)),
        geotags=geotags,
        band_items=tuple(
            BandItem(int(band), role, text) for band, role, text in items if role != "colorinterp"
        ),
        measured=bool(geotags) and page.bitspersample > 8,
        is_tiff=True,
    )


def read_metadata(tiff: Any, series: Any) -> Metadata:
    """With what microscopes and scanners keep in a description."""
    page = series.keyframe
    metadata = read_tags(page)
    if "C" in series.axes:
        metadata = replace(metadata, measured=True, has_channels=True)
    if series.kind == "ome":
        return _with_ome(metadata, tiff, series)
    if tiff.is_imagej:
        return _with_imagej(metadata, tiff.imagej_metadata or {}, series)
    if page.is_svs and (found := re.search(r"\|MPP = (\d+[.,]?\d*)", page.description)):
        size = float(found[1].replace(",", "."))
        return replace(metadata, resolution=_from_sizes([(size, "µm")] * 2))
    return metadata


def _with_ome(metadata: Metadata, tiff: Any, series: Any) -> Metadata:
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image")
    # tifffile passes over the images whose pixels it cannot find.
    if len(images) == len(tiff.series):
        image = images[[each is series for each in tiff.series].index(True)]
    else:
        image = next((each for each in images if each.get("Name") == series.name), images[0])
    pixels = image.findall("{*}Pixels")[0]
    across = float(pixels.get("PhysicalSizeX", 0)), pixels.get("PhysicalSizeXUnit", "µm")
    down = float(pixels.get("PhysicalSizeY", 0)), pixels.get("PhysicalSizeYUnit", "µm")
    names = [channel.get("Name", "") for channel in pixels.findall("{*}Channel")]
    return replace(
        metadata,
        resolution=_from_sizes([across, down if down[0] else across]) or metadata.resolution,
        band_items=_names(names) if "S" not in series.axes else (),
        dialect=OME,
    )


def _with_imagej(metadata: Metadata, fields: dict[str, Any], series: Any) -> Metadata:
    page, resolution = series.keyframe, metadata.resolution
    if resolution and (scale := PER_CENTIMETRE.get(fields.get("unit", ""))):
        resolution = _checked(resolution[0] * scale, resolution[1] * scale, CENTIMETRE)
    # A label belongs to a page, and so names a channel only if the channels are all the pages.
    labels = fields.get("Labels", []) if series.axes == "CYX" else []
    tables = fields.get("LUTs", [] if page.colormap is None else [page.colormap >> 8])
    return replace(
        metadata,
        resolution=resolution,
        band_items=_names(labels),
        colour_tables=tuple(np.reshape(tables, (-1, 3, 256)).astype(np.uint8)),
        dialect=IMAGEJ,
    )


def _names(names: list[str]) -> tuple[BandItem, ...]:
    return tuple(
        BandItem(n, "description", escape(name, quote=False))
        for n, name in enumerate(names)
        if name
    )


def _from_sizes(sizes: list[tuple[float, str]]) -> Resolution | None:
    """From a pixel's width and height, each with its unit."""
    across, down = (PER_CENTIMETRE.get(unit, 0) / size if size else 0 for size, unit in sizes)
    return _checked(across, down, CENTIMETRE)


def _checked(across: float, down: float, unit: int) -> Resolution | None:
    return (across, down, unit) if 0 < min(across, down) <= max(across, down) < 2**32 else None


def _copy(tag: Any) -> Tag:
    value = tag.value.encode() if isinstance(tag.value, str) else tag.value
    return tag.code, int(tag.dtype), tag.count, value
