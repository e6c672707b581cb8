"""What the user asked for, as one job for each input. Everything is checked before any work."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from msseg.errors import InputError, SettingError
from msseg.files import formats
from msseg.files.formats import Format
from msseg.settings import Cut, Settings

# For each kind of output: its option, and the formats that it may have.
KINDS = {
    "filtered": ("-o", formats.IMAGES),
    "painted": ("-o", formats.IMAGES),
    "labels": ("--labels", formats.LABELS),
    "overlay": ("--overlay", formats.IMAGES),
    "table": ("--table", formats.TABLES),
    "polygons": ("--polygons", formats.POLYGONS),
    "boundaries": ("--boundaries", formats.IMAGES),
    "clusters": ("-o", formats.POINTS | formats.IMAGES),
    "plot": ("--plot", formats.PLOTS),
}


@dataclass(frozen=True, kw_only=True)
class Request:
    inputs: tuple[str, ...]
    templates: dict[str, str]  # by kind of output
    settings: Settings
    mask: str | None = None
    page: int | None = None
    bands: tuple[int, ...] | None = None
    cuts: tuple[Cut, ...] = ()
    can_tile: bool = False
    memory: int | None = None
    tile: int | None = None
    scheduler: str | None = None
    recursive: bool = False
    overwrite: bool = False
    skip_existing: bool = False
    as_json: bool = False
    quiet: bool = False


@dataclass(frozen=True)
class Output:
    kind: str
    name: str
    format: Format | None  # None on stdout, where it follows the input
    cut: Cut | None = None


@dataclass(frozen=True)
class Job:
    input: str
    mask: str | None
    outputs: tuple[Output, ...]


def plan_jobs(request: Request) -> list[Job]:
    if request.overwrite and request.skip_existing:
        raise SettingError("--overwrite and --skip-existing contradict each other")
    if (request.tile or request.scheduler) and request.settings.solver != "ms":
        raise SettingError(
            f"{request.settings.solver} needs the whole image: tiles take --solver ms"
        )
    jobs = [
        _job(request, name, folder)
        for given in request.inputs
        for name, folder in _find(given, request.recursive)
    ]
    jobs = list(dict.fromkeys(jobs))
    _require_distinct(jobs, request.as_json)
    if request.skip_existing:
        return [
            replace(job, outputs=tuple(o for o in job.outputs if not _exists(o))) for job in jobs
        ]
    for output in (output for job in jobs for output in job.outputs):
        if _exists(output) and not request.overwrite:
            raise SettingError(f"{output.name} exists: add --overwrite to replace it")
    return jobs


def _find(given: str, recursive: bool) -> Iterator[tuple[str, str]]:
    """The inputs, each with its folder relative to the one that the user named."""
    if given == "-" or not os.path.isdir(given):
        yield given, ""
        return

    def refuse(error: OSError) -> None:
        raise SettingError(f"cannot list {error.filename}: {error.strerror}")

    found = False
    for folder, subfolders, names in os.walk(given, onerror=refuse):
        subfolders[:] = sorted(name for name in subfolders if recursive and name[0] != ".")
        for name in sorted(names):
            if name[0] != "." and Path(name).suffix.lower() in formats.READABLE:
                found = True
                yield str(Path(folder, name)), os.path.relpath(folder, given)
    if not found:
        raise SettingError(
            f"no images in {given}" + " (--recursive looks deeper)" * (not recursive)
        )


def _job(request: Request, name: str, folder: str) -> Job:
    path = Path("stdin" if name == "-" else name)
    fields = {"stem": path.stem, "ext": path.suffix[1:], "dir": folder or "."}
    outputs = []
    for kind, template in request.templates.items():
        option, choices = KINDS[kind]
        for cut in request.cuts if request.cuts and kind != "boundaries" else [None]:
            target = _fill(template, fields | _cut_field(cut))
            form = None if target == "-" else formats.format_of(option, target, choices)
            outputs.append(Output(kind, target, form, cut))
    return Job(name, None if request.mask is None else _fill(request.mask, fields), tuple(outputs))


def _cut_field(cut: Cut | None) -> dict[str, str]:
    if cut is None:
        return {}
    return {"regions": str(cut.regions)} if cut.regions else {"merge": f"{cut.level:g}"}


def _fill(template: str, fields: dict[str, str]) -> str:
    def field(match: re.Match[str]) -> str:
        if match[1] not in fields:
            known = ", ".join(f"{{{name}}}" for name in fields)
            raise SettingError(f"{template}: {match[0]} is not one of {known}")
        return fields[match[1]]

    return str(Path(re.sub(r"\{(\w+)\}", field, template)))


def _identity(name: str) -> object:
    """The same for all names of a file: through links, and where the disk ignores case."""
    try:
        status = os.stat(name)
    except OSError:
        # Whether a disk that is yet to be written ignores case cannot be known.
        return unicodedata.normalize("NFC", os.path.realpath(name)).casefold()
    return status.st_dev, status.st_ino


def _require_distinct(jobs: list[Job], as_json: bool) -> None:
    read = [name for job in jobs for name in (job.input, job.mask) if name]
    if read.count("-") > 1:
        raise SettingError("standard input can be read only once")
    read += [part for name in read if name.lower().endswith(".vrt") for part in _vrt_parts(name)]
    inputs = {_identity(name) for name in read if name != "-"}
    writers: dict[object, tuple[Job, Output]] = {}
    for job in jobs:
        for output in job.outputs:
            if output.name == "-" and as_json:
                raise SettingError("--json and an output cannot both go to standard output")
            key = "-" if output.name == "-" else _identity(output.name)
            if key in inputs:
                raise SettingError(f"{output.name} is an input, and inputs are never overwritten")
            other, rival = writers.setdefault(key, (job, output))
            if other is not job:
                raise SettingError(
                    f"{other.input} and {job.input} would both be written to {output.name}: "
                    "tell them apart with {stem}, {ext} or {dir}"
                )
            if rival is not output:
                hint = ": put {regions} or {merge} in its name" * (rival.cut != output.cut)
                raise SettingError(f"two outputs would both be written to {output.name}{hint}")


def _vrt_parts(name: str) -> list[str]:
    from msseg.files.magic import decoding
    from msseg.files.vrt import local_parts

    # A bad VRT is reported when its turn comes.
    with contextlib.suppress(InputError), decoding():
        return [str(part) for part in local_parts(Path(name))]
    return []


def _exists(output: Output) -> bool:
    if output.name == "-" or not os.path.exists(output.name):
        return False
    if not os.path.isfile(output.name):
        raise SettingError(f"{output.name} exists, and is not a plain file")
    return True
