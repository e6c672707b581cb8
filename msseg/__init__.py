"""Mean shift filtering and segmentation."""

import importlib
from typing import TYPE_CHECKING, Any

from msseg import sources  # noqa: F401  (takes the digest of the code as it is now)
from msseg.errors import MssegError

if TYPE_CHECKING:
    from msseg.api.arrays import (
        Modes,
        filter_image,
        find_modes,
        merge_tree,
        region_table,
        segment_image,
    )
    from msseg.points.bandwidth import estimate_bandwidth
    from msseg.points.estimator import MeanShift
    from msseg.tree.merge_tree import MergeTree

__version__ = "0.1.0"
__all__ = [
    "MeanShift",
    "MergeTree",
    "Modes",
    "MssegError",
    "estimate_bandwidth",
    "filter_image",
    "find_modes",
    "merge_tree",
    "region_table",
    "segment_image",
]
_HOMES = {"MeanShift": "msseg.points.estimator", "estimate_bandwidth": "msseg.points.bandwidth"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `msseg --help` need not wait for numba.
    if name not in __all__:
        raise AttributeError(f"module 'msseg' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES.get(name, "msseg.api.arrays")), name)


def __dir__() -> list[str]:
    return __all__
