"""The public functions on image arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from msseg.api.stacks import Stack
from msseg.arrays import Array
from msseg.axes import from_standard
from msseg.engine.pipeline import filter_scene, in_memory, segment_scene
from msseg.engine.plan import Plan, seek
from msseg.errors import InputError
from msseg.grid.boxes import whole
from msseg.merging.hierarchy import Hierarchy
from msseg.merging.partition import Partition
from msseg.merging.superpixels import superpixel_settings
from msseg.scene import Scene
from msseg.settings import Cut, Options, Settings, make_cuts, require_known
from msseg.tree.limits import require_picture
from msseg.tree.merge_tree import MergeTree
from msseg.workers import Workers


@dataclass(frozen=True)
class Modes:
    """Where each pixel's search ended. Invalid pixels have NaN, and 0 iterations.

    The arrays have the image's axes without its bands, and then any that is named below.
    """

    position: Array  #: the mode's plane if there is one, its row and its column
    colour: Array  #: a value for each band, in the units of hr
    iterations: Array  #: steps taken, or a dynamic solver's rounds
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
    image : (rows, columns) or (rows, columns, bands) array of any real type, or a stack with `axes`
    axes : str, optional
        A letter for each axis, such as "zyx" or "tcyx": T for frames, Z for planes, C for bands.
        A volume is treated as a whole. Frames are treated alone, but share one value range.
    spacing : str or tuple, optional
        The step along each spatial axis, such as "2,0.5,0.5um" or (4, 1, 1).
    mask : array, optional
        It has the image's axes without C, and may also lack T, or both T and Z.
        True where a pixel is valid. NaN, infinite and `numpy.ma` masked pixels are invalid too.
        A band with no valid pixel is left out, and has no entry in `colour` or `range`.
    hs : float or str, default 8
        Spatial bandwidth, in pixels along X, or such as "3um" or "2%". Larger is smoother.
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

    Returns
    -------
    Modes
        Each pixel's mode, and the settings that were used.

    Examples
    --------
    >>> msseg.find_modes([[10, 12, 50]], space="raw").colour.ravel().tolist()
    [11.0, 11.0, 50.0]
    """
    require_known(options, Options.__optional_keys__)
    stack, plan, workers = _prepare(image, mask, Settings(**options))
    space = plan.space
    frames = [_modes_of(scene, plan, workers) for scene in stack.frames()]
    *arrays, visits = zip(*frames, strict=True)
    position, colour, steps = (stack.joined(iter(parts)) for parts in arrays)
    axes = stack.axes.replace("c", "") + "c"
    return Modes(
        position=from_standard(position, axes),
        colour=from_standard(colour, axes),
        iterations=from_standard(steps, axes),
        visits=sum(visits),
        space=space.name,
        range=space.levels,
        hs=plan.hs,
        hr=plan.hr,
        search=plan.search,
    )


def _modes_of(scene: Scene, plan: Plan, workers: Workers) -> tuple[Array, Array, Array, int]:
    modes = seek(scene, plan, workers, with_offsets=True)
    position = np.moveaxis(modes.offsets, -2, -1) / plan.bandwidths.aspect
    position += np.moveaxis(np.indices(scene.size), 0, -1)
    origin = plan.space.scale.origin if plan.space.name == "raw" else 0.0
    colour = np.moveaxis(modes.colours, -2, -1) + origin
    if scene.valid is not None:
        position[~scene.valid] = colour[~scene.valid] = np.nan
    return position, colour, modes.steps, modes.visits


def filter_image(
    image: ArrayLike, *, mask: ArrayLike | None = None, **options: Unpack[Options]
) -> Array:
    """Smooth an image and keep its edges: each pixel takes the colour of its mode.

    Parameters
    ----------
    image, mask, **options
        See `find_modes`.

    Returns
    -------
    array
        It has the image's own type and shape. Invalid pixels keep their values.

    Examples
    --------
    >>> msseg.filter_image([[10, 12, 50]], space="raw").tolist()
    [[11, 11, 50]]
    """
    require_known(options, Options.__optional_keys__)
    stack, plan, workers = _prepare(image, mask, Settings(**options))
    result = stack.map(
        lambda scene: filter_scene(*in_memory(scene, plan, workers)).pixels(whole(scene.size))
    )
    if isinstance(image, np.ma.MaskedArray):
        return np.ma.MaskedArray(result, image.mask.copy(), fill_value=image.fill_value)
    return result


