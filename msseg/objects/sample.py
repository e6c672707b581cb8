"""A bounded number of flat windows from all over a scene or a series."""

import math
from collections.abc import Callable

from msseg.image.axes import Layout
from msseg.image.scene import Scene
from msseg.tiling.workers import Streams

WHOLE_PIXELS = 2**22  # A plane up to this size is read whole.
SIDE = 1024  # of a window in a larger plane; it shows objects up to about 400 pixels wide
SAMPLE_PIXELS = 2**23
MOST_WINDOWS = 16
RETRIES = 8  # rounds of new places, where most of a scene is invalid
STRIDES = (0.8191725134, 0.6710436067, 0.5497004779)  # spread points evenly in a cube (R3 sequence)


def sample_windows(layout: Layout, read: Callable[..., Scene], workers: Streams) -> list[Scene]:
    """Each has rows, columns and bands, and a valid pixel. There may be none."""
    *leading, rows, columns = layout.shape
    height, width = rows, columns
    if rows * columns > WHOLE_PIXELS:
        height = min(rows, max(SIDE, SIDE**2 // columns))
        width = min(columns, SIDE**2 // height)
    available = layout.planes * math.ceil(rows / height) * math.ceil(columns / width)
    count = min(available, MOST_WINDOWS, SAMPLE_PIXELS // (height * width))

    def window(number: int) -> Scene:
        deep, down, across = ((0.5 + number * stride) % 1 for stride in STRIDES)
        plane = number % layout.planes if count >= layout.planes else int(deep * layout.planes)
        place = divmod(plane, leading[-1])[-len(leading) :] if leading else ()
        top = int(down * (rows - height + 1))
        left = int(across * (columns - width + 1))
        box = *(slice(n, n + 1) for n in place), slice(top, top + height), slice(left, left + width)
        return read(*box).part(*[0] * len(leading))

    windows: list[Scene] = []
    for first in range(0, count * RETRIES, count):
        found = workers.stream(window, range(first, first + count))
        windows += [scene for scene in found if scene.valid_count]
        if 2 * len(windows) >= count or count == available:
            break
    return windows[:count]
