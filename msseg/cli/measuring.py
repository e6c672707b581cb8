"""The commands that count and measure."""

from typing import Any

import click

from msseg.cli import options
from msseg.cli.batches import TEMPLATES, run_batch
from msseg.cli.options import FILE
from msseg.cli.sections import Sectioned, section


@click.command(cls=Sectioned, epilog=TEMPLATES)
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
        "detected_bands",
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
def objects(
    inputs: tuple[str, ...], dark: bool, bright: bool, quiet: bool, as_json: bool, **given: Any
) -> int:
    """Count and outline separate things on a background, such as nuclei.

    It finds their size and whether they are bright or dark, and splits those that touch. The
    background has the label 0. Each input's count and name are printed on stdout.

    \b
    Examples:
      msseg objects nuclei.tif --overlay outlines.png
      msseg objects plate/ --bands 1 --exclude-border --table nuclei.csv
      msseg objects stack.tif --min-size 50um3 --labels labels.tif
    """
    from msseg.api.request import objects_request

    if dark and bright:
        raise click.UsageError("choose --dark or --bright, not both")
    given["dark"] = dark if dark or bright else None
    return run_batch(objects_request(inputs, given), quiet, as_json)


@click.command(cls=Sectioned, epilog=TEMPLATES)
@click.argument("label_file", type=FILE, metavar="LABELS")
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
def measure(inputs: tuple[str, ...], quiet: bool, as_json: bool, **given: Any) -> int:
    """Measure the regions of any label map in an image.

    LABELS lies on the image's grid. Its numbers need not be consecutive, a region need not be
    connected, and 0 is no region. For several images, LABELS is a template.

    \b
    Examples:
      msseg measure labels.tif cells.tif -o cells.csv
      msseg measure 'masks/{stem}.png' plate/ -o all.csv --neighbours touching.csv
    """
    from msseg.api.request import measure_request

    return run_batch(measure_request(inputs, given), quiet, as_json)
