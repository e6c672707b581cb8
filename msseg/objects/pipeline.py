"""Find the objects of one frame: every block is worked on, and the results are put together."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import ndimage

from msseg.arrays import Mask
from msseg.image.scene import Scene
from msseg.objects.detection import detect
from msseg.objects.padding import without_padding
from msseg.objects.plan import ObjectPlan
from msseg.objects.resampling import GridBox
from msseg.objects.stitching import Parts, save_parts, stitch
from msseg.tiling.boxes import Box, grown, with_margins, within
from msseg.tiling.label_map import LabelMap
from msseg.tiling.stitching import Store
from msseg.tiling.workers import Executor, Workers


def find_in_scene(
    read: Callable[..., Scene], plan: ObjectPlan, store: Store, executor: Executor
) -> LabelMap:
    """Connected objects 1..N in raster order of first pixel, on a ground of 0."""
    task = functools.partial(_find_in_block, read, plan, store)
    return stitch(store, executor.map(task, list(store.blocks)), plan)


def _find_in_block(
    read: Callable[..., Scene], plan: ObjectPlan, store: Store, block: Box, workers: Workers
) -> Parts | None:
    size = store.blocks.size
    window = with_margins(block, size, plan.margins)
    scene = read(*window)
    if plan.is_padded:
        scene = without_padding(scene)
    if not scene.part(*within(block, window)).valid_count:
        return None
    around = grown(block, size, before=1, after=0)
    objects = detect(scene, GridBox(size, window), GridBox(size, around), plan, workers)
    rim = None
    if scene.valid is not None:
        objects *= scene.valid[within(around, window)]
        rim = _beside_gaps(scene.valid)[within(block, window)] if plan.exclude_border else None
    return save_parts(objects, around, block, rim, store)


def _beside_gaps(valid: Mask) -> Mask:
    """Where an invalid area would cut an object. A few dead pixels are no such area."""
    square = np.ones((1, 3, 3)[-valid.ndim :], bool)
    cores = ndimage.binary_erosion(~valid, square, border_value=1)
    beside: Mask = ndimage.binary_dilation(ndimage.binary_dilation(cores, square))
    return beside
