"""Every setting of an image job, with its default and its valid range."""

import dataclasses
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, TypeVar

from msseg.axes import parse_axes
from msseg.errors import KeywordError, SettingError
from msseg.units import Quantity, Spacing

SOLVERS = ("ms", "dms", "fdms", "or-fdms")
KERNELS = ("epanechnikov", "biweight", "gaussian")
SPACES = ("luv", "bands", "raw")
SEARCHES = ("auto", "exact", "pooled")
GROUPINGS = ("colour", "modes")
ASSIGNMENTS = ("nearest", "vote")

MANY_POINTS = 50_000  # above this, the command line searches from bins
DEFAULT_HS, DEFAULT_HR = 8.0, 6.0
DEFAULT_SHAPE = 0.1  # as in eCognition
MAX_CLASSES = 256  # as many as a palette holds
MAX_HS = 1024
MIN_HR, MAX_HR = 1e-9, 1e9
MAX_BANDS = 512
MAX_PIXELS = 1_000_000_000  # in memory
MAX_TILED_PIXELS = 500_000_000_000

PathLike = str | os.PathLike[str]
Classes = int | Literal["auto"]
Record = TypeVar("Record")


class GridOptions(TypedDict, total=False):
    """The keywords that even the functions without a mean shift setting take."""

    nodata: float | None
    axes: str | None
    spacing: str | Sequence[float] | None
    threads: int | None


class Options(GridOptions, total=False):
    """The keywords that all image functions share: see `find_modes`."""

    hs: float | str | None
    hr: float | Literal["auto"] | None
    solver: str
    search: str
    kernel: str
    beta: float | None
    tol: float
    max_iter: int
    space: str | None
    range: tuple[float, float] | None


class ReadingOptions(GridOptions, total=False):
    """The keywords that all functions on files share: see `filter_file`."""

    page: int | None
    bands: Sequence[int] | None
    as_bands: bool
    show: Sequence[int] | None
    mask: PathLike | None
    overwrite: bool
    skip_existing: bool
    memory: int | str | None
    tile: int | None
    scheduler: str | None


class FileOptions(Options, ReadingOptions, total=False):
    """The keywords of the functions that filter and segment files."""


@dataclass(frozen=True, kw_only=True)
class Solving:
    """How modes are sought, in images and among points alike."""

    solver: str = "ms"
    kernel: str = "epanechnikov"
    beta: float | None = None
    tol: float = 0.01
    max_iter: int = 100
    threads: int | None = None

    def __post_init__(self) -> None:
        require_choice("solver", self.solver, SOLVERS)
        require_choice("kernel", self.kernel, KERNELS)
        require_positive("tol", self.tol)
        require_count("max_iter", self.max_iter)
        if self.threads is not None:
            require_count("threads", self.threads)
        if self.beta is not None:
            require_between("beta", self.beta, 1, 2)
            if self.solver != "or-fdms":
                raise SettingError(f"beta is for the solver or-fdms, not {self.solver}")

    @property
    def reach(self) -> float:
        """The window's radius, in bandwidths."""
        return 3.0 if self.kernel == "gaussian" else 1.0

    @property
    def narrowing(self) -> float:
        """The factor on bandwidths that we choose: a Gaussian's is its σ, not its radius."""
        return 0.5 if self.kernel == "gaussian" else 1.0


@dataclass(frozen=True, kw_only=True)
class Settings(Solving):
    hs: float | str | None = None
    hr: float | Literal["auto"] | None = None
    search: str = "auto"
    space: str | None = None
    range: tuple[float, float] | None = None
    nodata: float | None = None
    axes: str | None = None
    spacing: str | Sequence[float] | None = None
    min_size: int | str = 20
    grouping: str = "colour"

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
        if not isinstance(self.nodata, Real | None):
            raise SettingError(f"nodata must be one number, not {self.nodata!r}")
        _ = self.given_axes, self.given_spacing
        require_size("min_size", self.min_size)
        require_choice("grouping", self.grouping, GROUPINGS)

    @property
    def given_axes(self) -> str | None:
        return None if self.axes is None else parse_axes(self.axes)

    @property
    def given_spacing(self) -> Spacing | None:
        return None if self.spacing is None else Spacing.parse(self.spacing)


@dataclass(frozen=True)
class Cut:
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
    merge: Sequence[float] = (),
    regions: Sequence[int] = (),
    scale: Sequence[float] = (),
    superpixels: Sequence[int] = (),
    shape: float | None = None,
    min_size: int | str = Settings.min_size,
) -> tuple[Cut, ...]:
    """The cuts that these options ask for, unless they contradict each other."""
    ways = {"merge": merge, "regions": regions, "scale": scale, "superpixels": superpixels}
    if len(given := [name for name, values in ways.items() if values]) > 1:
        raise SettingError(f"give --{given[0]} or --{given[1]}, not both")
    if shape is not None and not scale:
        raise SettingError("--shape is for --scale")
    if len(superpixels) > 1:
        raise SettingError("--superpixels takes one number")
    if superpixels and min_size != Settings.min_size:
        raise SettingError("give --superpixels or --min-size, not both")
    return (
        *(Cut(level=level) for level in merge),
        *(Cut(regions=count) for count in regions),
        *(Cut(scale=value, shape=shape) for value in scale),
        *(Cut(superpixels=count) for count in superpixels),
    )


def field_names(kind: type) -> set[str]:
    return {field.name for field in dataclasses.fields(kind)}


def take(kind: type[Record], options: Mapping[str, Any], **more: Any) -> Record:
    """Build a dataclass from the options that are named like its fields."""
    return kind(**{name: options[name] for name in field_names(kind) & options.keys()} | more)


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


def require_size(name: str, value: object) -> None:
    """A number of pixels, or an area or a volume with its unit."""
    if isinstance(value, str):
        Quantity.parse(name, value, is_length=False)
    else:
        require_count(name, value)
