"""What the commands that take a single input share."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from msseg.api.jobs import Job, only_job
from msseg.api.opening import opened
from msseg.api.request import Request, make_request
from msseg.engine.budget import Budget
from msseg.errors import InputError, SettingError
from msseg.files import formats
from msseg.files.magic import NPY_MAGIC, decoding, holds_points
from msseg.files.read.images import open_file
from msseg.files.source import Source
from msseg.files.tables.points import PointTable, read_points
from msseg.files.tables.sheets import Layout
from msseg.settings import Settings, field_names, take

READING_OPTIONS = "space", "range", "bands", "show", "nodata", "mask", "axes", "spacing", "page"
IMAGE_OPTIONS = "hs", "hr", "grouping", "colours", *READING_OPTIONS
TABLE_OPTIONS = "columns", "weights", "delimiter", "decimal", "header"


@dataclass(frozen=True)
class Call:
    """A command's options."""

    options: Mapping[str, Any]  # all of them, with the input's `name` or several `inputs`
    chosen: Mapping[str, str]  # those that the user gave, even at their defaults, and their flags

    def __getitem__(self, name: str) -> Any:
        return self.options[name]

    def only_job(self, outputs: Mapping[str, str | None], **changes: Any) -> tuple[Request, Job]:
        known = (field_names(Request) | field_names(Settings)) & self.options.keys()
        options = {name: self[name] for name in known} | changes
        request = make_request(self.options.get("inputs") or [self["name"]], outputs, options)
        return request, only_job(request)

    def refuse(self, names: tuple[str, ...], reason: str) -> None:
        for name in names:
            if name in self.chosen:
                raise SettingError(f"{self.chosen[name]} {reason}")


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def read_image_or_points(
    job: Job, request: Request, call: Call, threads: int
) -> Source | PointTable:
    if formats.is_store(job.input):
        call.refuse(TABLE_OPTIONS, "is for tables, but the input is an image")
        with opened(job, request, Budget(request.memory), threads) as (source, _):
            return source
    with decoding(), open_file(job.input) as file:
        is_array = file.read(len(NPY_MAGIC)) == NPY_MAGIC
        file.seek(0)
        if holds_points(file) and not (is_array and _asks_for_image(job, call)):
            advice = ": give a grey .npy image a third axis of length 1" if is_array else ""
            call.refuse(IMAGE_OPTIONS, f"is for images, but the input holds points{advice}")
            layout = take(Layout, call.options)
            return read_points(file.read(), call["columns"], call["weights"], layout)
        call.refuse(TABLE_OPTIONS, "is for tables, but the input is an image")
        with opened(job, request, Budget(request.memory), threads, file) as (source, _):
            return source


def _asks_for_image(job: Job, call: Call) -> bool:
    """An array of two dimensions may be points or a grey image, so the options decide."""
    forms = [output.format for output in job.outputs if output.kind == "clusters"]
    writes_image = any(form and form not in formats.POINTS.values() for form in forms)
    return writes_image or not call.chosen.keys().isdisjoint(["hs", "hr", "axes"])
