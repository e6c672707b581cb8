"""The objects in one window: its foreground is cut into basins, which merge into objects."""

import numpy as np

from msseg.arrays import Array
from msseg.image.scene import Scene
from msseg.objects.basins import Basins, cut_into_basins
from msseg.objects.foreground import COARSE_STEP, Candidates, find_candidates, judge_pixels
from msseg.objects.merging import merge_basins
from msseg.objects.network import Networks, fitted_networks
from msseg.objects.outlines import outlined
from msseg.objects.plan import ObjectPlan
from msseg.objects.resampling import GridBox
from msseg.tiling.boxes import aligned
from msseg.tiling.workers import Workers

# In log odds. Both were chosen in a trial fit, on images that it had not seen.
LEANING = 0.5  # towards merging two regions
DOUBT = 1.0  # that a region must overcome to be an object
LEAST_RELIEF = 0.8  # in deviations of the noise; noise alone has about half of this


def detect(
    scene: Scene, source: GridBox, target: GridBox, plan: ObjectPlan, workers: Workers
) -> Array:
    """`scene` covers `source`. The labels cover `target`, and are in no order."""
    networks = fitted_networks()
    working = working_window(source, plan)
    candidates = candidates_in(scene, source, working, plan, workers)
    odds = judge_pixels(candidates, networks.pixels, workers)
    basins = cut_into_basins(candidates, odds, working.box)
    del candidates
    labels = np.zeros(odds.shape[1:], np.int32)
    if basins.places.size:
        labels.put(basins.places, _objects_of(basins, networks)[basins.owners])
    return outlined(labels, odds[0], working, target)


def working_window(source: GridBox, plan: ObjectPlan) -> GridBox:
    size = plan.working_size
    return GridBox(size, aligned(source.on_grid(size).box, size, (COARSE_STEP,) * len(size)))


def candidates_in(
    scene: Scene, source: GridBox, working: GridBox, plan: ObjectPlan, workers: Workers
) -> Candidates:
    brightness, valid = plan.mixture.brightness(scene, source, working)
    if brightness.ndim == 3 and working.size[0] == 1:  # A lone plane is a picture.
        brightness = brightness[0]
        valid = None if valid is None else valid[0]
    return find_candidates(brightness, valid, plan, workers)


def _objects_of(basins: Basins, networks: Networks) -> Array:
    """A label for each basin, or 0 where it is part of no object after all."""
    graph, owners = merge_basins(
        basins.graph, lambda now, _: networks.pairs(now.pair_cues())[0] + LEANING
    )
    is_object = networks.objects(graph.region_cues())[0] > DOUBT
    # Whatever its shape, a patch of uneven light has no edge that stands out of the noise.
    is_object &= graph.regions["squared relief"] > LEAST_RELIEF**2 * graph.regions["count"]
    labels: Array = (owners + 1) * is_object[owners]
    return labels
