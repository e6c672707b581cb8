"""The public functions that count, measure and classify the things in an array."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from msseg.api.arrays import ImageLike, LabelOptions, to_regions
from msseg.api.inputs import ArrayOptions, by_frames, is_lazy, take_image, take_labels, workers_for
from msseg.arrays import Array
from msseg.errors import InputError, SettingError, naming_keywords
from msseg.features.space import Space
from msseg.image.source import Metadata, Picture, Source
from msseg.regions.columns import Table
from msseg.regions.partition import Partition
from msseg.settings import Classes, ObjectSettings, Settings, require_classes, require_known, take
from msseg.stages.regions import Regions
from msseg.tiling.workers import Workers

STORED_VALUES = Space("raw", np.zeros(1), np.ones(1))  # for regions that are only measured


@naming_keywords()
def find_objects(
    image: ImageLike,
    *,
    diameter: float | str | None = None,
    dark: bool | None = None,
    min_size: int | str | None = None,
    max_size: int | str | None = None,
    exclude_border: bool = False,
    space: str | None = None,
    **options: Unpack[ArrayOptions],
) -> Array:
    """Label separate things on a background, such as nuclei, and split those that touch.

    Parameters
    ----------
    image : array
        The frames of a series are treated alone, but share one diameter and one contrast.
    diameter : float or str, optional
        Of a typical object, in pixels along X, or such as "10um". By default it is measured.
    dark : bool, optional
        Whether the objects are darker than the background. By default the image decides.
    min_size, max_size : int or str, optional
        Smaller and larger objects are discarded. In pixels or voxels, or such as "50um2" or "1%".
    exclude_border : bool, default False
        Discard the objects that touch a side of the image, a face of a volume or an invalid area.
    space : "luv", "bands" or "raw", optional
        Three bands count as the colours of a picture. "bands" or "raw" says that they are channels.
    **options
        `axes`, `channel_axis`, `mask`, `nodata`, `bands`, `spacing`, `threads` and `progress`, as
        for `find_modes`. The objects are sought in a mixture of the `bands`.

    Returns
    -------
    labels : int32 array with the image's axes, without its bands
        The background and invalid pixels are 0. The objects of each frame are connected, and are
        numbered from 1 in raster order of their first pixels.

    Examples
    --------
    >>> rows, columns = np.ogrid[:100, :100]
    >>> image = np.hypot(rows - 50, abs(columns - 50) - 9) < 10  # two discs that overlap
    >>> int(msseg.find_objects(image).max())
    2
    """
    from msseg.stages.objects import label_objects, plan_for_objects

    require_known(options, ArrayOptions.__optional_keys__)
    wanted = ObjectSettings(
        diameter=diameter,
        dark=dark,
        min_size=min_size,
        max_size=max_size,
        exclude_border=exclude_border,
    )
    with workers_for(options) as workers:
        place = take_image(image, options, workers)
        if Settings(space=space).space is not None:
            metadata = replace(place.image.metadata, measured=space != "luv")
            place = replace(place, image=replace(place.image, metadata=metadata))
        plan, cost = plan_for_objects(place, wanted)
        if is_lazy(place):
            place = place.in_tiles(cost)
        return Regions.of(place, STORED_VALUES, label_objects(place, plan)).labels


@naming_keywords()
def region_table(
    labels: ImageLike | Regions, image: ImageLike | None = None, **options: Unpack[ArrayOptions]
) -> dict[str, Array]:
    """Measure the size, place, shape and band values of each region, as `msseg measure` does.

    Parameters
    ----------
    labels : array of whole numbers, or Regions
        It has the image's axes without C. 0 is no region. The numbers need not be consecutive, and
        a region need not be connected.
    image : array
        Its invalid pixels belong to no region. `Regions` bring their own.
    **options
        `axes`, `channel_axis`, `mask`, `nodata`, `bands`, `spacing`, `threads` and `progress`, as
        for `find_modes`. A spacing with a unit adds columns in that unit.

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
    require_known(options, ArrayOptions.__optional_keys__)
    with workers_for(options) as workers:
        regions = _given_regions(labels, image, options, workers)
        return _of_all_frames(regions, lambda f: f.table.rows(np.arange(f.labels.count + 1)))


@naming_keywords()
def neighbour_table(
    labels: ImageLike | Regions, **options: Unpack[ArrayOptions]
) -> dict[str, Array]:
    """List the pairs of regions that touch, as `--neighbours` does.

    Parameters
    ----------
    labels : array of whole numbers, or Regions
        0 is no region.
    **options
        Those of `region_table`, but for `bands`. Labels of three dimensions need `axes`.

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

    def table_of(frame: Partition) -> Table:
        return frame.naming.border_rows(frame.graph.pairs, frame.graph.borders["sides"])

    require_known(options, ArrayOptions.__optional_keys__ - {"bands"})
    with workers_for(options) as workers:
        image = None if isinstance(labels, Regions) else labels
        if image is not None and take_image(image, options, workers).form.axes.count("c"):
            raise InputError("labels have no bands: give their axes, such as zyx or tyx")
        return _of_all_frames(_given_regions(labels, image, options, workers), table_of)


@naming_keywords()
def classify_regions(
    labels: ImageLike | Regions,
    image: ImageLike | None = None,
    *,
    classes: Classes = "auto",
    **options: Unpack[LabelOptions],
) -> Array:
    """Group regions into classes, by mean shift on their mean features, weighted by area.

    Parameters
    ----------
    labels : array of whole numbers, or Regions
        The regions, with the image's axes but no bands. 0 is no region.
    image : array
        `Regions` bring their own.
    classes : int from 1 to 256, or "auto" (default)
        Exactly this many, if the regions have that many colours. All frames share them.
    **options
        `axes`, `channel_axis`, `mask`, `nodata`, `bands`, `spacing`, `space`, `range`, `threads`
        and `progress`, as for `find_modes`.

    Returns
    -------
    int32 array like `labels`
        Each pixel's class from 1, largest first. Invalid pixels and label 0 get 0.

    Examples
    --------
    >>> image = msseg.read_image("sample_images/coffee.png")
    >>> int(msseg.classify_regions(msseg.segment_image(image), image, classes=5).max())
    5
    """
    require_known(options, LabelOptions.__optional_keys__)
    require_classes("classes", classes)
    with workers_for(options) as workers:
        regions = _given_regions(labels, image, options, workers, take(Settings, options))
        return regions.classified(classes).array(
            lambda frame: frame.labels.renumbered(np.asarray(frame.classes)).window()
        )


def _given_regions(
    labels: ImageLike | Regions,
    image: ImageLike | None,
    options: Any,
    workers: Workers,
    settings: Settings | None = None,
) -> Regions:
    """With `settings`, the regions are compared in the space of the pixels that they hold."""
    if isinstance(labels, Regions) == (image is not None):
        raise SettingError("give labels and their image, or else Regions alone")
    if isinstance(labels, Regions):
        return to_regions(labels, None, options, workers)
    place = take_image(image, options, workers)
    numbers = take_labels(labels, place)
    space = STORED_VALUES
    if settings:
        inside = Source.of(Picture((numbers != 0)[..., None]), Metadata())
        space = replace(place, image=replace(place.image, user_mask=inside)).plan(settings).space
    return Regions.from_labels(place, space, by_frames(numbers, place))


def _of_all_frames(regions: Regions, table_of: Callable[[Partition], Table]) -> Table:
    tables = [table_of(frame) for frame in regions.frames]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
