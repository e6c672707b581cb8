"""What is decided once for a whole scene, and the search for modes that follows it."""

from collections.abc import Callable
from dataclasses import dataclass

from msseg.features.levels import choose_space
from msseg.features.noise import estimate_hr
from msseg.features.planes import to_planes
from msseg.features.space import Space
from msseg.grid.boxes import Box
from msseg.scene import Scene
from msseg.settings import DEFAULT_HR, DEFAULT_HS, Settings
from msseg.solvers import static
from msseg.solvers.modes import PixelModes
from msseg.workers import Streams, Workers

SMALLEST_HS = 1e-3  # any smaller window holds its own pixel alone too, and would underflow


@dataclass(frozen=True)
class Plan:
    """The settings, and all that they left to be decided from the image."""

    settings: Settings
    space: Space
    hs: float
    hr: float

    def with_bandwidths(self, settings: Settings) -> "Plan":
        """Those that `settings` fixes."""
        hr = self.hr if settings.hr is None or settings.hr == "auto" else settings.hr
        return Plan(
            settings, self.space, max(float(settings.hs or self.hs), SMALLEST_HS), float(hr)
        )


def make_plan(
    size: tuple[int, ...],
    rows_of: Callable[[slice], Scene],
    settings: Settings,
    workers: Streams | None = None,
) -> Plan:
    """`rows_of` gives rows of an image of `size`, which need not be in memory."""
    space = choose_space(size, rows_of, settings, workers)
    hr = estimate_hr(size, rows_of, space) if settings.hr == "auto" else DEFAULT_HR
    defaults = Plan(settings, space, DEFAULT_HS * settings.narrowing, hr * settings.narrowing)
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
    planes = to_planes(scene.pixels, scene.valid, plan.space, workers)
    if plan.settings.solver == "ms":
        rows_and_columns = None if area is None else (area[0], area[1])
        return static.seek_modes(
            planes, plan.hs, plan.hr, plan.settings, workers, with_offsets, rows_and_columns
        )
    from msseg.solvers.dynamic_image import seek_modes

    return seek_modes(planes, plan.hs, plan.hr, plan.settings, workers, with_offsets)
