"""The second stage: the mode that each pixel climbs to, and the two ways on from there.

The method is that of Comaniciu and Meer, "Mean shift: a robust approach toward feature space
analysis", IEEE TPAMI 24(5), 2002.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from msseg.arrays import Array
from msseg.features.conversion import FAR
from msseg.features.space import to_planes
from msseg.image.axes import Layout, require_picture
from msseg.image.forms import joined_frames
from msseg.records import Record
from msseg.settings import Cut, Settings
from msseg.solvers.plan import Plan, seek
from msseg.solvers.search import PixelModes, empty_paths
from msseg.stages.blocks import Work, filter_frame, segment_frame
from msseg.stages.regions import Regions
from msseg.stages.workplace import Site, Workplace
from msseg.tiling.boxes import Box, whole
from msseg.tiling.workers import Executor


class Filtered(Record):
    """An image in which each pixel has the colour of its mode."""

    frames: Sequence[Callable[[Box], Array]]  # Each gives any box of its pixels.
    iterations: float  # steps for each valid pixel, or a dynamic solver's rounds


@dataclass(frozen=True, eq=False, repr=False)
class Modes:
    """Where each pixel's search ended. It comes from `find_modes`, and can be pickled.

    `filter_image`, `segment_image`, `find_regions` and `merge_tree` take it in place of the image,
    and then do not search again. Its arrays have the image's axes without its bands, and then any
    that is named below. Invalid pixels have NaN, and 0 iterations. Its methods are for msseg's own
    use.

    Attributes
    ----------
    position : the mode's plane if there is one, its row and its column
    colour : a value for each band, in the units of hr
    iterations : steps taken, or a dynamic solver's rounds
    visits : distances computed between two points
    space, hs, hr, search : the settings that were used
    range : (bands, 2), the values taken as each band's low and high level
    """

    place: Workplace
    plan: Plan
    # Each frame's. Until they are `searched`, each block finds its own when they are needed and
    # drops them again, since those of a large scene would not fit in memory.
    found: Sequence[PixelModes] = ()

    def searched(self) -> Self:
        """The same modes, held in memory."""

        def search(site: Site, executor: Executor) -> PixelModes:
            return executor.call(functools.partial(seek, site.read(), self.plan, with_offsets=True))

        return replace(self, found=self.place.for_each_frame(search))

    def taken_from(self, filtered: Array) -> Self:
        """Modes that lie at their own pixels, in the colours of an image with the standard axes."""
        found = []
        for site in self.place.sites():
            scene = site.read()
            pixels = filtered if site.number is None else filtered[site.number]
            planes = to_planes(pixels, scene.valid, self.plan.space, self.place.workers)
            offsets, steps = empty_paths(scene.size, are_wanted=True)
            found.append(PixelModes(planes.used_up(whole(scene.size)), offsets, steps, 0, 0))
        return replace(self, found=found)

    def filtered(self) -> Filtered:
        plan = self.plan
        found = self.found
        results = self.place.for_each_frame(
            lambda site, executor: filter_frame(_work(site, plan, found), executor)
        )
        frames, steps = zip(*results, strict=True)
        return Filtered(frames, sum(steps) / len(steps))

    def regions(self) -> Regions:
        plan = self.plan
        found = self.found
        budget = self.place.budget
        results = self.place.for_each_frame(
            lambda site, executor: segment_frame(_work(site, plan, found), executor, budget)
        )
        labels, steps = zip(*results, strict=True)
        regions = Regions.of(self.place, plan.space, labels)
        return replace(regions, iterations=sum(steps) / len(steps))

    @functools.cached_property
    def position(self) -> Array:
        pixels = np.moveaxis(np.indices(self.plan.layout.size), 0, -1)
        aspect = self.plan.bandwidths.aspect
        return self._vectors(lambda modes: np.moveaxis(modes.offsets, -2, -1) / aspect + pixels)

    @functools.cached_property
    def colour(self) -> Array:
        origin = self.plan.space.scale.origin if self.space == "raw" else 0.0
        return self._vectors(lambda modes: np.moveaxis(modes.colours, -2, -1) + origin)

    @functools.cached_property
    def iterations(self) -> Array:
        steps = joined_frames((modes.steps for modes in self.found), self.plan.layout.frames)
        return self.place.form.labels(steps)

    @property
    def visits(self) -> int:
        return sum(modes.visits for modes in self.found)

    @property
    def space(self) -> str:
        return self.plan.space.name

    @property
    def range(self) -> Array:
        return self.plan.space.levels

    @property
    def hs(self) -> float:
        return self.plan.hs

    @property
    def hr(self) -> float:
        return self.plan.hr

    @property
    def search(self) -> str:
        return self.plan.search

    def __repr__(self) -> str:
        return f"<Modes of {self.plan.layout.shape} pixels, with hs {self.hs:g} and hr {self.hr:g}>"

    def _vectors(self, values_of: Callable[[PixelModes], Array]) -> Array:
        def with_gaps(modes: PixelModes) -> Array:
            values = values_of(modes)
            values[modes.colours[..., 0, :] >= FAR] = np.nan
            return values

        joined = joined_frames(map(with_gaps, self.found), self.plan.layout.frames)
        return self.place.form.vectors(joined)


def settings_for(cuts: Iterable[Cut | None], settings: Settings, layout: Layout) -> Settings:
    """The settings under which to find the regions that these cuts are to be made of."""
    for cut in cuts:
        if cut and cut.level is not None:
            require_picture(layout.size)
        if cut and cut.superpixels:
            from msseg.hierarchy.superpixels import superpixel_settings

            return superpixel_settings(settings, layout, cut.superpixels)
    return settings


def _work(site: Site, plan: Plan, found: Sequence[PixelModes]) -> Work:
    """A task may be sent to a cluster, so it is made of these, and not of the whole stage."""
    return Work(site.read, plan, site.store, found[site.number or 0] if found else None)
