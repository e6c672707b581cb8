"""Small images with known answers, and checks that many tests share."""

from pathlib import Path

import imageio.v3 as iio
import numpy as np
import skimage.measure
from scipy import ndimage

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "sample_images"

BLOCKS = [[1, 1, 1, 2, 2, 2], [1, 1, 3, 3, 2, 2], [1, 3, 3, 3, 4, 2], [5, 5, 5, 5, 4, 4]]
TRUTH = np.kron(BLOCKS, np.ones((16, 16), int))
RGB = np.uint8(
    [[0] * 3, [200, 40, 40], [40, 160, 60], [40, 60, 200], [225, 225, 235], [240, 220, 60]]
)[TRUTH]
GREY = np.uint8([0, 70, 120, 20, 235, 180])[TRUTH]
HOLE = TRUTH == 4


def photograph(name="coffee", step=2):
    return iio.imread(SAMPLES / f"{name}.png")[::step, ::step]


def texture(seed, shape, bands, noise=2.0):
    """Smooth patches with edges and noise, from about 0 to 100."""
    random = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(random.normal(size=(*shape, bands)), (4,) * len(shape) + (0,))
    field /= max(field.std(), 1e-9)
    return 50 + 8 * field + 10 * np.sign(field) + random.normal(0, noise, field.shape)


def noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def discs(size=300, pitch=50, radius=11):
    """A grid of discs numbered from 1, on a ground of 0."""
    rows, columns = np.indices((size, size))
    inside = np.hypot(rows % pitch - pitch / 2, columns % pitch - pitch / 2) < radius
    return inside * (1 + rows // pitch * (size // pitch) + columns // pitch)


def found(labels, truth):
    """The share of the true objects, numbered from 1, that one region matches."""
    hits = []
    for number in range(1, truth.max() + 1):
        inside = truth == number
        region = labels == np.bincount(labels[inside]).argmax()
        hits.append((inside & region).sum() >= 0.8 * (inside | region).sum())
    return np.mean(hits)


def blobs(seed, count=300, dimensions=2, centres=3):
    random = np.random.default_rng(seed)
    truth = np.arange(count) % centres
    return random.normal(0, 0.5, (count, dimensions)) + 6 * truth[:, None], truth


def same_partition(first, second):
    pairs = np.unique(np.column_stack([np.ravel(first), np.ravel(second)]), axis=0)
    return len(pairs) == len(np.unique(first)) == len(np.unique(second))


def assert_well_formed(labels, valid=True, min_size=1):
    """Connected, numbered in raster order, and large enough unless a whole island is smaller."""
    valid = np.broadcast_to(valid, labels.shape)
    np.testing.assert_array_equal(labels > 0, valid)
    np.testing.assert_array_equal(labels, skimage.measure.label(labels, connectivity=1))
    islands = skimage.measure.label(valid, connectivity=1)[valid]
    sizes = np.bincount(labels[valid])[labels[valid]]
    assert (sizes >= np.minimum(min_size, np.bincount(islands)[islands])).all()
