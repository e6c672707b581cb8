"""Every setting of a run, with its default and its valid range. This imports little."""

import dataclasses
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

from msseg.errors import KeywordError, SettingError
from msseg.image.axes import parse_axes
from msseg.image.units import Quantity, Spacing
from msseg.records import Record

SOLVERS = ("ms", "dms", "fdms", "or-fdms")
KERNELS = ("epanechnikov", "biweight", "gaussian")
SPACES = ("luv", "bands", "raw")
SEARCHES = ("auto", "exact", "pooled")
GROUPINGS = ("colour", "modes")
ASSIGNMENTS = ("nearest", "vote")

MANY_POINTS = 50_000  # above this, the command line searches from bins
DEFAULT_HS, DEFAULT_HR = 8.0, 6.0
DEFAULT_MAX_ITER = 100
DEFAULT_MIN_SIZE = 20
DEFAULT_SHAPE = 0.1  # as in eCognition
MAX_CLASSES = 256  # as many as a palette holds
MAX_HS = 1024
MIN_HR, MAX_HR = 1e-9, 1e9

PathLike = str | os.PathLike[str]
Classes = int | Literal["auto"]
Item = TypeVar("Item")
Several: TypeAlias = Sequence[Item] | Item | None


class ImageOptions(TypedDict, total=False):
    """The keywords of all functions that take an image: see `find_modes`."""

    axes: str | None
    spacing: str | Sequence[float] | None
    bands: Sequence[int] | None
    nodata: float | None
    threads: int | None


class SpaceOptions(TypedDict, total=False):
    space: str | None
    range: tuple[float, float] | None


class SearchOptions(SpaceOptions, total=False):
    hs: float | str | None
    hr: float | Literal["auto"] | None
    solver: str
    search: str
    kernel: str
    beta: float | None
    tol: float
    max_iter: int | None


class GroupingOptions(TypedDict, total=False):
    min_size: int | str | None
    grouping: str | None


class ImageSettings(Record, kw_only=True):
    """What the user says that an image is. None leaves it to the image."""

    axes: str | None = None
    spacing: str | Sequence[float] | None = None
    bands: Sequence[int] | None = None
    nodata: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.nodata, Real | None):
            raise SettingError(f"--nodata must be one number, not {self.nodata!r}")
        if self.axes is not None:
            parse_axes(self.axes)
        if self.spacing is not None:
            Spacing.parse(self.spacing)
        if self.bands is not None:
            require_bands("--bands", self.bands)

    @property
    def given_axes(self) -> str | None:
        return None if self.axes is None else parse_axes(self.axes)

    @property
    def given_spacing(self) -> Spacing | None:
        return None if self.spacing is None else Spacing.parse(self.spacing)

    @property
    def given_bands(self) -> tuple[int, ...] | None:
        return tuple(map(int, distinct(self.bands))) or None


class Solving(Record, kw_only=True):
    """How modes are sought, in images and among points alike."""

    solver: str = "ms"
    kernel: str = "epanechnikov"
    beta: float | None = None
    tol: float = 0.01
    max_iter: int | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        require_choice("solver", self.solver, SOLVERS)
        require_choice("kernel", self.kernel, KERNELS)
        require_positive("tol", self.tol)
        if self.max_iter is not None:
            require_count("--max-iter", self.max_iter)
        if self.threads is not None:
            require_count("threads", self.threads)
        if self.beta is not None:
            require_between("beta", self.beta, 1, 2)
            if self.solver != "or-fdms":
                raise SettingError(f"beta is for the solver or-fdms, not {self.solver}")

    @property
    def step_limit(self) -> int:
        return int(self.max_iter or DEFAULT_MAX_ITER)

    @property
    def reach(self) -> float:
        """The window's radius, in bandwidths."""
        return 3.0 if self.kernel == "gaussian" else 1.0

    @property
    def narrowing(self) -> float:
        """The factor on bandwidths that we choose: a Gaussian's is its σ, not its radius."""
        return 0.5 if self.kernel == "gaussian" else 1.0


