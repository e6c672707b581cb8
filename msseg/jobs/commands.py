"""What each command may be asked, as one typed specification for the command line and Python.

A field has the name of its option. This imports little, so that a mistake is reported at once.
"""

import functools
import itertools
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Literal

from msseg.errors import SettingError
from msseg.files.formats import KINDS
from msseg.records import Record
from msseg.settings import (
    Classes,
    Clustering,
    Cut,
    ImageSettings,
    ObjectSettings,
    PathLike,
    Settings,
    Several,
    make_cuts,
    parse_size,
    require_bands,
    require_between,
    require_classes,
    require_count,
    require_flag,
    take,
)

if TYPE_CHECKING:
    from msseg.jobs.running import Run

MAX_SMOOTH = 1000  # pixels
MAX_PANELS = 144  # on a sheet
SWEPT_HS = 4.0, 8.0, 16.0
SWEPT_HR = 3.0, 6.0, 10.0, 16.0


class Command(ImageSettings, kw_only=True):
    """What all commands share: their inputs, how to read those, and what the run may use."""

    takes_batches: ClassVar[bool] = True  # and stacks, and scenes that need tiles

    inputs: Sequence[PathLike]
    as_bands: bool = False  # The inputs are the bands of one scene.
    recursive: bool = False
    series: int | None = None
    page: int | None = None
    mask: PathLike | None = None
    show: Several[int] = None
    threads: int | None = None
    memory: float | str | None = None
    tile: int | None = None
    scheduler: str | None = None
    overwrite: bool = False
    skip_existing: bool = False

    def __post_init__(self) -> None:
        ImageSettings.__post_init__(self)
        counts = {"series": self.series, "page": self.page, "threads": self.threads}
        for name, count in (counts | {"memory": self.memory_bytes, "tile": self.tile}).items():
            if count is not None:
                require_count(name, count)
        for name in "as_bands", "overwrite", "skip_existing":
            require_flag(name, getattr(self, name))
        for name, path in self.companions().items():
            if not isinstance(path, str | os.PathLike | None):
                raise SettingError(f"{name} must be the path of a file")
        if self.show is not None:
            require_bands("--show", self.show)
            if len(self.shown_bands or ()) not in (1, 3):
                raise SettingError(
                    "--show takes three bands for red, green and blue, or one for grey"
                )
        if self.overwrite and self.skip_existing:
            raise SettingError("--overwrite and --skip-existing contradict each other")

    def outputs(self) -> dict[str, PathLike | None]:
        """The name or the template of each kind of output that the command has."""
        return {}

    def perform(self, run: "Run") -> None:
        """Write the drafts for one input, and fill in its report."""
        raise NotImplementedError

    def companions(self) -> dict[str, PathLike | None]:
        """The other files that are read for each input. These too may be templates."""
        return {"mask": self.mask}

    @property
    def cuts(self) -> tuple[Cut, ...]:
        """Each gets outputs of its own."""
        return ()

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(os.fspath(path) for path in self.inputs)

    @property
    def templates(self) -> dict[str, str]:
        """The outputs that are wanted."""
        return {kind: os.fspath(name) for kind, name in self.outputs().items() if name is not None}

    @property
    def memory_bytes(self) -> int | None:
        if isinstance(self.memory, str):
            return parse_size(self.memory)
        if self.memory is not None:
            require_between("memory", self.memory, 1, 2**62)
        return None if self.memory is None else int(self.memory)

    @property
    def shown_bands(self) -> tuple[int, ...] | None:
        """A band may be shown twice."""
        if self.show is None:
            return None
        return tuple(self.show) if isinstance(self.show, Iterable) else (self.show,)

    @property
    def settings(self) -> Settings:
        """Those of mean shift. A command that has none takes the defaults."""
        return Settings()

    def require_an_output(self) -> None:
        if not self.templates:
            *others, last = (KINDS[kind].option for kind in self.outputs())
            raise SettingError(f"name an output: {', '.join(others)} or {last}")


