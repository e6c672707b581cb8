"""An image's way from pixels to features to modes to regions."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from msseg.arrays import Array, Mask
from msseg.errors import InputError
from msseg.features.levels import choose_space, estimate_hr, sample_pixels
from msseg.features.planes import to_image, to_planes
from msseg.features.space import Space
from msseg.regions.labelling import Regions, label_links
from msseg.regions.links import link_modes
from msseg.regions.small import absorb_small
from msseg.settings import DEFAULT_HR, DEFAULT_HS, MAX_BANDS, MAX_PIXELS, Settings
from msseg.solvers import static
from msseg.solvers.modes import PixelModes
from msseg.workers import Workers

SMALLEST_HS = 1e-3  # any smaller window holds its own pixel alone too, and would underflow


@dataclass(frozen=True)
class Scene:
    pixels: Array  # (rows, columns, bands)
    valid: Mask | None = None  # None if all are
    measured: bool = False  # known to hold measurements rather than a picture

    def valid_pixels(self, row_step: int = 1) -> Array:
        pixels = self.pixels[::row_step]
        if self.valid is None:
            return pixels.reshape(-1, pixels.shape[2])
        return pixels[self.valid[::row_step]]


@dataclass(frozen=True)
class Plan:
    """The settings, and all that they left to be decided from the image."""

    settings: Settings
    space: Space
    hs: float
    hr: float


def require_size(rows: int, columns: int, bands: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise InputError(f"{columns:,} × {rows:,} pixels is over the limit of {MAX_PIXELS:,}")
    if bands > MAX_BANDS:
        raise InputError(f"{bands:,} bands is over the limit of {MAX_BANDS}")
    if rows * columns * bands == 0:
        raise InputError("the image has no pixels")


def to_scene(
    image: ArrayLike, mask: ArrayLike | None, nodata: float | None, measured: bool = False
) -> Scene:
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3):
        raise InputError(f"an image is (rows, columns) or (rows, columns, bands), not {pixels.shape}")
    if pixels.dtype.kind not in "buif":
        raise InputError(f"pixels must be real numbers, not {pixels.dtype}")
    pixels = np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))
    require_size(*pixels.shape)

    conditions = []
    if mask is not None:
        if np.shape(mask) != pixels.shape[:2]:
            raise InputError(f"the mask's shape is {np.shape(mask)}, not {pixels.shape[:2]}")
        conditions.append(np.asarray(mask, bool))
    if isinstance(image, np.ma.MaskedArray):
        conditions.append(~np.atleast_3d(np.ma.getmaskarray(image)).any(axis=2))
    bands = np.moveaxis(pixels, 2, 0)
    if pixels.dtype.kind == "f":
        conditions.append(functools.reduce(np.logical_and, map(np.isfinite, bands)))
    if nodata is not None:
        conditions.append(~_is_nodata(bands, float(nodata)))
    valid = functools.reduce(np.logical_and, conditions) if conditions else None
    return Scene(pixels, None if valid is None or valid.all() else valid, measured)


def _is_nodata(bands: Array, nodata: float) -> Mask:
    # In unsigned data, a band at 0 or 255 is only dark or saturated unless all are.
    # A marker such as -9999 is no measurement, so one band with it spoils the pixel.
    is_marker = nodata < 0 or nodata > 255
    with np.errstate(over="ignore"):
        matches = (band == nodata for band in bands)
        return functools.reduce(np.logical_or if is_marker else np.logical_and, matches)


def make_plan(scene: Scene, settings: Settings) -> Plan:
    pixels = scene.pixels
    sample = functools.cache(lambda: sample_pixels(pixels.shape, scene.valid_pixels))
    return plan_from_sample(pixels.dtype, pixels.shape[2], sample, settings, scene.measured)


def plan_from_sample(
    dtype: np.dtype, bands: int, sample: Callable[[], Array], settings: Settings, measured: bool
) -> Plan:
    space = choose_space(dtype, bands, sample, settings, measured)
    hs, hr = settings.hs or DEFAULT_HS * settings.narrowing, settings.hr
    if hr is None or hr == "auto":
        hr = settings.narrowing * (estimate_hr(sample(), space) if hr else DEFAULT_HR)
    return Plan(settings, space, max(float(hs), SMALLEST_HS), float(hr))


def seek(scene: Scene, plan: Plan, workers: Workers, *, with_offsets: bool = False) -> PixelModes:
    planes = to_planes(scene.pixels, scene.valid, plan.space, workers)
    with_offsets |= plan.settings.grouping == "modes"
    return static.seek_modes(
        planes, plan.hs, plan.hr, plan.settings, workers, with_offsets=with_offsets
    )


def filtered(scene: Scene, plan: Plan, modes: PixelModes, workers: Workers) -> Array:
    return to_image(modes.colours, scene.pixels, plan.space, workers)


def group(plan: Plan, modes: PixelModes, workers: Workers) -> Regions:
    links = link_modes(modes, plan.settings.grouping, plan.hs, plan.hr, workers)
    regions = label_links(links, workers)
    return absorb_small(regions, links, modes.colours, plan.settings.min_size, workers)
