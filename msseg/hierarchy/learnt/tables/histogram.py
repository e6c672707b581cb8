"""The histograms that are counted over a region. Their bins are numbered through all of them."""

import itertools
import math
from typing import NamedTuple


class Histogram(NamedTuple):
    name: str
    shape: tuple[int, ...]  # the bins along each axis
    meaning: str


TABLE = (
    LIGHTNESS := Histogram("lightness", (24,), "lightness"),
    U := Histogram("u", (20,), "the first chroma channel"),
    V := Histogram("v", (20,), "the second chroma channel"),
    STANDARD_COLOUR := Histogram("standard colour", (6, 7, 7), "colour, standardised per image"),
    CHROMATICITY := Histogram("chromaticity", (9, 9), "chroma over lightness"),
    ROUGHNESS := Histogram("roughness", (12,), "the mean log detail nearby"),
    BUSYNESS := Histogram("busyness", (10, 8), "lightness and the mean log fine slope nearby"),
    GRAIN := Histogram("grain", (4, 6), "the texture's direction and strength"),
    PATTERN := Histogram("pattern", (3, 3, 3, 3), "which neighbours are darker, alike or lighter"),
)
COUNT = len(TABLE)
# Each histogram's first bin, and then the number of all bins.
STARTS = tuple(itertools.accumulate((math.prod(entry.shape) for entry in TABLE), initial=0))
BIN_COUNT = STARTS[-1]
