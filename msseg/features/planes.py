"""An image's features, laid out for vector loads."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from msseg.arrays import Array, Mask, padded_length
from msseg.features.conversion import FAR
from msseg.features.space import Space
from msseg.jit.vectors import PATCH
from msseg.tiling.boxes import Box, Size, in_three, whole
from msseg.tiling.workers import Workers, strips

SPARE_ROWS = PATCH - 1  # so that a patch may start in the last row


@dataclass(frozen=True)
class Planes:
    # float32 (planes, rows and SPARE_ROWS, bands, columns and padding); the extra ones are invalid
    padded: Array
    size: Size  # A picture has one plane, which its size leaves out.

    @property
    def bands(self) -> int:
        return int(self.padded.shape[2])

    def values(self, box: Box) -> Array:
        """A view of (planes, rows, bands, columns)."""
        planes, rows, columns = in_three(box, slice(0, 1))
        return self.padded[planes, rows, :, columns]

    def used_up(self, box: Box) -> Array:
        """The values without padding. For a whole image, they take over the planes' memory."""
        values = self.values(box)
        if box == whole(self.size):
            packed = self.padded.reshape(-1)[: values.size].reshape(values.shape)
            for part in _strips(self.size, self.bands):
                packed[part] = values[part]
        else:
            packed = values.copy()
        return packed if len(self.size) == 3 else packed[0]


def _strips(size: Size, bands: int) -> list[tuple[int, slice]]:
    planes, rows, columns = in_three(size, 1)
    return list(itertools.product(range(planes), strips((rows, columns, bands))))


def _without_lone_plane(strip: tuple[int, slice], image: Array) -> Any:
    return strip if image.ndim == 4 else strip[1]


def to_planes(pixels: Array, valid: Mask | None, space: Space, workers: Workers) -> Planes:
    size = pixels.shape[:-1]
    planes, rows, columns = in_three(size, 1)
    padded = np.empty(
        (planes, rows + SPARE_ROWS, len(space.low), padded_length(columns)), np.float32
    )
    padded[:, rows:] = FAR

    def convert(part: tuple[int, slice]) -> None:
        own = _without_lone_plane(part, pixels)
        space.fill_features(pixels[own], None if valid is None else valid[own], padded[part])

    workers.map(convert, _strips(size, pixels.shape[-1]))
    return Planes(padded, size)


def to_image(colours: Array, original: Array, space: Space, workers: Workers) -> Array:
    """The colours of `PixelModes` as an image like `original`."""
    image = np.empty_like(original, order="C", subok=False)

    def convert(part: tuple[int, slice]) -> None:
        own = _without_lone_plane(part, image)
        space.fill_pixels(colours[own], original[own], image[own])

    workers.map(convert, _strips(image.shape[:-1], image.shape[-1]))
    return image
