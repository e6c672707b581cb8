"""The third stage: an image's regions, and the cuts and classes that are made of them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from msseg.arrays import Array
from msseg.features.space import Space
from msseg.image.forms import joined_frames
from msseg.image.scene import Scene
from msseg.regions.partition import Partition
from msseg.settings import Classes, Cut
from msseg.stages.workplace import Workplace
from msseg.tiling.boxes import Box
from msseg.tiling.label_map import LabelMap, renumber
from msseg.tiling.resources import Budget
from msseg.tiling.workers import Workers

if TYPE_CHECKING:
    from msseg.hierarchy.markers import Markers
    from msseg.hierarchy.tree import MergeTree


@dataclass(frozen=True, eq=False, repr=False)
class Regions:
    """An image together with its regions. It comes from `find_regions`, and can be pickled.

    `segment_image`, `merge_tree`, `classify_regions`, `region_table` and `neighbour_table` take it
    in place of their arrays. What one of them measures or merges is kept for the next. Its methods
    are for msseg's own use.

    Attributes
    ----------
    labels : an array, as from `segment_image`. Labels that were given keep their numbers.
    count : the number of regions in all frames
    """

    place: Workplace
    space: Space
    frames: Sequence[Partition]  # An image without a time axis has one.
    iterations: float = 0  # the steps that a valid pixel took on average, or the solver's rounds
    class_numbers: Array | None = None  # those in use, rising from 0
    class_colours: Array | None = None  # for the classes from 1, if markers were drawn in them

    @classmethod
    def of(cls, place: Workplace, space: Space, labels: Sequence[LabelMap]) -> Self:
        """`labels` are each frame's."""
        frames = [
            Partition(own, site.image, space, place.executor, site.store, place.budget, site.number)
            for own, site in zip(labels, place.sites(), strict=True)
        ]
        return cls(place, space, frames)

    @classmethod
    def from_labels(
        cls, place: Workplace, space: Space, frames: Sequence[Callable[[Box], Array]]
    ) -> Self:
        """Each of `frames` gives any box of a frame's labels, which may be any whole numbers."""
        numbered = [
            renumber(place.blocks.size, functools.partial(_valid, own, site.read), place.executor)
            for own, site in zip(frames, place.sites(), strict=True)
        ]
        labels, names = zip(*numbered, strict=True)
        regions = cls.of(place, space, labels)
        named = [
            replace(frame, names=own) for frame, own in zip(regions.frames, names, strict=True)
        ]
        return replace(regions, frames=named)

    @property
    def count(self) -> int:
        return sum(frame.labels.count for frame in self.frames)

    @property
    def labels(self) -> Array:
        def named(frame: Partition) -> Array:
            names = frame.naming.names(frame.labels.window())
            return np.require(names, requirements="W")  # which copies those that the stage holds

        return self.array(named)

    def array(self, values_of: Callable[[Partition], Array]) -> Array:
        """A value for each pixel of all frames, in the caller's form."""
        joined = joined_frames(map(values_of, self.frames), self.place.image.layout.frames)
        return self.place.form.labels(joined)

    def __repr__(self) -> str:
        return f"<Regions: {self.count:,} in {self.place.image.layout.shape} pixels>"

    def held(self) -> Self:
        """With the labels in plain arrays, so that they can be kept and pickled."""
        return replace(self, frames=[replace(f, labels=f.labels.held()) for f in self.frames])

    def within(self, budget: Budget) -> Self:
        return replace(self, frames=[replace(frame, budget=budget) for frame in self.frames])

    def use(self, workers: Workers) -> None:
        """For all later work. A copy with these threads would lose what is measured and merged."""
        vars(self)["place"] = self.place.with_workers(workers)
        for frame in self.frames:
            vars(frame)["executor"] = self.place.executor

    @functools.cached_property
    def trees(self) -> list["MergeTree"]:
        """Each frame's."""
        from msseg.hierarchy.tree import MergeTree

        return [MergeTree(frame, self.place.form) for frame in self.frames]

    def cut(self, cut: Cut | None, among: Sequence[Cut] = ()) -> Self:
        """Fewer regions. If it is one `among` several scales, they know their parents."""
        if cut is None:
            return self
        scales = sorted({each.scale for each in (cut, *among) if each.scale})
        frames = []
        for frame, tree in zip(self.frames, self.trees, strict=True):
            merged = frame.with_labels(tree.labels_at(cut, max(scales, default=0)))
            if cut.scale and len(scales) > 1:
                larger = (replace(cut, scale=scale) for scale in scales if scale > cut.scale)
                merged = replace(merged, parents=tree.parents(cut, next(larger, None)))
            frames.append(merged)
        return replace(self, frames=frames)

    def classified(self, classes: Classes) -> Self:
        """By mean shift on the regions' mean features. All frames share the classes."""
        from msseg.points.palette import find_classes  # which loads scipy
        from msseg.points.sample import Sample

        areas = np.concatenate([frame.features.area for frame in self.frames])
        means = np.concatenate([frame.features.means for frame in self.frames])
        has_pixels = areas > 0
        numbers = np.zeros(len(areas), np.int32)
        if has_pixels.any():
            sample = Sample(means[has_pixels], areas[has_pixels].astype(np.float64))
            numbers[has_pixels] = 1 + find_classes(sample, classes, self.place.workers).labels
        ends = np.cumsum([frame.labels.count + 1 for frame in self.frames])
        return self._with_classes(np.split(numbers, ends[:-1]))

    def marked(self, markers: "Markers") -> Self:
        """With the classes that spread from the markers."""
        from msseg.hierarchy.markers import marked_classes

        classes = []
        for frame, tree in zip(self.frames, self.trees, strict=True):
            marks_of = markers.of_frame(frame.number, frame.labels.size)
            classes.append(tree.spread(marked_classes(frame.labels, marks_of, frame.executor)))
        return replace(self._with_classes(classes), class_colours=markers.colours)

    def _with_classes(self, classes: list[Array]) -> Self:
        frames = [replace(f, classes=own) for f, own in zip(self.frames, classes, strict=True)]
        return replace(self, frames=frames, class_numbers=np.unique(np.concatenate(classes)))

    def class_places(self, frame: Partition) -> Array:
        """For each label, where its class stands in `class_numbers`."""
        assert self.class_numbers is not None
        return np.searchsorted(self.class_numbers, np.asarray(frame.classes)).astype(np.int32)

    def class_means(self) -> Array:
        """The mean band values of each class in use, over all frames."""
        places = np.concatenate([self.class_places(frame) for frame in self.frames])
        areas = np.concatenate([frame.statistics.area for frame in self.frames])
        sums = np.concatenate([frame.statistics.sums for frame in self.frames])
        totals = np.column_stack([np.bincount(places, band) for band in sums.T])
        means: Array = totals / np.maximum(np.bincount(places, areas), 1)[:, None]
        return np.nan_to_num(means)


def _valid(labels_in: Callable[[Box], Array], read: Callable[..., Scene], box: Box) -> Array:
    """An invalid pixel belongs to no region."""
    valid = read(*box).valid
    return labels_in(box) if valid is None else np.where(valid, labels_in(box), 0)
