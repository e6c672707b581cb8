"""What the commands that take a single input share."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from msseg.cli.budget import Budget
from msseg.cli.console import printable
from msseg.cli.opening import opened
from msseg.cli.options import take
from msseg.cli.request import Job, Request, plan_jobs
from msseg.errors import InputError, SettingError
from msseg.files.magic import decoding, holds_points
from msseg.files.reading import open_file
from msseg.files.source import Source
from msseg.settings import Settings

if TYPE_CHECKING:
    from msseg.files.point_tables import PointTable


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


def read_image_or_points(
    job: Job, request: Request, given: dict[str, Any], threads: int
) -> "Source | PointTable":
    from msseg.files.point_tables import read_points

    with decoding(), open_file(job.input) as file:
        if holds_points(file):
            if given.get("hs") or given.get("hr"):
                raise SettingError("--hs and --hr are for images: points take --bandwidth")
            return read_points(file.read(), given["columns"], given["weights"])
        if given["columns"] or given["weights"]:
            raise SettingError("--columns and --weights are for tables: an image takes --bands")
        with opened(job, request, Budget(request.memory), threads, file) as (source, _):
            return source
