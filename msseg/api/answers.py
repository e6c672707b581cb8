"""From a file's mean shift regions to the cuts and classes that were asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from msseg.api.request import Request
from msseg.arrays import Array
from msseg.engine.store import Store
from msseg.files.write.outputs import Frame, Segmentation, Target, write_segmented
from msseg.merging.hierarchy import Hierarchy, tree_of
from msseg.merging.partition import Partition
from msseg.tree.markers import Markers, marked_classes
from msseg.workers import Workers


def write_cuts(
    request: Request,
    targets: list[Target],
    leaves: Segmentation,
    stores: Sequence[Store],
    markers: Markers | None,
    workers: Workers,
) -> Iterator[Segmentation]:
    """Write the outputs of one cut at a time, and yield it. `stores` hold each frame's leaves."""
    hierarchies = [
        Hierarchy(_partition(frame, leaves), store, request.cuts)
        for frame, store in zip(leaves.frames, stores, strict=True)
    ]
    pairs = list(zip(leaves.frames, hierarchies, strict=True))
    if boundaries := [target for target in targets if target.kind == "boundaries"]:
        frames = [replace(frame, tree=hierarchy.tree) for frame, hierarchy in pairs]
        write_segmented(boundaries, replace(leaves, frames=frames), workers)
    others = [target for target in targets if target.kind != "boundaries"]
    if not others:
        yield leaves
    for cut in dict.fromkeys(target.cut for target in others):
        frames = [
            replace(frame, regions=hierarchy.regions(cut), parents=hierarchy.parents(cut))
            for frame, hierarchy in pairs
        ]
        result = replace(leaves, frames=frames)
        if markers:
            grown = [_grown(frame, result, markers) for frame in frames]
            result = result.classified(grown, markers.colours)
        elif request.classes:
            from msseg.merging.classes import classify  # which loads scipy

            partitions = [_partition(frame, result) for frame in frames]
            result = result.classified(classify(partitions, request.classes, workers))
        write_segmented([target for target in others if target.cut == cut], result, workers)
        yield result


def _partition(frame: Frame, result: Segmentation) -> Partition:
    source = frame.source
    return Partition(
        regions=frame.regions,
        pixels_of=lambda box: source.pixels(*box),
        space=result.space,
        spacing=source.layout.spacing,
        executor=result.executor,
    )


def _grown(frame: Frame, result: Segmentation, markers: Markers) -> Array:
    marks_of = markers.of_frame(frame.number, frame.regions.size)
    seeds = marked_classes(frame.regions, marks_of, result.executor)
    return tree_of(_partition(frame, result)).spread(seeds)
