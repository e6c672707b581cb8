"""How a TIFF tells ImageJ and OME readers its axes, its pixel size and its channels."""

import hashlib
import uuid
from typing import Any

import numpy as np
import tifffile

from msseg.files.source import CENTIMETRE, IMAGEJ, INCH, OME, Source

OME_UNITS = {"um": "µm", "A": "Å"}


def dialect_for(name: str, source: Source, dtype: np.dtype, axes: str, is_big: bool) -> str | None:
    """Channels, planes and frames are pages, which need a description that says so."""
    metadata = source.metadata
    fits_ome = dtype.char in "bBhHiIfd"
    if name.lower().endswith((".ome.tif", ".ome.tiff")) or metadata.dialect == OME:
        return OME if fits_ome else None
    is_scientific = metadata.dialect or metadata.leading or "C" in axes
    if metadata.geotags or not is_scientific:
        return None
    is_rgb = source.corner().samples.shape[-1] == source.bands == 3 and dtype == np.uint8
    is_rgb &= bool(metadata.leading)  # A lone colour picture needs no description.
    if (is_rgb if "S" in axes else dtype.char in "BhHIf") and not is_big:
        return IMAGEJ
    return OME if metadata.leading and fits_ome else None


def describe(
    dialect: str | None, source: Source, name: str, dtype: np.dtype, axes: str, shape: list[int]
) -> dict[str, Any]:
    """The options for tifffile's `write`."""
    metadata = source.metadata
    across, down, unit = metadata.resolution or (1, 1, 1)
    options: dict[str, Any] = {"resolution": (across, down), "resolutionunit": unit}
    fields: dict[str, Any] = {"axes": axes} if axes not in ("YX", "YXS") else {}
    names = metadata.names(source.bands) if "S" not in axes else []
    spacing = source.layout.spacing
    if dialect == OME:
        # tifffile would draw a new identifier each time, and outputs would never be the same.
        digest = hashlib.sha256(repr((name, metadata.resolution, names)).encode()).digest()
        fields["UUID"] = str(uuid.UUID(bytes=digest[:16], version=4))
        fields |= _ome_sizes(source)
        if any(names):
            fields["Channel"] = {"Name": names}
    elif dialect == IMAGEJ:
        if metadata.spacing and spacing and metadata.leading:
            options = {"resolution": (1 / spacing.steps[-1], 1 / spacing.steps[-2])}
            options["resolutionunit"] = 1
            fields["unit"] = spacing.unit or "pixel"
            fields |= {"spacing": spacing.steps[0]} if "Z" in axes else {}
        elif unit in (CENTIMETRE, INCH):
            fields["unit"] = "cm" if unit == CENTIMETRE else "inch"
            if metadata.spacing:  # A step along Z tells a true scale from a printer's.
                fields["spacing"] = 1 / across
        if metadata.frame_seconds and "T" in axes:
            fields["finterval"] = metadata.frame_seconds
        if "C" in axes:
            fields["mode"] = "composite"
        if not takes_imagej_mode(dtype):
            fields["axes"] = axes
            description = tifffile.imagej_description(shape, rgb=False, **fields)
            return options | {"description": description, "metadata": None}
        if any(names):
            fields["Labels"] = names * source.layout.planes
        bands = metadata.each_band(source.bands)
        if "C" in axes and all(band.colours for band in bands):
            fields["LUTs"] = [band.colour_table for band in bands]
    return options | {"metadata": fields if dialect or fields else None}


def takes_imagej_mode(dtype: np.dtype) -> bool:
    """ImageJ also opens 32-bit labels, but tifffile's mode for it does not write them."""
    return dtype.char != "I"


def _ome_sizes(source: Source) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    metadata = source.metadata
    spacing = source.layout.spacing
    if spacing and spacing.unit and not metadata.geotags:
        for axis, step in zip("XYZ", spacing.steps[::-1], strict=False):
            fields[f"PhysicalSize{axis}"] = step
            fields[f"PhysicalSize{axis}Unit"] = OME_UNITS.get(spacing.unit, spacing.unit)
    elif metadata.dialect == OME and metadata.resolution and metadata.resolution[2] == CENTIMETRE:
        for axis, dots in zip("XY", metadata.resolution, strict=False):  # Z's step is not known.
            fields[f"PhysicalSize{axis}"] = float(f"{1e4 / dots:.12g}")
    if metadata.frame_seconds and "t" in metadata.leading:
        fields["TimeIncrement"] = metadata.frame_seconds
    return fields
