"""What an image's axes are, how long they are, and how far apart its pixels lie."""

import math
from dataclasses import dataclass

from msseg.grid.boxes import Size
from msseg.units import Spacing


@dataclass(frozen=True)
class Layout:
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
