"""Choose an image's space and levels from a sample of its pixels."""

from collections.abc import Callable

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.features.space import Space
from msseg.scene import Scene
from msseg.settings import Settings
from msseg.workers import spans

SAMPLE_PIXELS = 131_072
SAMPLE_ROWS = 128
TAIL = 1e-4  # the share at each end of the histogram that does not decide a level
DARK = 1 / 16  # grey that stays under this share of white is a faint signal, or classes
WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)


def sample_pixels(size: tuple[int, ...], rows_of: Callable[[slice], Scene]) -> Array:
    """Enough valid pixels, as (pixels, bands), from evenly spaced rows."""
    rows, columns = size[:2]
    step = max(1, min(rows // SAMPLE_ROWS, rows * columns // SAMPLE_PIXELS))
    while True:
        pieces = spans(rows, step * max(1, 16 * SAMPLE_PIXELS // columns))
        sample = np.concatenate(
            [rows_of(slice(p.start, p.stop, step)).valid_pixels() for p in pieces]
        )
        if step == 1 or len(sample) >= SAMPLE_PIXELS // 16:
            return sample
        step = max(1, step // 4)


def choose_space(
    dtype: np.dtype, bands: int, sample: Callable[[], Array], settings: Settings, measured: bool
) -> Space:
    """`measured` says that the file holds measurements rather than a picture."""
    name = settings.space
    if name == "luv" and bands not in (1, 3):
        raise InputError(f"the luv space needs 1 or 3 bands, not {bands}: use the bands space")
    may_be_picture = name == "luv" or (name is None and bands in (1, 3) and not measured)

    def uniform(name: str, low: float, high: float) -> Space:
        return Space(name, np.full(bands, float(low)), np.full(bands, float(high)))

    if settings.range is not None:
        picture = may_be_picture and dtype.kind != "i" and settings.range[0] == 0
        return uniform(name or ("luv" if picture else "bands"), *settings.range)
    if may_be_picture and (dtype.kind == "b" or (dtype == np.uint8 and (bands == 3 or name))):
        return uniform("luv", 0, 255 if dtype == np.uint8 else 1)
    values = _without_markers(sample())
    low, high = _robust_range(values)
    bottom, top = low.min(), high.max()
    # Where only a speck differs from the background, the speck sets the range after all.
    if len(values) and (flat := high == low).any():
        low, high = np.where(flat, values.min(0), low), np.where(flat, values.max(0), high)
    if may_be_picture and dtype == np.uint8:
        if high[0] > 255 * DARK or high[0] == low[0]:
            return uniform("luv", 0, 255)
    elif may_be_picture:
        white = _white_level(values, top)
        if name == "luv" or _is_picture(values, bottom, top, white):
            return uniform("luv", 0, white)
    high = np.where(high > low, high, low + np.maximum(abs(low), 1))
    return Space(name or "bands", low, _with_quiet_empty_bands(values, low, high))


def _without_markers(values: Array) -> Array:
    """Gaps are often filled with a marker that the file does not declare."""
    if (
        values.dtype.kind in "bu"
        or not len(values)
        or (values.min() > -9999 and float(values.max()) < 1e30)
    ):
        return values
    wide = values.astype(np.float64)
    is_marker = np.isin(wide, (-9999, -99999, -32767, -32768)) | (abs(wide) > 1e30)
    kept: Array = values[~is_marker.any(axis=1)]
    return kept if len(kept) else values


def _with_quiet_empty_bands(values: Array, low: Array, high: Array) -> Array:
    """The high levels, raised for bands of mere noise, which would otherwise drown the rest."""
    if values.shape[1] == 1 or len(values) < 1000:
        return high
    starts = np.arange(0, len(values) - 1, 1 + len(values) // 20_000)
    noise = abs(values[starts].clip(low, high) - values[starts + 1].clip(low, high)).mean(axis=0)
    is_empty = high - low < 8 * noise
    return high if is_empty.all() else np.where(is_empty, low + 200 * noise, high)


def _robust_range(values: Array) -> tuple[Array, Array]:
    if not len(values):
        return np.zeros(values.shape[1]), np.zeros(values.shape[1])
    bands = np.ascontiguousarray(values.T)
    if len(values) >= 16:
        # The median of three neighbours removes hot and dead pixels, however many there are.
        left, middle, right = bands[:, :-2], bands[:, 1:-1], bands[:, 2:]
        bands = np.maximum(np.minimum(left, middle), np.minimum(np.maximum(left, middle), right))
    ordered = np.sort(bands, axis=1)
    tail = int(TAIL * len(values))
    return ordered[:, tail].astype(np.float64), ordered[:, -1 - tail].astype(np.float64)


def _white_level(values: Array, top: float) -> float:
    if values.dtype.kind == "f":
        # Resampling and sharpening overshoot white a little.
        return next((white for white in (1, *WHITE_LEVELS) if top <= 1.25 * white), top)
    if values.dtype == np.uint16 and top > 0 and _has_eight_bits(values, 65535):
        return 65535
    return next((white for white in WHITE_LEVELS if top <= white), top)


def _has_eight_bits(values: Array, white: float) -> bool:
    """Whether the values are an 8-bit picture's, stretched to `white`."""
    levels = values[:: 1 + len(values) // 4096].astype(np.float64).clip(0, white) * (255 / white)
    return bool(abs(levels - levels.round()).max(initial=0) < 1e-3)


def _is_picture(values: Array, bottom: float, top: float, white: float) -> bool:
    """Whether the values run from black towards white, unlike heights or faint signals."""
    is_float, is_grey = values.dtype.kind == "f", values.shape[1] == 1
    if bottom < (-0.25 * white if is_float else 0) or white > (255 if is_float else 65535):
        return False
    if values.dtype.kind == "i" and (white > 255 or values.dtype.itemsize < 4):
        return False  # Plain Python integers 0..255 arrive as int64, and are a picture.
    if white == (1 if is_float else 65535):
        return top > white * DARK or (not is_grey and _has_eight_bits(values, white))
    return top - bottom > white / 8 or (not is_grey and top > white / 8)
