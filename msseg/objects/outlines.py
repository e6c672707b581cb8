"""Carry the objects from the working grid to the scene's, with smooth outlines and no holes."""

import numpy as np
from scipy import ndimage

from msseg.arrays import Array
from msseg.objects.filters import highest
from msseg.objects.foreground import SURE
from msseg.objects.plan import WORKING_RADIUS
from msseg.objects.resampling import GridBox, nearest, resampled, resampled_labels


def outlined(labels: Array, odds: Array, working: GridBox, target: GridBox) -> Array:
    """The pixels' interpolated odds place the outlines between the working pixels."""
    fill_holes(labels)
    shape = (-1, *labels.shape[-2:])[-len(working.size) :]  # A lone plane gets its axis back.
    labels = labels.reshape(shape)
    if working.size == target.size:
        return nearest(labels, working, target)
    is_ground = labels == 0
    odds = odds.reshape(shape)
    is_overruled = is_ground == (odds > 0)  # in a dropped region, or in a filled hole
    odds[is_overruled] = np.where(is_ground[is_overruled], -SURE, SURE)
    result = resampled_labels(np.where(is_ground, highest(labels, 1), labels), working, target)
    result *= resampled(odds, working, target) > 0
    return result


def fill_holes(labels: Array) -> None:
    """Fill the patches of ground that lie within one object, up to the size of a typical one."""
    patches, count = ndimage.label(labels == 0)
    # Runs of equal patches are far fewer than pixels.
    flat = patches.ravel()
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    sizes = np.bincount(flat[starts], np.diff(starts, append=flat.size))
    is_small = sizes < (2 * WORKING_RADIUS) ** labels.ndim
    is_small[0] = False
    if not is_small.any():
        return
    places = np.flatnonzero(is_small.take(patches))
    holes = patches.take(places)
    least = np.full(count + 1, labels.max() + 1, labels.dtype)
    most = np.zeros_like(least)
    padded = np.pad(labels, 1, constant_values=-1)  # A patch at the window's side is no hole.
    indices = np.array(np.unravel_index(places, labels.shape)) + 1
    steps = np.eye(labels.ndim, dtype=int)[..., None]
    for step in *steps, *-steps:
        neighbours = padded[tuple(indices + step)]
        is_other = neighbours != 0
        np.minimum.at(least, holes[is_other], neighbours[is_other])
        np.maximum.at(most, holes[is_other], neighbours[is_other])
    labels.put(places, (most * (least == most))[holes])
