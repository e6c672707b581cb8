"""An array as the caller gave it, and its frames as the engine takes them."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from msseg.arrays import Array
from msseg.axes import axes_beside, axes_of, from_standard, leading_axes, to_standard
from msseg.engine.plan import Plan, make_plan
from msseg.errors import InputError
from msseg.grid.layout import Layout
from msseg.scene import Scene, to_scene
from msseg.settings import Settings


@dataclass(frozen=True)
class Stack:
    """A picture, a volume, or a time series of either."""

    scene: Scene  # in the standard order of axes
    axes: str  # the caller's
    layout: Layout

    @classmethod
    def of(cls, image: ArrayLike, mask: ArrayLike | None, settings: Settings) -> Self:
        if isinstance(image, str | os.PathLike) or hasattr(image, "pixels"):
            raise InputError("the image must be an array, such as msseg.read_image(path).pixels")
        image = in_colours(image)
        pixels = np.asanyarray(image) if np.ma.isMaskedArray(image) else np.asarray(image)
        axes = axes_of(pixels.shape, settings.given_axes, "axes")
        standard = to_standard(pixels, axes)
        layout = Layout.of(standard.shape[:-1], leading_axes(axes), settings.given_spacing)
        if mask is not None:
            mask = _on_grid("the mask's", np.asarray(mask, bool), pixels.shape, axes)
        return cls(to_scene(standard, mask, settings.nodata, layout.frames or 1), axes, layout)

    def plan(self, settings: Settings) -> Plan:
        return make_plan(self.layout, self.scene.part, settings)

    def standard(self, name: str, array: Array) -> Array:
        """An array with a value for each pixel, from the caller's order of axes."""
        return _on_grid(name, array, from_standard(self.scene.pixels, self.axes).shape, self.axes)

    def frames(self) -> Iterator[Scene]:
        if self.layout.frames is None:
            return iter([self.scene])
        return map(self.scene.part, range(self.layout.frames))

    def joined(self, results: Iterator[Array]) -> Array:
        """The frames' results as one array, in the standard order."""
        first = next(results)
        if self.layout.frames is None:
            return first
        series = np.empty((self.layout.frames, *first.shape), first.dtype)
        series[0] = first
        for number, result in enumerate(results, 1):
            series[number] = result
        return series

    def map(self, job: Callable[[Scene], Array]) -> Array:
        """Run a job on each frame. The result has the caller's order of axes."""
        result: Array = from_standard(self.joined(map(job, self.frames())), self.axes)
        return result


def in_colours(image: Any) -> Any:
    """A Pillow image in grey or RGB, since numpy would take a palette's numbers for values."""
    if getattr(image, "mode", None) in ("P", "PA", "CMYK", "YCbCr", "LAB", "HSV"):
        return image.convert("RGBA" if image.has_transparency_data else "RGB")
    return image


def _on_grid(name: str, array: Array, shape: tuple[int, ...], axes: str) -> Array:
    """It may lack T, Z or both, and then holds for all frames or planes."""
    lengths = dict(zip(axes, shape, strict=True))
    own = axes_beside(array.shape, lengths)
    if own is None:
        wanted = tuple(lengths[axis] for axis in axes if axis != "c")
        raise InputError(f"{name} shape is {array.shape}, not {wanted}")
    standard = [axis for axis in "tzyx" if axis in axes]
    aligned = to_standard(array, own).reshape([lengths[a] if a in own else 1 for a in standard])
    return np.broadcast_to(aligned, [lengths[axis] for axis in standard])
