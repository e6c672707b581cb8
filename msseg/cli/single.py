"""What the commands that take a single input share."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from msseg.api.opening import opened
from msseg.api.request import Job, Request, plan_jobs
from msseg.cli.console import printable
from msseg.cli.options import take
from msseg.engine.budget import Budget
from msseg.errors import InputError, SettingError
from msseg.files import formats
from msseg.files.magic import NPY_MAGIC, decoding, holds_points
from msseg.files.read.images import open_file
from msseg.files.source import Source
from msseg.settings import Settings

if TYPE_CHECKING:
    from msseg.files.tables.points import PointTable

IMAGE_OPTIONS = "hs", "hr", "grouping", "space", "range", "bands", "nodata", "mask", "page"
TABLE_OPTIONS = "columns", "weights", "delimiter", "decimal", "header"


def only_job(given: dict[str, Any], templates: dict[str, str]) -> tuple[Request, Job]:
    if os.path.isdir(given["name"]):
        raise SettingError(f"{given['name']} is a folder, and this command takes one file")
    settings = take(Settings, {name: value for name, value in given.items() if value is not None})
    request = take(Request, given, inputs=(given["name"],), templates=templates, settings=settings)
    return request, plan_jobs(request)[0]


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(printable(f"{name}: {error}")) from error


def refuse_options(names: tuple[str, ...], reason: str) -> None:
    """Stop if the user gave one of these options, even at its default value."""
    context = click.get_current_context()
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name in names and source == ParameterSource.COMMANDLINE:
            raise SettingError(f"{'/'.join([option.opts[0], *option.secondary_opts])} {reason}")


def read_image_or_points(
    job: Job, request: Request, given: dict[str, Any], threads: int
) -> "Source | PointTable":
    from msseg.files.tables.points import read_points
    from msseg.files.tables.sheets import Layout

    with decoding(), open_file(job.input) as file:
        is_array = file.read(len(NPY_MAGIC)) == NPY_MAGIC
        file.seek(0)
        if holds_points(file) and not (is_array and _asks_for_image(job, given)):
            advice = ": give a grey .npy image a third axis of length 1" if is_array else ""
            refuse_options(IMAGE_OPTIONS, f"is for images, but the input holds points{advice}")
            return read_points(file.read(), given["columns"], given["weights"], take(Layout, given))
        refuse_options(TABLE_OPTIONS, "is for tables, but the input is an image")
        with opened(job, request, Budget(request.memory), threads, file) as (source, _):
            return source


def _asks_for_image(job: Job, given: dict[str, Any]) -> bool:
    """An array of two dimensions may be points or a grey image, so the command line decides."""
    forms = [output.format for output in job.outputs if output.kind == "clusters"]
    writes_image = any(form and form not in formats.POINTS.values() for form in forms)
    return writes_image or bool(given.get("hs") or given.get("hr"))
