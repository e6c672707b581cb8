"""An image's features, laid out for vector loads."""

from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array, Mask, padded_length
from msseg.features.space import Space
from msseg.workers import Workers, strips


@dataclass(frozen=True)
class Planes:
    padded: Array  # float32 (rows, bands, columns and padding)
    columns: int

    @property
    def values(self) -> Array:
        return self.padded[:, :, : self.columns]


def to_planes(pixels: Array, valid: Mask | None, space: Space, workers: Workers) -> Planes:
    rows, columns, bands = pixels.shape
    padded = np.empty((rows, bands, padded_length(columns)), np.float32)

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
