"""What is decided once for a whole scene, and the search for modes that follows it."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from msseg.errors import InputError
from msseg.features.levels import choose_space
from msseg.features.lines import as_picture
from msseg.features.noise import estimate_hr
from msseg.features.planes import to_planes
from msseg.features.space import Space
from msseg.grid.boxes import Box, Size, whole
from msseg.grid.layout import Layout
from msseg.scene import Scene
from msseg.settings import DEFAULT_HR, DEFAULT_HS, MAX_HS, Settings
from msseg.solvers import exact, pooled
from msseg.solvers.bandwidths import Bandwidths
from msseg.solvers.modes import PixelModes
from msseg.solvers.pools import LONGEST_SIDE, cell_size
from msseg.units import length_in_pixels, size_in_pixels
from msseg.workers import Streams, Workers

SMALLEST_HS = 1e-3  # any smaller window holds its own pixel alone too, and would underflow
CHEAP_VISITS = 2**20 * 16**2  # in one exact step of a megapixel at hs 8


@dataclass(frozen=True)
class Plan:
    """The settings, and all that they left to be decided from the image."""

    settings: Settings
    space: Space
    layout: Layout
    hr: float

    def with_bandwidths(self, settings: Settings) -> "Plan":
        """Those that `settings` fixes."""
        hr = self.hr if settings.hr is None or settings.hr == "auto" else settings.hr
        return replace(self, settings=settings, hr=float(hr))

    @functools.cached_property
    def bandwidths(self) -> Bandwidths:
        return bandwidths_for(self.layout, self.settings, self.hr)

    @property
    def hs(self) -> float:
        return self.bandwidths.hs

    @functools.cached_property
    def min_size(self) -> int:
        """In pixels."""
        layout = self.layout
        return size_in_pixels("min_size", self.settings.min_size, layout.size, layout.spacing)

    @functools.cached_property
    def search(self) -> str:
        """Exact or pooled."""
        return choose_search(self.layout.size, self.bandwidths, self.settings.search)


def bandwidths_for(layout: Layout, settings: Settings, hr: float = DEFAULT_HR) -> Bandwidths:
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
    plan = Plan(settings, space, layout, hr * settings.narrowing).with_bandwidths(settings)
    _ = plan.search, plan.min_size  # A unit that cannot be resolved is refused before any work.
    return plan


def seek(
    scene: Scene,
    plan: Plan,
    workers: Workers,
    *,
    with_offsets: bool = False,
    area: Box | None = None,
) -> PixelModes:
    """The modes of all pixels or, with the solver ms, of those in `area`."""
    with_offsets |= plan.settings.grouping == "modes"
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
