"""Keep a file's last tiles, if decoding one is slow and the windows are lower than they are."""

import functools
from collections.abc import Callable
from typing import Any

from msseg.image.source import Picture
from msseg.tiling.boxes import Blocks, bounded, size_of

KEPT_BYTES = 32 * 2**20  # enough for a row of tiles of a Sentinel-2 band


class KeptTiles:
    def __init__(self, window: Callable[..., Picture], tiles: Blocks, tile_bytes: int) -> None:
        self._window = window
        self._tiles = tiles
        self._tile_bytes = tile_bytes
        self._room = KEPT_BYTES // tile_bytes

        @functools.lru_cache(self._room)
        def tile(*ends: tuple[int, int]) -> Picture:
            return window(*(slice(*pair) for pair in ends))

        self._tile = tile

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker is sent no tiles."""
        return KeptTiles, (self._window, self._tiles, self._tile_bytes)

    def __call__(self, *box: slice) -> Picture:
        box = bounded(box, self._tiles.size)
        touched = [tile for _, tile in self._tiles.touching(box)]
        if not 0 < len(touched) <= self._room or size_of(box)[0] >= self._tiles.block[0]:
            return self._window(*box)
        pictures = (self._tile(*((s.start, s.stop) for s in tile)) for tile in touched)
        return Picture.assembled(box, zip(touched, pictures, strict=True))
