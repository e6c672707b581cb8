"""The automatic hr, from the differences between neighbouring pixels."""

from collections.abc import Callable, Iterator

import numpy as np

from msseg.arrays import Array
from msseg.features.sampling import thinned
from msseg.features.space import Space
from msseg.image.scene import Scene
from msseg.settings import MAX_HR, MIN_HR
from msseg.tiling.workers import spans

SAMPLE_VALUES = 4_000_000
FLOOR = 2  # in hundredths of the range


def estimate_hr(size: tuple[int, ...], rows_of: Callable[[slice], Scene], space: Space) -> float:
    """A multiple of the median difference. Large images are sampled in blocks of rows."""
    blocks = list(_differences(*thinned(size, rows_of, space.pitch), space))
    differences, busy, varying = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    # Padding and saturated parts say nothing of the noise, unless the image is flat art.
    chosen = busy if len(busy) > len(differences) / 10 else differences
    noise = float(np.median(chosen)) if chosen.size else 0.0
    # The more bands add their noise, the closer all differences lie to the median.
    multiple = 1 + 2 * np.sqrt(3 / max(len(np.unique(varying)), 3))
    hr = float(f"{np.hypot(multiple * noise, FLOOR * space.percent):.2g}")
    return min(max(hr, 2 * MIN_HR), MAX_HR)


def _differences(
    size: tuple[int, ...], rows_of: Callable[[slice], Scene], space: Space
) -> Iterator[tuple[Array, Array, Array]]:
    """Between valid neighbours; those that lie between two others above 0; the bands that vary."""
    rows = size[0]
    row_values = size[1] * len(space.low)
    step = rows * row_values // SAMPLE_VALUES
    if step < 2:
        blocks = [slice(0, rows)]
    else:
        blocks = [
            slice(span.start, min(span.start + 8, rows))
            for span in spans(rows, min(8 * step, rows / 16))
        ]
    for block in blocks:
        scene = rows_of(block)
        features = space.to_features(scene.pixels)
        if scene.valid is not None:
            features[:, ~scene.valid] = np.nan
        for plane in features, features.swapaxes(1, 2):
            steps = abs(np.diff(plane, axis=2))
            varying = np.flatnonzero((steps > 0).any(axis=(1, 2)))
            lengths = np.linalg.norm(steps, axis=0)
            differs = lengths > 0
            busy = differs[:, :-2] & differs[:, 1:-1] & differs[:, 2:]
            yield lengths[lengths >= 0], lengths[:, 1:-1][busy], varying
