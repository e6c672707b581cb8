"""Copy an image whose windows are slow to read into plain files, where any window is quick."""

import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np

from msseg.arrays import ALL, Array
from msseg.image.source import Picture, Source
from msseg.tiling.workers import spans


def unpacked(stored: Source, bytes_per_pixel: int, folder: Path, bytes_at_once: int) -> Source:
    """`stored` has no separate alpha, as the samples of a TIFF are before they are interpreted."""
    pixel_file, mask_file = (folder / f"{uuid.uuid4().hex}.raw" for _ in range(2))
    with pixel_file.open("wb") as pixels, mask_file.open("wb") as masks:
        for rows in spans(stored.size[0], bytes_at_once / bytes_per_pixel / stored.size[1]):
            picture = stored.window(rows, ALL)
            pixels.writelines(row.tobytes() for row in picture.pixels)
            if picture.mask is not None:
                masks.write(picture.mask.tobytes())
            dtype = picture.pixels.dtype
            bands = picture.pixels.shape[2]
            has_mask = picture.mask is not None
            del picture
    size = stored.size

    def window(rows: slice, columns: slice) -> Picture:
        def read(path: Path, kind: np.dtype, *more: int) -> Array:
            return np.array(np.memmap(path, kind, "r", shape=(*size, *more))[rows, columns])

        mask = read(mask_file, np.dtype(bool)) if has_mask else None
        return Picture(read(pixel_file, dtype, bands), None, mask)

    return replace(stored, window=window)
