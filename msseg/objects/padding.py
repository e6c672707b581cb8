"""Tell the black padding of a stitched or registered field from its background."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from msseg.image.scene import Scene

LEAST_PADDING = 0.002  # as a share of the sample; fewer zeros do no harm
LEAST_FIELD = 0.2  # the same for the field, which is one piece
ONE_PIECE = 0.9  # the share of the field that its largest piece must hold
SAMPLE_STEP = 7  # odd, so that it does not keep to the same columns
FEWEST_LEVELS = 8  # A drawing has fewer, and its zeros are its background.
CLEARANCE = 3  # The field's darkest values lie this much farther from 0 than from its median.


def has_padding(windows: list[Scene]) -> bool:
    """Whether zeros surround a field whose own background lies well above them."""
    lit = [window.pixels.any(axis=-1) for window in windows]
    if not LEAST_FIELD < np.mean([each.mean() for each in lit]) < 1 - LEAST_PADDING:
        return False
    fields = [without_padding(window).valid_pixels().max(axis=-1) for window in windows]
    values = np.concatenate(fields)[::SAMPLE_STEP]
    if len(np.unique(values)) < FEWEST_LEVELS:
        return False
    darkest, median = np.quantile(values.astype(np.float64), [0.01, 0.5])
    if darkest <= CLEARANCE * (median - darkest):
        return False
    # Objects that were cut out of their background lie above the zeros too, but in many pieces.
    pieces = (np.bincount(ndimage.label(each)[0].ravel())[1:] for each in lit)
    largest = sum(sizes.max(initial=0) for sizes in pieces)
    return bool(largest > ONE_PIECE * sum(each.sum() for each in lit))


def without_padding(scene: Scene) -> Scene:
    lit = np.asarray(scene.pixels.any(axis=-1))
    return replace(scene, valid=lit if scene.valid is None else lit & scene.valid)
