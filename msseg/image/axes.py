"""An image's axes: their letters, their lengths and their steps.

Inside msseg, their order is always that of ORDER.
"""

import math
from collections.abc import Mapping
from typing import Any

from msseg.errors import InputError, SettingError
from msseg.image.units import Spacing
from msseg.records import Record
from msseg.tiling.boxes import Size

ORDER = "tzyxc"  # time, depth, rows, columns, and channels or bands
SPARE = "_"  # stands for an axis of length 1 that means nothing
FEW_BANDS = 16  # A longer last axis may as well be the columns of a stack.


def parse_axes(given: object) -> str:
    axes = given.lower() if isinstance(given, str) else ""
    if len(set(axes)) < len(axes) or not {"y", "x"} <= set(axes) <= set(ORDER):
        raise SettingError(
            f"axes must be Y, X and any of T, Z and C, once each, such as ZYX, not {given!r}"
        )
    return axes


def axes_of(shape: tuple[int, ...], given: str | None, option: str) -> str:
    """The axes of a bare array. `option` is how the user would give them."""
    if given:
        if len(given) != len(shape):
            raise InputError(f"{option} {given} names {len(given)} axes, but the shape is {shape}")
        return given
    if len(shape) < 2 or len(shape) > len(ORDER):
        raise InputError(f"an image has rows, columns and up to three more axes, not {shape}")
    if len(shape) > 3 or (len(shape) == 3 and shape[2] > FEW_BANDS):
        examples = {3: "zyx, tyx, cyx or yxc", 4: "zcyx or tyxc", 5: "tzcyx"}[len(shape)]
        raise InputError(
            f"the shape {shape} does not show its axes: give {option}, such as {examples}"
        )
    return "yxc"[: len(shape)]


def axes_beside(shape: tuple[int, ...], image: Mapping[str, int]) -> str | None:
    """The axes of a bare array that belongs to an image, as a mask does. None if it does not fit.

    `image` has the length of each of the image's axes, in their order. The array has the same,
    without C. It may lack T, Z or both, and may have spare axes.
    """
    for lacking in "c", "ct", "ctz", "cz":
        wanted = [axis for axis in image if axis not in lacking]
        axes = ""
        for length in shape:
            if wanted and image[wanted[0]] == length:
                axes += wanted.pop(0)
            elif length == 1:
                axes += SPARE
        if len(axes) == len(shape) and not wanted:
            return axes
    return None


def leading_axes(axes: str) -> str:
    """Those before the rows."""
    return "".join(axis for axis in "tz" if axis in axes)


def to_standard(array: Any, axes: str) -> Any:
    """A view in the standard order, which has bands even if `axes` has none."""
    array = array[tuple(0 if axis == SPARE else slice(None) for axis in axes)]
    axes = axes.replace(SPARE, "")
    view = array.transpose([axes.index(axis) for axis in ORDER if axis in axes])
    return view if "c" in axes else view[..., None]


def from_standard(array: Any, axes: str) -> Any:
    """The reverse. An array without bands, such as labels, gets the other axes' order."""
    present = [axis for axis in ORDER if axis in axes or axis == "c"][: array.ndim]
    if "c" in present and "c" not in axes:
        array = array[..., 0]
    return array.transpose([present.index(axis) for axis in axes if axis in present])


class Layout(Record):
    size: Size  # of one frame
    spacing: Spacing | None = None
    frames: int | None = None  # None unless it is a time series

    @classmethod
    def of(cls, shape: Size, leading: str, spacing: Spacing | None) -> "Layout":
        """`shape` is without the bands, and `leading` names its axes before the rows."""
        has_time = "t" in leading
        size = shape[has_time:]
        return cls(size, spacing and spacing.for_axes(len(size)), shape[0] if has_time else None)

    @property
    def shape(self) -> Size:
        """With the frames."""
        return self.size if self.frames is None else (self.frames, *self.size)

    @property
    def planes(self) -> int:
        """In all frames."""
        return math.prod(self.shape[:-2])


def require_picture(size: Size) -> None:
    if len(size) == 3:
        raise InputError(
            "merge levels and their boundaries are for pictures, not volumes: for fewer regions, "
            "use --regions or --scale"
        )
