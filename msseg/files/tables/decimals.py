"""Numbers as text, like C's %.12g. Python's formatting holds the GIL, and would idle the cores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel, shared

DIGITS = 12
MOST_DIGITS = 15  # that a double always holds
LONGEST = MOST_DIGITS + 8  # with a sign, a point, and an exponent or leading zeros
POWERS = np.array([float(f"1e{exponent}") for exponent in range(309)])
ZERO, POINT, MINUS, PLUS, EXPONENT = b"0.-+e"
NAN = tuple(b"nan")
INFINITY = tuple(b"inf")


class Style(NamedTuple):
    digits: int
    endings: Array  # the letters that follow each column's number, one column after the other
    ending_offsets: Array  # where each column's start among those, and where the last one's end
    least_decimals: Array  # for each column: 1 to write a whole number as 3.0, or else 0


def format_rows(
    numbers: Array, endings: Sequence[str], is_real: Sequence[bool] = (), digits: int = DIGITS
) -> tuple[bytes, Array]:
    """Each number is followed by its column's ending, and has a point if that column `is_real`.

    Returns the text, and the offsets of its rows with that of its end. Unlike C, this rounds a
    near tie to even.
    """
    encoded = [ending.encode() for ending in endings]
    style = Style(
        digits=digits,
        endings=np.frombuffer(b"".join(encoded), np.uint8),
        ending_offsets=np.cumsum([0, *map(len, encoded)]),
        least_decimals=np.array(is_real or [False] * len(endings), np.int64),
    )
    text = np.empty(numbers.size * LONGEST + len(numbers) * style.endings.size, np.uint8)
    offsets = np.zeros(len(numbers) + 1, np.int64)
    _format_rows(np.ascontiguousarray(numbers, np.float64), style, text, offsets)
    return text[: offsets[-1]].tobytes(), offsets


@kernel
def _format_rows(numbers: Array, style: Style, text: Array, offsets: Array) -> None:
    """Here and below, `end` is the length of the text so far."""
    for row in range(numbers.shape[0]):
        end = offsets[row]
        for column in range(numbers.shape[1]):
            least_decimals = style.least_decimals[column]
            end = _write_number(numbers[row, column], style.digits, least_decimals, text, end)
            for letter in range(style.ending_offsets[column], style.ending_offsets[column + 1]):
                text[end] = style.endings[letter]
                end += 1
        offsets[row + 1] = end


@shared
def _write_number(number: float, precision: int, least_decimals: int, text: Array, end: int) -> int:
    if number < 0:
        text[end] = MINUS
        end += 1
    number = abs(number)
    if not np.isfinite(number):
        for letter in NAN if np.isnan(number) else INFINITY:
            text[end] = letter
            end += 1
        return end
    if number < POWERS[precision] and number == np.floor(number):  # as most are, and quick
        return _write_digits(int(number * POWERS[least_decimals]), least_decimals, text, end)
    exponent = int(np.floor(np.log10(number)))
    digits = _rounded(number, precision - 1 - exponent)
    if digits >= POWERS[precision]:  # rounded up to the next power of ten
        digits //= 10
        exponent += 1
    is_plain = -4 <= exponent < precision
    decimals = precision - 1 - exponent * is_plain
    while decimals > least_decimals and digits % 10 == 0:
        digits //= 10
        decimals -= 1
    end = _write_digits(digits, decimals, text, end)
    if is_plain:
        return end
    text[end] = EXPONENT
    text[end + 1] = MINUS if exponent < 0 else PLUS
    text[end + 2] = ZERO  # An exponent has two digits at least.
    return _write_digits(abs(exponent), 0, text, end + 2 + (abs(exponent) < 10))


@inlined
def _rounded(number: float, decimals: int) -> int:
    """The number, with its point moved to the right."""
    if decimals < 0:
        return int(np.rint(number / POWERS[-decimals]))
    return int(np.rint(number * POWERS[min(decimals, 308)] * POWERS[max(decimals - 308, 0)]))


@inlined
def _write_digits(digits: int, decimals: int, text: Array, end: int) -> int:
    """With a point before the last `decimals` digits."""
    count = decimals + 1
    while digits >= POWERS[count]:
        count += 1
    place = end = end + count + (decimals > 0)
    for written in range(count):
        if decimals and written == decimals:
            place -= 1
            text[place] = POINT
        place -= 1
        text[place] = ZERO + np.uint64(digits) % np.uint64(10)
        digits = int(np.int64(np.uint64(digits) // np.uint64(10)))
    return end
