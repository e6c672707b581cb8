"""The options that commands share, and help in which they are grouped by job."""

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from msseg.settings import (
    DEFAULT_HR,
    DEFAULT_HS,
    DEFAULT_MAX_ITER,
    DEFAULT_MIN_SIZE,
    DEFAULT_SHAPE,
    GROUPINGS,
    KERNELS,
    MAX_HS,
    SEARCHES,
    SOLVERS,
    SPACES,
    Settings,
    parse_size,
)

Decorated = TypeVar("Decorated", bound=Callable[..., Any])
OTHER_OPTIONS = "Other options"
_TITLES: dict[click.Parameter, str] = {}


def group(*options: Callable[[Any], Any]) -> Callable[[Decorated], Decorated]:
    def decorate(command: Decorated) -> Decorated:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def section(title: str, *options: Callable[[Any], Any]) -> Callable[[Decorated], Decorated]:
    """Add options to a `Sectioned` command, under a heading of its help."""

    def decorate(command: Decorated) -> Decorated:
        before = len(getattr(command, "__click_params__", []))
        command = group(*options)(command)
        _TITLES.update(dict.fromkeys(vars(command)["__click_params__"][before:], title))
        return command

    return decorate


class Sectioned(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections.setdefault(_TITLES.get(option, OTHER_OPTIONS), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def parsed(parse: Callable[[str], Any], expected: str) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            return parse(text)
        except (ValueError, OverflowError):
            raise click.BadParameter(f"{text!r} is not {expected}") from None

    return convert


def listed(parse: Callable[[str], Any], expected: str) -> Callable[[str], Any]:
    return parsed(lambda text: tuple(dict.fromkeys(map(parse, text.split(",")))), expected)


def as_list(numbers: Iterable[float]) -> str:
    return ",".join(f"{number:g}" for number in numbers)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def number_or_auto(text: str) -> float | str:
    return text if text == "auto" else float(text)


def count_or_auto(text: str) -> int | str:
    return text if text == "auto" else count(text)


def length(text: str) -> float | str:
    """Pixels as a number. Anything else is checked with the other settings."""
    try:
        return float(text)
    except ValueError:
        return text


def size(text: str) -> int | str:
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,30}", str(text)) else text


def box(text: str) -> tuple[slice, slice]:
    left, top, width, height = text.split(",")
    if min(int(left), int(top)) < 0:
        raise ValueError(text)
    return slice(int(top), int(top) + count(height)), slice(int(left), int(left) + count(width))


def _delimiter(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or character in '"\r\n':
        raise ValueError(text)
    return character


COUNT = parsed(count, "a whole number, 1 or more")
COUNT_OR_AUTO = parsed(count_or_auto, "a whole number, 1 or more, or 'auto'")
FILE = click.Path(readable=False, allow_dash=True)

bandwidths = group(
    click.option(
        "--hs",
        "--spatial-bandwidth",
        "hs",
        type=length,
        metavar="LENGTH",
        help=f"Radius of the window: up to {MAX_HS} pixels, or such as 3um, 30m or 2%. Larger is "
        "smoother.  "
        f"[default: {DEFAULT_HS:g}]",
    ),
    click.option(
        "--hr",
        "--range-bandwidth",
        "hr",
        type=parsed(number_or_auto, "a number or 'auto'"),
        metavar="NUMBER|auto",
        help="Colour difference that counts as an edge, where black to white is 100. Larger gives "
        f"fewer, larger regions; auto follows the noise.  [default: {DEFAULT_HR:g}]",
    ),
)

solver = click.option(
    "--solver",
    type=click.Choice(SOLVERS),
    default=Settings.solver,
    help="ms is standard mean shift. The dynamic solvers move the data too, which flattens more.",
)

search = click.option(
    "--search",
    type=click.Choice(SEARCHES),
    default=Settings.search,
    help="exact starts from every pixel. pooled starts from small groups of like pixels, which is "
    "much faster and nearly the same. auto is exact while that is quick.",
)

threads = click.option(
    "--threads",
    type=int,
    metavar="N",
    help="Cores to use. The result is the same for any number.  [default: all usable]",
)

solving = group(
    click.option(
        "--kernel",
        type=click.Choice(KERNELS),
        default=Settings.kernel,
        help="The window: flat, tapering or bell-shaped. The Gaussian's bandwidths are its σ, and "
        "default to half the others'.",
    ),
    click.option(
        "--beta",
        type=float,
        metavar="1..2",
        help="Over-relaxation factor of or-fdms. Larger takes longer steps.  [default: adaptive]",
    ),
    click.option(
        "--tol",
        default=Settings.tol,
        metavar="BANDWIDTHS",
        help="Stop at a step this short. Larger is faster and rougher.",
    ),
    click.option(
        "--max-iter",
        type=int,
        metavar="STEPS",
        help="Stop after this many steps. Smaller is faster and rougher.  "
        f"[default: {DEFAULT_MAX_ITER}]",
    ),
    threads,
)

grouping = group(
    click.option(
        "--min-size",
        type=size,
        metavar="SIZE",
        help="Smaller regions join their most similar neighbour: pixels, or such as 50um2, "
        f"100um3, 0.5ha or 1%. Larger gives fewer regions.  [default: {DEFAULT_MIN_SIZE}]",
    ),
    click.option(
        "--grouping",
        type=click.Choice(GROUPINGS),
        help="Join neighbours whose modes are close in colour, or in position too. Under a dynamic "
        f"solver, modes gives superpixels.  [default: {GROUPINGS[0]}]",
    ),
)

BANDS = listed(count, "a list of band numbers from 1, such as 4,3,2")
bands = click.option(
    "--bands",
    type=BANDS,
    metavar="N,N...",
    help="The bands to use, counted from 1. A named alpha band is data.  [default: all]",
)

show = click.option(
    "--show",
    type=parsed(lambda text: tuple(map(count, text.split(","))), "a list such as 4,3,2"),
    metavar="R,G,B",
    help="The bands that overlays and previews show.  [default: those named red, green and "
    "blue, or the first three]",
)

validity = group(
    click.option(
        "--nodata",
        type=float,
        metavar="VALUE",
        help="The value of pixels to leave out; nan for none.  [default: the file's]",
    ),
    click.option(
        "--mask",
        type=FILE,
        metavar="FILE",
        help="Leave out the pixels where this image is 0, or outside these polygons: .gpkg, "
        ".geojson or .shp.",
    ),
)

stacks = group(
    click.option(
        "--axes",
        metavar="ZYX",
        help="What the stored array's axes are, from T (frames), Z (planes), C (bands), Y and X.  "
        "[default: the file's]",
    ),
    click.option(
        "--spacing",
        metavar="Z,Y,XUNIT",
        help="The step along each spatial axis, such as 2,0.5,0.5um or 10m.  [default: the file's]",
    ),
    click.option(
        "--series",
        type=COUNT,
        metavar="N",
        help="Take this image of a file that holds several separate ones, from 1.",
    ),
    click.option(
        "--page", type=COUNT, metavar="N", help="Take only this plane of a stack, from 1."
    ),
)

reading = group(
    click.option(
        "--space",
        type=click.Choice(SPACES),
        help="What hr measures: L*u*v*, bands scaled to 0..100, or the file's own units.  "
        "[default: luv for RGB pictures, else bands]",
    ),
    click.option(
        "--range",
        type=(float, float),
        metavar="LO HI",
        help="The values that count as 0 and 100. Wider gives fewer regions. Fix it to treat a "
        "batch alike.  [default: from each image]",
    ),
    bands,
    show,
    validity,
    stacks,
)

points = group(
    click.option(
        "--bandwidth",
        type=float,
        metavar="RADIUS",
        help="The window's radius, in the points' units. Larger gives fewer clusters.  "
        "[default: from the spread of the clusters]",
    ),
    click.option(
        "--columns",
        type=listed(str, "a list of columns"),
        metavar="NAME,NAME...",
        help="The columns that make a point, by name or number from 1.  [default: all numeric ones "
        "but identifiers]",
    ),
    click.option("--weights", metavar="NAME", help="The column that holds each point's weight."),
    click.option(
        "--delimiter",
        type=parsed(_delimiter, "one character, tab or space"),
        metavar="CHARACTER",
        help="What separates a table's cells, such as ';', tab or space.  [default: detected]",
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark of a table's numbers.  [default: detected]",
    ),
    click.option(
        "--header/--no-header",
        default=None,
        show_default=False,
        help="Whether a table's first row, below any titles, holds names.  [default: detected]",
    ),
)

memory = click.option(
    "--memory",
    type=parsed(parse_size, "a size such as 2GB or 800MB"),
    metavar="SIZE",
    help="Memory to stay under, such as 2GB. Larger TIFFs go in tiles.  "
    "[default: ¾ of what is free]",
)

scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run the tiles on this Dask cluster, whose workers must see the same files.",
)

scaling = group(
    memory,
    click.option(
        "--tile",
        type=COUNT,
        metavar="PIXELS",
        help="Work in tiles of this side. The result is the same for any.  [default: as needed]",
    ),
    scheduler,
)

scales = group(
    click.option(
        "--scale",
        type=listed(float, "a scale, or a list such as 20,50,100"),
        metavar="S,...",
        help="Merge while the cost in variance and shape is under S squared. Larger gives fewer "
        "regions, alike in any crop. Name several outputs with {scale}.",
    ),
    click.option(
        "--shape",
        type=float,
        metavar="0..1",
        help=f"The weight of compactness under --scale.  [default: {DEFAULT_SHAPE:g}]",
    ),
)

classing = group(
    click.option(
        "--classes",
        type=COUNT_OR_AUTO,
        metavar="N|auto",
        help="Group the regions into exactly N classes by their mean colours.",
    ),
    click.option(
        "--markers",
        type=FILE,
        metavar="IMAGE",
        help="Spread classes from scribbles: numbers, or colours on transparency.",
    ),
    click.option(
        "--class-map",
        type=FILE,
        metavar="FILE",
        help="Each pixel's class, in the formats of --labels. A .png shows them in colour.",
    ),
)

merging = group(
    click.option(
        "--merge",
        type=listed(float, "a level from 0 to 1, or a list of them"),
        metavar="LEVEL,...",
        help="Merge regions into objects, from 0 (none) to 1 (all); 0.4 suits photographs. "
        "Name several outputs with {merge}.",
    ),
    click.option(
        "--regions",
        type=listed(count, "a number of regions, or a list such as 5,20,100"),
        metavar="N,...",
        help="Merge until exactly N regions are left. Name several outputs with {regions}.",
    ),
    scales,
    click.option(
        "--superpixels",
        type=COUNT,
        metavar="N",
        help="Make exactly N compact regions of like size.",
    ),
)

neighbours = click.option(
    "--neighbours",
    type=FILE,
    metavar="CSV",
    help="Each pair that touches, with its border's length.",
)

region_outputs = group(
    click.option(
        "-o",
        "--output",
        type=FILE,
        metavar="IMAGE",
        help="Regions or classes in their mean colour.",
    ),
    click.option(
        "--labels",
        type=FILE,
        metavar="FILE",
        help="Region numbers from 1, with 0 for none: .tif, .npy, .nii, .zarr, or 16-bit .png.",
    ),
    click.option(
        "--overlay", type=FILE, metavar="IMAGE", help="The input with the regions outlined."
    ),
    click.option(
        "--table",
        type=FILE,
        metavar="CSV",
        help="Each region's size, place, shape and band values.",
    ),
    neighbours,
    click.option(
        "--polygons",
        type=FILE,
        metavar="FILE",
        help="Outlines with the table's columns: .gpkg or .geojson. Or a drawing: .svg.",
    ),
    click.option(
        "--smooth",
        type=float,
        metavar="PIXELS",
        help="Take the staircase out of the polygons, moving them by about this much.  "
        "[default: 1 for .svg, else 0]",
    ),
)

overwrite = click.option("-f", "--overwrite", is_flag=True, help="Replace outputs that exist.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the facts as JSON on stdout.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Show errors only.")

one_input = click.argument(
    "inputs", type=FILE, metavar="INPUT", callback=lambda _, __, name: [name]
)
inputs = group(
    click.argument("inputs", nargs=-1, required=True, type=FILE, metavar="INPUT..."),
    click.option(
        "--as-bands",
        is_flag=True,
        help="The inputs are the bands of one scene. Coarser ones are resampled to the finest.",
    ),
)

batch = group(
    inputs,
    click.option("-r", "--recursive", is_flag=True, help="Take the images in subfolders too."),
    overwrite,
    click.option("--skip-existing", is_flag=True, help="Write only the outputs that are missing."),
    as_json,
    quiet,
)
