"""The nuclei of the 2018 Data Science Bowl, their scores, and the recipe to compare with."""

from pathlib import Path

import imageio.v3 as iio
import numpy as np
from scipy import ndimage
from skimage import feature, filters, segmentation

KINDS = ("fluorescence", "stained")
OVERLAPS = np.arange(0.5, 0.91, 0.05)
LEFT_OUT = 3  # Every third image, from the first, is kept out of the fitting.


def read_nuclei(folder: Path, kind: str, left_out: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    """Images and their labels, from `kind`/images and `kind`/labels."""
    paths = sorted((folder / kind / "images").iterdir())
    paths = [path for number, path in enumerate(paths) if (number % LEFT_OUT == 0) == left_out]
    return [(iio.imread(path), iio.imread(folder / kind / "labels" / path.name)) for path in paths]


def overlaps(labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The pixels that each label shares with each true one. The first row and column are ground."""
    _, mine = np.unique(np.append(labels, 0), return_inverse=True)
    _, theirs = np.unique(np.append(truth, 0), return_inverse=True)
    shape = mine.max() + 1, theirs.max() + 1
    pairs = np.ravel_multi_index((mine[:-1], theirs[:-1]), shape)
    return np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)


def score(labels: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """F1 at an IoU of 0.5, and the mean of TP / (TP + FP + FN) over IoU 0.5 to 0.9."""
    both = overlaps(labels, truth)
    iou = (both / np.maximum(both.sum(0) + both.sum(1)[:, None] - both, 1))[1:, 1:]
    hits = np.array([(iou > overlap).sum() for overlap in OVERLAPS])
    total = sum(iou.shape)
    return 2 * hits[0] / total, float((hits / (total - hits)).mean())


def usual_recipe(image: np.ndarray) -> np.ndarray:
    """What a scikit-image user writes: Otsu's threshold, then a watershed."""
    image = 255 - image.mean(axis=2) if image.ndim == 3 else image
    smooth = filters.gaussian(image.astype("f4"), 1)
    foreground = ndimage.binary_fill_holes(smooth > filters.threshold_otsu(smooth))
    depth = filters.gaussian(ndimage.distance_transform_edt(foreground), 1)
    radius = int(typical_radius(foreground))
    peaks = feature.peak_local_max(depth, min_distance=radius, exclude_border=False)
    markers = np.zeros(image.shape, int)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-depth, markers, mask=foreground)


def typical_radius(foreground: np.ndarray) -> float:
    """The depth of the piece that holds the median foreground pixel."""
    pieces, count = ndimage.label(foreground)
    if not count:
        return 5.0
    depth = ndimage.distance_transform_edt(foreground)
    depths = ndimage.maximum(depth, pieces, np.arange(1, count + 1))
    return max(3.0, float(np.median(np.repeat(depths, np.bincount(pieces.ravel())[1:]))))
