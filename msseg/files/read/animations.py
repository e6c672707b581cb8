"""Read an animated GIF, WebP or PNG as a time series, a few frames at a time."""

import functools
import io
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from PIL import Image

from msseg.files.magic import decoding
from msseg.files.source import Animation, Picture, Source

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
