"""Write images, without losing any of their values."""

import io
import struct
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from msseg.arrays import ALL, Array
from msseg.errors import OutputError
from msseg.files.formats import HOLD_PROFILES, JPEG, NPY, PNG, TIFF, WEBP, Format
from msseg.files.source import Metadata, Picture, Source, opaque
from msseg.npy import save_npy
from msseg.workers import Streams


def misfit(source: Source, form: Format) -> str | None:
    """What of the image the format cannot hold."""
    corner = source.corner()
    bands = corner.pixels.shape[2]
    dtype = corner.pixels.dtype
    if form.bands and bands not in form.bands:
        return f"{bands} bands"
    if form.types and dtype.name not in form.types:
        return f"{dtype.name} values"
    if not form.has_alpha and (corner.alpha is not None or _has_gaps(corner, source.metadata)):
        return "transparency or nodata"
    if source.metadata.profile and form not in (NPY, *HOLD_PROFILES):
        return "a colour profile"
    return None


def require_room(size: tuple[int, int], form: Format) -> None:
    if max(size) > form.longest_side:
        raise OutputError(
            f"{form.name} holds at most {form.longest_side:,} pixels a side: use .tif"
        )


def write_image(path: Path, form: Format, source: Source, workers: Streams) -> None:
    if form == TIFF:
        from msseg.files.write.tiff import write_tiff

        write_tiff(path, source, workers)
        return
    picture = source.window(ALL, ALL)
    if form.has_alpha and form != NPY and _has_gaps(picture, source.metadata):
        valid = replace(source, user_mask=None).scene_of(picture, ALL, ALL).valid
        if valid is not None:
            full = np.array(opaque(picture.pixels.dtype), picture.pixels.dtype)
            picture = Picture(
                picture.pixels, valid * (full if picture.alpha is None else picture.alpha)
            )
    samples = picture.samples
    samples = np.ascontiguousarray(samples[..., 0] if samples.shape[2] == 1 else samples)
    if form == NPY:
        save_npy(path, samples)
    else:
        path.write_bytes(_encode(samples, form, source.metadata))


def _has_gaps(picture: Picture, metadata: Metadata) -> bool:
    return picture.mask is not None or metadata.nodata is not None


def _encode(samples: Array, form: Format, metadata: Metadata) -> bytes:
    if form == PNG:
        return _encode_png(samples, metadata)
    import imageio.v3 as iio

    dpi = metadata.dpi
    options: dict[str, Any] = {"dpi": dpi} if dpi and max(dpi) < 2**16 else {}
    if metadata.profile:
        options["icc_profile"] = metadata.profile
    if form == JPEG:
        options |= {"quality": 95, "subsampling": 0}
    elif form == WEBP:
        options |= {"lossless": True, "exact": True, "method": 1, "quality": 25}
    extension = "." + form.name.lower()
    data: bytes = iio.imwrite(
        "<bytes>", samples, plugin="pillow", extension=extension, is_batch=False, **options
    )
    return data


def _encode_png(samples: Array, metadata: Metadata) -> bytes:
    """Pillow writes no 16-bit colour, and imagecodecs no resolution or profile."""
    import imagecodecs

    data = bytes(imagecodecs.png_encode(samples, level=2, filter=imagecodecs.PNG.FILTER.UP))
    chunks = {}
    if (dpi := metadata.dpi) and max(dpi) / 0.0254 < 2**31:
        chunks[b"pHYs"] = struct.pack(">IIB", *(round(dots / 0.0254) for dots in dpi), 1)
    if metadata.profile:
        chunks[b"iCCP"] = b"ICC profile\0\0" + zlib.compress(metadata.profile)
    if not chunks:
        return data
    from PIL.PngImagePlugin import putchunk

    file = io.BytesIO()
    header_end = 33
    for name, content in chunks.items():
        putchunk(file, name, content)
    return data[:header_end] + file.getvalue() + data[header_end:]