class Settings(Solving, kw_only=True):
    """How an image's modes are sought and grouped. A `Plan` decides what is left as None."""

    hs: float | str | None = None
    hr: float | Literal["auto"] | None = None
    search: str = "auto"
    space: str | None = None
    range: tuple[float, float] | None = None
    min_size: int | str | None = None
    grouping: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.hs, str):
            Quantity.parse("hs", self.hs, is_length=True)
        elif self.hs is not None:
            require_positive("hs", self.hs)
            if self.hs > MAX_HS:
                raise SettingError(f"hs is limited to {MAX_HS} pixels, not {self.hs:g}")
        if self.hr not in (None, "auto"):
            require_positive("hr", self.hr)
            require_between("hr", self.hr, MIN_HR, MAX_HR)
        require_choice("search", self.search, SEARCHES)
        if self.space is not None:
            require_choice("space", self.space, SPACES)
        if self.range is not None:
            is_pair = (
                isinstance(self.range, Iterable)
                and [isinstance(n, Real) for n in self.range] == [True] * 2
            )
            if not is_pair or not -math.inf < self.range[0] < self.range[1] < math.inf:
                raise SettingError(f"range must be two numbers, low then high, not {self.range}")
            if self.space == "raw":
                raise SettingError("range has no meaning in the raw space, which scales nothing")
        if self.min_size is not None:
            require_size("--min-size", self.min_size)
        if self.grouping is not None:
            require_choice("grouping", self.grouping, GROUPINGS)


class Clustering(Solving, kw_only=True):
    """How points are clustered: see `MeanShift`."""

    bandwidth: float | None = None
    bin_seeding: bool | None = None
    seeds: Any = None
    assign: str = "nearest"
    min_size: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bandwidth is not None:
            require_positive("bandwidth", self.bandwidth)
        if self.min_size is not None:
            require_positive("--min-size", self.min_size)
        require_choice("assign", self.assign, ASSIGNMENTS)
        if self.solver != "ms" and (self.seeds is not None or self.assign == "vote"):
            raise SettingError(
                f"seeds and voting need the solver ms: {self.solver} moves all points"
            )

    @property
    def is_seeded(self) -> bool:
        return bool(self.bin_seeding) or self.seeds is not None


class ObjectSettings(Record, kw_only=True):
    """What a user may say about the objects to be found."""

    diameter: float | str | None = None  # of a typical object; None to measure it
    dark: bool | None = None  # whether objects are darker than the ground; None to decide
    min_size: int | str | None = None  # smaller objects are discarded
    max_size: int | str | None = None  # and so are larger ones
    exclude_border: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.diameter, str):
            Quantity.parse("diameter", self.diameter, is_length=True)
        elif self.diameter is not None:
            require_positive("diameter", self.diameter)
        if self.dark not in (None, True, False):
            raise SettingError(f"dark must be True, False or None, not {self.dark!r}")
        if self.min_size is not None:
            require_size("--min-size", self.min_size)
        if self.max_size is not None:
            require_size("--max-size", self.max_size)
        require_flag("exclude_border", self.exclude_border)


class Cut(Record):
    """How far to merge the regions. Exactly one of the first four is given."""

    level: float | None = None
    regions: int | None = None
    scale: float | None = None
    superpixels: int | None = None
    shape: float | None = None  # the weight of compactness under a scale

    def __post_init__(self) -> None:
        if [self.level, self.regions, self.scale, self.superpixels].count(None) != 3:
            raise SettingError("give either a merge level or a number of regions")
        if self.level is not None:
            require_between("the merge level", self.level, 0, 1)
        if self.scale is not None:
            require_positive("scale", self.scale)
        for name, count in ("regions", self.regions), ("superpixels", self.superpixels):
            if count is not None:
                require_count(name, count)
        if self.shape is not None:
            require_between("shape", self.shape, 0, 1)

    @property
    def field(self) -> dict[str, str]:
        """What it fills in the name of an output."""
        if self.level is not None:
            return {"merge": f"{self.level:g}"}
        if self.scale:
            return {"scale": f"{self.scale:g}"}
        if self.superpixels:
            return {"superpixels": str(self.superpixels)}
        return {"regions": str(self.regions)}


