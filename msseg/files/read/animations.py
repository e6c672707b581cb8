"""Read an animated GIF, WebP or PNG as a time series, a few frames at a time."""

import functools
import io
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from PIL import Image

from msseg.errors import InputError
from msseg.files.magic import decoding
from msseg.files.reading import Reading
from msseg.image.source import Animation, Picture, Source

KEPT_FRAMES = 8  # Threads ask slightly out of order, and going back means decoding from the start.


def read_animation(
    data: bytes, first: Source, decode: Callable[[Any, io.BytesIO, int], Picture]
) -> Source:
    """`first` is the first image, whose metadata hold for all. `decode` gives the current one."""
    image: Any = Image.open(io.BytesIO(data))
    # An APNG may begin with a still picture for viewers that cannot animate.
    numbers = range(bool(image.info.get("default_image")), image.n_frames)
    loop = image.info.get("loop")
    if image.format == "GIF":  # It counts the repeats, not the plays, and plays once by default.
        loop = 1 if loop is None else loop and loop + 1
    lock = threading.Lock()

    def durations() -> list[float]:
        found = []
        for number in numbers:
            image.seek(number)
            image.load()
            found.append(float(image.info.get("duration", 0)))
        return found

    @functools.lru_cache(KEPT_FRAMES)
    def frame(number: int) -> Picture:
        with decoding():
            image.seek(number)
            return decode(image, io.BytesIO(data), number)

    def window(times: slice, *box: slice) -> Picture:
        with lock:
            frames = [frame(number) for number in numbers[times]]
        return Picture.stacked([each.map(lambda array: array[box]) for each in frames])

    animation = Animation(tuple(durations()), plays=int(loop or 0))
    metadata = replace(first.metadata, leading="t", animation=animation)
    return Source((len(numbers), image.height, image.width), window, metadata)


def with_axes(series: Source, reading: Reading) -> Source:
    """The frames are times, unless the user says that they are planes or channels."""
    axes = (reading.axes or "tyx").removesuffix("c")
    if axes == "tyx":
        return series
    metadata = replace(series.metadata, animation=None)
    if axes == "zyx":
        reading.admit((*series.size, series.bands), series.dtype, False)
        return Source.of(series.part(), replace(metadata, leading="z"))
    if axes == "cyx" and series.bands == 1 and series.corner().alpha is None:
        reading.admit((*series.size[1:], series.size[0]), series.dtype, False)
        channels = Picture(series.pixels()[..., 0].transpose(1, 2, 0))
        return Source.of(channels, replace(metadata, leading="", measured=True, has_channels=True))
    raise InputError(
        f"--axes {reading.axes} does not fit an animation: "
        "give tyx or zyx, or cyx if it is grey and opaque"
    )
