"""From a command to one job for each input. Everything is checked before any work."""

import collections
import os
import re
from collections.abc import Hashable, Mapping
from dataclasses import field, replace
from pathlib import Path

from msseg.errors import SettingError
from msseg.files import formats
from msseg.files.formats import Format
from msseg.files.safety.protection import parts_of, protect_inputs
from msseg.files.safety.related import identity, is_taken, list_folder
from msseg.jobs.commands import Command
from msseg.records import Record
from msseg.settings import Cut

INPUT_FIELD = re.compile(r"\{(stem|ext|dir)\}")


class Output(Record):
    kind: str
    name: str
    format: Format | None  # None on stdout, where it follows the input
    cut: Cut | None = None
    is_shared: bool = False  # a table that takes the rows of all inputs


class Input(Record):
    """A file, and which of its images is meant."""

    file: str
    series: int | None = None  # from 1
    band_files: tuple[str, ...] = ()  # all the files, if each holds some bands of the image


class Job(Record):
    input: Input
    outputs: tuple[Output, ...] = ()
    # The files of the command's `companions` that were named
    companions: Mapping[str, str] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.input, self.outputs))


class Batch(Record):
    jobs: list[Job]
    not_images: list[Path]  # the files in the input folders that were passed over
    parts: int  # how many files were passed over as parts of an OME-TIFF that is an input
    earlier_outputs: int  # how many images in those folders are outputs of these jobs


def only_job(command: Command) -> Job:
    _require_one_input(command)
    return plan_batch(command).jobs[0]


def _require_one_input(command: Command) -> None:
    name, *others = command.input_names
    if others and not command.as_bands:
        raise SettingError(
            "this takes one file, or the bands of one scene with --as-bands; "
            "join tiles that lie side by side with gdalbuildvrt"
        )
    if _is_folder(name):
        raise SettingError(f"{name} is a folder, and this takes one file")


def plan_batch(command: Command) -> Batch:
    if not command.takes_batches:
        _require_one_input(command)
    found, others = _find(command)
    found = _without_companions(found)
    earlier = _earlier_outputs(found, command.skip_existing)
    parts = _further_parts([job for job in found if job not in earlier])
    jobs = [job for job in found if job not in earlier and job not in parts]
    read = [name for job in jobs for name in (job.input.file, *job.companions.values())]
    read += [name for job in jobs for name in job.input.band_files[1:]]
    if read.count("-") > 1:
        raise SettingError("standard input can be read only once")
    read = [name for name in read if name != "-"]
    written = list(dict.fromkeys(name for job in jobs for name in _output_files(job)))
    protect_inputs(read, written, command.overwrite)
    _require_distinct(jobs)
    if command.skip_existing:
        for output in jobs[0].outputs:
            if output.is_shared and _exists(output):
                raise SettingError(
                    f"--skip-existing cannot add rows to {output.name}: delete that file"
                )
        jobs = [
            replace(job, outputs=tuple(o for o in job.outputs if not _exists(o))) for job in jobs
        ]
    elif not command.overwrite and (taken := next(filter(is_taken, written), None)):
        raise SettingError(f"{taken} exists: add --overwrite to replace it")
    used = set(map(identity, read + written)) if others else set()
    not_images = [path for path in others if identity(path) not in used]
    return Batch(jobs, not_images, len(parts), len(earlier))


def _is_folder(name: str) -> bool:
    return os.path.isdir(name) and not formats.is_store(name)


def _find(command: Command) -> tuple[dict[Job, str | None], list[Path]]:
    """The jobs, and the files in the input folders that are not images.

    Each job comes with its subfolder of the folder that the user named, or None if they named
    the file itself.
    """
    names = command.input_names
    if command.as_bands:
        if folder := next(filter(_is_folder, names), None):
            raise SettingError(f"{folder} is a folder: name the band files, in their order")
        job = _job(command, names[0], ".")
        return {replace(job, input=replace(job.input, band_files=names)): None}, []
    found: dict[Job, str | None] = {}
    passed_over = []
    for given in names:
        if given == "-" or not _is_folder(given):
            found[_job(command, given, ".")] = None
            continue
        images, others = list_folder(given, command.recursive)
        if not images:
            among = f", only files such as {others[0].name}" if others else ""
            hint = "" if command.recursive else " (--recursive looks deeper)"
            raise SettingError(f"no images in {given}{among}{hint}")
        for path in images:
            subfolder = os.path.relpath(path.parent, given)
            found.setdefault(_job(command, str(path), subfolder), subfolder)
        passed_over += others
    return found, list(dict.fromkeys(passed_over))


