"""Mean shift filtering and segmentation."""

import importlib
from typing import TYPE_CHECKING, Any

from msseg.errors import MssegError
from msseg.jit import sources  # noqa: F401  (takes the digest of the code as it is now)

if TYPE_CHECKING:
    from msseg.api.arrays import filter_image, find_modes, find_regions, merge_tree, segment_image
    from msseg.api.measures import classify_regions, find_objects, neighbour_table, region_table
    from msseg.hierarchy.tree import MergeTree
    from msseg.image.forms import Image
    from msseg.image.units import Spacing
    from msseg.jobs.functions import (
        filter_file,
        measure_file,
        objects_file,
        read_image,
        segment_file,
    )
    from msseg.jobs.report import Report
    from msseg.points.bandwidth import estimate_bandwidth
    from msseg.points.estimator import MeanShift
    from msseg.stages.modes import Modes
    from msseg.stages.regions import Regions

__version__ = "0.2.0"
__all__ = [
    "Image",
    "MeanShift",
    "MergeTree",
    "Modes",
    "MssegError",
    "Regions",
    "Report",
    "Spacing",
    "classify_regions",
    "estimate_bandwidth",
    "filter_file",
    "filter_image",
    "find_modes",
    "find_objects",
    "find_regions",
    "measure_file",
    "merge_tree",
    "neighbour_table",
    "objects_file",
    "read_image",
    "region_table",
    "segment_file",
    "segment_image",
]
_HOMES = {
    "api.arrays": ("filter_image", "find_modes", "find_regions", "merge_tree", "segment_image"),
    "api.measures": ("classify_regions", "find_objects", "neighbour_table", "region_table"),
    "hierarchy.tree": ("MergeTree",),
    "image.forms": ("Image",),
    "image.units": ("Spacing",),
    "jobs.functions": ("filter_file", "measure_file", "objects_file", "read_image", "segment_file"),
    "jobs.report": ("Report",),
    "points.bandwidth": ("estimate_bandwidth",),
    "points.estimator": ("MeanShift",),
    "stages.modes": ("Modes",),
    "stages.regions": ("Regions",),
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a program waits only for what it needs.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"msseg.{module}"), name)
    raise AttributeError(f"module 'msseg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
