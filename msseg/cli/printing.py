"""What each command prints of its results."""

import collections
from collections.abc import Iterable

import click

from msseg.cli.console import Console, aligned
from msseg.errors import counted
from msseg.jobs.commands import Cluster, Command, Compare, Sweep
from msseg.jobs.planning import Batch
from msseg.jobs.report import Report

SHOWN_EXTENSIONS = 5


def print_reports(
    command: Command, batch: Batch, reports: Iterable[Report], console: Console, as_json: bool
) -> int:
    """Returns the number of failures."""
    failures = 0
    for report in reports:
        if report.error:
            failures += 1
            console.fail(f"{report.input}: {report.error}")
        elif not as_json:
            _print_result(command, report, console)
        if as_json:
            console.record(vars(report))
    _note_passed_over(batch, console)
    if failures and len(batch.jobs) > 1:
        console.say(f"msseg: {failures} of {len(batch.jobs)} inputs failed")
    return failures


def _print_result(command: Command, report: Report, console: Console) -> None:
    is_stdout_taken = "-" in command.templates.values()
    if isinstance(command, Cluster):
        header = ["label", "size", *report.columns]
        columns = [range(report.clusters), report.sizes, *zip(*report.modes, strict=True)]
        if report.hex:
            header.append("hex")
            columns.append(report.hex)
        click.echo(aligned(header, list(zip(*columns, strict=True))), err=is_stdout_taken)
        found = counted(report.clusters, "cluster")
        console.say(f"{report.input}: {found} (bandwidth {report.bandwidth:.4g})")
    elif isinstance(command, Compare):
        rows = [tuple(result.values()) for result in report.solvers]
        click.echo(aligned(list(report.solvers[0]), rows), err=is_stdout_taken)
    elif not isinstance(command, Sweep):  # Its sheet says it all.
        console.say(f"{report.input}: {_summary(report)}")
        if report.objects is not None and not is_stdout_taken:
            console.result(f"{report.objects} {report.input}")


def _note_passed_over(batch: Batch, console: Console) -> None:
    if batch.not_images:
        extensions = collections.Counter(path.suffix.lower() or "none" for path in batch.not_images)
        shown = [extension for extension, _ in extensions.most_common(SHOWN_EXTENSIONS)]
        if len(extensions) > SHOWN_EXTENSIONS:
            shown.append("and others")
        files = counted(len(batch.not_images), "file")
        console.note(f"passed over {files} without an image's extension ({', '.join(shown)})")
    if batch.parts:
        console.note(f"read {counted(batch.parts, 'file')} as part of another OME-TIFF")
    if batch.earlier_outputs:
        console.note(
            f"passed over {counted(batch.earlier_outputs, 'file')} that this command writes"
        )


def _summary(report: Report) -> str:
    if report.skipped:
        return "skipped, its outputs exist"
    result = "filtered"
    if report.regions is not None:
        counts = report.regions if isinstance(report.regions, list) else [report.regions]
        result = ", ".join(counted(count, "region") for count in counts)
    if isinstance(report.classes, int):
        result += f" of {report.classes} class" + "es" * (report.classes != 1)
    if report.objects is not None:
        result = counted(report.objects, "object")
        used = f"{'dark' if report.dark else 'bright'}, {report.diameter:.3g} pixels across"
    elif report.labels:
        used = f"those of {report.labels}"
    else:
        lows, highs = zip(*report.range, strict=True)
        levels = f"{report.space} {min(lows):g} to {max(highs):g}"
        used = f"hs {report.hs:g}, hr {report.hr:g}, {levels}, {report.search} search"
    if result != "filtered" and len(report.band_names) > 1:
        used += "; bands " + ", ".join(f"{n} {name}" for n, name in report.band_names.items())
    if "z" in report.axes:
        steps = ", ".join(f"{step:.3g}" for step in report.spacing or ())
        voxel = f"spacing {steps} {report.unit or ''}".strip()
        used = f"{voxel if steps else 'no spacing, so cubic voxels'}; {used}"
    if report.axes != "yx" and (report.axes, report.shape[-1]) != ("yxc", 3):
        lengths = zip(report.axes.upper(), report.shape, strict=True)
        used = " × ".join(f"{length} {axis}" for axis, length in lengths) + f"; {used}"
    return f"{result} in {report.seconds:.2f} s ({used})"