def _without_companions(found: dict[Job, str | None]) -> dict[Job, str | None]:
    """A file in a folder is no input if it is another input's mask, markers or labels."""
    companions = {identity(name) for job in found for name in job.companions.values()}

    def is_companion(job: Job) -> bool:
        key = identity(job.input.file)
        return key in companions and key not in map(identity, job.companions.values())

    kept = {job: folder for job, folder in found.items() if not (folder and is_companion(job))}
    return kept or found


def _further_parts(jobs: list[Job]) -> set[Job]:
    """Each file of an OME-TIFF that spans several gives the whole image, so the first will do."""
    covered: dict[Hashable, Hashable] = {}  # for each part, the input that it is read through
    further = set()
    for job in jobs if len(jobs) > 1 else ():
        key = identity(job.input.file)
        if covered.get(key, key) != key:
            further.add(job)
        elif ".ome." in Path(job.input.file).name.lower():
            covered |= dict.fromkeys(map(identity, parts_of(job.input.file)), key)
    return further


def _earlier_outputs(found: dict[Job, str | None], skip_existing: bool) -> set[Job]:
    """The jobs whose input was found in a folder, but is what another job writes."""
    writers: dict[Hashable, list[Job]] = collections.defaultdict(list)
    for job in found:
        for name in _output_files(job):
            writers[identity(name)].append(job)
    earlier = set()
    for job, subfolder in found.items():
        key = identity(job.input.file)
        sources = [
            other.input.file for other in writers.get(key, []) if identity(other.input.file) != key
        ]
        if subfolder is None or not sources:
            continue
        # With -o {stem}.png, an a.png beside a.jpg may be an output or an original. It counts as
        # an output only if it will not be replaced, or lies in a subfolder apart from its source.
        is_its_own_output = job in writers[key]
        is_apart = subfolder != "." and identity(Path(job.input.file).parent) not in {
            identity(Path(source).parent) for source in sources
        }
        if not is_its_own_output or skip_existing or is_apart:
            earlier.add(job)
    # If files are only each other's outputs, none came first, and all are inputs.
    return earlier if len(earlier) < len(found) else set()


def _output_files(job: Job) -> list[str]:
    return [output.name for output in job.outputs if output.name != "-"]


def _job(command: Command, name: str, folder: str) -> Job:
    path = Path("stdin" if name == "-" else name)
    extension = formats.extension(path)
    fields = {"stem": path.name.removesuffix(extension), "ext": extension[1:], "dir": folder}
    is_batch = not command.as_bands and (
        len(command.inputs) > 1 or _is_folder(command.input_names[0])
    )
    outputs = []
    for kind, template in command.templates.items():
        rules = formats.KINDS[kind]
        for cut in command.cuts if command.cuts and kind != "boundaries" else [None]:
            target = _fill(template, fields | (cut.field if cut else {}))
            form = None if target == "-" else formats.format_of(rules.option, target, rules.formats)
            is_shared = is_batch and rules.can_be_shared and not INPUT_FIELD.search(template)
            outputs.append(Output(kind, target, form, cut, is_shared))
    companions = {
        role: _fill(os.fspath(template), fields)
        for role, template in command.companions().items()
        if template is not None
    }
    return Job(Input(name, command.series), tuple(outputs), companions)


def _fill(template: str, fields: dict[str, str]) -> str:
    def value_of(match: re.Match[str]) -> str:
        if match[1] not in fields:
            known = ", ".join(f"{{{name}}}" for name in fields)
            raise SettingError(f"{template}: {match[0]} is not one of {known}")
        return fields[match[1]]

    name = str(Path(re.sub(r"\{(\w+)\}", value_of, template)))
    return "./-" if name == "-" and template != "-" else name  # Only - itself is standard output.


def _require_distinct(jobs: list[Job]) -> None:
    writers: dict[Hashable, tuple[Job, Output]] = {}
    for job in jobs:
        for output in job.outputs:
            key = "-" if output.name == "-" else identity(output.name)
            other, rival = writers.setdefault(key, (job, output))
            if rival == output and output.is_shared:
                continue
            if other is not job:
                raise SettingError(
                    f"{other.input.file} and {job.input.file} would both be written to "
                    f"{output.name}: tell them apart with {{stem}}, {{ext}} or {{dir}}. If they "
                    "are the bands of one scene, add --as-bands; if they lie side by side, join "
                    "them with gdalbuildvrt"
                )
            if rival is not output:
                advice = ": put {scale} in its name"
                if not (output.cut and output.cut.scale):
                    advice = ": put {regions} or {merge} in its name"
                hint = advice * (rival.cut != output.cut)
                raise SettingError(f"two outputs would both be written to {output.name}{hint}")


def _exists(output: Output) -> bool:
    return output.name != "-" and is_taken(output.name)
