"""The size of a pixel in the world, and lengths and sizes that are given in units."""

import math
import re
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Self

from msseg.errors import InputError, SettingError
from msseg.records import Record

METRES = {"pm": 1e-12, "A": 1e-10, "nm": 1e-9, "um": 1e-6, "mm": 1e-3, "cm": 0.01, "m": 1}
METRES |= {"km": 1e3, "ft": 0.3048}
UNIT_WORDS = {"pm": "picometer", "A": "angstrom", "nm": "nanometer", "um": "micrometer"}
UNIT_WORDS |= {"mm": "millimeter", "cm": "centimeter", "m": "meter", "km": "kilometer"}
UNIT_WORDS |= {"ft": "foot"}
SPELLINGS = {word: unit for unit, word in UNIT_WORDS.items()} | {"feet": "ft"}
# In lower case. ImageJ writes letters beyond ASCII as escapes.
SPELLINGS |= dict.fromkeys(["micron", "um", "µm", "μm", "\\u00b5m", "\\u03bcm"], "um")
SPELLINGS |= dict.fromkeys(["å", "\\u00c5", "\\u212b"], "A")
SECONDS = dict.fromkeys(["us", "µs", "usec", "microsecond"], 1e-6)
SECONDS |= dict.fromkeys(["ms", "msec", "millisecond"], 1e-3)
SECONDS |= {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60}
SECONDS |= dict.fromkeys(["h", "hr", "hour"], 3600)
SAME_STEP = 0.01  # as a share of the step; programs round a pixel's size differently
HECTARE = 1e4  # in square metres
LARGEST_ASPECT = 1e4  # between the steps along two axes
QUANTITY = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%|[^\W\d²³]*)\^?([23²³]?)\s*")


def length_unit(name: str | None) -> str | None:
    """Our name for a unit of length, if it is one."""
    word = (name or "").strip().lower().removesuffix("s").replace("metre", "meter")
    return name if name in METRES else SPELLINGS.get(word)


def in_seconds(step: float, unit: str | None) -> float | None:
    """None unless it is a true step in time."""
    seconds = float(step) * SECONDS.get(unit or "", 0)
    return seconds if 0 < seconds < math.inf else None


def _rounded(number: float) -> float:
    """Without the noise that a change of unit leaves in the last digits."""
    return float(f"{number:.12g}")


class Spacing(tuple[float, ...]):
    """The step from one pixel to the next along each spatial axis. It is a tuple with a unit.

    Parameters
    ----------
    steps : numbers
        Along Z if there is one, Y and X. One step stands for all axes.
    unit : str, optional
        Such as "um" or "m". Without one, the steps only give a pixel's proportions.
    is_true : bool, default True
        False for a map whose steps are no lengths on the ground, as in degrees or in Mercator.

    Attributes
    ----------
    unit, is_true : as given

    Examples
    --------
    >>> spacing = msseg.Spacing((0.5, 0.5), "um")
    >>> msseg.region_table([[1, 1]], [[0, 0]], spacing=spacing)["area_um2"].tolist()
    [0.5]
    """

    unit: str | None
    is_true: bool

    def __new__(cls, steps: Iterable[float], unit: str | None = None, is_true: bool = True) -> Self:
        spacing = super().__new__(cls, steps)
        spacing.unit = unit
        spacing.is_true = is_true
        return spacing

    def __repr__(self) -> str:
        return f"Spacing({tuple(self)}, {self.unit!r}{', is_true=False' * (not self.is_true)})"

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, other) is True and self.unit == getattr(other, "unit", self.unit)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    @classmethod
    def checked(cls, steps: Iterable[float], unit: str | None) -> Self | None:
        """None for steps that cannot be true, which files hold where nothing was entered."""
        steps = tuple(map(_rounded, steps))
        if not all(0 < step < math.inf for step in steps):
            return None
        return cls(steps, unit) if max(steps) <= LARGEST_ASPECT * min(steps) else None

    @classmethod
    def in_units(cls, sizes: Sequence[tuple[float, str | None]]) -> Self | None:
        """From steps that each have their own unit. That of X is kept."""
        units = [length_unit(name) for _, name in sizes]
        if None in units:
            return None if any(units) else cls.checked((step for step, _ in sizes), None)
        metres = [METRES[unit] for unit in units if unit]
        pairs = zip(sizes, metres, strict=True)
        return cls.checked((step * scale / metres[-1] for (step, _), scale in pairs), units[-1])

    @classmethod
    def of_file(cls, sizes: Sequence[tuple[float, str | None]]) -> Self | None:
        """A volume whose step along Z is not given keeps those of its planes."""
        return cls.in_units(sizes) or cls.in_units(sizes[-2:])

    @classmethod
    def parse(cls, given: object) -> Self:
        """From such as "2,0.5,0.5um", from numbers without a unit, or from a user's `Spacing`."""
        spacing = None
        if isinstance(given, Spacing) and not given.is_true:
            return cls((1.0,))
        if isinstance(given, str):
            parts = [QUANTITY.fullmatch(part) for part in given.split(",")]
            found = [part for part in parts if part and not part[3]]
            if len(found) == len(parts) and all(length_unit(p[2]) or not p[2] for p in found):
                spacing = cls.in_units([(float(p[1]), p[2] or found[-1][2]) for p in found])
        elif isinstance(given, Iterable) and all(isinstance(step, Real) for step in given):
            unit = getattr(given, "unit", None)
            if len([*given]) and (unit is None or length_unit(unit)):
                spacing = cls.checked(map(float, given), length_unit(unit))
        if spacing is None or len(spacing) > 3:
            raise SettingError(
                f"spacing must be a positive step for each axis, such as 2,0.5,0.5um, not {given!r}"
            )
        return spacing

    def for_axes(self, count: int) -> Self:
        """One step stands for all axes. A single plane of a volume needs no step along Z."""
        if len(self) == 1:
            return type(self)(self * count, self.unit)
        if len(self) < count:
            raise InputError("the image is a volume, so its spacing needs steps along Z, Y and X")
        return type(self)(self[-count:], self.unit)

    def agrees_with(self, other: "Spacing") -> bool:
        """Along the axes that both have. Steps without a unit are taken to be in the other's."""
        scale = METRES[self.unit] / METRES[other.unit] if self.unit and other.unit else 1
        pairs = zip(self[::-1], other[::-1], strict=False)
        return all(math.isclose(own * scale, step, rel_tol=SAME_STEP) for own, step in pairs)

    def as_option(self) -> str:
        """As `--spacing` takes it."""
        return ",".join(f"{step:g}" for step in self) + (self.unit or "")

    @property
    def aspect(self) -> tuple[float, ...]:
        """The steps in pixels along X. Rounding in a file does not make pixels oblong."""
        ratios = (step / self[-1] for step in self)
        return tuple(1.0 if math.isclose(ratio, 1, rel_tol=1e-3) else ratio for ratio in ratios)