def make_cuts(
    *,
    merge: Several[float] = None,
    regions: Several[int] = None,
    scale: Several[float] = None,
    superpixels: int | None = None,
    shape: float | None = None,
    min_size: int | str | None = None,
) -> tuple[Cut, ...]:
    """The cuts that these options ask for, unless they contradict each other."""
    ways = {"merge": merge, "regions": regions, "scale": scale, "superpixels": superpixels}
    if len(given := [name for name, values in ways.items() if distinct(values)]) > 1:
        raise SettingError(f"give --{given[0]} or --{given[1]}, not both")
    if shape is not None and given != ["scale"]:
        raise SettingError("--shape is for --scale")
    if len(distinct(superpixels)) > 1:
        raise SettingError("--superpixels takes one number")
    if superpixels and min_size is not None:
        raise SettingError("give --superpixels or --min-size, not both")
    return (
        *(Cut(level=level) for level in distinct(merge)),
        *(Cut(regions=count) for count in distinct(regions)),
        *(Cut(scale=value, shape=shape) for value in distinct(scale)),
        *(Cut(superpixels=count) for count in distinct(superpixels)),
    )


def distinct(values: Any) -> list[Any]:
    """Of a setting that takes one value or several."""
    if values is None:
        return []
    return list(dict.fromkeys(values)) if isinstance(values, Iterable) else [values]


def take(kind: type[Item], options: Mapping[str, Any]) -> Item:
    """The settings of one kind, from the keywords that are named like its fields."""
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: options[name] for name in names & options.keys()})


def require_known(options: Mapping[str, Any], known: Collection[str]) -> None:
    if unknown := options.keys() - known:
        raise KeywordError(f"unexpected keyword argument {min(unknown)!r}")


def require_flag(name: str, value: object) -> None:
    if value not in (True, False):
        raise SettingError(f"{name} must be True or False, not {value!r}")


def parse_size(text: str) -> int:
    """Bytes, from such as 800MB or 2GiB."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([KMGT])(I?)B?", text.upper())
    if not match or not float(match[1]):
        raise SettingError(f"memory must be a size such as 2GB or 800MB, not {text!r}")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** (1 + "KMGT".index(match[2])))


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise SettingError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def require_positive(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise SettingError(f"{name} must be a positive number, not {value}")


def require_between(name: str, value: object, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise SettingError(f"{name} must be from {low:g} to {high:g}, not {value}")


def require_count(name: str, value: object) -> None:
    if not (isinstance(value, Integral) and 1 <= int(value) < 2**62):
        raise SettingError(f"{name} must be a whole number, 1 or more, not {value}")


def require_classes(name: str, value: object) -> None:
    is_count = isinstance(value, Integral) and 1 <= int(value) <= MAX_CLASSES
    if not (is_count or (isinstance(value, str) and value == "auto")):
        raise SettingError(f"{name} must be from 1 to {MAX_CLASSES}, or auto, not {value!r}")


def require_bands(name: str, value: object) -> None:
    numbers = distinct(value)
    if not numbers or not all(isinstance(n, Integral) and 1 <= int(n) < 2**62 for n in numbers):
        raise SettingError(f"{name} must be a list of band numbers from 1, not {value!r}")


def require_size(name: str, value: object) -> None:
    """A number of pixels, or an area or a volume with its unit."""
    if isinstance(value, str):
        Quantity.parse(name, value, is_length=False)
    else:
        require_count(name, value)
