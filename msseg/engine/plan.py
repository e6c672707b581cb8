"""What is decided once for a whole scene, and the search for modes that follows it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from msseg.errors import InputError
from msseg.features.levels import choose_space
from msseg.features.noise import estimate_hr
from msseg.features.planes import to_planes
from msseg.features.space import Space
from msseg.grid.boxes import Box, Size, whole
from msseg.scene import Scene
from msseg.settings import DEFAULT_HR, DEFAULT_HS, Settings
from msseg.solvers import exact, pooled
from msseg.solvers.bandwidths import Bandwidths
from msseg.solvers.modes import PixelModes
from msseg.solvers.pools import LONGEST_SIDE, cell_size
from msseg.workers import Streams, Workers

SMALLEST_HS = 1e-3  # any smaller window holds its own pixel alone too, and would underflow
CHEAP_VISITS = 2**20 * 16**2  # in one exact step of a megapixel at hs 8


@dataclass(frozen=True)
class Plan:
    """The settings, and all that they left to be decided from the image."""

    settings: Settings
    space: Space
    size: Size  # of the whole scene
    hs: float
    hr: float

    def with_bandwidths(self, settings: Settings) -> "Plan":
        """Those that `settings` fixes."""
        hr = self.hr if settings.hr is None or settings.hr == "auto" else settings.hr
        hs = max(float(settings.hs or self.hs), SMALLEST_HS)
        return replace(self, settings=settings, hs=hs, hr=float(hr))

    @property
    def bandwidths(self) -> Bandwidths:
        return Bandwidths(self.hs, self.hr, (1.0,) * len(self.size), self.settings)

    @property
    def search(self) -> str:
        """Exact or pooled."""
        return choose_search(self.size, self.bandwidths, self.settings.search)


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
    size: Size,
    rows_of: Callable[[slice], Scene],
    settings: Settings,
    workers: Streams | None = None,
) -> Plan:
    """`rows_of` gives rows of an image of `size`, which need not be in memory."""
    space = choose_space(size, rows_of, settings, workers)
    hr = estimate_hr(size, rows_of, space) if settings.hr == "auto" else DEFAULT_HR
    narrowing = settings.narrowing
    defaults = Plan(settings, space, size, hs=DEFAULT_HS * narrowing, hr=hr * narrowing)
    return defaults.with_bandwidths(settings)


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
    planes = to_planes(scene.pixels, scene.valid, plan.space, workers)
    if plan.settings.solver == "ms":
        search = pooled.seek_modes if is_pooled else exact.seek_modes
        return search(planes, area or whole(scene.size), plan.bandwidths, with_offsets, workers)
    from msseg.solvers import dynamic_image

    start = dynamic_image.seek_from_pools if is_pooled else dynamic_image.seek_from_pixels
    return start(planes, plan.bandwidths, with_offsets, workers)
