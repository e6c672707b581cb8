"""The public functions on image files. They do what the commands do for one input."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from msseg.api.jobs import Job, only_job
from msseg.api.opening import opened
from msseg.api.report import Report
from msseg.api.request import (
    Request,
    filter_request,
    make_request,
    measure_request,
    objects_request,
    segment_request,
)
from msseg.api.running import run_job
from msseg.arrays import Array, Mask
from msseg.engine.budget import Budget
from msseg.errors import SettingError
from msseg.features.levels import default_space
from msseg.files.spacing import grid_steps
from msseg.settings import Classes, FileOptions, PathLike, ReadingOptions, Settings, require_known
from msseg.units import FileSteps
from msseg.workers import Workers


@dataclass(frozen=True)
class Image:
    """An image file as the commands see it: upright, without its alpha band."""

    pixels: Array  #: with the axes of `axes`
    mask: Mask  #: true where a pixel is valid; it has no bands
    axes: str  #: "yx", after "t" for frames and "z" for planes, and before "c" for several bands
    spacing: (
        tuple[float, ...] | None
    )  #: the step along each spatial axis, if known; it carries `unit` along
    unit: str | None  #: of the spacing, such as "um", "m" or "degree"
    space: str  #: the space in which the commands measure its colours
    nodata: float | None  #: pass it on, if a band may hold nothing else
    profile: bytes | None  #: the ICC profile of RGB pixels that are not sRGB


def read_image(
    path: PathLike | Sequence[PathLike],
    *,
    as_bands: bool = False,
    axes: str | None = None,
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
    >>> labels = msseg.segment_image(image.pixels, mask=image.mask, space=image.space)
    """
    options = {"page": page, "bands": bands, "nodata": nodata, "mask": mask}
    request = make_request(
        _paths(path, as_bands), {}, options | {"axes": axes, "takes_stacks": True}
    )
    job = Job(
        request.inputs[0], request.mask, outputs=(), band_files=request.inputs if as_bands else ()
    )
    with opened(job, request, Budget(None), Workers.of(None).count) as (source, _):
        scene = source.scene()
    is_grey = source.bands == 1
    known = source.layout.spacing
    spacing, unit = (known.steps, known.unit) if known else grid_steps(source.metadata.geotags)
    return Image(
        # A copy, where the reader's array is read-only or is mapped from the file.
        pixels=np.require(
            scene.pixels[..., 0] if is_grey else scene.pixels, requirements=["C", "W", "E"]
        ),
        mask=np.ones(scene.size, bool) if scene.valid is None else scene.valid,
        axes=source.metadata.leading + ("yx" if is_grey else "yxc"),
        spacing=spacing and FileSteps.of(spacing, known),
        unit=unit,
        space=default_space(scene),
        nodata=source.metadata.nodata,
        profile=scene.profile,
    )


def filter_file(
    input: PathLike | Sequence[PathLike], output: PathLike, **options: Unpack[FileOptions]
) -> Report:
    """Smooth an image file, as `msseg filter` does.

    Parameters
    ----------
    input, output : paths
        The output's extension chooses its format. It appears whole, or not at all.
    as_bands, axes, page, bands, nodata, mask : see `read_image`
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

    See `find_modes` for the others.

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
    return _run(filter_request(_paths(input, options.get("as_bands")), output, _known(options)))


def segment_file(
    input: PathLike | Sequence[PathLike],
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
    merge: float | Sequence[float] | None = None,
    regions: int | Sequence[int] | None = None,
    scale: float | Sequence[float] | None = None,
    shape: float | None = None,
    superpixels: int | None = None,
    classes: Classes | None = None,
    markers: PathLike | None = None,
    min_size: int | str = Settings.min_size,
    grouping: str = Settings.grouping,
    **options: Unpack[FileOptions],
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

    min_size, grouping, shape, superpixels, **options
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
    outputs = {"output": output, "labels": labels, "overlay": overlay, "table": table}
    outputs |= {"neighbours": neighbours}
    outputs |= {"polygons": polygons, "boundaries": boundaries, "class_map": class_map}
    cuts = {"merge": merge, "regions": regions, "min_size": min_size, "grouping": grouping}
    cuts |= {"scale": scale, "shape": shape, "superpixels": superpixels}
    classing = {"classes": classes, "markers": markers}
    paths = _paths(input, options.get("as_bands"))
    given = {**outputs, "smooth": smooth, **cuts, **classing, **_known(options)}
    return _run(segment_request(paths, given))


def objects_file(
    input: PathLike | Sequence[PathLike],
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
    **options: Unpack[ReadingOptions],
) -> Report:
    """Count and outline the objects in an image file, as `msseg objects` does.

    Parameters
    ----------
    input : a path, or with `as_bands` a list of them
    output, labels, overlay, table, neighbours, polygons, smooth : optional
        See `segment_file`. Counting needs no output.
    diameter, dark, min_size, max_size, exclude_border : optional
        See `find_objects`.
    **options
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
    given: dict[str, Any] = dict(_known(options, ReadingOptions), output=output, labels=labels)
    given |= {"overlay": overlay, "table": table, "neighbours": neighbours, "polygons": polygons}
    given |= {"smooth": smooth, "diameter": diameter, "dark": dark, "min_size": min_size}
    given |= {"max_size": max_size, "exclude_border": exclude_border}
    given["detected_bands"] = given.pop("bands", None)
    return _run(objects_request(_paths(input, options.get("as_bands")), given))


def measure_file(
    labels: PathLike,
    input: PathLike | Sequence[PathLike],
    table: PathLike | None = None,
    *,
    neighbours: PathLike | None = None,
    **options: Unpack[ReadingOptions],
) -> Report:
    """Measure the regions of a label file in an image file, as `msseg measure` does.

    Parameters
    ----------
    labels : path
        Any label map on the image's grid.
    input : a path, or with `as_bands` a list of them
    table, neighbours : paths
        A row for each region, and one for each pair that touches. Name at least one.
    **options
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
    require_known(options, ReadingOptions.__optional_keys__ - {"show"})
    given = {"label_file": labels, "table": table, "neighbours": neighbours}
    given |= _known(options, ReadingOptions)
    return _run(measure_request(_paths(input, options.get("as_bands")), given))


def _paths(given: PathLike | Sequence[PathLike], as_bands: bool | None) -> list[PathLike]:
    if isinstance(given, str | os.PathLike):
        return [given]
    if not as_bands or not (paths := list(given)):
        raise SettingError("give one path, or a list of band files with as_bands=True")
    return paths


def _known(options: Mapping[str, Any], kind: Any = FileOptions) -> dict[str, Any]:
    require_known(options, kind.__optional_keys__)
    return dict(options)


def _run(request: Request) -> Report:
    workers = Workers.of(request.settings.threads)
    return run_job(only_job(request), request, Budget(request.memory), workers)
