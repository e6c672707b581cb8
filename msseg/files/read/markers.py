"""Read the scribbles of --markers."""

from dataclasses import replace

from msseg.errors import InputError
from msseg.files.read.companions import open_on_grid
from msseg.files.reading import Reading
from msseg.hierarchy.markers import Layer, Markers, find_markers
from msseg.image.source import Source
from msseg.tiling.boxes import Box
from msseg.tiling.workers import Streams


def read_markers(
    name: str, source: Source, reading: Reading, in_tiles: bool, workers: Streams
) -> Markers:
    """Like a mask, they may lack the image's first axes."""
    try:
        drawn = open_on_grid(name, source, replace(reading, may_be_drawing=True), in_tiles)

        def read(box: Box) -> Layer:
            picture = drawn.part(*box)
            pixels = picture.pixels
            valid = drawn.scene_of(picture, *box).valid
            if picture.alpha is None and valid is not None:
                pixels = pixels * valid[..., None]  # Nodata is no marker.
            return Layer(pixels, picture.alpha)

        return find_markers(drawn.size, read, workers)
    except InputError as error:
        raise InputError(f"--markers {name}: {error}") from error
