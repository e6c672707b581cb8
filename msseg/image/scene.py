"""An image's pixels, and which of them are valid."""

import functools
import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from msseg.arrays import Array, Mask
from msseg.errors import InputError, dimensions
from msseg.records import Record

MAX_BANDS = 512
MAX_PIXELS = 1_000_000_000  # in memory
MAX_TILED_PIXELS = 500_000_000_000


class Scene(Record):
    pixels: Array  # (rows, columns, bands), after the frames and the planes if there are any
    valid: Mask | None = None  # None if all are
    measured: bool = False  # known to hold measurements rather than a picture
    dead_bands: tuple[int, ...] = ()  # from 0; they have no valid pixel anywhere, and are left out
    profile: bytes | None = None  # the ICC profile of RGB pixels that are not sRGB

    @property
    def live_bands(self) -> tuple[int, ...]:
        return tuple(band for band in range(self.pixels.shape[-1]) if band not in self.dead_bands)

    @property
    def size(self) -> tuple[int, ...]:
        return self.pixels.shape[:-1]

    def part(self, *box: slice | int | Array) -> "Scene":
        valid = None if self.valid is None else self.valid[box]
        return replace(self, pixels=self.pixels[box], valid=valid)

    @property
    def valid_count(self) -> int:
        return int(math.prod(self.size) if self.valid is None else np.count_nonzero(self.valid))

    def valid_pixels(self) -> Array:
        if self.valid is None:
            return self.pixels.reshape(-1, self.pixels.shape[-1])
        return self.pixels[self.valid]


def require_size(shape: tuple[int, ...], limit: int = MAX_PIXELS) -> None:
    """`shape` ends with the bands."""
    *size, bands = shape
    if math.prod(size) > limit:
        raise InputError(f"{dimensions(size)} pixels is over the limit of {limit:,}")
    if bands > MAX_BANDS:
        raise InputError(f"{bands:,} bands is over the limit of {MAX_BANDS}")
    if not all(shape):
        raise InputError("the image has no pixels")


def as_pixels(pixels: Array) -> Array:
    """Real numbers, in this machine's order of bytes."""
    if pixels.dtype.kind not in "buif":
        raise InputError(f"pixels must be real numbers, not {pixels.dtype}")
    return np.asarray(pixels, pixels.dtype.newbyteorder("="))


def valid_pixels(
    pixels: Array, mask: Mask | None, nodata: float | None, dead_bands: Sequence[int]
) -> Mask | None:
    """None if all are valid."""
    bands = [pixels[..., band] for band in range(pixels.shape[-1]) if band not in dead_bands]
    conditions: list[Any] = [] if mask is None else [mask]
    if pixels.dtype.kind == "f":
        conditions.append(functools.reduce(np.logical_and, map(np.isfinite, bands)))
    if nodata is not None:
        combine = np.logical_or if _is_marker(nodata) else np.logical_and
        conditions.append(
            ~functools.reduce(combine, (equals_nodata(band, nodata) for band in bands))
        )
    valid = functools.reduce(np.logical_and, conditions) if conditions else None
    return None if valid is None or valid.all() else valid


def find_dead_bands(
    parts: Iterable[Array], nodata: float | None, numbers: Sequence[int] | None = None
) -> tuple[int, ...]:
    """The bands that would make every pixel invalid, unless all would.

    `parts` cover the image, and are read only until every band has shown a value.
    """
    has_marker = nodata is not None and _is_marker(nodata)
    is_alive: Any = False
    for part in parts:
        if part.shape[2] == 1 or not (has_marker or part.dtype.kind == "f"):
            return ()
        is_value = np.isfinite(part)
        if nodata is not None and has_marker:
            is_value &= ~equals_nodata(part, nodata)
        is_alive = is_alive | is_value.any(axis=0).any(axis=0)
        if is_alive.all():
            return ()
    dead = np.flatnonzero(~is_alive).tolist() if np.any(is_alive) else []
    for band in dead:
        number = numbers[band] if numbers else band + 1
        logging.getLogger("msseg").warning("band %d has no valid pixel, and is left out", number)
    return tuple(dead)


def _is_marker(nodata: float) -> bool:
    """A marker such as -9999 is no measurement, so one band with it spoils the pixel.

    A band at 0 or 255 is only dark or saturated, unless all are.
    """
    return nodata < 0 or nodata > 255


def equals_nodata(values: Array, nodata: float) -> Mask:
    with np.errstate(over="ignore"):
        # The largest float is often written with too few digits.
        is_vast = 1e38 < abs(nodata) < np.inf
        found: Mask = values * np.sign(nodata) > 1e38 if is_vast else values == float(nodata)
    return found
