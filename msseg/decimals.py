"""Numbers as text, like C's %.12g. Python's formatting holds the GIL, and would idle the cores."""

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel, shared

DIGITS = 12
LONGEST = DIGITS + 8  # with a sign, a point, an exponent and a separator
POWERS = np.array([float(f"1e{exponent}") for exponent in range(309)])
ZERO, POINT, MINUS, PLUS, EXPONENT, NEWLINE = b"0.-+e\n"
NAN = tuple(b"nan")
INFINITY = tuple(b"inf")


def format_rows(numbers: Array, separator: str) -> bytes:
    """A line for each row. Unlike C, this rounds a near tie in the 13th digit to even."""
    text = np.empty(numbers.size * LONGEST, np.uint8)
    length = _format_rows(np.ascontiguousarray(numbers, np.float64), ord(separator), text)
    return text[:length].tobytes()


@kernel
def _format_rows(numbers: Array, separator: int, text: Array) -> int:
    """Here and below, `end` is the length of the text so far."""
    end = int(np.intp(0))  # not a literal, for which numba would compile the callees again
    for row in range(numbers.shape[0]):
        for column in range(numbers.shape[1]):
            end = _write_number(numbers[row, column], text, end)
            text[end] = separator
            end += 1
        text[end - 1] = NEWLINE
    return end


@shared
def _write_number(number: float, text: Array, end: int) -> int:
    if number < 0:
        text[end] = MINUS
        end += 1
    number = abs(number)
    if not np.isfinite(number):
        for letter in NAN if np.isnan(number) else INFINITY:
            text[end] = letter
            end += 1
        return end
    digits, exponent = 0, 0
    if number:
        exponent = int(np.floor(np.log10(number)))
        digits = _rounded(number, DIGITS - 1 - exponent)
    if digits >= 10**DIGITS:  # rounded up to the next power of ten
        digits //= 10
        exponent += 1
    is_plain = -4 <= exponent < DIGITS
    end = _write_digits(digits, DIGITS - 1 - exponent * is_plain, text, end)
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
    """With a point before the last `decimals` digits, and no zeros at the end after it."""
    while decimals and digits % 10 == 0:
        digits //= 10
        decimals -= 1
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
