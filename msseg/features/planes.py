"""An image's features, laid out for vector loads."""

from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array, Mask, padded_length
from msseg.features.conversion import FAR
from msseg.features.space import Space
from msseg.workers import Workers, strips


@dataclass(frozen=True)
class Planes:
    # float32 (rows and one more, bands, columns and padding); the extra ones are invalid
    padded: Array
    columns: int

    @property
    def values(self) -> Array:
        return self.padded[:-1, :, : self.columns]


def to_planes(pixels: Array, valid: Mask | None, space: Space, workers: Workers) -> Planes:
    rows, columns, _ = pixels.shape
    padded = np.empty((rows + 1, len(space.low), padded_length(columns)), np.float32)
    padded[-1] = FAR

    def convert(strip: slice) -> None:
        space.fill_features(pixels[strip], None if valid is None else valid[strip], padded[strip])

    workers.map(convert, strips(pixels.shape))
    return Planes(padded, columns)


def to_image(colours: Array, original: Array, space: Space, workers: Workers) -> Array:
    """(rows, bands, columns) features as an image like `original`."""
    image = np.empty(original.shape, original.dtype)

    def convert(strip: slice) -> None:
        space.fill_pixels(colours[strip], original[strip], image[strip])

    workers.map(convert, strips(image.shape))
    return image
