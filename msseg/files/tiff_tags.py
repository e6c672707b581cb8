"""What a TIFF's tags and descriptions say about an image."""

import math
import re
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from msseg.image.bands import from_gdal_items, ramp_to, with_facts
from msseg.image.source import (
    CENTIMETRE,
    IMAGEJ,
    INCH,
    OME,
    Metadata,
    Tag,
    checked_resolution,
    resolution_of,
)
from msseg.image.units import METRES, Spacing, in_seconds, length_unit

# Pixel scale, tie points, transform, the three GeoKey tags, and RPCs.
GEOTAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
GDAL_METADATA, GDAL_NODATA = 42112, 42113
FINEST_PRINT = 2000  # pixels per centimetre. Only a microscope's resolution is finer.

Sizes = list[tuple[float, str | None]]  # a step and its unit, along Z if there is one, Y and X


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
    is_volume = "z" in axes
    # Micro-Manager describes its stacks in both ways, and more fully in OME's.
    if series.kind in ("ome", "mmstack") and tiff.is_ome:
        return _with_ome(metadata, tiff, series, is_volume)
    if tiff.is_imagej:
        return _with_imagej(metadata, tiff.imagej_metadata or {}, series, is_volume)
    if tiff.is_lsm:
        metadata = _with_lsm(metadata, tiff.lsm_metadata)
    sizes = _vendor_sizes(tiff, page)
    if not sizes or not length_unit(sizes[-1][1]):
        return metadata
    # One unit for all files lets a batch share a table.
    in_microns = [(_metres(step, unit) * 1e6, "um") for step, unit in sizes]
    return _with_sizes(metadata, [*in_microns[-3 if is_volume else -2 :]])


def _metres(length: float, unit: str | None) -> float:
    """0 if the unit is none of length."""
    return float(length or 0) * METRES.get(length_unit(unit) or "", 0)


def _vendor_sizes(tiff: Any, page: Any) -> Sizes:
    """As the makers of microscopes record them, each in a way of its own."""
    if page.is_svs and (found := re.search(r"\|MPP = (\d+[.,]?\d*)", page.description)):
        return [(float(found[1].replace(",", ".")), "um")] * 2
    if tiff.is_lsm:
        return [(tiff.lsm_metadata[f"VoxelSize{axis}"], "m") for axis in "ZYX"]
    if tiff.is_fei:
        scan = tiff.fei_metadata.get("Scan", {})
        return [(scan.get(f"Pixel{side}", 0), "m") for side in ("Height", "Width")]
    if tiff.is_sem:  # Zeiss. Its plain `ap_pixel_size` is that of the screen, not of the file.
        for key, pixels in ("ap_image_pixel_size", 1), ("ap_width", page.imagewidth):
            match tiff.sem_metadata.get(key):
                case _, length, unit:
                    return [(length / pixels, unit)] * 2
    if tiff.is_metaseries:  # MetaMorph and ImageXpress
        plane = tiff.metaseries_metadata.get("PlaneInfo", {})
        if plane.get("spatial-calibration-state"):
            unit = plane.get("spatial-calibration-units")
            return [(plane.get(f"spatial-calibration-{axis}", 0), unit) for axis in "yx"]
    if tiff.is_stk and (stack := tiff.stk_metadata).get("SpatialCalibration"):  # MetaMorph
        steps = stack.get("ZDistance", [0])[0], stack.get("YCalibration"), stack.get("XCalibration")
        return [(step, stack.get("CalibrationUnits")) for step in steps]
    return []


def _with_sizes(metadata: Metadata, sizes: Sizes) -> Metadata:
    spacing = Spacing.of_file(sizes) or metadata.spacing
    resolution = resolution_of(spacing) or metadata.resolution
    return replace(metadata, spacing=spacing, resolution=resolution)


def _with_lsm(metadata: Metadata, fields: dict[str, Any]) -> Metadata:
    channels = fields.get("ChannelColors") or {}
    colours = [ramp_to(rgba[:3]) if any(rgba[:3]) else None for rgba in channels.get("Colors", [])]
    return replace(
        metadata,
        frame_seconds=in_seconds(fields.get("TimeIntervall", 0), "s"),
        bands=with_facts((), name=channels.get("ColorNames", []), colours=colours),
    )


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
    channels = pixels.findall("{*}Channel") if "S" not in series.axes else []
    first_plane = pixels.find("{*}Plane[@TheZ='0']")
    stage = {} if first_plane is None else first_plane.attrib
    origin = [
        _metres(float(stage.get(f"Position{axis}", 0)), stage.get(f"Position{axis}Unit"))
        / (_metres(*size) or math.inf)
        for axis, size in zip("ZYX", (deep, down, across), strict=True)
    ]
    sizes: Sizes = [deep, down if down[0] else across, across]
    return replace(
        _with_sizes(metadata, sizes if is_volume else sizes[1:]),
        origin=tuple(origin),
        frame_seconds=in_seconds(
            float(pixels.get("TimeIncrement", 0)), pixels.get("TimeIncrementUnit", "s")
        ),
        bands=with_facts(
            metadata.bands,
            name=[channel.get("Name") for channel in channels],
            colours=[_ome_colours(channel.get("Color", "")) for channel in channels],
        ),
        dialect=OME,
    )


def _ome_colours(rgba: str) -> bytes | None:
    """OME packs red, green, blue and alpha into one signed number."""
    if not re.fullmatch(r"-?\d+", rgba):
        return None
    return ramp_to((int(rgba) % 2**32).to_bytes(4, "big")[:3])


def _with_imagej(
    metadata: Metadata, fields: dict[str, Any], series: Any, is_volume: bool
) -> Metadata:
    page = series.keyframe
    across, down, tag_unit = metadata.resolution or (1, 1, 1)
    unit = str(fields.get("unit", ""))
    if tag_unit == CENTIMETRE and length_unit(unit) == "um" and across > FINEST_PRINT:
        across, down = across / 1e4, down / 1e4  # as Micro-Manager writes them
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
        sizes = [(1 / down, fields.get("yunit", unit)), (1 / across, unit)]
        if is_volume:
            sizes.insert(0, deep)
        if unit == "cm" and across > 100:  # as ImageJ itself shows so fine a scale
            sizes = [(1e4 * step, "um") if own == "cm" else (step, own) for step, own in sizes]
        metadata = _with_sizes(metadata, sizes)
    tables = fields.get("LUTs", [] if page.colormap is None else [page.colormap >> 8])
    ranges = fields.get("Ranges", [fields[end] for end in ("min", "max") if end in fields])
    bands = with_facts(
        metadata.bands,
        name=_channel_labels(fields, series),
        colours=map(bytes, np.reshape(tables, (-1, 3 * 256)).astype(np.uint8)),
        shown_range=zip(ranges[::2], ranges[1::2], strict=False),
    )
    # ImageJ's function 0 is a straight line. It calibrates only unsigned values.
    if fields.get("cf") == 0 and fields.get("c1") and series.dtype.kind == "u":
        count = int(fields.get("channels", 1))
        bands = with_facts(
            bands,
            scale=[float(fields["c1"])] * count,
            offset=[float(fields.get("c0", 0))] * count,
            unit=[str(fields.get("vunit", ""))] * count,
        )
    return replace(
        metadata,
        origin=tuple(0 - float(fields.get(f"{axis}origin", 0)) for axis in "zyx"),
        frame_seconds=in_seconds(fields.get("finterval", 0), fields.get("tunit", "sec")),
        bands=bands,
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
