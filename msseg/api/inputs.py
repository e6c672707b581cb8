"""From what a caller in Python has to the first stage: arrays of any library, masks and labels."""

import contextlib
import functools
import os
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from msseg.arrays import ALL, Array, Mask
from msseg.errors import InputError, SettingError
from msseg.image.axes import axes_beside, axes_of, leading_axes, to_standard
from msseg.image.forms import Form, Image
from msseg.image.scene import MAX_PIXELS, as_pixels, require_size
from msseg.image.source import Held, Metadata, Picture, Source
from msseg.image.units import Spacing
from msseg.settings import ImageOptions, ImageSettings, require_count, take
from msseg.stages.workplace import Workplace
from msseg.tiling.boxes import Box
from msseg.tiling.workers import Workers, working

# The usual names of an xarray's dimensions, for each of our axes.
DIMENSIONS = {
    "t": ("t", "time", "frame"),
    "z": ("z", "plane", "pln", "slice", "depth"),
    "y": ("y", "row", "lat", "latitude"),
    "x": ("x", "col", "column", "lon", "longitude"),
    "c": ("c", "s", "band", "channel", "ch", "rgb", "sample", "wavelength"),
}


class ArrayOptions(ImageOptions, total=False):
    """The keywords of all functions on arrays: see `find_modes`."""

    mask: ArrayLike | None
    channel_axis: int | None
    progress: Callable[[float], object] | None


def workers_for(options: ArrayOptions) -> contextlib.AbstractContextManager[Workers]:
    if (threads := options.get("threads")) is not None:
        require_count("threads", threads)
    return working(threads, options.get("progress"))


def take_image(
    image: Any, options: ArrayOptions, workers: Workers, keep: bool = False
) -> Workplace:
    """With `keep`, it has pixels of its own in memory, which the caller cannot change later."""
    settings = take(ImageSettings, options)
    if isinstance(image, str | os.PathLike):
        raise InputError("the image must be an array, or msseg.read_image(path)")
    pixels, alpha, mask, metadata = _unwrap(image)
    axes = settings.given_axes or _axes(image, pixels.shape, options)
    axes_of(pixels.shape, axes, "axes")
    if settings.axes and "channel_axis" in options:
        raise SettingError("give axes or channel_axis, not both")

    lengths = dict(zip(axes, pixels.shape, strict=True))
    size = tuple(lengths[axis] for axis in leading_axes(axes) + "yx")
    require_size((*size, lengths.get("c", 1)), MAX_PIXELS * lengths.get("t", 1))
    masks = [each for each in (mask, options.get("mask")) if each is not None]
    valid = [on_grid("the mask's", np.asarray(each, bool), lengths) for each in masks]
    if settings.nodata is not None:
        metadata = replace(metadata, nodata=settings.nodata)
    metadata = replace(metadata, leading=leading_axes(axes))
    window = functools.partial(_window, pixels, axes, alpha, _all_of(valid))
    source = Source(size, window, metadata)
    if bands := settings.given_bands:
        source = source.with_bands(bands)
    if spacing := settings.given_spacing:
        source = source.with_spacing(spacing)

    by_windows = not (keep or isinstance(pixels, np.ndarray))
    source = source.without_dead_bands() if by_windows else _loaded(source, keep)
    place = Workplace.of(source, workers)
    form = _form(image, axes, bands)
    return replace(place, form=form, by_windows=place.by_windows or by_windows)


def is_lazy(place: Workplace) -> bool:
    """Whether its image is a Dask or Zarr array, which is to be read in tiles."""
    return not isinstance(place.image.window, Held)


def _unwrap(image: Any) -> tuple[Any, Array | None, Mask | None, Metadata]:
    """Its pixels, which need not be in memory, any alpha and mask, and what else it says."""
    if isinstance(image, Image):
        has_three_bands = image.axes.endswith("c") and image.pixels.shape[-1] == 3
        metadata = replace(
            image._metadata,
            spacing=None if image.spacing is None else Spacing.parse(image.spacing),
            nodata=image.nodata,
            profile=image.profile,
            measured=image._metadata.measured or (image.space != "luv" and has_three_bands),
        )
        return image.pixels, None, None if image.mask.all() else image.mask, metadata
    if hasattr(image, "getbands"):
        return _unwrap_pillow(image)
    nodata = None
    if hasattr(image, "dims"):
        nodata = image.attrs.get("_FillValue", image.attrs.get("nodata"))
        image = image.data
    if getattr(image, "chunks", None) is None and not np.ma.isMaskedArray(image):
        image = np.asarray(image)
    return image, None, None, Metadata(nodata=None if nodata is None else float(nodata))


