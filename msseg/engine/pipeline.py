"""An image's way from pixels to features to modes to regions."""

from collections.abc import Callable
from dataclasses import dataclass

from msseg.arrays import Array
from msseg.features.levels import choose_space
from msseg.features.noise import estimate_hr
from msseg.features.planes import to_image, to_planes
from msseg.features.space import Space
from msseg.lookup import look_up
from msseg.regions.graph import graph_of
from msseg.regions.joining import join_pieces
from msseg.regions.labelling import Regions, label_links
from msseg.regions.links import link_modes
from msseg.regions.specks import SPECK_SIZE, absorb_specks
from msseg.scene import Scene
from msseg.settings import DEFAULT_HR, DEFAULT_HS, Settings
from msseg.solvers import static
from msseg.solvers.modes import PixelModes
from msseg.workers import Workers

SMALLEST_HS = 1e-3  # any smaller window holds its own pixel alone too, and would underflow


@dataclass(frozen=True)
class Plan:
    """The settings, and all that they left to be decided from the image."""

    settings: Settings
    space: Space
    hs: float
    hr: float

    @property
    def absorbs_on_graph(self) -> bool:
        return self.settings.min_size > SPECK_SIZE

    def with_bandwidths(self, settings: Settings) -> "Plan":
        """Those that `settings` fixes."""
        hr = self.hr if settings.hr is None or settings.hr == "auto" else settings.hr
        return Plan(
            settings, self.space, max(float(settings.hs or self.hs), SMALLEST_HS), float(hr)
        )


def make_plan(size: tuple[int, ...], rows_of: Callable[[slice], Scene], settings: Settings) -> Plan:
    """`rows_of` gives rows of an image of `size`, which need not be in memory."""
    space = choose_space(size, rows_of, settings)
    hr = estimate_hr(size, rows_of, space) if settings.hr == "auto" else DEFAULT_HR
    defaults = Plan(settings, space, DEFAULT_HS * settings.narrowing, hr * settings.narrowing)
    return defaults.with_bandwidths(settings)


def seek(
    scene: Scene,
    plan: Plan,
    workers: Workers,
    *,
    with_offsets: bool = False,
    area: tuple[slice, slice] | None = None,
) -> PixelModes:
    """The modes of all pixels or, with the solver ms, of those in `area`."""
    with_offsets |= plan.settings.grouping == "modes"
    planes = to_planes(scene.pixels, scene.valid, plan.space, workers)
    if plan.settings.solver == "ms":
        return static.seek_modes(
            planes, plan.hs, plan.hr, plan.settings, workers, with_offsets, area
        )
    from msseg.solvers.dynamic_image import seek_modes

    return seek_modes(planes, plan.hs, plan.hr, plan.settings, workers, with_offsets)


def filtered(scene: Scene, plan: Plan, modes: PixelModes, workers: Workers) -> Array:
    return to_image(modes.colours, scene.pixels, plan.space, workers)


def segmented(scene: Scene, plan: Plan, workers: Workers) -> Regions:
    return group(plan, seek(scene, plan, workers), workers)


def group(plan: Plan, modes: PixelModes, workers: Workers) -> Regions:
    pieces = find_pieces(plan, modes, workers)[0]
    graph = graph_of(
        pieces, modes.colours, plan.hr, workers, with_hard_borders=plan.absorbs_on_graph
    )
    numbers = join_pieces(graph, plan.settings.grouping, plan.settings.min_size)
    look_up(numbers, pieces.labels, workers)
    return Regions(pieces.labels, int(numbers.max()))


def find_pieces(plan: Plan, modes: PixelModes, workers: Workers) -> tuple[Regions, Array]:
    """The local steps of the grouping: the pieces, and links that hold just those together."""
    links = link_modes(modes, plan.settings.grouping, plan.hs, plan.hr, workers)
    pieces = label_links(links, workers)
    return absorb_specks(pieces, links, modes.colours, plan.settings.min_size, workers), links
