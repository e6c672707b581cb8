"""The objects in one window."""

from scipy import ndimage

from msseg.arrays import Array
from msseg.objects.filters import blurred, highest, lowest
from msseg.objects.plan import ObjectPlan
from msseg.objects.resampling import Window, nearest
from msseg.scene import Scene
from msseg.workers import Workers


def detect(
    scene: Scene, source: Window, target: Window, plan: ObjectPlan, workers: Workers
) -> Array:
    """`scene` covers `source`. The labels cover `target`, and are in no order."""
    working = source.on_grid(plan.working_size)
    smooth = blurred(plan.mixture.brightness(scene, source, working)[0], 1)
    height = smooth - highest(lowest(smooth, 1, 3, 9), 1, 3, 9)
    labels, _ = ndimage.label(height > max(0.4, 6 * plan.noise))
    return nearest(labels, working, target)
