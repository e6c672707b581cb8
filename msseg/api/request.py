"""What the user asked for. It imports little, so that a mistake is reported at once."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from msseg.errors import SettingError
from msseg.files import formats
from msseg.settings import Cut, PathLike, Settings, parse_size, require_count, take

# For each kind of output: its option, and the formats that it may have.
KINDS = {
    "filtered": ("-o", formats.IMAGES),
    "painted": ("-o", formats.IMAGES),
    "labels": ("--labels", formats.LABELS),
    "overlay": ("--overlay", formats.IMAGES),
    "table": ("--table", formats.TABLES),
    "polygons": ("--polygons", formats.POLYGONS),
    "boundaries": ("--boundaries", formats.IMAGES),
    "clusters": ("-o", formats.POINTS | formats.IMAGES),
    "plot": ("--plot", formats.PLOTS),
}


@dataclass(frozen=True, kw_only=True)
class Request:
    inputs: tuple[str, ...]
    templates: dict[str, str]  # by kind of output
    settings: Settings
    mask: str | None = None
    page: int | None = None
    bands: tuple[int, ...] | None = None
    cuts: tuple[Cut, ...] = ()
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
        for number in self.bands or ():
            require_count("a band's number", number)
        if self.overwrite and self.skip_existing:
            raise SettingError("--overwrite and --skip-existing contradict each other")
        if (self.tile or self.scheduler) and self.settings.solver != "ms":
            raise SettingError(
                f"{self.settings.solver} needs the whole image: tiles take --solver ms"
            )


def make_request(
    inputs: Iterable[PathLike], outputs: Mapping[str, PathLike | None], options: Mapping[str, Any]
) -> Request:
    """`outputs` are by kind. `options` are named like the fields of Request and of Settings."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(given.get("memory"), str):
        given["memory"] = parse_size(given["memory"])
    elif isinstance(given.get("memory"), float) and given["memory"].is_integer():
        given["memory"] = int(given["memory"])
    if "mask" in given:
        if not isinstance(given["mask"], str | os.PathLike):
            raise SettingError("mask must be the path of an image")
        given["mask"] = os.fspath(given["mask"])
    if "bands" in given:
        given["bands"] = tuple(_as_list(given["bands"]))
        if not given["bands"]:
            raise SettingError("bands must name at least one band")
    templates = {kind: os.fspath(name) for kind, name in outputs.items() if name is not None}
    names = tuple(os.fspath(name) for name in inputs)
    return take(Request, given, inputs=names, templates=templates, settings=take(Settings, given))


def filter_request(
    inputs: Iterable[PathLike], output: PathLike, options: Mapping[str, Any]
) -> Request:
    return make_request(
        inputs, {"filtered": output}, {**options, "can_tile": True, "takes_stacks": True}
    )


def segment_request(inputs: Iterable[PathLike], options: Mapping[str, Any]) -> Request:
    """`options` also has the outputs, `merge` and `regions`."""
    rest = dict(options, painted=options["output"])
    del rest["output"]
    outputs = {kind: rest.pop(kind) for kind in KINDS if kind in rest}
    if all(name is None for name in outputs.values()):
        *others, last = (KINDS[kind][0] for kind in outputs)
        raise SettingError(f"name an output: {', '.join(others)} or {last}")
    levels = _as_list(rest.pop("merge"))
    counts = _as_list(rest.pop("regions"))
    if levels and counts:
        raise SettingError("give --merge or --regions, not both")
    cuts = *map(Cut, levels), *(Cut(regions=count) for count in counts)
    return make_request(
        inputs, outputs, rest | {"cuts": cuts, "can_tile": True, "takes_stacks": True}
    )


def _as_list(values: Any) -> list[Any]:
    if values is None:
        return []
    return list(dict.fromkeys(values)) if isinstance(values, Iterable) else [values]