class MeanShiftCommand(Command, Settings, kw_only=True):
    """A command that seeks the modes of an image."""

    def __post_init__(self) -> None:
        Settings.__post_init__(self)
        Command.__post_init__(self)
        if (self.tile or self.scheduler) and self.solver != "ms":
            raise SettingError(f"{self.solver} needs the whole image: tiles take --solver ms")

    @property
    def settings(self) -> Settings:
        return take(Settings, vars(self))


class RegionOutputs(Record, kw_only=True):
    """What `segment` and `objects` can both write."""

    output: PathLike | None = None
    labels: PathLike | None = None
    overlay: PathLike | None = None
    table: PathLike | None = None
    neighbours: PathLike | None = None
    polygons: PathLike | None = None
    smooth: float | None = None

    def __post_init__(self) -> None:
        if self.smooth is not None:
            require_between("smooth", self.smooth, 0, MAX_SMOOTH)
            if self.polygons is None:
                raise SettingError("--smooth is for outlines: add --polygons")

    def outputs(self) -> dict[str, PathLike | None]:
        return {
            "painted": self.output,
            "labels": self.labels,
            "overlay": self.overlay,
            "table": self.table,
            "neighbours": self.neighbours,
            "polygons": self.polygons,
        }


class PointOptions(Record, kw_only=True):
    """How `cluster` and `compare` read a table of points."""

    columns: tuple[str, ...] | None = None
    weights: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None


class Filter(MeanShiftCommand, kw_only=True):
    output: PathLike

    def outputs(self) -> dict[str, PathLike | None]:
        return {"filtered": self.output}

    def perform(self, run: "Run") -> None:
        from msseg.jobs.tasks import run_filter

        run_filter(self, run)


class Segment(RegionOutputs, MeanShiftCommand, kw_only=True):
    boundaries: PathLike | None = None
    class_map: PathLike | None = None
    merge: Several[float] = None
    regions: Several[int] = None
    scale: Several[float] = None
    shape: float | None = None
    superpixels: int | None = None
    classes: Classes | None = None
    markers: PathLike | None = None

    def __post_init__(self) -> None:
        self.require_an_output()
        has_tree_cut = any(cut.level is not None or cut.regions for cut in self.cuts)
        MeanShiftCommand.__post_init__(self)
        RegionOutputs.__post_init__(self)
        if self.classes is not None:
            require_classes("classes", self.classes)
        if self.classes and self.markers:
            raise SettingError("give --classes or --markers, not both")
        if self.markers and has_tree_cut:
            raise SettingError("--markers does the merging: leave out --merge and --regions")
        if self.class_map and not (self.classes or self.markers):
            raise SettingError("--class-map needs --classes or --markers")
        shows_classes = self.output or self.table or self.polygons or self.class_map
        if (self.classes or self.markers) and not shows_classes:
            raise SettingError("classes need an output: -o, --class-map, --table or --polygons")

    @functools.cached_property
    def cuts(self) -> tuple[Cut, ...]:
        return make_cuts(
            merge=self.merge,
            regions=self.regions,
            scale=self.scale,
            shape=self.shape,
            superpixels=self.superpixels,
            min_size=self.min_size,
        )

    def outputs(self) -> dict[str, PathLike | None]:
        return super().outputs() | {"boundaries": self.boundaries, "class_map": self.class_map}

    def companions(self) -> dict[str, PathLike | None]:
        return super().companions() | {"markers": self.markers}

    def perform(self, run: "Run") -> None:
        from msseg.jobs.tasks import run_segment

        run_segment(self, run)


class Objects(RegionOutputs, Command, ObjectSettings, kw_only=True):
    """Its `bands` are those that objects are sought in. All are measured."""

    def __post_init__(self) -> None:
        ObjectSettings.__post_init__(self)
        Command.__post_init__(self)
        RegionOutputs.__post_init__(self)

    def perform(self, run: "Run") -> None:
        from msseg.jobs.tasks import run_objects

        run_objects(self, run)


