"""The memory that the work after the labels takes: measuring, merging and tracing the regions."""

import math
from collections.abc import Sequence

from msseg.files.write.outputs import Target
from msseg.regions.graph import BYTES_PER_BORDER
from msseg.settings import Cut
from msseg.stages.regions import Regions
from msseg.tiling.boxes import CELL_PIXELS


def with_room(
    regions: Regions,
    targets: list[Target],
    cuts: Sequence[Cut] = (),
    *,
    has_classes: bool = False,
    has_markers: bool = False,
    advice: str = "--min-size or --hr",
) -> Regions:
    """Refuse if the regions' sums would not fit. What those leave is for borders and outlines."""
    place = regions.place
    image = place.image
    count = regions.count
    pixels = math.prod(image.layout.size)
    axes = len(image.layout.size)
    held = 0 if place.tile else pixels * (image.bands * image.dtype.itemsize + 4)  # with labels
    statistics_bytes = 128 + 42 * image.bands  # its shape, its moments and its colour
    graph_bytes = 200 + 12 * image.bands  # its borders in the graph and the heap, and its sums

    kinds = {target.kind for target in targets}
    uncut = [target for target in targets if not target.cut]
    is_measured = any(target.needs_statistics for target in targets)
    # These measure every region first, and then merge or cluster them.
    by_sums = has_classes or any(cut.scale or cut.superpixels for cut in cuts)
    need = 0
    if by_sums:
        need = count * (statistics_bytes + graph_bytes)
    elif cuts or has_markers or "boundaries" in kinds:
        need = count * graph_bytes
    if any(target.needs_statistics for target in uncut):
        need = max(need, count * statistics_bytes)
    if any(target.kind == "neighbours" for target in uncut):
        need += count * (axes + 1) * BYTES_PER_BORDER
    if is_measured or by_sums:  # The sums of a cell or two are made apart, and then added.
        need += min(count, 2 * CELL_PIXELS) * statistics_bytes
    what = f"{count:,} regions"
    if cuts and (superpixels := cuts[0].superpixels):
        from msseg.hierarchy.superpixels import CUBES_PER_SIDE

        parts = min(superpixels * CUBES_PER_SIDE**axes, pixels)
        need += parts * (statistics_bytes + axes * graph_bytes)
        what = f"{superpixels:,} superpixels"
        advice = ""
    place.budget.less(held).require(need, what, advice)
    return regions.within(place.budget.less(held + is_measured * count * statistics_bytes))
