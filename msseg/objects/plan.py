"""What is decided about the objects once, for a whole scene or series."""

import math
from collections.abc import Callable

import numpy as np

from msseg.errors import InputError, SettingError
from msseg.image.axes import Layout
from msseg.image.scene import Scene
from msseg.image.units import length_in_pixels, size_in_pixels
from msseg.objects.brightness import STAIN_WEIGHTS, Mixture, choose_mixture, is_colour_picture
from msseg.objects.padding import has_padding, without_padding
from msseg.objects.resampling import GridBox
from msseg.objects.sample import sample_windows
from msseg.objects.survey import Survey, survey
from msseg.records import Record
from msseg.settings import ObjectSettings
from msseg.tiling.boxes import Size
from msseg.tiling.workers import Streams

# Objects are sought on a working grid of square pixels, on which a typical one has this radius.
WORKING_RADIUS = 6.0
LEAST_RADIUS = 4.0  # Objects between the two keep the scene's own pixels, which is faster.
FINEST_STEP = 0.4  # of the working grid, in pixels
USUAL_DIAMETER = 20.0  # if the sample shows no object
SURVEY_STEP = 2  # The survey halves the sample, as single pixels are mostly noise.
SECTION_SHARE = 0.82  # the width of a typical section of a ball, over its diameter
GRAIN_PER_PIXEL_NOISE = 0.4  # measured on white noise
ROUNDING_NOISE = 0.5  # in grey levels. Rounding and compression leave steps in smooth light.
LEAST_NOISE = 2e-3  # in spreads of the sample, for drawings that have none
UNSEEN_CONTRAST = 30  # in deviations of the noise, if the sample shows no object
# In working pixels: the ground's reach, and then room for a clump of a few objects.
WORKING_MARGIN = 112
BYTES_PER_PIXEL = 32  # brightness, odds, labels and their copies
BYTES_PER_WORKING_PIXEL = 160  # mostly the cues


class ObjectPlan(Record):
    layout: Layout
    diameter: float  # of a typical object, in pixels along X
    dark: bool
    is_stained: bool  # dark objects in a colour picture
    is_padded: bool  # pixels of 0 lie outside the field
    mixture: Mixture  # under which a typical object stands 1 above its ground
    noise: float  # in that brightness, for things half as wide as an object
    min_size: int  # in pixels
    max_size: float
    exclude_border: bool

    @property
    def working_size(self) -> Size:
        radius = self.diameter / 2
        step = max(radius / WORKING_RADIUS, min(radius / LEAST_RADIUS, 1), FINEST_STEP)
        return _size_at(self.layout.size, _aspect(self.layout), step)

    @property
    def steps(self) -> tuple[float, ...]:
        """A working pixel's length along each axis, in the scene's pixels."""
        return tuple(n / m for n, m in zip(self.layout.size, self.working_size, strict=True))

    @property
    def margins(self) -> Size:
        """The pixels that a block needs around it, along each axis."""
        return tuple(math.ceil(WORKING_MARGIN * step) + 1 for step in self.steps)

    @property
    def bytes_per_pixel(self) -> int:
        """For a block with its margins, besides the pixels that are read."""
        return BYTES_PER_PIXEL + math.ceil(BYTES_PER_WORKING_PIXEL / math.prod(self.steps))


def plan_objects(
    layout: Layout,
    read: Callable[..., Scene],
    wanted: ObjectSettings,
    workers: Streams,
) -> ObjectPlan:
    """`read` gives any box of an image that need not be in memory. All frames share the plan."""
    min_size, max_size = _size_limits(layout, wanted)
    diameter = None
    if wanted.diameter is not None:
        diameter = length_in_pixels("diameter", wanted.diameter, layout.size, layout.spacing)
        if diameter > 2 * max(layout.size):
            raise InputError(f"the diameter is {diameter:,.0f} pixels, far more than the image")

    windows = sample_windows(layout, read, workers)
    is_padded = bool(windows) and has_padding(windows)
    if is_padded:
        windows = [window for window in map(without_padding, windows) if window.valid_count]
    windows = windows or [Scene(np.zeros((1, 1, 1)))]
    mixture = choose_mixture(windows)
    blobs = _survey(windows, mixture, layout)
    dark = blobs.is_dark if wanted.dark is None else bool(wanted.dark)
    is_stained = dark and is_colour_picture(windows[0])
    if is_stained:
        mixture = mixture.scaled(3 * np.array(STAIN_WEIGHTS))
    if diameter is None:
        typical = blobs.radius(dark)
        share = SECTION_SHARE if layout.size[:-2] > (1,) else 1
        diameter = 2 * SURVEY_STEP * typical / share if typical else USUAL_DIAMETER
    radius = diameter / 2 / SURVEY_STEP
    noise = blobs.noise_at(radius / 2)
    contrast = blobs.contrast(dark, radius) or UNSEEN_CONTRAST * noise
    return ObjectPlan(
        layout=layout,
        diameter=diameter,
        dark=dark,
        is_stained=is_stained,
        is_padded=is_padded,
        mixture=mixture.scaled((-1 if dark else 1) / contrast),
        noise=noise / contrast,
        min_size=min_size,
        max_size=max_size,
        exclude_border=bool(wanted.exclude_border),
    )


def _size_limits(layout: Layout, wanted: ObjectSettings) -> tuple[int, float]:
    least = size_in_pixels("--min-size", wanted.min_size or 1, layout.size, layout.spacing)
    if wanted.max_size is None:
        return least, math.inf
    most = size_in_pixels("--max-size", wanted.max_size, layout.size, layout.spacing)
    if most < least:
        raise SettingError(
            f"--max-size {wanted.max_size} is less than --min-size {wanted.min_size}"
        )
    return least, most


def _survey(windows: list[Scene], mixture: Mixture, layout: Layout) -> Survey:
    source = GridBox.whole(windows[0].size)
    target = GridBox.whole(_size_at(source.size, _aspect(layout)[-2:], SURVEY_STEP))
    planes = [mixture.brightness(scene, source, target) for scene in windows]
    # Whole numbers are rounded measurements, unless they are a mask of 0 and 1.
    is_rounded = any(s.pixels.dtype.kind in "iu" and s.pixels.max() > 1 for s in windows)
    least_noise = max(ROUNDING_NOISE * mixture.weights.sum() * is_rounded, LEAST_NOISE)
    grain = np.median([mixture.pixel_noise(scene) for scene in windows])
    return survey(planes, GRAIN_PER_PIXEL_NOISE * float(grain), least_noise)


def _aspect(layout: Layout) -> tuple[float, ...]:
    return layout.spacing.aspect if layout.spacing else (1.0,) * len(layout.size)


def _size_at(size: Size, aspect: tuple[float, ...], step: float) -> Size:
    """With square pixels that are `step` pixels along X long. A lone plane stays one."""
    # Planes that lie farther apart than an object's radius have nothing to interpolate.
    zooms = (min(length / step, WORKING_RADIUS) for length in aspect)
    pairs = zip(size, zooms, strict=True)
    return tuple(max(round(length * zoom), 1) if length > 1 else 1 for length, zoom in pairs)
