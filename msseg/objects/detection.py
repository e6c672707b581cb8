"""The objects in one window: its foreground is cut into basins, which merge into objects."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from msseg.arrays import Array
from msseg.grid.boxes import Box, aligned
from msseg.objects.basins import find_basins
from msseg.objects.filters import depth_in, highest
from msseg.objects.foreground import COARSE_STEP, SURE, Candidates, find_candidates, judge_pixels
from msseg.objects.graph import Graph, graph_of
from msseg.objects.merging import merge_basins
from msseg.objects.network import Networks, chance, fitted_networks
from msseg.objects.plan import WORKING_RADIUS, ObjectPlan
from msseg.objects.resampling import Window, nearest, resampled
from msseg.scene import Scene
from msseg.workers import Workers

DEEPEST = 16  # working pixels. Only objects of nearly three times the typical radius are deeper.
DOUBT = 0.0  # in log odds
# What the pixels of a region say about it, besides the network's judgements.
REGION_CUES = {"filtered": "filtered", "contrast": "contrast", "clarity": "clarity"}


@dataclass(frozen=True)
class Basins:
    places: Array  # the foreground's flat indices
    owners: Array  # the basin of each
    graph: Graph


def detect(
    scene: Scene, source: Window, target: Window, plan: ObjectPlan, workers: Workers
) -> Array:
    """`scene` covers `source`. The labels cover `target`, and are in no order."""
    networks = fitted_networks()
    working = working_window(source, plan)
    candidates = candidates_in(scene, source, working, plan, workers)
    odds = judge_pixels(candidates, networks.pixels, workers)
    basins = basins_of(candidates, odds, working.box)
    del candidates
    labels = np.zeros(odds.shape[1:], np.int32)
    labels.ravel()[basins.places] = objects_of(basins, networks)
    return outlined(labels, odds[0], working, target)


def working_window(source: Window, plan: ObjectPlan) -> Window:
    size = plan.working_size
    return Window(size, aligned(source.on_grid(size).box, size, (COARSE_STEP,) * len(size)))


def candidates_in(
    scene: Scene, source: Window, working: Window, plan: ObjectPlan, workers: Workers
) -> Candidates:
    brightness, valid = plan.mixture.brightness(scene, source, working)
    if brightness.ndim == 3 and working.size[0] == 1:  # A lone plane is a picture.
        brightness = brightness[0]
        valid = None if valid is None else valid[0]
    return find_candidates(brightness, valid, plan, workers)


def basins_of(candidates: Candidates, odds: Array, box: Box) -> Basins:
    inside = odds[0] > 0
    depth = depth_in(inside, DEEPEST)
    core, contact = chance(odds[1:])
    places, owners = find_basins(inside, depth, core, contact)
    box = box[-inside.ndim :]
    span = candidates.span.take(places)
    rim = np.ones(inside.shape, bool)
    rim[(slice(1, -1),) * inside.ndim] = False
    values = {
        "depth": depth.take(places),
        "odds": odds[0].take(places),
        "core": core.take(places),
        "contact": contact.take(places),
        "filtered": candidates.filtered.take(places),
        "slope": candidates.changes["fine slope"].take(places) / span,
        "contrast": span / (span + 0.5),
        "clarity": span / (span + 10 * candidates.plan.noise),
        "rim": rim.take(places),
        "stained": np.full(len(places), candidates.plan.is_stained),
        "volume": np.full(len(places), inside.ndim == 3),
    }
    return Basins(places, owners, graph_of(places, owners, values, box))


def objects_of(basins: Basins, networks: Networks) -> Array:
    """A label for each of the foreground's pixels, or 0 where it is no object after all."""
    if not basins.places.size:
        return basins.owners
    graph, owners = merge_basins(basins.graph, lambda now, _: networks.pairs(now.pair_cues())[0])
    is_object = networks.objects(graph.region_cues())[0] > DOUBT
    labels: Array = ((owners + 1) * is_object[owners])[basins.owners]
    return labels


def outlined(labels: Array, odds: Array, working: Window, target: Window) -> Array:
    """The labels on the scene's grid. Interpolated odds place the outlines between pixels."""
    labels = _without_holes(labels)
    is_ground = labels == 0
    odds = np.where(is_ground == (odds > 0), np.where(is_ground, -SURE, SURE).astype("f4"), odds)
    labels = np.where(is_ground, highest(labels, 1), labels)
    shape = (-1, *labels.shape[-2:])[-len(working.size) :]
    result = nearest(labels.reshape(shape), working, target)
    result *= resampled(odds.reshape(shape), working, target) > 0
    return result


def _without_holes(labels: Array) -> Array:
    """Fill the small patches of ground that lie within one object, as nucleoli do."""
    patches, count = ndimage.label(labels == 0)
    is_small = np.bincount(patches.ravel()) < (2 * WORKING_RADIUS) ** labels.ndim
    is_small[0] = False
    places = np.flatnonzero(is_small.take(patches))
    if not places.size:
        return labels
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
    labels.ravel()[places] = (most * (least == most))[holes]
    return labels