def segment_image(
    image: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    min_size: int | str = Settings.min_size,
    grouping: str = Settings.grouping,
    merge: float | None = None,
    regions: int | None = None,
    scale: float | None = None,
    shape: float | None = None,
    superpixels: int | None = None,
    **options: Unpack[Options],
) -> Array:
    """Divide an image into connected regions of similar colour.

    Parameters
    ----------
    min_size : int or str, default 20
        Smaller regions join their most similar neighbour. In pixels, or such as "50um2" or "1%".
    grouping : "colour" (default) or "modes"
        Join neighbours whose modes are close in colour, while a region's colours stay within a few
        hr; or those within hr in colour and hs in space, which under a dynamic solver gives
        superpixels.
    merge : float from 0 to 1, optional
        Cut the merge tree at this level. Larger gives fewer regions; 0.4 suits photographs.
    regions : int, optional
        Cut the merge tree into exactly this many regions.
    scale : float, optional
        Merge while the cost in variance and shape is under its square. Larger gives fewer regions.
    shape : float from 0 to 1, default 0.1
        The weight of compactness under `scale`.
    superpixels : int, optional
        Make exactly this many compact regions of like size.
    image, mask, **options
        See `find_modes`.

    Returns
    -------
    int32 array with the image's axes, without its bands
        Each frame's regions are numbered from 1, in raster order. Invalid pixels get 0.

    Examples
    --------
    >>> image = msseg.read_image("sample_images/coffee.png").pixels
    >>> int(msseg.segment_image(image, regions=20).max())
    20
    """
    ways: dict[str, Any] = {
        "merge": merge,
        "regions": regions,
        "scale": scale,
        "superpixels": superpixels,
    }
    given = {name: [value] for name, value in ways.items() if value is not None}
    cuts = make_cuts(**given, shape=shape, min_size=min_size)
    require_known(options, Options.__optional_keys__)
    settings = Settings(min_size=min_size, grouping=grouping, **options)
    stack = Stack.of(image, mask, settings)
    if merge is not None:
        require_picture(stack.layout.size)
    if superpixels:
        settings = superpixel_settings(settings, stack.layout, superpixels)
    plan = stack.plan(settings)
    workers = Workers.of(settings.threads)
    cut = cuts[0] if cuts else None
    return stack.map(lambda scene: _hierarchy(scene, plan, workers, cuts).regions(cut).window())


def merge_tree(
    image: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    min_size: int | str = Settings.min_size,
    grouping: str = Settings.grouping,
    **options: Unpack[Options],
) -> MergeTree:
    """Find the order in which an image's regions merge, so that it can be cut at any level.

    Parameters
    ----------
    image, mask, min_size, grouping, **options
        See `segment_image`. The image is a picture or a volume, and not a time series.

    Returns
    -------
    MergeTree

    Examples
    --------
    >>> image = msseg.read_image("sample_images/coffee.png").pixels
    >>> tree = msseg.merge_tree(image)
    >>> parts, details = tree.cut(0.4), tree.cut(regions=100)
    """
    require_known(options, Options.__optional_keys__)
    settings = Settings(min_size=min_size, grouping=grouping, **options)
    stack, plan, workers = _prepare(image, mask, settings)
    if stack.layout.frames is not None:
        raise InputError("each frame has a merge tree of its own: pass one frame at a time")
    if stack.axes.replace("c", "") not in ("yx", "zyx"):
        raise InputError("the merge tree gives rows and then columns: transpose the image")
    return _hierarchy(stack.scene, plan, workers).tree


def _hierarchy(scene: Scene, plan: Plan, workers: Workers, cuts: Sequence[Cut] = ()) -> Hierarchy:
    work, executor = in_memory(scene, plan, workers)
    regions = segment_scene(work, executor).regions
    leaves = Partition(regions, scene.pixels.__getitem__, plan.space, plan.layout.spacing, executor)
    return Hierarchy(leaves, work.store, cuts)


def _prepare(
    image: ArrayLike, mask: ArrayLike | None, settings: Settings
) -> tuple[Stack, Plan, Workers]:
    stack = Stack.of(image, mask, settings)
    return stack, stack.plan(settings), Workers.of(settings.threads)
