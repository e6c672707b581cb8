"""Mean shift filtering and segmentation."""

import importlib
from typing import TYPE_CHECKING, Any

from msseg import sources  # noqa: F401  (takes the digest of the code as it is now)
from msseg.errors import MssegError

if TYPE_CHECKING:
    from msseg.api.arrays import Modes, filter_image, find_modes, merge_tree, segment_image
    from msseg.api.classes import classify_regions
    from msseg.api.files import (
        Image,
        filter_file,
        measure_file,
        objects_file,
        read_image,
        segment_file,
    )
    from msseg.api.objects import find_objects
    from msseg.api.report import Report
    from msseg.api.tables import neighbour_table, region_table
    from msseg.points.bandwidth import estimate_bandwidth
    from msseg.points.estimator import MeanShift
    from msseg.tree.merge_tree import MergeTree

__version__ = "0.2.0"
__all__ = [
    "Image",
    "MeanShift",
    "MergeTree",
    "Modes",
    "MssegError",
    "Report",
    "classify_regions",
    "estimate_bandwidth",
    "filter_file",
    "filter_image",
    "find_modes",
    "find_objects",
    "measure_file",
    "merge_tree",
    "neighbour_table",
    "objects_file",
    "read_image",
    "region_table",
    "segment_file",
    "segment_image",
]
_FILE_NAMES = "Image", "filter_file", "measure_file", "objects_file", "read_image", "segment_file"
_HOMES = {
    "MeanShift": "msseg.points.estimator",
    "estimate_bandwidth": "msseg.points.bandwidth",
    "classify_regions": "msseg.api.classes",
    "find_objects": "msseg.api.objects",
    "Report": "msseg.api.report",
    **dict.fromkeys(["neighbour_table", "region_table"], "msseg.api.tables"),
    **dict.fromkeys(_FILE_NAMES, "msseg.api.files"),
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `msseg --help` need not wait for numba.
    if name not in __all__:
        raise AttributeError(f"module 'msseg' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES.get(name, "msseg.api.arrays")), name)


def __dir__() -> list[str]:
    return __all__
