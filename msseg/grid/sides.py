"""Neighbours, for kernels that see a picture or a volume alike as a list of lines.

A line is a row of pixels. A volume's planes follow each other, so the line behind a line is a whole
plane of lines earlier. Each pixel looks at the neighbours that come before it, one along each axis.
"""

import math
from typing import NamedTuple

from msseg.arrays import Array
from msseg.grid.boxes import Size
from msseg.jit.compiling import inlined

LEFT, UP, BACK = 1, 2, 4  # as flags


class Side(NamedTuple):
    flag: int
    axis: int
    lines: int  # how many lines back the neighbour lies
    columns: int  # and how many columns
    period: int  # in lines; the first `lines` of each period have no neighbour


def sides_of(size: Size) -> list[Side]:
    rows = size[-2]
    last = len(size) - 1
    sides = [
        Side(flag=LEFT, axis=last, lines=0, columns=1, period=1),
        Side(flag=UP, axis=last - 1, lines=1, columns=0, period=rows),
        Side(flag=BACK, axis=0, lines=rows, columns=0, period=math.prod(size[:-1])),
    ]
    return sides[: len(size)]


@inlined
def has_neighbour(side: Side, line: int) -> bool:
    return line % side.period >= side.lines


def as_lines(array: Array, kept_axes: int = 1) -> Array:
    """A view of a contiguous array, in which all but its last axes have become one."""
    return array.reshape(math.prod(array.shape[:-kept_axes]), *array.shape[-kept_axes:])


def first_face(axis: int) -> tuple[slice | int, ...]:
    """The index of the pixels that come first along an axis."""
    return *[slice(None)] * axis, 0
