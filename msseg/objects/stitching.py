"""Join the blocks' parts of objects across their seams, and apply the limits to whole objects."""

import numpy as np
from scipy import sparse
from skimage import measure

from msseg.arrays import Array, Mask
from msseg.objects.filters import along
from msseg.objects.plan import ObjectPlan
from msseg.records import Record
from msseg.tiling.boxes import Box, Size, size_of, within
from msseg.tiling.label_map import LabelMap
from msseg.tiling.stitching import Store

CRUMB = 4  # working pixels. Anything smaller broke off an object on the way to the scene's grid.


class Parts(Record):
    """A block's connected parts of objects. Each array has an entry for each, from label 1."""

    firsts: Array  # the first pixel, as a flat index into the scene
    sizes: Array
    is_at_border: Mask
    # By axis: the labels of the block's first layer, with 0 where the object does not go on before.
    first_faces: dict[int, Array]
    last_faces: list[Array]


def save_parts(objects: Array, around: Box, block: Box, rim: Mask | None, store: Store) -> Parts:
    """`objects` covers `around`, which is the block and a layer before it.

    `rim` marks the block's pixels that count as a border, besides the scene's sides.
    """
    size = store.blocks.size
    own = within(block, around)
    labels, count = measure.label(objects[own], connectivity=1, return_num=True)
    labels = labels.astype(np.int32, copy=False)
    store.save(block, labels if store.folder is None else labels.astype(np.min_scalar_type(count)))

    first_faces = {}
    for axis, span in enumerate(own):
        if span.start:
            before = objects[*own[:axis], :1, *own[axis + 1 :]]
            face = along(axis, 0, 1)
            first_faces[axis] = (labels[face] * (objects[own][face] == before)).ravel()
    # Runs of equal labels are far fewer than pixels.
    flat = labels.ravel()
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    runs = flat[starts]
    firsts = np.full(count + 1, flat.size)
    np.minimum.at(firsts, runs, starts)
    places = zip(np.unravel_index(firsts[1:], labels.shape), block, strict=True)
    return Parts(
        firsts=np.ravel_multi_index([index + span.start for index, span in places], size),
        sizes=np.bincount(runs, np.diff(starts, append=flat.size))[1:],
        is_at_border=_at_border(labels, count, block, size, rim)[1:],
        first_faces=first_faces,
        last_faces=[labels[along(axis, -1, None)].flatten() for axis in range(len(size))],
    )


def _at_border(labels: Array, count: int, block: Box, size: Size, rim: Mask | None) -> Mask:
    touches = np.zeros(count + 1, bool)
    if rim is not None:
        touches[labels[rim]] = True
    for axis, (span, length) in enumerate(zip(block, size, strict=True)):
        if length > 1 and span.start == 0:
            touches[labels[along(axis, 0, 1)]] = True
        if length > 1 and span.stop == length:
            touches[labels[along(axis, -1, None)]] = True
    return touches


def stitch(store: Store, blocks: list[Parts | None], plan: ObjectPlan) -> LabelMap:
    """`blocks` has None for each block that stored nothing."""
    ends = np.cumsum([len(parts.sizes) if parts else 0 for parts in blocks])
    numbers = np.empty(0, np.int32)
    if ends[-1]:
        owners = _owners(store, blocks, np.append(0, ends))
        numbers = _numbers(owners, [parts for parts in blocks if parts], plan)[owners]
    tables = [np.append(np.int32(0), part) for part in np.split(numbers, ends[:-1])]

    def fetch(number: int, block: Box, part: Box) -> Array:
        if len(tables[number]) == 1:
            return np.zeros(size_of(part), np.int32)
        labels: Array = tables[number].take(store.load(block, part))
        return labels

    count = int(numbers.max(initial=0))
    return LabelMap(store.blocks.size, count, lambda box: store.assemble(box, fetch))


def _owners(store: Store, blocks: list[Parts | None], starts: Array) -> Array:
    """The object of each part, with the parts counted from 0 through all blocks."""
    links = [np.empty((2, 0), int)]
    for number, parts in enumerate(blocks):
        for axis, here in parts.first_faces.items() if parts else ():
            before = number - store.blocks.stride(axis)
            if other := blocks[before]:
                pairs = np.array([here, other.last_faces[axis]])
                pairs = np.unique(pairs[:, pairs.all(axis=0)], axis=1)
                links.append(pairs - 1 + starts[[number, before], None])
    ends = np.concatenate(links, axis=1)
    if not ends.size:
        return np.arange(starts[-1])
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (starts[-1],) * 2)
    owners: Array = sparse.csgraph.connected_components(graph, directed=False)[1]
    return owners


def _numbers(owners: Array, blocks: list[Parts], plan: ObjectPlan) -> Array:
    """Each object's label, in raster order, or 0 if it is discarded."""
    sizes = np.bincount(owners, np.concatenate([parts.sizes for parts in blocks]))
    is_kept = (sizes >= max(plan.min_size, CRUMB * np.prod(plan.steps))) & (sizes <= plan.max_size)
    if plan.exclude_border:
        is_kept[owners[np.concatenate([parts.is_at_border for parts in blocks])]] = False
    firsts = np.full(len(sizes), np.iinfo(np.int64).max)
    np.minimum.at(firsts, owners, np.concatenate([parts.firsts for parts in blocks]))
    order = firsts.argsort()
    numbers = np.zeros(len(sizes), np.int32)
    numbers[order] = np.cumsum(is_kept[order]) * is_kept[order]
    return numbers
