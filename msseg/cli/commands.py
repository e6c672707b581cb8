"""The commands, and their help."""

import contextlib
from typing import Any

import click

from msseg import __version__
from msseg.cli import options
from msseg.cli.console import Console
from msseg.cli.options import FILE, Sectioned, listed, section
from msseg.errors import SettingError
from msseg.jobs.commands import (
    SWEPT_HR,
    SWEPT_HS,
    Cluster,
    Command,
    Compare,
    Filter,
    Measure,
    Objects,
    Segment,
    Sweep,
)
from msseg.settings import ASSIGNMENTS, MANY_POINTS

TEMPLATES = """With several inputs or a folder, outputs are templates: {stem} is the input's name
without its extension, {ext} that extension, and {dir} its subfolder. A table whose name has none of
them takes the rows of all inputs. The name - is stdin or stdout.
"""


@click.group(
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 100,
    }
)
@click.version_option(__version__)
def msseg() -> None:
    """Mean shift filtering and segmentation.

    \b
    Examples:
      msseg filter photo.jpg -o smooth.png
      msseg segment photo.jpg -o painted.png --labels labels.tif
      msseg objects nuclei.tif --table nuclei.csv
      msseg sweep photo.jpg -o sheet.png
    """


@msseg.command("filter", cls=Sectioned, epilog=TEMPLATES)
@section(
    "Output",
    click.option(
        "-o", "--output", type=FILE, required=True, metavar="IMAGE", help="The filtered image."
    ),
)
@section("Level of detail", options.bandwidths)
@section("Mean shift", options.solver, options.search, options.solving)
@section("Reading the input", options.reading)
@section("Large scenes", options.scaling)
@section("Batches and messages", options.batch)
def filter_command(quiet: bool, as_json: bool, **given: Any) -> int:
    """Smooth images and keep their edges.

    Each pixel takes the colour of its mode. The output keeps the input's bit depth, bands,
    transparency and georeferencing; a .jpg is an 8-bit preview.

    \b
    Examples:
      msseg filter photo.jpg -o smooth.png
      msseg filter photos/ -o 'painterly/{stem}.jpg' --hs 16 --hr 12
    """
    return _run(Filter(**given), quiet, as_json)


@msseg.command(cls=Sectioned, epilog=TEMPLATES)
@section(
    "Outputs",
    options.region_outputs,
    click.option(
        "--boundaries",
        type=FILE,
        metavar="IMAGE",
        help="The level at which each boundary merges, as brightness.",
    ),
)
@section("Level of detail", options.bandwidths, options.grouping)
@section("Merging regions (choose one way)", options.merging)
@section("Classes", options.classing)
@section("Mean shift", options.solver, options.search, options.solving)
@section("Reading the input", options.reading)
@section("Large scenes", options.scaling)
@section("Batches and messages", options.batch)
def segment(quiet: bool, as_json: bool, **given: Any) -> int:
    """Divide images into regions of similar colour.

    \b
    Examples:
      msseg segment photo.jpg -o painted.png --overlay outlines.png
      msseg segment photo.jpg --regions 5,20,100 -o 'cut_{regions}.png'
      msseg segment scene.tif --scale 30 --classes 4 --class-map cover.tif
      msseg segment scene.tif --memory 2GB --labels labels.tif --polygons regions.gpkg
      msseg segment cells.tif --hr auto --labels labels.tif --table cells.csv
      msseg segment photos/ -r --labels 'out/{dir}/{stem}.png' --skip-existing
    """
    return _run(Segment(**given), quiet, as_json)


@msseg.command(cls=Sectioned, epilog=TEMPLATES)
@section("Outputs", options.region_outputs)
@section(
    "The objects",
    click.option(
        "--diameter",
        type=options.length,
        metavar="LENGTH",
        help="The width of a typical object, in pixels or such as 10um.  [default: measured]",
    ),
    click.option("--dark", is_flag=True, help="The objects are darker than the background."),
    click.option("--bright", is_flag=True, help="They are brighter.  [default: detected]"),
    click.option(
        "--bands",
        type=options.BANDS,
        metavar="N,N...",
        help="The channels to detect in, counted from 1. All are measured.  [default: all]",
    ),
    click.option(
        "--min-size",
        type=options.size,
        metavar="SIZE",
        help="Discard smaller objects: pixels, or such as 50um2 or 100um3.",
    ),
    click.option("--max-size", type=options.size, metavar="SIZE", help="Discard larger objects."),
    click.option(
        "--exclude-border", is_flag=True, help="Discard the objects that the edge or a mask cuts."
    ),
)
@section("Reading the input", options.show, options.validity, options.stacks)
@section("Large scenes", options.scaling, options.threads)
@section("Batches and messages", options.batch)
def objects(dark: bool, bright: bool, quiet: bool, as_json: bool, **given: Any) -> int:
    """Count and outline separate things on a background, such as nuclei.

    It finds their size and whether they are bright or dark, and splits those that touch. The
    background has the label 0. Each input's count and name are printed on stdout.

    \b
    Examples:
      msseg objects nuclei.tif --overlay outlines.png
      msseg objects plate/ --bands 1 --exclude-border --table nuclei.csv
      msseg objects stack.tif --min-size 50um3 --labels labels.tif
    """
    if dark and bright:
        raise click.UsageError("choose --dark or --bright, not both")
    return _run(Objects(dark=dark if dark or bright else None, **given), quiet, as_json)


