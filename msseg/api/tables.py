"""The public functions that measure the regions of a label array."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from msseg.api.stacks import Stack
from msseg.arrays import Array
from msseg.errors import InputError
from msseg.regions.borders import find_borders
from msseg.regions.columns import Naming, RegionTable, Table
from msseg.regions.label_map import LabelMap
from msseg.regions.renumbering import renumber
from msseg.regions.statistics import measure
from msseg.scene import Scene
from msseg.settings import Settings
from msseg.workers import Workers


def region_table(
    labels: ArrayLike,
    image: ArrayLike,
    *,
    axes: str | None = None,
    spacing: str | Sequence[float] | None = None,
) -> dict[str, Array]:
    """Measure the size, place, shape and band values of each region, as `msseg measure` does.

    Parameters
    ----------
    labels : array of whole numbers
        It has the image's axes without C. 0 is no region. The numbers need not be consecutive, and
        a region need not be connected.
    image : array
        Its NaN, infinite and `numpy.ma` masked pixels belong to no region.
    axes, spacing : optional
        The image's, as for `find_modes`. A spacing with a unit adds columns in that unit.

    Returns
    -------
    dict of arrays
        A column for each name, with a row for each region. It is ready for a DataFrame.

    Examples
    --------
    >>> table = msseg.region_table([[7, 7, 0, 2]], [[10, 20, 30, 40]])
    >>> table["label"].tolist(), table["mean_1"].tolist()
    ([2, 7], [40.0, 15.0])
    """
    stack = Stack.of(image, None, Settings(axes=axes, spacing=spacing))
    workers = Workers.of(None)

    def table_of(scene: Scene, regions: LabelMap, naming: Naming) -> Table:
        statistics = measure(regions, scene.pixels.__getitem__, workers, scene.dead_bands)
        table = RegionTable(statistics, naming)
        return table.rows(np.arange(len(table)))

    return _over_frames(stack, stack.standard("the labels'", np.ma.filled(labels, 0)), table_of)


def neighbour_table(
    labels: ArrayLike, *, axes: str | None = None, spacing: str | Sequence[float] | None = None
) -> dict[str, Array]:
    """List the pairs of regions that touch, as `--neighbours` does.

    Parameters
    ----------
    labels : array of whole numbers
        0 is no region.
    axes, spacing : optional
        As for `find_modes`. Labels of three dimensions need `axes`, such as "zyx".

    Returns
    -------
    dict of arrays
        The columns `label`, `neighbour` and `length`, which counts the pixels' shared sides.

    Examples
    --------
    >>> table = msseg.neighbour_table([[1, 2], [1, 2]])
    >>> {name: column.tolist() for name, column in table.items()}
    {'label': [1], 'neighbour': [2], 'length': [2]}
    """
    stack = Stack.of(labels, None, Settings(axes=axes, spacing=spacing))
    if "c" in stack.axes:
        raise InputError("labels have no bands: give their axes, such as zyx or tyx")

    def table_of(_: Scene, regions: LabelMap, naming: Naming) -> Table:
        return naming.border_rows(*find_borders(regions, Workers.of(None)))

    return _over_frames(stack, stack.scene.pixels[..., 0], table_of)


def _over_frames(
    stack: Stack, labels: Array, table_of: Callable[[Scene, LabelMap, Naming], Table]
) -> Table:
    if labels.dtype.kind not in "buif":
        raise InputError(f"labels must be whole numbers, not {labels.dtype}")

    def tables() -> Iterator[Table]:
        for number, scene in enumerate(stack.frames()):
            frame = None if stack.layout.frames is None else number
            own = labels if frame is None else labels[frame]
            own = own if scene.valid is None else np.where(scene.valid, own, 0)
            regions, names = renumber(scene.size, own.__getitem__, Workers.of(None))
            yield table_of(scene, regions, Naming(stack.layout.spacing, frame, names))

    parts = list(tables())
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
