"""The public functions that filter and segment arrays. Each is a few steps along the stages."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from msseg.api.inputs import ArrayOptions, by_frames, is_lazy, take_image, take_labels, workers_for
from msseg.arrays import Array
from msseg.errors import InputError, SettingError, naming_keywords
from msseg.image.axes import to_standard
from msseg.image.forms import Image, joined_frames
from msseg.image.source import Picture
from msseg.settings import (
    Cut,
    GroupingOptions,
    SearchOptions,
    Settings,
    SpaceOptions,
    make_cuts,
    require_known,
    take,
)
from msseg.stages.modes import Modes, settings_for
from msseg.stages.regions import Regions
from msseg.stages.tile_size import search_cost
from msseg.tiling.boxes import whole
from msseg.tiling.workers import Workers

if TYPE_CHECKING:
    from msseg.hierarchy.tree import MergeTree

ImageLike = ArrayLike | Image
# A stage has its image and its settings, so a function that goes on from one takes only these.
STAGE_KEYWORDS = frozenset(["threads", "progress"])


class ModeOptions(ArrayOptions, SearchOptions, total=False):
    """The keywords of `find_modes`."""


class RegionOptions(ModeOptions, GroupingOptions, total=False):
    """The keywords of `find_regions`."""


class LabelOptions(ArrayOptions, SpaceOptions, total=False):
    """Those of them that still hold when the labels are given."""


@naming_keywords()
def find_modes(
    image: ImageLike, *, filtered: ArrayLike | None = None, **options: Unpack[ModeOptions]
) -> Modes:
    """Find the mode that each pixel climbs to. The other functions share these keywords.

    Parameters
    ----------
    image : (rows, columns) or (rows, columns, bands) array of any real type, or a stack with `axes`
        It may also be an `Image`, a Pillow image, an xarray, or a Dask or Zarr array.
    axes : str, optional
        A letter for each axis, such as "zyx" or "tcyx": T for frames, Z for planes, C for bands.
        A volume is treated as a whole. Frames are treated alone, but share one value range.
    channel_axis : int or None, optional
        In place of `axes`, as in scikit-image: the axis of the bands. All others are spatial.
    bands : list of int, optional
        The bands to use, from 1. By default all.
    spacing : str, tuple or Spacing, optional
        The step along each spatial axis, such as "2,0.5,0.5um" or (4, 1, 1).
    mask : array, optional
        It has the image's axes without C, and may also lack T, Z or both.
        True where a pixel is valid. NaN, infinite and `numpy.ma` masked pixels are invalid too.
        A band with no valid pixel is left out, and has no entry in `colour` or `range`.
    hs : float or str, default 8
        Spatial bandwidth, in pixels along X, or such as "3um" or "2%". Larger is smoother.
    hr : float or "auto", default 6
        Range bandwidth, on a scale of 0 to 100. Larger flattens stronger edges.
    solver : "ms" (default), "dms", "fdms" or "or-fdms"
    search : "auto" (default), "exact" or "pooled"
        "exact" starts from every pixel. "pooled" starts from small groups of like pixels, which is
        much faster and nearly the same. "auto" is exact up to 512 × 512 pixels at hs 8.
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
    progress : function, optional
        It is given the share of the work that is done, from 0 to 1. If it raises, the work ends.
    filtered : array like `image`, optional
        Another tool's filtered image. Its pixels are taken for the modes, and there is no search.

    Returns
    -------
    Modes
        Each pixel's mode, and the settings that were used.

    Examples
    --------
    >>> msseg.find_modes([[10, 12, 50]], space="raw").colour.ravel().tolist()
    [11.0, 11.0, 50.0]
    """
    require_known(options, ModeOptions.__optional_keys__)
    if isinstance(image, Modes):
        raise InputError("these are modes already: to search again, pass the image")
    with workers_for(options) as workers:
        modes = _modes(image, options, workers, keep=True)
        if filtered is None:
            return modes.searched()
        source = modes.place.image
        given = take_image(filtered, {"axes": modes.place.form.axes}, workers).image
        if given.bands > source.bands and source.metadata.band_numbers:
            given = given.with_bands(source.metadata.band_numbers)
        if (given.size, given.bands) != (source.size, source.bands):
            raise InputError("filtered must have the shape of the image")
        return modes.taken_from(given.pixels())


@naming_keywords()
def filter_image(image: ImageLike | Modes, **options: Unpack[ModeOptions]) -> Array:
    """Smooth an image and keep its edges: each pixel takes the colour of its mode.

    Parameters
    ----------
    image : array or Modes
    **options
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
    require_known(
        options, STAGE_KEYWORDS if isinstance(image, Modes) else ModeOptions.__optional_keys__
    )
    with workers_for(options) as workers:
        modes = _modes(image, options, workers, is_segmenting=False)
        source = modes.place.image
        layout = source.layout
        frames = (pixels_in(whole(layout.size)) for pixels_in in modes.filtered().frames)
        pixels = joined_frames(frames, layout.frames)
        if source.corner().alpha is not None:
            pixels = Picture(pixels, source.part().alpha).samples
        result = modes.place.form.image(pixels)
    if isinstance(image, np.ma.MaskedArray):
        hidden = to_standard(np.ma.getmaskarray(image), modes.place.form.axes)
        chosen = np.subtract(source.metadata.band_numbers or range(1, source.bands + 1), 1)
        hidden = modes.place.form.image(hidden[..., chosen])
        return np.ma.MaskedArray(result, hidden, fill_value=image.fill_value)
    return result