@msseg.command(cls=Sectioned, epilog=TEMPLATES)
@click.argument("labels", type=FILE, metavar="LABELS")
@section(
    "Outputs",
    click.option(
        "-o",
        "--output",
        "--table",
        "table",
        type=FILE,
        metavar="CSV",
        help="Each region's size, place, shape and band values.",
    ),
    options.neighbours,
)
@section("Reading the image", options.bands, options.validity, options.stacks)
@section("Large scenes", options.memory, options.scheduler, options.threads)
@section("Batches and messages", options.batch)
def measure(quiet: bool, as_json: bool, **given: Any) -> int:
    """Measure the regions of any label map in an image.

    LABELS lies on the image's grid. Its numbers need not be consecutive, a region need not be
    connected, and 0 is no region. For several images, LABELS is a template.

    \b
    Examples:
      msseg measure labels.tif cells.tif -o cells.csv
      msseg measure 'masks/{stem}.png' plate/ -o all.csv --neighbours touching.csv
    """
    return _run(Measure(**given), quiet, as_json)


@msseg.command()
@options.inputs
@click.option(
    "-o", "--output", type=FILE, required=True, metavar="IMAGE", help="The contact sheet."
)
@click.option(
    "--hs",
    "all_hs",
    type=listed(options.length, "a list of lengths, such as 4,8,16"),
    metavar="LENGTH,...",
    help="A row for each spatial bandwidth. Larger is smoother.  "
    f"[default: {options.as_list(SWEPT_HS)}]",
)
@click.option(
    "--hr",
    "all_hr",
    type=listed(options.number_or_auto, "a list such as 3,6,auto"),
    metavar="NUMBER,...",
    help="A column for each range bandwidth. Larger gives fewer regions.  "
    f"[default: {options.as_list(SWEPT_HR)}]",
)
@click.option(
    "--crop",
    type=options.parsed(options.box, "left,top,width,height in pixels"),
    metavar="X,Y,W,H",
    help="Use only this part: left, top, width and height in pixels.  [default: all]",
)
@options.scales
@options.grouping
@options.solver
@options.search
@options.solving
@options.reading
@options.overwrite
@options.quiet
def sweep(quiet: bool, **given: Any) -> int:
    """Compare bandwidths on one contact sheet.

    \b
    Examples:
      msseg sweep photo.jpg -o sheet.png
      msseg sweep scene.tif -o sheet.png --hs 8,16 --hr 2,4,8 --crop 4000,2500,500,400
    """
    return _run(Sweep(**given), quiet, as_json=False)


@msseg.command()
@options.one_input
@click.option(
    "-o",
    "--output",
    type=FILE,
    required=True,
    metavar="FILE",
    help="The labelled rows, or the posterised image.",
)
@click.option(
    "--colours",
    type=options.COUNT_OR_AUTO,
    metavar="N|auto",
    help="Reduce an image to exactly N colours.",
)
@options.points
@click.option(
    "--bin-seeding/--no-bin-seeding",
    default=None,
    show_default=False,
    help="Search from one point in each cube of a grid, which is much faster.  "
    f"[default: for images, and over {MANY_POINTS:,} points]",
)
@click.option(
    "--assign",
    type=click.Choice(ASSIGNMENTS),
    default="nearest",
    help="After bin seeding, a point takes the nearest mode, or the label of most windows "
    "that passed over it.",
)
@click.option(
    "--min-size",
    type=options.COUNT,
    metavar="POINTS",
    help="Smaller clusters join the nearest mode. Larger gives fewer.  [default: only saddles do]",
)
@options.solver
@options.solving
@options.reading
@options.overwrite
@options.as_json
@options.quiet
def cluster(quiet: bool, as_json: bool, **given: Any) -> int:
    """Cluster the points of a table, or the colours of an image.

    The rows of a CSV, TSV or .npy file get a label column, and the modes are printed. An image is
    posterised, and its palette is printed.

    \b
    Examples:
      msseg cluster trees.csv -o stands.csv --columns x,y --bandwidth 25
      msseg cluster photo.jpg -o poster.png --bandwidth 10
    """

    return _run(Cluster(**given), quiet, as_json)


@msseg.command()
@options.one_input
@click.option(
    "--plot",
    type=FILE,
    metavar="FILE",
    help="Draw the points left in each round, and the paths of 2-D points: .png, .svg or .pdf.",
)
@options.bandwidths
@options.grouping
@options.points
@options.solving
@options.reading
@options.overwrite
@options.as_json
@options.quiet
def compare(quiet: bool, as_json: bool, **given: Any) -> int:
    """Run the four solvers on an image or a table of points.

    A visit is one distance computed. Agreement is the adjusted Rand index with ms.

    \b
    Examples:
      msseg compare photo.jpg
      msseg compare points.csv --kernel gaussian --bandwidth 0.8 --plot rounds.png
    """

    return _run(Compare(**given), quiet, as_json)


def _run(command: Command, quiet: bool, as_json: bool) -> int:
    """Returns the exit status."""
    from msseg.jobs.planning import plan_batch

    if as_json and "-" in command.templates.values():
        raise SettingError("--json and an output cannot both go to standard output")
    batch = plan_batch(command)  # before the stages are loaded, so a mistake is reported at once
    from msseg.cli.printing import print_reports
    from msseg.jobs.running import run_jobs

    with (
        Console(quiet, len(batch.jobs)).attached() as console,
        contextlib.closing(run_jobs(batch.jobs, command, console.progress)) as reports,
    ):
        return int(print_reports(command, batch, reports, console, as_json) > 0)
