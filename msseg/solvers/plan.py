"""What is decided once for a whole scene, and the search for modes that follows it."""

import functools
import math
from collections.abc import Callable
from typing import Self

from msseg.errors import InputError
from msseg.features.levels import choose_space, estimate_hr
from msseg.features.sampling import as_picture
from msseg.features.space import Space, to_planes
from msseg.image.axes import Layout
from msseg.image.scene import Scene
from msseg.image.units import length_in_pixels, size_in_pixels
from msseg.records import Record
from msseg.settings import DEFAULT_HR, DEFAULT_HS, DEFAULT_MIN_SIZE, GROUPINGS, MAX_HS, Settings
from msseg.solvers import exact, pooled
from msseg.solvers.pools import LONGEST_SIDE, cell_size
from msseg.solvers.search import Bandwidths, PixelModes
from msseg.tiling.boxes import Box, Size, whole
from msseg.tiling.workers import Streams, Workers

SMALLEST_HS = 1e-3  # any smaller window holds its own pixel alone too, and would underflow
CHEAP_VISITS = 512**2 * 16**2  # in one exact step of 512 × 512 pixels at hs 8


class Plan(Record):
    """The settings, and all that they left to be decided from the image."""

    settings: Settings
    space: Space
    layout: Layout
    bandwidths: Bandwidths
    search: str  # exact or pooled
    min_size: int  # in pixels
    grouping: str

    @classmethod
    def of(cls, settings: Settings, space: Space, layout: Layout, hr: float) -> Self:
        """`hr` holds unless the settings give a number."""
        if settings.hr is not None and settings.hr != "auto":
            hr = settings.hr
        bandwidths = bandwidths_for(layout, settings, float(hr))
        min_size = settings.min_size or DEFAULT_MIN_SIZE
        return cls(
            settings=settings,
            space=space,
            layout=layout,
            bandwidths=bandwidths,
            search=choose_search(layout.size, bandwidths, settings.search),
            min_size=size_in_pixels("--min-size", min_size, layout.size, layout.spacing),
            grouping=settings.grouping or GROUPINGS[0],
        )

    def with_settings(self, settings: Settings) -> Self:
        """In the same space, so that results can be compared."""
        return self.of(settings, self.space, self.layout, self.hr)

    @property
    def hs(self) -> float:
        return self.bandwidths.hs

    @property
    def hr(self) -> float:
        return self.bandwidths.hr


def bandwidths_for(layout: Layout, settings: Settings, hr: float = DEFAULT_HR) -> Bandwidths:
    """The settings' hs, which may have a unit, on the image's own grid."""
    given = settings.hs or DEFAULT_HS * settings.narrowing
    hs = max(length_in_pixels("hs", given, layout.size, layout.spacing), SMALLEST_HS)
    aspect = layout.spacing.aspect if layout.spacing else (1.0,) * len(layout.size)
    if len(aspect) == 3 and layout.size[0] == 1:
        # No window reaches past such a step, and it adds no rounding, so the result is a picture's.
        aspect = 2.0 ** math.ceil(math.log2(8 * hs)), *aspect[1:]
    if (widest := hs / min(aspect[-2:])) > MAX_HS:
        raise InputError(f"hs is limited to {MAX_HS} pixels, and {given} is {widest:,.0f} here")
    return Bandwidths(hs, hr, aspect, settings)


def choose_search(size: Size, bandwidths: Bandwidths, wanted: str) -> str:
    """Resolve "auto" to "exact" or "pooled"."""
    can_pool = max(size) <= LONGEST_SIDE
    if wanted == "pooled" and not can_pool:
        raise InputError(f"the pooled search takes sides of up to {LONGEST_SIDE:,} pixels")
    if wanted != "auto":
        return wanted
    visits = math.prod(size) * math.prod(map(min, bandwidths.sides, size))
    has_pools = math.prod(cell_size(bandwidths)) > 1
    return "pooled" if visits > CHEAP_VISITS and has_pools and can_pool else "exact"


def make_plan(
    layout: Layout, read: Callable[..., Scene], settings: Settings, workers: Streams | None = None
) -> Plan:
    """`read` gives any box of an image that need not be in memory. All frames share the plan."""
    size, rows_of = as_picture(layout.shape, read)
    space = choose_space(size, rows_of, settings, workers)
    hr = estimate_hr(size, rows_of, space) if settings.hr == "auto" else DEFAULT_HR
    return Plan.of(settings, space, layout, hr * settings.narrowing)


def seek(
    scene: Scene,
    plan: Plan,
    workers: Workers,
    *,
    with_offsets: bool = False,
    area: Box | None = None,
) -> PixelModes:
    """The modes of all pixels or, with the solver ms, of those in `area`."""
    if plan.grouping == "modes":  # This grouping compares the modes' positions too.
        with_offsets = True
    is_pooled = plan.search == "pooled"
    bandwidths = plan.bandwidths
    make_planes = functools.partial(to_planes, scene.pixels, scene.valid, plan.space, workers)
    if plan.settings.solver == "ms":
        search = pooled.seek_modes if is_pooled else exact.seek_modes
        return search(make_planes(), area or whole(scene.size), bandwidths, with_offsets, workers)
    from msseg.solvers import dynamic_image

    if is_pooled:
        return dynamic_image.seek_from_pools(make_planes, bandwidths, with_offsets, workers)
    return dynamic_image.seek_from_pixels(make_planes(), bandwidths, with_offsets, workers)
