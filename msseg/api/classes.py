"""Classes for the regions of an array."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from msseg.api.stacks import Stack
from msseg.arrays import Array
from msseg.axes import from_standard
from msseg.engine.executors import Threads
from msseg.merging.classes import classify
from msseg.merging.partition import Partition
from msseg.regions.renumbering import renumber
from msseg.settings import Classes, Settings, require_classes
from msseg.workers import Workers


def classify_regions(
    labels: ArrayLike,
    image: ArrayLike,
    *,
    classes: Classes = "auto",
    axes: str | None = None,
    space: str | None = None,
    range: Sequence[float] | None = None,
    nodata: float | None = None,
    threads: int | None = None,
) -> Array:
    """Group regions into classes, by mean shift on their mean features, weighted by area.

    Parameters
    ----------
    labels : array of whole numbers
        The regions, with the image's axes but no bands. 0 is no region.
    image : array
    classes : int from 1 to 256, or "auto" (default)
        Exactly this many, if the regions have that many colours. All frames share them.
    axes, space, range, nodata, threads : see `find_modes`

    Returns
    -------
    int32 array like `labels`
        Each pixel's class from 1, largest first. Invalid pixels and label 0 get 0.

    Examples
    --------
    >>> image = msseg.read_image("sample_images/coffee.png").pixels
    >>> int(msseg.classify_regions(msseg.segment_image(image), image, classes=5).max())
    5
    """
    require_classes("classes", classes)
    levels = None if range is None else (range[0], range[-1])
    settings = Settings(axes=axes, space=space, range=levels, nodata=nodata, threads=threads)
    stack = Stack.of(image, None, settings)
    labels = stack.standard("the labels'", np.ma.filled(labels, 0))
    if stack.scene.valid is not None:
        labels = labels * stack.scene.valid
    stack = replace(stack, scene=replace(stack.scene, valid=labels != 0))  # for the value range
    workers = Workers.of(threads)
    features = stack.plan(settings).space
    frames = []
    for own, scene in zip(labels if stack.layout.frames else [labels], stack.frames(), strict=True):
        regions, _ = renumber(scene.size, own.__getitem__, workers)
        frames.append(
            Partition(regions, scene.pixels.__getitem__, features, None, Threads(workers))
        )
    found = zip(frames, classify(frames, classes, workers), strict=True)
    maps = (frame.regions.renumbered(numbers).window() for frame, numbers in found)
    result: Array = from_standard(stack.joined(maps), stack.axes)
    return result
