"""What the commands that take a single input share."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from msseg.cli.budget import Budget
from msseg.cli.console import printable
from msseg.cli.opening import opened
from msseg.cli.options import take
from msseg.cli.request import Job, Request, plan_jobs
from msseg.errors import InputError, SettingError
from msseg.files.source import Source
from msseg.settings import Settings


def only_job(given: dict[str, Any], templates: dict[str, str]) -> tuple[Request, Job]:
    if os.path.isdir(given["name"]):
        raise SettingError(f"{given['name']} is a folder, and this command takes one file")
    settings = take(Settings, given)
    request = take(Request, given, inputs=(given["name"],), templates=templates, settings=settings)
    return request, plan_jobs(request)[0]


def read_whole(job: Job, request: Request, threads: int) -> Source:
    with opened(job, request, Budget(request.memory), threads) as source:
        return source


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(printable(f"{name}: {error}")) from error
