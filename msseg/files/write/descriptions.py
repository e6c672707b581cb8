"""How a TIFF tells ImageJ and OME readers its axes, its pixel size and its channels."""

import hashlib
import uuid
from typing import Any

import numpy as np
import tifffile

from msseg.image.bands import printable, shared_calibration
from msseg.image.source import CENTIMETRE, IMAGEJ, INCH, OME, Source, resolution_of

OME_UNITS = {"um": "µm", "A": "Å"}


def dialect_for(name: str, source: Source, dtype: np.dtype, axes: str, is_big: bool) -> str | None:
    """Channels, planes and frames are pages, which need a description that says so."""
    metadata = source.metadata
    fits_ome = dtype.char in "bBhHiIfd"
    if name.lower().endswith((".ome.tif", ".ome.tiff")) or metadata.dialect == OME:
        return OME if fits_ome else None
    is_scientific = metadata.dialect or metadata.spacing or metadata.leading or "C" in axes
    if metadata.geotags or not is_scientific:
        return None
    is_rgb = source.corner().samples.shape[-1] == source.bands == 3 and dtype == np.uint8
    is_rgb &= bool(metadata.leading)  # A lone colour picture needs no description.
    # Under ImageJ's description, tifffile takes a lone column for the axis of samples.
    fits_size = not is_big and source.size[-1] > 1
    if (is_rgb if "S" in axes else dtype.char in "BhHIf") and fits_size:
        return IMAGEJ
    return OME if metadata.leading and fits_ome else None


def describe(
    dialect: str | None, source: Source, name: str, dtype: np.dtype, axes: str, shape: list[int]
) -> dict[str, Any]:
    """The options for tifffile's `write`."""
    metadata = source.metadata
    spacing = source.layout.spacing if metadata.spacing else None
    across, down, unit = metadata.resolution or resolution_of(spacing) or (1, 1, 1)
    options: dict[str, Any] = {"resolution": (across, down), "resolutionunit": unit}
    fields: dict[str, Any] = {"axes": axes} if axes not in ("YX", "YXS") else {}
    names = metadata.names(source.bands) if "S" not in axes else []
    if dialect == OME:
        # tifffile would draw a new identifier each time, and outputs would never be the same.
        digest = hashlib.sha256(repr((name, metadata.resolution, names)).encode()).digest()
        fields["UUID"] = str(uuid.UUID(bytes=digest[:16], version=4))
        fields |= _ome_sizes(source) | _ome_positions(source, axes)
        fields |= _ome_channels(source) if "S" not in axes else {}
    elif dialect == IMAGEJ:
        # A step along Z also tells a true scale in centimetres from a printer's.
        if spacing and (metadata.leading or not metadata.resolution):
            options = {"resolution": (1 / spacing[-1], 1 / spacing[-2])}
            options["resolutionunit"] = 1
            fields["unit"] = spacing.unit or "pixel"
            if "Z" in axes or spacing.unit == "cm":
                fields["spacing"] = spacing[0]
        elif unit in (CENTIMETRE, INCH):
            fields["unit"] = "cm" if unit == CENTIMETRE else "inch"
            if metadata.spacing:
                fields["spacing"] = 1 / across
        for axis, place in zip("zyx", metadata.origin, strict=True):
            if place and axis.upper() in axes:
                fields[f"{axis}origin"] = -place
        if metadata.frame_seconds and "T" in axes:
            fields["finterval"] = metadata.frame_seconds
        if "C" in axes:
            fields["mode"] = "composite"
        if not takes_imagej_mode(dtype):
            fields["axes"] = axes
            description = tifffile.imagej_description(shape, rgb=False, **fields)
            return options | {"description": description, "metadata": None}
        fields |= _imagej_channels(source, dtype) if "S" not in axes else {}
    return options | {"metadata": fields if dialect or fields else None}


def takes_imagej_mode(dtype: np.dtype) -> bool:
    """ImageJ also opens 32-bit labels, but tifffile's mode for it does not write them."""
    return dtype.char != "I"


def _imagej_channels(source: Source, dtype: np.dtype) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    bands = source.metadata.each_band(source.bands)
    if any(names := source.metadata.names(source.bands)):
        fields["Labels"] = names * source.layout.planes
    if all(band.colours for band in bands):
        fields["LUTs"] = [band.colour_table for band in bands]
    ends = [float(end) for band in bands for end in band.shown_range or ()]
    if len(ends) == 2 * len(bands):
        fields |= {"Ranges": ends} if len(bands) > 1 else {"min": ends[0], "max": ends[1]}
    if (band := shared_calibration(bands)) and dtype.kind == "u":
        unit = printable(band.unit).encode("ascii", "replace").decode() or "Gray Value"
        fields |= {"cf": 0, "c0": band.offset, "c1": band.scale, "vunit": unit}
    return fields


def _ome_channels(source: Source) -> dict[str, Any]:
    channels: dict[str, Any] = {}
    bands = source.metadata.each_band(source.bands)
    if any(names := source.metadata.names(source.bands)):
        channels["Name"] = names
    if any(band.colours for band in bands):
        channels["Color"] = [int.from_bytes(b.colour + b"\xff", "big", signed=True) for b in bands]
    return {"Channel": channels} if channels else {}


def _ome_positions(source: Source, axes: str) -> dict[str, Any]:
    """OME has no origin, but a position of the stage for each page."""
    spacing = source.layout.spacing
    origin = source.metadata.origin[-len(source.layout.size) :]
    if not (spacing and spacing.unit and any(origin)):
        return {}
    pages = np.arange(source.layout.planes).repeat(source.bands if "C" in axes else 1)
    planes: dict[str, Any] = {}
    for axis, place, step in zip("XYZ", origin[::-1], spacing[::-1], strict=False):
        places = place + (pages % source.layout.size[0] if axis == "Z" else 0 * pages)
        planes[f"Position{axis}"] = (places * step).tolist()
        planes[f"Position{axis}Unit"] = [OME_UNITS.get(spacing.unit, spacing.unit)] * len(pages)
    return {"Plane": planes}


def _ome_sizes(source: Source) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    metadata = source.metadata
    spacing = source.layout.spacing
    if spacing and spacing.unit and not metadata.geotags:
        for axis, step in zip("XYZ", spacing[::-1], strict=False):
            fields[f"PhysicalSize{axis}"] = step
            fields[f"PhysicalSize{axis}Unit"] = OME_UNITS.get(spacing.unit, spacing.unit)
    elif metadata.dialect == OME and metadata.resolution and metadata.resolution[2] == CENTIMETRE:
        for axis, dots in zip("XY", metadata.resolution, strict=False):  # Z's step is not known.
            fields[f"PhysicalSize{axis}"] = float(f"{1e4 / dots:.12g}")
    if metadata.frame_seconds and "t" in metadata.leading:
        fields["TimeIncrement"] = metadata.frame_seconds
    return fields
