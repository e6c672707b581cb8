"""Separate objects: regions on a background, which need no modes of the whole image."""

from msseg.objects.pipeline import find_in_scene
from msseg.objects.plan import ObjectPlan, plan_objects
from msseg.settings import ObjectSettings
from msseg.stages.tile_size import TileCost
from msseg.stages.workplace import Workplace
from msseg.tiling.label_map import LabelMap


def plan_for_objects(place: Workplace, wanted: ObjectSettings) -> tuple[ObjectPlan, TileCost]:
    """What the image says about its objects, and what finding them takes."""
    image = place.image
    plan = plan_objects(image.layout, place.read, wanted, place.workers)
    pixel_bytes = plan.bytes_per_pixel + image.bands * image.dtype.itemsize
    return plan, TileCost.of_windows(image.layout.size, plan.margins, pixel_bytes)


def label_objects(place: Workplace, plan: ObjectPlan) -> list[LabelMap]:
    """Each frame's."""
    return place.for_each_frame(
        lambda site, executor: find_in_scene(site.read, plan, site.store, executor)
    )
