"""A box is a slice for each spatial axis, and blocks are the boxes that a scene is cut into."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

from msseg.records import Record

Value = TypeVar("Value")
Box = tuple[slice, ...]
Size = tuple[int, ...]  # planes if there are any, rows and columns

CELL_ROWS = 256  # a TIFF's tiles are as high
CELL_PIXELS = 2**21


def whole(size: Size) -> Box:
    return tuple(slice(0, length) for length in size)


def bounded(box: Sequence[slice], size: Size) -> Box:
    """With plain starts and stops, inside the scene. Axes that it leaves out are taken whole."""
    spans = *box, *[slice(None)] * (len(size) - len(box))
    return tuple(slice(*span.indices(n)[:2]) for span, n in zip(spans, size, strict=True))


def size_of(box: Box) -> Size:
    return tuple(span.stop - span.start for span in box)


def grown(box: Box, size: Size, before: int, after: int) -> Box:
    """With a margin, as far as the scene has one."""
    return tuple(
        slice(max(span.start - before, 0), min(span.stop + after, length))
        for span, length in zip(box, size, strict=True)
    )


def with_margins(box: Box, size: Size, margins: Sequence[int]) -> Box:
    """Like `grown`, with a margin for each axis."""
    parts = zip(box, size, margins, strict=True)
    return tuple(grown((span,), (length,), margin, margin)[0] for span, length, margin in parts)


def aligned(box: Box, size: Size, multiples: Size) -> Box:
    """Grown to the lines of a grid, as far as the scene reaches."""
    return tuple(
        slice(span.start // step * step, min(math.ceil(span.stop / step) * step, length))
        for span, length, step in zip(box, size, multiples, strict=True)
    )


def in_three(values: Sequence[Value], missing: Value) -> tuple[Value, Value, Value]:
    """For kernels that take a picture as a volume of one plane."""
    *_, planes, rows, columns = missing, *values
    return planes, rows, columns


def within(inner: Box, outer: Box) -> Box:
    """Where `inner` lies in an array that covers `outer`."""
    return tuple(
        slice(span.start - around.start, span.stop - around.start)
        for span, around in zip(inner, outer, strict=True)
    )


def intersection(first: Box, second: Box) -> Box:
    return tuple(
        slice(max(one.start, other.start), min(one.stop, other.stop))
        for one, other in zip(first, second, strict=True)
    )


class Blocks(Record):
    """Blocks are numbered in raster order. Those at the far edges may be smaller."""

    size: Size
    block: Size

    @classmethod
    def cells(cls, size: Size) -> "Blocks":
        """Blocks that depend on the size alone, so that sums over them are always the same."""
        rows = min(size[-2], CELL_ROWS * max(CELL_ROWS // size[-1], 1))  # more, if they are short
        columns = min(size[-1], max(CELL_PIXELS // rows // CELL_ROWS, 1) * CELL_ROWS)
        planes = max(CELL_PIXELS // (rows * columns), 1)
        return cls(size, (planes, rows, columns)[-len(size) :])

    @property
    def counts(self) -> Size:
        """Of blocks along each axis."""
        return tuple(math.ceil(n / step) for n, step in zip(self.size, self.block, strict=True))

    def __len__(self) -> int:
        return math.prod(self.counts)

    def __iter__(self) -> Iterator[Box]:
        return (box for _, box in self.touching(whole(self.size)))

    def stride(self, axis: int) -> int:
        """How the numbers of two blocks differ that are neighbours along an axis."""
        return math.prod(self.counts[axis + 1 :])

    def touching(self, box: Box) -> Iterator[tuple[int, Box]]:
        """The blocks that have a part of `box`, with their numbers."""
        choices = []
        for axis, span in enumerate(box):
            step = self.block[axis]
            length = self.size[axis]
            stride = self.stride(axis)
            starts = range(span.start // step * step, span.stop, step)
            choices.append([(s // step * stride, slice(s, min(s + step, length))) for s in starts])
        for choice in itertools.product(*choices):
            yield sum(number for number, _ in choice), tuple(span for _, span in choice)