def _unwrap_pillow(image: Any) -> tuple[Array, Array | None, None, Metadata]:
    from msseg.files.read.colour import rgb_profile

    if image.mode in ("P", "PA", "RGBa", "RGBX", "CMYK", "YCbCr", "LAB", "HSV"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = np.asarray(image)
    alpha = None
    if image.mode in ("RGBA", "LA"):
        alpha = pixels[..., -1]
        pixels = pixels[..., :-1]
    profile = rgb_profile(image.info.get("icc_profile"), np.atleast_3d(pixels).shape[2])
    return pixels, alpha, None, Metadata(profile=profile)


def _axes(image: Any, shape: tuple[int, ...], options: ArrayOptions) -> str:
    if "channel_axis" in options:
        return _axes_around(options["channel_axis"], shape)
    if isinstance(image, Image):
        return image.axes
    letters = [_axis_named(dim) for dim in getattr(image, "dims", ())]
    if not any(letters):
        return axes_of(shape, None, "axes")
    axes = "".join(letters)
    if len(set(axes)) < len(shape) or not {"y", "x"} <= set(axes):
        raise InputError(f"the dims {image.dims} do not show their axes: give axes, such as cyx")
    return axes


def _axis_named(dim: Hashable) -> str:
    word = str(dim).lower()
    names = {word, word.removesuffix("s")}
    return next((axis for axis, known in DIMENSIONS.items() if names & set(known)), "")


def _axes_around(channel_axis: int | None, shape: tuple[int, ...]) -> str:
    """As in scikit-image, the other axes are spatial, and None means that all are."""
    spatial = len(shape) - (channel_axis is not None)
    if spatial not in (2, 3) or channel_axis not in (None, *range(-len(shape), len(shape))):
        raise InputError(f"channel_axis {channel_axis} leaves no picture or volume of {shape}")
    axes = list("zyx"[-spatial:])
    if channel_axis is not None:
        axes.insert(channel_axis % len(shape), "c")
    return "".join(axes)


def _form(image: Any, axes: str, bands: tuple[int, ...] | None) -> Form:
    if not hasattr(image, "dims"):
        return Form(axes)
    if bands and "c" in axes:
        image = image.isel({image.dims[axes.index("c")]: [number - 1 for number in bands]})
    coords = {name: each.variable for name, each in image.coords.items()}
    return Form(axes, tuple(image.dims), coords, dict(image.attrs), image.name)


def _all_of(masks: list[Mask]) -> Mask | None:
    return functools.reduce(np.logical_and, masks) if masks else None


def _window(pixels: Any, axes: str, alpha: Array | None, mask: Mask | None, *box: slice) -> Picture:
    spans = dict(zip(leading_axes(axes) + "yx", box, strict=True))
    values = np.asanyarray(pixels[tuple(spans.get(axis, ALL) for axis in axes)])
    if not isinstance(pixels, np.ma.MaskedArray):
        values = np.asarray(values)
    own_alpha = None if alpha is None else alpha[box]
    return Picture(to_standard(values, axes), own_alpha, None if mask is None else mask[box])


def _loaded(source: Source, is_copied: bool) -> Source:
    """In plain arrays. The masked pixels of a `numpy.ma` array become invalid."""
    given = source.part()
    picture = replace(given, pixels=as_pixels(given.pixels))
    if not np.ma.isMaskedArray(given.pixels):
        held = Source.of(picture.map(np.copy) if is_copied else picture, source.metadata)
        return held.without_dead_bands()

    def with_gaps(*box: slice) -> Picture:
        return Picture(np.ma.filled(given.pixels[box].astype(np.float64), np.nan))

    metadata = replace(source, window=with_gaps).without_dead_bands().metadata
    hidden = np.delete(np.ma.getmaskarray(given.pixels), metadata.dead_bands, axis=-1)
    shown = ~np.asarray(hidden.any(axis=-1))
    picture = replace(picture, mask=shown if picture.mask is None else shown & picture.mask)
    return Source.of(picture.map(np.copy) if is_copied else picture, metadata)


def on_grid(name: str, array: Array, lengths: dict[str, int]) -> Array:
    """A value for each pixel, in the standard order. `lengths` are those of the image's axes."""
    own = axes_beside(array.shape, lengths)
    if own is None:
        wanted = tuple(length for axis, length in lengths.items() if axis != "c")
        raise InputError(f"{name} shape is {array.shape}, not {wanted}")
    standard = [axis for axis in "tzyx" if axis in lengths]
    aligned = to_standard(array, own).reshape([lengths[a] if a in own else 1 for a in standard])
    return np.broadcast_to(aligned, [lengths[axis] for axis in standard])


def take_labels(labels: ArrayLike | Image, place: Workplace) -> Array:
    """In the standard order of the image's axes. Masked labels are no region."""
    if isinstance(labels, Image):
        labels = (
            np.where(labels.mask, labels.pixels, 0) if "c" not in labels.axes else labels.pixels
        )
    array = np.asarray(np.ma.filled(labels, 0) if np.ma.isMaskedArray(labels) else labels)
    if array.dtype.kind not in "buif":
        raise InputError(f"labels must be whole numbers, not {array.dtype}")
    image = place.image
    standard = dict(zip(image.metadata.leading + "yxc", (*image.size, 1), strict=True))
    return on_grid("the labels'", array, {axis: standard[axis] for axis in place.form.axes})


def by_frames(labels: Array, place: Workplace) -> list[Callable[[Box], Array]]:
    """For `Regions.from_labels`."""
    return [frame.__getitem__ for frame in (labels if place.image.layout.frames else [labels])]
