"""Read the scribbles of --markers."""

from msseg.axes import UnknownAxesError
from msseg.errors import InputError
from msseg.files.read.images import open_image
from msseg.files.source import Reading, Source
from msseg.grid.boxes import Box
from msseg.tree.markers import Layer, Markers, find_markers
from msseg.wording import dimensions
from msseg.workers import Streams


def read_markers(name: str, source: Source, in_tiles: bool, workers: Streams) -> Markers:
    """Like a mask, they may lack the image's first axes."""
    try:
        drawn = _open(name, source, in_tiles)
        if drawn.size != source.size[-len(drawn.size) :]:
            sizes = dimensions(drawn.size), dimensions(source.size)
            raise InputError(f"it is {sizes[0]} pixels, but the image is {sizes[1]}")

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


def _open(name: str, source: Source, in_tiles: bool) -> Source:
    def opened(axes: str | None) -> Source:
        reading = Reading(
            axes=axes,
            takes_stacks=len(source.size) > 2,
            admit=lambda _shape, _type, has_windows, *_: in_tiles and has_windows,
        )
        return open_image(name, reading)

    try:
        return opened(None)
    except UnknownAxesError as unknown:
        return opened((source.metadata.leading + "yx")[-len(unknown.shape) :])