class Quantity(Record):
    """A length, an area or a volume, as the user wrote it."""

    name: str  # of the setting
    text: str
    number: float
    unit: str  # a key of METRES, "%", or "" for pixels
    power: int

    @classmethod
    def parse(cls, name: str, text: str, is_length: bool) -> Self:
        if match := QUANTITY.fullmatch(text):
            number = float(match[1])
            unit = length_unit(match[2]) or match[2]
            power = {"": 1, "2": 2, "²": 2}.get(match[3], 3)
            if (unit, power) == ("ha", 1):
                number, unit, power = number * HECTARE, "m", 2
            is_relative = unit in ("%", "") and power == 1
            is_absolute = unit in METRES and (power == 1) == is_length
            if 0 < number < math.inf and (is_relative or is_absolute):
                return cls(name, text, number, unit, power)
        examples = "8, 3um, 30m or 2%" if is_length else "20, 50um2, 100um3, 0.5ha or 1%"
        kind = "length" if is_length else "area or volume"
        raise SettingError(f"{name} must be a positive {kind}, such as {examples}, not {text!r}")

    def as_length(self, size: tuple[int, ...], spacing: Spacing | None) -> float:
        """In pixels along X. A percentage is of the shorter of width and height."""
        if self.unit == "%":
            row_step = spacing.aspect[-2] if spacing else 1
            return self.number / 100 * min(size[-2] * row_step, size[-1])
        return _rounded(self.number * (self._scale(spacing, 1) if self.unit else 1))

    def as_count(self, size: tuple[int, ...], spacing: Spacing | None) -> float:
        """In pixels or voxels. A percentage is of all of them."""
        if self.unit == "%":
            return self.number / 100 * math.prod(size)
        if self.unit and self.power != len(size):
            wanted = "a volume, such as 100um3" if len(size) == 3 else "an area, such as 50um2"
            raise InputError(f"in {len(size)} dimensions, {self.name} is {wanted}")
        return self.number * (self._scale(spacing, self.power) if self.unit else 1)

    def _scale(self, spacing: Spacing | None, power: int) -> float:
        """The pixels in one of its units."""
        if spacing is None or spacing.unit is None:
            raise InputError(
                f"{self.name} {self.text} needs the true size of a pixel along every axis, which "
                "the image does not give: add --spacing, such as 0.65um or 10m, or use pixels"
            )
        per_unit = (METRES[self.unit] / METRES[spacing.unit]) ** power
        return float(per_unit / math.prod(spacing[-power:]))


def length_in_pixels(
    name: str, given: float | str, size: tuple[int, ...], spacing: Spacing | None
) -> float:
    if isinstance(given, str):
        return Quantity.parse(name, given, is_length=True).as_length(size, spacing)
    return float(given)


def size_in_pixels(
    name: str, given: int | str, size: tuple[int, ...], spacing: Spacing | None
) -> int:
    """Rounded up."""
    if isinstance(given, str):
        count = Quantity.parse(name, given, is_length=False).as_count(size, spacing)
        return math.ceil(min(count * (1 - 1e-9), 2**61))
    return int(given)