class Measure(Command, kw_only=True):
    labels: PathLike
    table: PathLike | None = None
    neighbours: PathLike | None = None

    def __post_init__(self) -> None:
        if not self.templates:
            raise SettingError("name an output: -o or --neighbours")
        super().__post_init__()

    def outputs(self) -> dict[str, PathLike | None]:
        return {"table": self.table, "neighbours": self.neighbours}

    def companions(self) -> dict[str, PathLike | None]:
        return super().companions() | {"labels": self.labels}

    def perform(self, run: "Run") -> None:
        from msseg.jobs.tasks import run_measure

        run_measure(self, run)


class Sweep(MeanShiftCommand, kw_only=True):
    takes_batches = False

    output: PathLike
    all_hs: Sequence[float | str | None] | None = None
    all_hr: Sequence[float | Literal["auto"] | None] | None = None
    scale: Several[float] = None
    shape: float | None = None
    crop: tuple[slice, slice] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        panels = sum(map(len, self.rows)) * max(len(self.scales), 1)
        if panels > MAX_PANELS:
            raise SettingError(f"a sheet holds {MAX_PANELS} panels, not {panels}")

    @property
    def scales(self) -> tuple[Cut, ...]:
        return make_cuts(scale=self.scale, shape=self.shape)

    @property
    def rows(self) -> list[list[Settings]]:
        """The settings along each row of the sheet."""
        if self.scales:  # They take the columns, and a row is for each bandwidth that was named.
            pairs = itertools.product(self.all_hs or [self.hs], self.all_hr or [self.hr])
            return [[replace(self.settings, hs=hs, hr=hr)] for hs, hr in pairs]
        return [
            [replace(self.settings, hs=hs, hr=hr) for hr in self.all_hr or SWEPT_HR]
            for hs in self.all_hs or SWEPT_HS
        ]

    def outputs(self) -> dict[str, PathLike | None]:
        return {"sheet": self.output}

    def perform(self, run: "Run") -> None:
        from msseg.jobs.sweep import run_sweep

        run_sweep(self, run)


class Cluster(Command, Clustering, PointOptions, kw_only=True):
    takes_batches = False

    output: PathLike
    colours: Classes | None = None
    space: str | None = None
    range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        Clustering.__post_init__(self)
        if self.colours is not None:
            require_classes("colours", self.colours)
            refuse(self, ("bandwidth", "min_size", "bin_seeding"), "contradicts --colours")
        Command.__post_init__(self)
        _ = self.settings  # which checks them

    @property
    def settings(self) -> Settings:
        return Settings(space=self.space, range=self.range)

    def outputs(self) -> dict[str, PathLike | None]:
        return {"clusters": self.output}

    def perform(self, run: "Run") -> None:
        from msseg.jobs.clusters import run_cluster

        run_cluster(self, run)


class Compare(MeanShiftCommand, PointOptions, kw_only=True):
    takes_batches = False

    plot: PathLike | None = None
    bandwidth: float | None = None
    solver: str = "or-fdms"  # Of the solvers, it takes every option.
    search: str = "exact"

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = Clustering(bandwidth=self.bandwidth)  # which checks it

    def outputs(self) -> dict[str, PathLike | None]:
        return {"plot": self.plot}

    def perform(self, run: "Run") -> None:
        from msseg.jobs.comparison import run_comparison

        run_comparison(self, run)


def refuse(command: Command, options: Sequence[str], reason: str) -> None:
    """Raise if the command was given any of these options."""
    for name in options:
        if (value := getattr(command, name, None)) is not None:
            negation = "no-" * (value is False)
            raise SettingError(f"--{negation}{name.replace('_', '-')} {reason}")
