"""The public functions on image files. They do what the commands do for one input."""

import os
from collections.abc import Callable, Sequence
from typing import Unpack

import numpy as np

from msseg.errors import SettingError, naming_keywords
from msseg.features.levels import default_space
from msseg.image.forms import Image
from msseg.image.map_units import grid_steps
from msseg.image.units import Spacing
from msseg.jobs.commands import Command, Filter, Measure, Objects, Segment
from msseg.jobs.opening import Access, opened
from msseg.jobs.planning import Input, Job, only_job
from msseg.jobs.report import Report
from msseg.jobs.running import run_job
from msseg.settings import (
    Classes,
    GroupingOptions,
    ImageOptions,
    PathLike,
    SearchOptions,
    Several,
    require_known,
)
from msseg.tiling.resources import Budget, SharedBudget
from msseg.tiling.workers import Workers, working

Paths = PathLike | Sequence[PathLike]
Progress = Callable[[float], object] | None


class MeasureOptions(ImageOptions, total=False):
    """The keywords that all functions on files share: see `filter_file`."""

    as_bands: bool
    series: int | None
    page: int | None
    mask: PathLike | None
    overwrite: bool
    skip_existing: bool
    memory: float | str | None
    tile: int | None
    scheduler: str | None


class FileOptions(MeasureOptions, total=False):
    show: Sequence[int] | None


class FilterOptions(FileOptions, SearchOptions, total=False):
    pass


class SegmentOptions(FilterOptions, GroupingOptions, total=False):
    pass


@naming_keywords()
def read_image(
    path: Paths,
    *,
    as_bands: bool = False,
    axes: str | None = None,
    series: int | None = None,
    page: int | None = None,
    bands: Sequence[int] | None = None,
    nodata: float | None = None,
    mask: PathLike | None = None,
) -> Image:
    """Read a whole image into memory, in any format that the commands read.

    Parameters
    ----------
    path : the file, or with `as_bands` a list of files
    as_bands : bool, default False
        The files are the bands of one scene. Coarser ones are resampled to the finest.
    axes : str, optional
        What the axes of the stored array are, such as "zyx". By default the file's.
    series : int, optional
        Which image of a file that holds several separate ones, from 1.
    page : int, optional
        Read only this plane of a stack or an animation, from 1.
    bands : list of int, optional
        The bands to read, from 1.
    nodata : float, optional
        The value of invalid pixels. By default the file's.
    mask : path, optional
        An image that is 0 where pixels are to be left out, or a file of polygons to keep to.

    Returns
    -------
    Image

    Examples
    --------
    >>> image = msseg.read_image("sample_images/coins.png")
    >>> labels = msseg.segment_image(image)
    """
    command = Command(
        inputs=_paths(path, as_bands),
        axes=axes,
        series=series,
        page=page,
        bands=bands,
        nodata=nodata,
        mask=mask,
    )
    names = command.input_names
    companions = {} if mask is None else {"mask": os.fspath(mask)}
    job = Job(Input(names[0], series, names if as_bands else ()), companions=companions)
    threads = Workers.of(None).count
    access = Access(
        SharedBudget(Budget()), threads, command.settings, can_tile=False, bands=command.given_bands
    )
    with opened(job, command, access) as (source, _):
        scene = source.scene()
    is_grey = source.bands == 1
    spacing = source.layout.spacing
    steps, unit = grid_steps(source.metadata.geotags)
    if steps and not spacing:
        spacing = Spacing(steps, unit, is_true=False)
    return Image(
        # A copy, where the reader's array is read-only or is mapped from the file.
        pixels=np.require(
            scene.pixels[..., 0] if is_grey else scene.pixels, requirements=["C", "W", "E"]
        ),
        mask=np.ones(scene.size, bool) if scene.valid is None else scene.valid,
        axes=source.metadata.leading + ("yx" if is_grey else "yxc"),
        spacing=spacing,
        unit=spacing.unit if spacing else None,
        space=default_space(scene),
        nodata=source.metadata.nodata,
        profile=scene.profile,
        _metadata=source.metadata,
    )


@naming_keywords()
def filter_file(
    input: Paths, output: PathLike, *, progress: Progress = None, **options: Unpack[FilterOptions]
) -> Report:
    """Smooth an image file, as `msseg filter` does.

    Parameters
    ----------
    input, output : paths
        The output's extension chooses its format. It appears whole, or not at all.
    as_bands, axes, series, page, bands, nodata, mask : see `read_image`
    show : list of int, optional
        The bands that previews show as red, green and blue, from 1.
    overwrite : bool, default False
        Replace an output that exists.
    skip_existing : bool, default False
        Write only the outputs that are missing.
    memory : int or str, optional
        Bytes to stay under, or a size such as "2GB". Larger images go in tiles.
    tile : int, optional
        Work in tiles of this side. The result is the same for any.
    scheduler : str, optional
        The address of a Dask cluster that is to run the tiles.

    progress, **options
        See `find_modes`.

    Returns
    -------
    Report
        The facts of the command's `--json` line, as attributes.

    Examples
    --------
    >>> report = msseg.filter_file("sample_images/coffee.png", "out/smooth.png", hr=8)
    >>> report.hr
    8.0
    """
    require_known(options, FilterOptions.__optional_keys__)
    inputs = _paths(input, options.get("as_bands"))
    return _run(Filter(inputs=inputs, output=output, **options), progress)


