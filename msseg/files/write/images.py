"""Write images without losing any of their values: pictures, animations and class maps."""

import io
import struct
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from msseg.arrays import ALL, Array, save_npy
from msseg.errors import OutputError
from msseg.files.formats import (
    GIF,
    HOLD_ANIMATIONS,
    HOLD_PROFILES,
    HOLD_STACKS,
    JPEG,
    NIFTI,
    NPY,
    PNG,
    TIFF,
    WEBP,
    ZARR,
    Format,
)
from msseg.image.axes import from_standard
from msseg.image.source import Animation, Metadata, Picture, Source, opaque, plane_of
from msseg.tiling.boxes import Size
from msseg.tiling.workers import Streams

USUAL_MILLISECONDS = 100  # for each frame of a stack that was no animation
PALETTE_SIZE = 256


def misfit(source: Source, form: Format) -> str | None:
    """What of the image the format cannot hold."""
    corner = source.corner()
    bands = source.bands
    dtype = source.dtype
    if source.metadata.leading and form not in HOLD_STACKS:
        if not is_animated(source, form):
            return "a stack"
        if dtype != np.uint8:
            return f"an animation of {dtype.name} values"
    if form.bands and bands not in form.bands:
        return f"{bands} bands"
    if form.types and dtype.name not in form.types:
        return f"{dtype.name} values"
    if not form.has_alpha and (corner.alpha is not None or _has_gaps(corner, source.metadata)):
        return "transparency or nodata"
    if source.metadata.profile and form not in (NPY, *HOLD_PROFILES):
        return "a colour profile"
    return None


def is_animated(source: Source, form: Format) -> bool:
    """Whether a stack is written as an animation. Any stack can be a GIF."""
    was_animated = source.metadata.animation is not None and form in HOLD_ANIMATIONS
    return bool(source.metadata.leading) and (was_animated or form == GIF)


def require_sides(size: Size, form: Format) -> None:
    if max(size[-2:]) > form.longest_side:
        raise OutputError(
            f"{form.name} holds at most {form.longest_side:,} pixels a side: use .tif"
        )


def write_image(path: Path, form: Format, source: Source, workers: Streams) -> None:
    if form == TIFF:
        from msseg.files.write.tiff import write_tiff

        write_tiff(path, source, workers)
    elif form == NIFTI:
        from msseg.files.nifti import write_nifti

        write_nifti(path, source, workers)
    elif form == ZARR:
        from msseg.files.ome_zarr import write_zarr

        write_zarr(path, source, workers)
    elif form == NPY:
        samples = source.part().samples
        usual_axes = source.metadata.leading + ("yxc" if samples.shape[-1] > 1 else "yx")
        given = source.metadata.array_axes or ""
        axes = sorted(usual_axes, key=lambda axis: given.index(axis) if axis in given else 9)
        save_npy(path, np.ascontiguousarray(from_standard(samples, "".join(axes))))
    elif is_animated(source, form):
        path.write_bytes(_encode_animation(source, form))
    else:
        path.write_bytes(_encode(_with_clear_gaps(source, form), form, source.metadata))


def _with_clear_gaps(source: Source, form: Format) -> Array:
    """A picture's samples, without an axis for a lone band."""
    picture = source.part()
    if form.has_alpha and _has_gaps(picture, source.metadata):
        valid = replace(source, user_mask=None).scene_of(picture).valid
        if valid is not None:
            full = np.array(opaque(picture.pixels.dtype), picture.pixels.dtype)
            picture = Picture(
                picture.pixels, valid * (full if picture.alpha is None else picture.alpha)
            )
    samples = picture.samples
    return np.ascontiguousarray(samples[..., 0] if samples.shape[2] == 1 else samples)


def _has_gaps(picture: Picture, metadata: Metadata) -> bool:
    return picture.mask is not None or metadata.nodata is not None


def _encode(samples: Array, form: Format, metadata: Metadata) -> bytes:
    if form == PNG:
        return _encode_png(samples, metadata)
    dpi = metadata.dpi
    options: dict[str, Any] = {"dpi": dpi} if dpi and max(dpi) < 2**16 else {}
    if metadata.profile:
        options["icc_profile"] = metadata.profile
    if form == JPEG:
        return _encode_jpeg(samples, options)
    import imageio.v3 as iio

    if form == WEBP:
        options |= {"lossless": True, "exact": True, "method": 1, "quality": 25}
    extension = "." + form.name.lower()
    data: bytes = iio.imwrite(
        "<bytes>", samples, plugin="pillow", extension=extension, is_batch=False, **options
    )
    return data


def _encode_jpeg(samples: Array, options: dict[str, Any]) -> bytes:
    """imageio would first load all of Pillow's formats, which takes longer than a small image."""
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(samples).save(file, "JPEG", quality=95, subsampling=0, **options)
    return file.getvalue()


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


def _encode_animation(source: Source, form: Format) -> bytes:
    """Pillow holds all frames at once, and joins equal ones that follow each other."""
    from PIL import Image

    count = source.layout.planes
    animation = source.metadata.animation or Animation((USUAL_MILLISECONDS,) * count, plays=0)
    planes = (plane_of(source, number).window(ALL, ALL).samples for number in range(count))
    first, *others = (
        Image.fromarray(np.ascontiguousarray(plane[..., 0] if plane.shape[2] == 1 else plane))
        for plane in planes
    )
    durations = list(animation.milliseconds)
    options: dict[str, Any] = {"loop": animation.plays}
    if source.metadata.profile:
        options["icc_profile"] = source.metadata.profile
    if form == WEBP:
        durations = [round(duration) for duration in durations]
        options |= {"lossless": True, "exact": True, "method": 1, "quality": 25}
    elif form == GIF:
        options = {} if animation.plays == 1 else {"loop": max(animation.plays - 1, 0)}
        if first.has_transparency_data:
            options["disposal"] = 2  # Each frame is whole, so the last must not show through.
    file = io.BytesIO()
    duration = durations if others else durations[0]
    first.save(file, form.name, save_all=True, append_images=others, duration=duration, **options)
    return file.getvalue()


def write_palette_png(path: Path, classes: Array, colours: Array) -> None:
    """A PNG whose values are the classes, and whose palette shows them. Class 0 is clear.

    `colours` are 8-bit RGB, for each class from 0.
    """
    from PIL import Image

    image = Image.fromarray(classes.astype(np.uint8))
    image.putpalette(colours.astype(np.uint8).tobytes())
    file = io.BytesIO()
    clear = {} if classes.all() else {"transparency": 0}
    image.save(file, "PNG", bits=8, **clear)
    path.write_bytes(file.getvalue())
