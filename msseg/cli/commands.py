"""The commands, and their help."""

from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from msseg import __version__
from msseg.cli import measuring, options
from msseg.cli.batches import TEMPLATES, require_free_stdout, run_batch
from msseg.cli.console import Console
from msseg.cli.options import FILE, listed
from msseg.cli.sections import Sectioned, section
from msseg.settings import ASSIGNMENTS, MANY_POINTS, SOLVERS

if TYPE_CHECKING:
    from msseg.api.single import Call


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


msseg.add_command(measuring.objects)
msseg.add_command(measuring.measure)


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
def filter_command(
    inputs: tuple[str, ...], output: str, quiet: bool, as_json: bool, **given: Any
) -> int:
    """Smooth images and keep their edges.

    Each pixel takes the colour of its mode. The output keeps the input's bit depth, bands,
    transparency and georeferencing; a .jpg is an 8-bit preview.

    \b
    Examples:
      msseg filter photo.jpg -o smooth.png
      msseg filter photos/ -o 'painterly/{stem}.jpg' --hs 16 --hr 12
    """
    from msseg.api.request import filter_request

    return run_batch(filter_request(inputs, output, given), quiet, as_json)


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
def segment(inputs: tuple[str, ...], quiet: bool, as_json: bool, **given: Any) -> int:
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
    from msseg.api.request import segment_request

    return run_batch(segment_request(inputs, given), quiet, as_json)


@msseg.command()
@options.inputs
@click.option(
    "-o", "--output", type=FILE, required=True, metavar="IMAGE", help="The contact sheet."
)
@click.option(
    "--hs",
    "all_hs",
    type=listed(options.length, "a list of lengths, such as 4,8,16"),
    default="4,8,16",
    metavar="LENGTH,...",
    help="A row for each spatial bandwidth. Larger is smoother.",
)
@click.option(
    "--hr",
    "all_hr",
    type=listed(options.number_or_auto, "a list such as 3,6,auto"),
    default="3,6,10,16",
    metavar="NUMBER,...",
    help="A column for each range bandwidth. Larger gives fewer regions.",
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
def sweep(**given: Any) -> None:
    """Compare bandwidths on one contact sheet.

    \b
    Examples:
      msseg sweep photo.jpg -o sheet.png
      msseg sweep scene.tif -o sheet.png --hs 8,16 --hr 2,4,8 --crop 4000,2500,500,400
    """
    from msseg.api.sweep import sweep_file

    panels = len(given["all_hs"]) * len(given["all_hr"])
    with Console(given["quiet"], panels).attached() as console:
        sweep_file(_call(given), console.progress)


@msseg.command()
@click.argument("name", type=FILE, metavar="INPUT")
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
def cluster(**given: Any) -> None:
    """Cluster the points of a table, or the colours of an image.

    The rows of a CSV, TSV or .npy file get a label column, and the modes are printed. An image is
    posterised, and its palette is printed.

    \b
    Examples:
      msseg cluster trees.csv -o stands.csv --columns x,y --bandwidth 25
      msseg cluster photo.jpg -o poster.png --bandwidth 10
    """
    from msseg.api.clusters import cluster_file
    from msseg.cli.printing import print_clusters

    require_free_stdout(given["as_json"], [given["output"]])
    with Console(given["quiet"]).attached() as console:
        facts = cluster_file(_call(given), console.progress)
    if given["as_json"]:
        console.record(facts)
    else:
        print_clusters(facts, console, to_stderr=given["output"] == "-")


@msseg.command()
@click.argument("name", type=FILE, metavar="INPUT")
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
def compare(**given: Any) -> None:
    """Run the four solvers on an image or a table of points.

    A visit is one distance computed. Agreement is the adjusted Rand index with ms.

    \b
    Examples:
      msseg compare photo.jpg
      msseg compare points.csv --kernel gaussian --bandwidth 0.8 --plot rounds.png
    """
    from msseg.api.comparison import compare_solvers
    from msseg.cli.printing import print_comparison

    require_free_stdout(given["as_json"], [given["plot"]])
    with Console(given["quiet"], len(SOLVERS)).attached() as console:
        facts = compare_solvers(_call(given), console.progress)
    if given["as_json"]:
        console.record(facts)
    else:
        print_comparison(facts, to_stderr=given["plot"] == "-")


def _call(given: dict[str, Any]) -> "Call":
    from msseg.api.single import Call

    context = click.get_current_context()
    chosen = {
        option.name: "/".join([option.opts[0], *option.secondary_opts])
        for option in context.command.params
        if option.name and context.get_parameter_source(option.name) == ParameterSource.COMMANDLINE
    }
    return Call(given, chosen)
