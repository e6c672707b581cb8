"""What a TIFF's tags and descriptions say about an image."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from msseg.files.band_facts import from_gdal_items, with_facts
from msseg.files.source import (
    CENTIMETRE,
    IMAGEJ,
    INCH,
    OME,
    Metadata,
    Tag,
    checked_resolution,
    resolution_of,
)
from msseg.units import Spacing, length_unit

# Pixel scale, tie points, transform, the three GeoKey tags, and RPCs.
GEOTAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
GDAL_METADATA, GDAL_NODATA = 42112, 42113
FINEST_PRINT = 2000  # pixels per centimetre. Only a microscope's resolution is finer.
SECONDS = {"ms": 1e-3, "msec": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600}


def read_tags(page: Any) -> Metadata:
    """What the page's own tags hold."""
    geotags = tuple(_copy(page.tags[code]) for code in GEOTAGS if code in page.tags)
    nodata = page.tags.valueof(GDAL_NODATA)
    across, down = page.resolution if "XResolution" in page.tags else (0, 0)
    return Metadata(
        nodata=float(nodata.replace(",", ".")) if nodata else None,
        resolution=checked_resolution(across, down, int(page.resolutionunit)),
        geotags=geotags,
        bands=from_gdal_items(page.tags.valueof(GDAL_METADATA, "")),
        measured=bool(geotags) and page.bitspersample > 8,
        is_tiff=True,
    )


def read_metadata(tiff: Any, series: Any, axes: str = "yx") -> Metadata:
    """With what microscopes and scanners keep in a description. `axes` are those that are read."""
    page = series.keyframe
    metadata = read_tags(page)
    has_named_channels = "c" in axes and axes.index("c") != series.axes.find("S")
    if "C" in series.axes or has_named_channels:
        metadata = replace(metadata, measured=True, has_channels=True)
    across, down, unit = metadata.resolution or (0, 0, 0)
    if unit == CENTIMETRE and min(across, down) > FINEST_PRINT and not metadata.geotags:
        metadata = replace(metadata, spacing=Spacing.checked([1e4 / down, 1e4 / across], "um"))
    if series.kind == "ome":
        return _with_ome(metadata, tiff, series, "z" in axes)
    if tiff.is_imagej:
        return _with_imagej(metadata, tiff.imagej_metadata or {}, series, "z" in axes)
    if page.is_svs and (found := re.search(r"\|MPP = (\d+[.,]?\d*)", page.description)):
        return _with_sizes(metadata, [(float(found[1].replace(",", ".")), "um")] * 2)
    if tiff.is_lsm:
        sizes = [(tiff.lsm_metadata[f"VoxelSize{axis}"] * 1e6, "um") for axis in "ZYX"]
        return _with_sizes(metadata, sizes["z" not in axes :])
    return metadata


def _with_sizes(metadata: Metadata, sizes: Sequence[tuple[float, str | None]]) -> Metadata:
    """A volume whose step along Z is not given keeps those of its planes."""
    spacing = Spacing.in_units(sizes) or Spacing.in_units(sizes[-2:]) or metadata.spacing
    resolution = resolution_of(spacing) or metadata.resolution
    return replace(metadata, spacing=spacing, resolution=resolution)


def _with_ome(metadata: Metadata, tiff: Any, series: Any, is_volume: bool) -> Metadata:
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image")
    # tifffile passes over the images whose pixels it cannot find.
    if len(images) == len(tiff.series):
        image = images[[each is series for each in tiff.series].index(True)]
    else:
        image = next((each for each in images if each.get("Name") == series.name), images[0])
    pixels = image.findall("{*}Pixels")[0]
    deep, down, across = (
        (float(pixels.get(f"PhysicalSize{axis}", 0)), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    )
    names = [channel.get("Name", "") for channel in pixels.findall("{*}Channel")]
    seconds = SECONDS.get(pixels.get("TimeIncrementUnit", "s"), 0)
    return replace(
        _with_sizes(metadata, [*[deep] * is_volume, down if down[0] else across, across]),
        frame_seconds=float(pixels.get("TimeIncrement", 0)) * seconds or None,
        bands=with_facts(metadata.bands, name=names if "S" not in series.axes else ()),
        dialect=OME,
    )


def _with_imagej(
    metadata: Metadata, fields: dict[str, Any], series: Any, is_volume: bool
) -> Metadata:
    page = series.keyframe
    across, down, _ = metadata.resolution or (1, 1, 1)
    unit = fields.get("unit")
    # ImageJ takes a picture's dots per inch or per centimetre for its scale.
    is_print = unit == "inch" or (
        unit == "cm" and across <= FINEST_PRINT and "spacing" not in fields
    )
    if is_print and metadata.resolution:
        metadata = replace(
            metadata, resolution=(across, down, INCH if unit == "inch" else CENTIMETRE)
        )
    elif length_unit(unit) or (is_volume and "spacing" in fields):
        unsaid = int("slices" in fields)  # ImageJ leaves out a step of 1. Frames have none.
        deep = abs(fields.get("spacing", unsaid)), fields.get("zunit", unit)
        sizes = [*[deep] * is_volume, (1 / down, fields.get("yunit", unit)), (1 / across, unit)]
        if unit == "cm" and across > 100:  # as ImageJ itself shows so fine a scale
            sizes = [(1e4 * step, "um") if own == "cm" else (step, own) for step, own in sizes]
        metadata = _with_sizes(metadata, sizes)
    tables = fields.get("LUTs", [] if page.colormap is None else [page.colormap >> 8])
    seconds = SECONDS.get(fields.get("tunit", "sec"), 0)
    return replace(
        metadata,
        frame_seconds=fields.get("finterval", 0) * seconds or None,
        bands=with_facts(
            metadata.bands,
            name=_channel_labels(fields, series),
            colours=map(bytes, np.reshape(tables, (-1, 3 * 256)).astype(np.uint8)),
        ),
        dialect=IMAGEJ,
    )


def _channel_labels(fields: dict[str, Any], series: Any) -> list[str]:
    """A label belongs to a page, and so names a channel only if all its pages have the same."""
    labels = list(fields.get("Labels", [])) if series.axes.endswith("CYX") else []
    first = labels[: series.shape[-3]] if labels else []
    return first if labels == first * math.prod(series.shape[:-3]) else []


def _copy(tag: Any) -> Tag:
    value = tag.value.encode() if isinstance(tag.value, str) else tag.value
    return tag.code, int(tag.dtype), tag.count, value
