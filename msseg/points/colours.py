"""An image's colours as weighted points."""

import numpy as np

from msseg.arrays import Array
from msseg.features.space import Space
from msseg.points.sample import Sample, distinct

KEY_BYTES = np.dtype(np.uint64).itemsize


def colour_sample(pixels: Array, space: Space) -> tuple[Sample, Array]:
    """The distinct colours of (pixels, bands), weighted by their counts, and each pixel's index."""
    width = pixels.shape[1] * pixels.itemsize
    if width <= KEY_BYTES:  # One number for each colour sorts faster than many.
        packed = np.zeros((len(pixels), KEY_BYTES), np.uint8)
        packed[:, :width] = np.ascontiguousarray(pixels).view(np.uint8)
        keys, kinds = np.unique(packed.view(np.uint64)[:, 0], return_inverse=True)
        colours = keys[:, None].view(np.uint8)[:, :width].copy().view(pixels.dtype)
    else:
        firsts, kinds = distinct(pixels)
        colours = pixels[firsts]
    features = space.to_features(colours).T.astype(np.float64)
    counts = np.bincount(kinds).astype(np.float64)
    return Sample(points=features, weights=counts), kinds
