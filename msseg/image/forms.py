"""Images as callers in Python hold them, and results in the same form."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msseg.arrays import Array, Mask
from msseg.image.axes import from_standard
from msseg.image.source import Metadata
from msseg.image.units import Spacing
from msseg.records import Record


@dataclass(frozen=True)
class Image:
    """An image file as the commands see it: upright, without its alpha band.

    Every function on arrays takes it in place of an array, and then needs no other keywords to give
    the result of the command.
    """

    pixels: Array  #: with the axes of `axes`
    mask: Mask  #: true where a pixel is valid; it has no bands
    axes: str  #: "yx", after "t" for frames and "z" for planes, and before "c" for several bands
    spacing: Spacing | None  #: the step along each spatial axis, if it is known
    unit: str | None  #: of the spacing, such as "um", "m" or "degree"
    space: str  #: the space in which the commands measure its colours
    nodata: float | None  #: the value that marks invalid pixels
    profile: bytes | None  #: the ICC profile of RGB pixels that are not sRGB
    # All else that the file says, such as its bands' numbers and scales
    _metadata: Metadata = field(default=Metadata(), repr=False, compare=False)


class Form(Record):
    """The order of a caller's axes. Results are given to it in the standard order, with bands."""

    axes: str
    # Only for an xarray:
    dims: tuple[Hashable, ...] = ()
    coords: Mapping[Hashable, Any] = field(default_factory=dict)
    attrs: Mapping[Hashable, Any] = field(default_factory=dict)
    name: Hashable = None

    def image(self, pixels: Array) -> Array:
        """New values for the same pixels."""
        return self._wrapped(from_standard(pixels, self.axes), self.dims, self.attrs, self.name)

    def labels(self, labels: Array) -> Array:
        """A value for each pixel, without bands."""
        dims = tuple(dim for dim, axis in zip(self.dims, self.axes, strict=False) if axis != "c")
        return self._wrapped(from_standard(labels, self.axes), dims, {}, None)

    def vectors(self, vectors: Array) -> Array:
        """Several values for each pixel, which stay last."""
        return np.asarray(from_standard(vectors, self.axes.replace("c", "") + "c"))

    def _wrapped(
        self, values: Any, dims: tuple[Hashable, ...], attrs: Mapping[Hashable, Any], name: Hashable
    ) -> Array:
        if dims:
            import xarray

            coords = {key: each for key, each in self.coords.items() if set(each.dims) <= set(dims)}
            values = xarray.DataArray(values, coords, dims, name, attrs)
        result: Array = values
        return result


def joined_frames(frames: Iterable[Array], count: int | None) -> Array:
    """The results of `count` frames as one array. None is an image without a time axis."""
    remaining = iter(frames)
    first = next(remaining)
    if count is None:
        return first
    series = np.empty((count, *first.shape), first.dtype)
    series[0] = first
    for number, frame in enumerate(remaining, 1):
        series[number] = frame
    return series
