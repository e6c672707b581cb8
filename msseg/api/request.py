"""What the user asked for. It imports little, so that a mistake is reported at once."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from msseg.errors import SettingError
from msseg.files import formats
from msseg.object_settings import ObjectSettings
from msseg.settings import (
    Classes,
    Cut,
    PathLike,
    Settings,
    field_names,
    make_cuts,
    parse_size,
    require_between,
    require_classes,
    require_count,
    require_flag,
    take,
)

TABLES = "table", "neighbours"  # the kinds of output that a batch can share
MAX_SMOOTH = 1000  # pixels

# For each kind of output: its option, and the formats that it may have.
KINDS = {
    "filtered": ("-o", formats.IMAGES),
    "painted": ("-o", formats.IMAGES),
    "labels": ("--labels", formats.LABELS),
    "overlay": ("--overlay", formats.IMAGES),
    "table": ("--table", formats.TABLES),
    "neighbours": ("--neighbours", formats.TABLES),
    "polygons": ("--polygons", formats.POLYGONS),
    "boundaries": ("--boundaries", formats.IMAGES),
    "class_map": ("--class-map", formats.LABELS),
    "clusters": ("-o", formats.POINTS | formats.IMAGES),
    "plot": ("--plot", formats.PLOTS),
}


@dataclass(frozen=True, kw_only=True)
class Request:
    inputs: tuple[str, ...]
    templates: dict[str, str]  # by kind of output
    settings: Settings
    task: str = ""  # of a batch: filter, segment, objects or measure
    objects: ObjectSettings | None = None
    detected_bands: tuple[int, ...] | None = None  # those that objects are sought in
    label_file: str | None = None  # the labels that are measured
    mask: str | None = None
    page: int | None = None
    bands: tuple[int, ...] | None = None
    as_bands: bool = False  # The inputs are the bands of one scene.
    show: tuple[int, ...] | None = None
    smooth: float | None = None
    cuts: tuple[Cut, ...] = ()
    classes: Classes | None = None
    markers: str | None = None
    can_tile: bool = False
    takes_stacks: bool = False
    memory: int | None = None
    tile: int | None = None
    scheduler: str | None = None
    recursive: bool = False
    overwrite: bool = False
    skip_existing: bool = False

    def __post_init__(self) -> None:
        for name, value in ("page", self.page), ("memory", self.memory), ("tile", self.tile):
            if value is not None:
                require_count(name, value)
        for number in *(self.bands or ()), *(self.show or ()), *(self.detected_bands or ()):
            require_count("a band's number", number)
        for name in "as_bands", "overwrite", "skip_existing":
            require_flag(name, getattr(self, name))
        self._check_classes()
        if self.show is not None and len(self.show) not in (1, 3):
            raise SettingError("--show takes three bands for red, green and blue, or one for grey")
        if self.smooth is not None:
            require_between("smooth", self.smooth, 0, MAX_SMOOTH)
            if "polygons" not in self.templates:
                raise SettingError("--smooth is for outlines: add --polygons")
        if self.overwrite and self.skip_existing:
            raise SettingError("--overwrite and --skip-existing contradict each other")
        if (self.tile or self.scheduler) and self.settings.solver != "ms":
            raise SettingError(
                f"{self.settings.solver} needs the whole image: tiles take --solver ms"
            )

    def _check_classes(self) -> None:
        if self.classes is not None:
            require_classes("classes", self.classes)
        if self.classes and self.markers:
            raise SettingError("give --classes or --markers, not both")
        if self.markers and any(cut.level is not None or cut.regions for cut in self.cuts):
            raise SettingError("--markers does the merging: leave out --merge and --regions")
        if "class_map" in self.templates and not (self.classes or self.markers):
            raise SettingError("--class-map needs --classes or --markers")
        shows_classes = self.templates.keys() & {"painted", "table", "polygons", "class_map"}
        if (self.classes or self.markers) and not shows_classes:
            raise SettingError("classes need an output: -o, --class-map, --table or --polygons")


def make_request(
    inputs: Iterable[PathLike], outputs: Mapping[str, PathLike | None], options: Mapping[str, Any]
) -> Request:
    """`outputs` are by kind. `options` are named like the fields of Request and of Settings."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(given.get("memory"), str):
        given["memory"] = parse_size(given["memory"])
    elif isinstance(given.get("memory"), float) and given["memory"].is_integer():
        given["memory"] = int(given["memory"])
    for name in "mask", "markers", "label_file":
        if name in given:
            if not isinstance(given[name], str | os.PathLike):
                raise SettingError(f"{name} must be the path of a file")
            given[name] = os.fspath(given[name])
    for name in given.keys() & {"bands", "detected_bands"}:
        given[name] = tuple(_as_list(given[name]))
        if not given[name]:
            raise SettingError("bands must name at least one band")
    if "show" in given:  # A band may be shown twice.
        show = given["show"]
        given["show"] = tuple(show) if isinstance(show, Iterable) else (show,)
    templates = {kind: os.fspath(name) for kind, name in outputs.items() if name is not None}
    names = tuple(os.fspath(name) for name in inputs)
    return take(Request, given, inputs=names, templates=templates, settings=take(Settings, given))


def filter_request(
    inputs: Iterable[PathLike], output: PathLike, options: Mapping[str, Any]
) -> Request:
    return make_request(inputs, {"filtered": output}, {**options, **_of_batch("filter")})


def segment_request(inputs: Iterable[PathLike], options: Mapping[str, Any]) -> Request:
    """`options` also has the outputs, and the options of `make_cuts`."""
    outputs, rest = _outputs_among(options)
    _require_output(outputs)
    ways = {name: _as_list(rest.pop(name)) for name in ("merge", "regions", "scale", "superpixels")}
    cuts = make_cuts(**ways, shape=rest.pop("shape"), min_size=rest["min_size"])
    return make_request(inputs, outputs, rest | {"cuts": cuts} | _of_batch("segment"))


def objects_request(inputs: Iterable[PathLike], options: Mapping[str, Any]) -> Request:
    """`options` also has the outputs, and the fields of ObjectSettings."""
    outputs, rest = _outputs_among(options)
    wanted = ObjectSettings(**{name: rest.pop(name) for name in field_names(ObjectSettings)})
    return make_request(inputs, outputs, rest | {"objects": wanted} | _of_batch("objects"))


def measure_request(inputs: Iterable[PathLike], options: Mapping[str, Any]) -> Request:
    outputs, rest = _outputs_among(options)
    if all(name is None for name in outputs.values()):
        raise SettingError("name an output: -o or --neighbours")
    return make_request(inputs, outputs, rest | _of_batch("measure"))


def _of_batch(task: str) -> dict[str, Any]:
    return {"task": task, "can_tile": True, "takes_stacks": True}


def _outputs_among(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The outputs by kind, and the other options."""
    rest = {"painted" if name == "output" else name: value for name, value in options.items()}
    return {kind: rest.pop(kind) for kind in KINDS if kind in rest}, rest


def _require_output(outputs: Mapping[str, Any]) -> None:
    if all(name is None for name in outputs.values()):
        *others, last = (KINDS[kind][0] for kind in outputs)
        raise SettingError(f"name an output: {', '.join(others)} or {last}")


def _as_list(values: Any) -> list[Any]:
    if values is None:
        return []
    return list(dict.fromkeys(values)) if isinstance(values, Iterable) else [values]
