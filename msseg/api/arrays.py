"""The public functions on image arrays."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from msseg.arrays import Array
from msseg.engine.pipeline import filter_scene, in_memory, segment_scene
from msseg.engine.plan import Plan, make_plan, seek
from msseg.errors import InputError
from msseg.grid.boxes import whole
from msseg.regions.label_map import LabelMap
from msseg.regions.labelling import Regions
from msseg.regions.statistics import measure
from msseg.scene import Scene, to_scene
from msseg.settings import Cut, Options, Settings
from msseg.tree.growing import grow_tree
from msseg.tree.merge_tree import MergeTree
from msseg.workers import Workers


@dataclass(frozen=True)
class Modes:
    """Where each pixel's search ended. Invalid pixels have NaN, and 0 iterations."""

    position: Array  #: (rows, columns, 2): the mode's row and column
    colour: Array  #: (rows, columns, bands), in the units of hr
    iterations: Array  #: (rows, columns): steps taken, or a dynamic solver's rounds
    visits: int  #: distances computed between two points
    space: str  #: the space used
    range: Array  #: (bands, 2): the values taken as each band's low and high level
    hs: float
    hr: float
    search: str  #: the search used


def find_modes(
    image: ArrayLike, *, mask: ArrayLike | None = None, **options: Unpack[Options]
) -> Modes:
    """Find the mode that each pixel climbs to. All image functions share these parameters.

    Parameters
    ----------
    image : (rows, columns) or (rows, columns, bands) array of any real type
    mask : (rows, columns) array, optional
        True where a pixel is valid. NaN, infinite and `numpy.ma` masked pixels are invalid too.
        A band with no valid pixel is left out, and has no entry in `colour` or `range`.
    hs : float, default 8
        Spatial bandwidth in pixels. Larger is smoother and slower.
    hr : float or "auto", default 6
        Range bandwidth, on a scale of 0 to 100. Larger flattens stronger edges.
    solver : "ms" (default), "dms", "fdms" or "or-fdms"
    search : "auto" (default), "exact" or "pooled"
        "exact" starts from every pixel. "pooled" starts from small groups of like pixels, which is
        much faster and nearly the same. "auto" is exact up to the work of a megapixel at hs 8.
    kernel : "epanechnikov" (default), "biweight" or "gaussian"
        The Gaussian's bandwidths are its σ, and default to half the others'.
    beta : float from 1 to 2, optional
        With "or-fdms", only border points are over-relaxed, by this factor.
    tol : float, default 0.01
        Stop at a step this short, in bandwidths. Larger is faster and rougher.
    max_iter : int, default 100
    space : "luv", "bands" or "raw", optional
        By default "luv" for RGB pictures, and "bands" for all else.
    range : (low, high), optional
        The values that count as 0 and 100. By default they come from the image.
    nodata : float, optional
        The value that marks invalid pixels.
    threads : int, optional
        By default all usable cores. The result is the same for any number.
    """
    scene, plan, workers = _prepare(image, mask, Settings(**options))
    modes = seek(scene, plan, workers, with_offsets=True)
    space = plan.space
    position = np.moveaxis(modes.offsets, 1, 2) + np.moveaxis(np.indices(modes.steps.shape), 0, 2)
    colour = np.moveaxis(modes.colours, 1, 2) + (space.scale.origin if space.name == "raw" else 0.0)
    if scene.valid is not None:
        position[~scene.valid] = colour[~scene.valid] = np.nan
    return Modes(
        position=position,
        colour=colour,
        iterations=modes.steps,
        visits=modes.visits,
        space=space.name,
        range=space.levels,
        hs=plan.hs,
        hr=plan.hr,
        search=plan.search,
    )


def filter_image(
    image: ArrayLike, *, mask: ArrayLike | None = None, **options: Unpack[Options]
) -> Array:
    """Give each pixel the colour of its mode, in the image's own type and shape.

    Invalid pixels keep their values. See `find_modes` for the parameters.
    """
    scene, plan, workers = _prepare(image, mask, Settings(**options))
    filtered = filter_scene(*in_memory(scene, plan, workers))
    result = filtered.pixels(whole(scene.size)).reshape(np.shape(image))
    if isinstance(image, np.ma.MaskedArray):
        return np.ma.MaskedArray(result, image.mask.copy(), fill_value=image.fill_value)
    return result


def segment_image(
    image: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    min_size: int = Settings.min_size,
    grouping: str = Settings.grouping,
    merge: float | None = None,
    regions: int | None = None,
    **options: Unpack[Options],
) -> Array:
    """Label connected regions 1..N in raster order, as int32. Invalid pixels get 0.

    Parameters
    ----------
    min_size : int, default 20
        Regions of fewer pixels join their most similar neighbour.
    grouping : "colour" (default) or "modes"
        Join neighbours whose modes are close in colour, while a region's colours stay within a few
        hr; or those within hr in colour and hs in space, which under a dynamic solver gives
        superpixels.
    merge : float from 0 to 1, optional
        Cut the merge tree at this level. Larger gives fewer regions; 0.4 suits photographs.
    regions : int, optional
        Cut the merge tree into exactly this many regions.

    See `find_modes` for the others.
    """
    if merge is not None or regions is not None:
        cut = Cut(merge, regions)
        tree = merge_tree(image, mask=mask, min_size=min_size, grouping=grouping, **options)
        return tree.label_map(cut).window()
    settings = Settings(min_size=min_size, grouping=grouping, **options)
    return segment_scene(*in_memory(*_prepare(image, mask, settings))).regions.window()


def merge_tree(
    image: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    min_size: int = Settings.min_size,
    grouping: str = Settings.grouping,
    **options: Unpack[Options],
) -> MergeTree:
    """The hierarchy above the regions of `segment_image`, whose parameters it shares."""
    settings = Settings(min_size=min_size, grouping=grouping, **options)
    scene, plan, workers = _prepare(image, mask, settings)
    leaves = segment_scene(*in_memory(scene, plan, workers)).regions
    return grow_tree(leaves, scene.pixels.__getitem__, plan.space, workers)


def region_table(labels: ArrayLike, image: ArrayLike) -> dict[str, Array]:
    """The columns of `msseg segment --table` for the regions of `labels`, ready for a DataFrame."""
    scene = to_scene(image, None, None)
    labels = np.asarray(labels)
    pixels = scene.pixels
    if labels.shape != pixels.shape[:2]:
        raise InputError(f"the labels' shape is {labels.shape}, not {pixels.shape[:2]}")
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() > max(labels.size, 2**20):
        raise InputError("labels must be whole numbers from 0 to the number of pixels")
    labels = labels if scene.valid is None else labels * scene.valid
    regions = Regions(labels.astype(np.int32, order="C"), int(labels.max()))
    workers = Workers.of(None)
    statistics = measure(LabelMap.of(regions), pixels.__getitem__, workers, scene.dead_bands)
    return statistics.table(None, np.arange(regions.count + 1))


def _prepare(
    image: ArrayLike, mask: ArrayLike | None, settings: Settings
) -> tuple[Scene, Plan, Workers]:
    scene = to_scene(image, mask, settings.nodata)
    return scene, make_plan(scene.size, scene.part, settings), Workers.of(settings.threads)