@naming_keywords()
def find_regions(
    image: ImageLike | Modes, *, labels: ImageLike | None = None, **options: Unpack[RegionOptions]
) -> Regions:
    """Group an image's modes into regions, and keep them for the stages that follow.

    Parameters
    ----------
    image : array or Modes
    labels : array of whole numbers, optional
        Take these for the regions, and do not search. They have the image's axes without C. 0 is no
        region. The numbers need not be consecutive, and a region need not be connected.
    **options
        `min_size` and `grouping` as for `segment_image`, and the others as for `find_modes`.

    Returns
    -------
    Regions

    Examples
    --------
    >>> regions = msseg.find_regions(msseg.read_image("sample_images/coffee.png"))
    >>> table, coarse = msseg.region_table(regions), msseg.segment_image(regions, scale=40)
    """
    with workers_for(options) as workers:
        return to_regions(image, labels, options, workers, keep=True)


@naming_keywords()
def segment_image(
    image: ImageLike | Modes | Regions,
    *,
    merge: float | None = None,
    regions: int | None = None,
    scale: float | None = None,
    shape: float | None = None,
    superpixels: int | None = None,
    **options: Unpack[RegionOptions],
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
    image : array, Modes or Regions
    **options
        See `find_modes`.

    Returns
    -------
    int32 array with the image's axes, without its bands
        Each frame's regions are numbered from 1, in raster order. Invalid pixels get 0.

    Examples
    --------
    >>> image = msseg.read_image("sample_images/coffee.png")
    >>> int(msseg.segment_image(image, regions=20).max())
    20
    """
    cuts = make_cuts(
        merge=merge,
        regions=regions,
        scale=scale,
        shape=shape,
        superpixels=superpixels,
        min_size=options.get("min_size"),
    )
    if len(cuts) > 1:
        raise SettingError("this makes one cut: for several, use merge_tree")
    cut = cuts[0] if cuts else None
    with workers_for(options) as workers:
        return to_regions(image, None, options, workers, cut=cut).cut(cut).labels


@naming_keywords()
def merge_tree(
    image: ImageLike | Modes | Regions,
    *,
    labels: ImageLike | None = None,
    **options: Unpack[RegionOptions],
) -> "MergeTree":
    """Find the order in which an image's regions merge, so that it can be cut at any level.

    Parameters
    ----------
    image : array, Modes or Regions
        A picture or a volume, and not a time series.
    labels, **options
        See `find_regions`.

    Returns
    -------
    MergeTree

    Examples
    --------
    >>> tree = msseg.merge_tree(msseg.read_image("sample_images/coffee.png"))
    >>> parts, details, fields = tree.cut(0.4), tree.cut(regions=100), tree.cut(scale=40)
    """
    with workers_for(options) as workers:
        regions = to_regions(image, labels, options, workers, keep=True)
        if regions.place.image.layout.frames is not None:
            raise InputError("each frame has a merge tree of its own: pass one frame at a time")
        if regions.place.form.axes.replace("c", "") not in ("yx", "zyx"):
            raise InputError("the merge tree gives rows and then columns: transpose the image")
        (tree,) = regions.trees
        tree.find_levels()
        return tree


def to_regions(
    image: Any,
    labels: ImageLike | None,
    options: Any,
    workers: Workers,
    *,
    keep: bool = False,
    cut: Cut | None = None,
) -> Regions:
    """The regions, from whichever stage the caller has. They may be meant for a `cut`."""
    if isinstance(image, Regions):
        require_known({**options, **({} if labels is None else {"labels": labels})}, STAGE_KEYWORDS)
        if options.get("threads"):
            image.use(workers)
        return image
    is_stage = isinstance(image, Modes)
    if labels is None:
        grouping = STAGE_KEYWORDS | GroupingOptions.__optional_keys__
        require_known(options, grouping if is_stage else RegionOptions.__optional_keys__)
        regions = _modes(image, options, workers, keep=keep, cut=cut).regions()
    else:
        require_known(options, STAGE_KEYWORDS if is_stage else LabelOptions.__optional_keys__)
        modes = _modes(image, options, workers, keep=keep)
        frames = by_frames(take_labels(labels, modes.place), modes.place)
        regions = Regions.from_labels(modes.place, modes.plan.space, frames)
    return regions.held() if keep else regions


def _modes(
    image: Any,
    options: Any,
    workers: Workers,
    *,
    keep: bool = False,
    is_segmenting: bool = True,
    cut: Cut | None = None,
) -> Modes:
    """They are yet to be searched, unless `image` is a stage that has them."""
    if isinstance(image, Regions):
        raise InputError("regions keep no modes: pass the image, or the result of find_modes")
    settings = take(Settings, options)
    if isinstance(image, Modes):
        settings = settings_for([cut], settings, image.plan.layout)
        plan = image.plan.with_settings(
            replace(image.plan.settings, min_size=settings.min_size, grouping=settings.grouping)
        )
        return Modes(image.place.with_workers(workers), plan, image.found)
    place = take_image(image, options, workers, keep)
    settings = settings_for([cut], settings, place.image.layout)
    if is_lazy(place):
        if settings.solver == "ms":
            place = place.in_tiles(search_cost(place.image, settings, is_segmenting))
        else:
            place = take_image(image, options, workers, keep=True)
    return Modes(place, place.plan(settings))