@naming_keywords()
def segment_file(
    input: Paths,
    output: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    overlay: PathLike | None = None,
    table: PathLike | None = None,
    neighbours: PathLike | None = None,
    polygons: PathLike | None = None,
    smooth: float | None = None,
    boundaries: PathLike | None = None,
    class_map: PathLike | None = None,
    merge: Several[float] = None,
    regions: Several[int] = None,
    scale: Several[float] = None,
    shape: float | None = None,
    superpixels: int | None = None,
    classes: Classes | None = None,
    markers: PathLike | None = None,
    progress: Progress = None,
    **options: Unpack[SegmentOptions],
) -> Report:
    """Divide an image file into regions, as `msseg segment` does.

    Parameters
    ----------
    input : a path, or with `as_bands` a list of them
    output : path, optional
        The regions in their mean colours. Name this or another output.
    labels, overlay, table, neighbours, polygons, boundaries, class_map : paths, optional
        As for the options of these names. All outputs appear together, or none does.
    smooth : float, optional
        Smooth the polygons by about so many pixels. By default 1 for SVG, and otherwise 0.
    merge, regions : a number or a list of them, optional
        Where to cut the merge tree. For several cuts, put {merge} or {regions} in the names.
    scale : a number or a list of them, optional
        As for `segment_image`. For several, put {scale} in the names.
    classes : int or "auto", optional
        Give each region a class, as `classify_regions` does.
    markers : path, optional
        An image of scribbles, whose classes spread as in `MergeTree.grow`.

    min_size, grouping, shape, superpixels, progress, **options
        See `segment_image` and `filter_file`.

    Returns
    -------
    Report
        The facts of the command's `--json` line, as attributes.

    Examples
    --------
    >>> report = msseg.segment_file("sample_images/coffee.png", table="out/t.csv", regions=12)
    >>> report.regions
    12
    """
    require_known(options, SegmentOptions.__optional_keys__)
    command = Segment(
        inputs=_paths(input, options.get("as_bands")),
        output=output,
        labels=labels,
        overlay=overlay,
        table=table,
        neighbours=neighbours,
        polygons=polygons,
        smooth=smooth,
        boundaries=boundaries,
        class_map=class_map,
        merge=merge,
        regions=regions,
        scale=scale,
        shape=shape,
        superpixels=superpixels,
        classes=classes,
        markers=markers,
        **options,
    )
    return _run(command, progress)


@naming_keywords()
def objects_file(
    input: Paths,
    output: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    overlay: PathLike | None = None,
    table: PathLike | None = None,
    neighbours: PathLike | None = None,
    polygons: PathLike | None = None,
    smooth: float | None = None,
    diameter: float | str | None = None,
    dark: bool | None = None,
    min_size: int | str | None = None,
    max_size: int | str | None = None,
    exclude_border: bool = False,
    progress: Progress = None,
    **options: Unpack[FileOptions],
) -> Report:
    """Count and outline the objects in an image file, as `msseg objects` does.

    Parameters
    ----------
    input : a path, or with `as_bands` a list of them
    output, labels, overlay, table, neighbours, polygons, smooth : optional
        See `segment_file`. Counting needs no output.
    diameter, dark, min_size, max_size, exclude_border : optional
        See `find_objects`.
    progress, **options
        Those of `filter_file` that concern files. `bands` are detected in, and all are measured.

    Returns
    -------
    Report
        The facts of the command's `--json` line, as attributes.

    Examples
    --------
    >>> msseg.objects_file("sample_images/coins.png", table="out/coins.csv").objects
    24
    """
    require_known(options, FileOptions.__optional_keys__)
    command = Objects(
        inputs=_paths(input, options.get("as_bands")),
        output=output,
        labels=labels,
        overlay=overlay,
        table=table,
        neighbours=neighbours,
        polygons=polygons,
        smooth=smooth,
        diameter=diameter,
        dark=dark,
        min_size=min_size,
        max_size=max_size,
        exclude_border=exclude_border,
        **options,
    )
    return _run(command, progress)


@naming_keywords()
def measure_file(
    labels: PathLike,
    input: Paths,
    table: PathLike | None = None,
    *,
    neighbours: PathLike | None = None,
    progress: Progress = None,
    **options: Unpack[MeasureOptions],
) -> Report:
    """Measure the regions of a label file in an image file, as `msseg measure` does.

    Parameters
    ----------
    labels : path
        Any label map on the image's grid.
    input : a path, or with `as_bands` a list of them
    table, neighbours : paths
        A row for each region, and one for each pair that touches. Name at least one.
    progress, **options
        Those of `filter_file` that concern files.

    Returns
    -------
    Report
        The facts of the command's `--json` line, as attributes.

    Examples
    --------
    >>> _ = msseg.objects_file("sample_images/coins.png", labels="out/coins.tif")
    >>> msseg.measure_file("out/coins.tif", "sample_images/coins.png", "out/sizes.csv").regions
    24
    """
    require_known(options, MeasureOptions.__optional_keys__)
    inputs = _paths(input, options.get("as_bands"))
    command = Measure(inputs=inputs, labels=labels, table=table, neighbours=neighbours, **options)
    return _run(command, progress)


def _paths(given: Paths, as_bands: bool | None) -> list[PathLike]:
    if isinstance(given, str | os.PathLike):
        return [given]
    if not as_bands or not (paths := list(given)):
        raise SettingError("give one path, or a list of band files with as_bands=True")
    return paths


def _run(command: Command, progress: Progress) -> Report:
    job = only_job(command)
    with working(command.threads, progress) as workers:
        return run_job(job, command, SharedBudget(Budget(command.memory_bytes)), workers)
