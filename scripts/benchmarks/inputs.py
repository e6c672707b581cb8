"""What the benchmarks run on: the files and tools that were named, and images made from them."""

import functools
import itertools
from dataclasses import dataclass
from pathlib import Path

import click
import imageio.v3 as iio
import numpy as np

from msseg.arrays import Array

MOST_PHOTOS = 100
PIECE = 300  # the side of each photograph's part of a mosaic


@dataclass(frozen=True)
class Inputs:
    """The command's options."""

    photo_folder: Path
    camera: Path | None
    image: Path | None
    cells: Path | None
    opencv: tuple[int, ...]
    edison: str | None
    vtracer: str | None
    shrink: int

    @functools.cached_property
    def photos(self) -> list[Array]:
        paths = sorted(p for p in self.photo_folder.iterdir() if p.suffix in (".jpg", ".png"))
        images = map(iio.imread, paths[:MOST_PHOTOS])
        photos = [i for i in images if i.shape[2:] == (3,) and min(i.shape[:2]) >= PIECE]
        if not photos:
            raise click.ClickException(
                f"{self.photo_folder} has no colour photograph of {PIECE} pixels a side or more"
            )
        return photos

    @functools.cached_property
    def camera_photos(self) -> list[Array]:
        if not self.camera:
            return [self.mosaic(2048, 2048)]
        paths = sorted(self.camera.glob("*.jpg"))
        if not paths:
            raise click.ClickException(f"{self.camera} has no .jpg files")
        return [iio.imread(path) for path in paths]

    def shrunk(self, length: int) -> int:
        return max(length // self.shrink, 1)

    def mosaic(self, rows: int, columns: int) -> Array:
        """A large image with a photograph's detail: the photographs side by side, unscaled."""
        image = np.empty((self.shrunk(rows), self.shrunk(columns), 3), np.uint8)
        corners = itertools.product(*(range(0, length, PIECE) for length in image.shape[:2]))
        for (top, left), photo in zip(corners, itertools.cycle(self.photos)):
            cell = image[top : top + PIECE, left : left + PIECE]
            cell[:] = photo[: cell.shape[0], : cell.shape[1]]
        return image


def with_bands(image: Array, bands: int, seed: int = 0) -> Array:
    """12-bit mixtures of the three colours, with a sensor's noise."""
    mixtures = np.random.default_rng(0).dirichlet(np.full(3, 0.4), bands).T.astype(np.float32)
    noise = np.random.default_rng(seed).integers(1, 17, (*image.shape[:2], bands), np.uint16)
    return (image @ (16 * mixtures)).astype(np.uint16) + noise
