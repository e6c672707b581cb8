"""Time msseg beside whichever peers are installed, and print Markdown tables."""

import contextlib
import os
import tempfile
from pathlib import Path

import benchmark_paths
import benchmark_peers
import click
import imageio.v3 as iio
from measuring import print_table

BESIDE = "case; beside", "msseg", "the other", "ratio"
ALONE = "case", "Python", "command", "peak memory"
SECTIONS = {
    "arrays": (BESIDE, benchmark_peers.arrays),
    "commands": (BESIDE, benchmark_peers.commands),
    "orfeo": (BESIDE, benchmark_peers.orfeo),
    "points": (BESIDE, benchmark_peers.points),
    "paths": (ALONE, benchmark_paths.paths),
    "features": (ALONE, benchmark_paths.features),
    "first": (("command", "compiling", "first run", "second run"), benchmark_paths.first_runs),
    "scene": (ALONE, benchmark_paths.scene),
}


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option(
    "--photos",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=Path(__file__).parents[1] / "sample_images",
    help="A folder of colour photographs, at least 300 pixels a side.",
)
@click.option(
    "--edison", type=os.path.abspath, metavar="PYTHON", help="A Python that has pymeanshift."
)
def main(sections: tuple[str, ...], photos: Path, edison: str | None) -> None:
    paths = sorted(path for path in photos.iterdir() if path.suffix in (".jpg", ".png"))
    images = [image for image in map(iio.imread, paths[:100]) if image.shape[2:] == (3,)]
    for name in sections or [name for name in SECTIONS if name != "scene"]:
        header, section = SECTIONS[name]
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            print_table(header, section(images, edison))


if __name__ == "__main__":
    main()
