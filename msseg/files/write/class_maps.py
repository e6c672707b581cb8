"""A class map as a PNG whose values are the classes, and whose palette shows them."""

import io
from pathlib import Path

import numpy as np

from msseg.arrays import Array

PALETTE_SIZE = 256


def write_palette_png(path: Path, classes: Array, colours: Array) -> None:
    """`colours` are 8-bit RGB, for each class from 0. Class 0 is clear."""
    from PIL import Image

    image = Image.fromarray(classes.astype(np.uint8))
    image.putpalette(colours.astype(np.uint8).tobytes())
    file = io.BytesIO()
    clear = {} if classes.all() else {"transparency": 0}
    image.save(file, "PNG", bits=8, **clear)
    path.write_bytes(file.getvalue())
