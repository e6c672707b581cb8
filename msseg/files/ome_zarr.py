"""Read and write OME-Zarr by chunks. Versions 0.4 and 0.5 are read, and 0.4 is written."""

import functools
import itertools
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from msseg.arrays import ALL, Array
from msseg.errors import InputError, load_extra
from msseg.files.reading import (
    Probe,
    Reading,
    Stored,
    named_by_user,
    probe_array,
    unpacked,
    without_spare_axes,
)
from msseg.image.axes import axes_of, from_standard
from msseg.image.bands import Band, ramp_to, with_facts
from msseg.image.source import Metadata, Source
from msseg.image.units import UNIT_WORDS, Spacing, in_seconds
from msseg.tiling.boxes import Blocks, Box
from msseg.tiling.workers import Streams

CHUNKS = {2: (1024, 1024), 3: (32, 256, 256)}  # by the number of spatial axes
LARGEST_CHUNK = 2**24  # pixels in a chunk that is decoded for each window
RGB = ["FF0000", "00FF00", "0000FF"]  # the channels' colours in a picture
# OME-Zarr has no calibration, so measured bands are described in an attribute of our own.
CALIBRATION, CALIBRATION_FIELDS = "msseg_calibration", ("scale", "offset", "unit")


def _zarr() -> Any:
    return load_extra("zarr", "stacks", "OME-Zarr")


def _open(path: Path) -> Any:
    return _zarr().open(_zarr().storage.LocalStore(path, read_only=True), mode="r")


def _read(path: Path, index: tuple[slice, ...]) -> Array:
    return np.asarray(_open(path)[index])


def probe_zarr(path: Path, reading: Reading) -> Probe:
    """The full resolution of an OME-Zarr image, or a plain Zarr array."""
    path = _chosen_series(path.resolve(), reading)
    node = _open(path)
    if hasattr(node, "shape"):
        axes = reading.array_axes(node.shape)
        metadata = Metadata()
    else:
        path, axes, metadata = _described(path, _attributes(node), reading.axes)
        node = _open(path)
    stored = Stored(node.shape, node.dtype, functools.partial(_read, path))
    axes = without_spare_axes(axes, node.shape)
    probe = probe_array(stored, axes, reading.amend(metadata), reading)

    def decode(by_windows: bool) -> Source:
        source = probe.decode(by_windows)
        is_slow = by_windows and len(source.size) == 2 and math.prod(node.chunks) > LARGEST_CHUNK
        return unpacked(source, probe.header, reading.scratch) if is_slow else source

    return Probe(probe.header, decode)


def _chosen_series(path: Path, reading: Reading) -> Path:
    """bioformats2raw puts a file's images into the folders 0, 1 and so on."""
    node = _open(path)
    if hasattr(node, "shape") or _attributes(node).get("multiscales") or "0" not in node:
        reading.series_index(1)
        return path
    count = next(number for number in itertools.count() if str(number) not in node)
    return path / str(reading.series_index(count))


def _attributes(group: Any) -> dict[str, Any]:
    attributes = dict(group.attrs)
    return dict(attributes.get("ome", attributes))


def _described(path: Path, ome: dict[str, Any], given: str | None) -> tuple[Path, str, Metadata]:
    """The folder of the finest array, its axes, and what else the store says."""
    if not ome.get("multiscales"):
        raise InputError("the store holds no image at its top: name the folder of one inside it")
    image = ome["multiscales"][0]
    finest = image["datasets"][0]
    folder = (path / finest["path"]).resolve()
    if not folder.is_relative_to(path):
        raise InputError("the store names an array outside itself")
    named = [a if isinstance(a, dict) else {"name": a} for a in image.get("axes", "tczyx")]
    axes = "".join(
        {"time": "t", "channel": "c"}.get(axis.get("type", ""), axis["name"].lower())
        for axis in named
    )
    if not given and (len(axes) != len(named) or not set("yx") <= set(axes) <= set("tczyx")):
        raise InputError("the store's axes are not among T, C, Z, Y and X: name them with --axes")
    shape = _open(folder).shape
    axes = named_by_user(given, shape, axes) if given else axes_of(shape, axes, "the store's axes")
    scale = np.ones(len(axes))
    shift = np.zeros(len(axes))
    for each in finest, image:
        for transformation in each.get("coordinateTransformations", []):
            scale *= transformation.get("scale", 1)
            shift = shift * transformation.get("scale", 1) + transformation.get("translation", 0)
    origin = {a: float(at / step) for a, at, step in zip(axes, shift, scale, strict=True) if step}
    steps = {a: (step, each.get("unit")) for a, step, each in zip(axes, scale, named, strict=True)}
    lengths = dict(zip(axes, shape, strict=True))
    channels = (ome.get("omero") or {}).get("channels") or []
    colours = [str(channel.get("color")).upper().removeprefix("#") for channel in channels]
    is_picture = colours == RGB and _open(folder).dtype == np.uint8 and CALIBRATION not in ome
    bands = [_band(channel) for channel in channels]
    if set(colours) == {"FFFFFF"}:  # as writers leave channels that have no colours
        bands = [replace(band, colours=None) for band in bands]
    calibration = {
        name: [each[name] for each in ome.get(CALIBRATION, [])] for name in CALIBRATION_FIELDS
    }
    metadata = Metadata(
        spacing=Spacing.of_file([steps[a] for a in "zyx" if a != "z" or lengths.get(a, 1) > 1]),
        origin=tuple(origin.get(axis, 0.0) for axis in "zyx"),
        frame_seconds=in_seconds(*steps.get("t", (0, None))),
        bands=with_facts(bands, **calibration),
        measured=not is_picture,
        has_channels=lengths.get("c", 1) > 1 and not is_picture,
    )
    return folder, axes, metadata


def _band(channel: dict[str, Any]) -> Band:
    """Any of a channel's fields may be missing or null, and its label may be a wavelength."""
    label = channel.get("label")
    colour = re.fullmatch("#?([0-9a-fA-F]{6})", str(channel.get("color")))
    window = channel.get("window") or {}
    start, end = window.get("start"), window.get("end")
    return Band(
        name="" if label is None else str(label),
        colours=ramp_to(bytes.fromhex(colour[1])) if colour else None,
        shown_range=None if start is None or end is None else (start, end),
    )


def write_zarr(path: Path, source: Source, workers: Streams) -> None:
    """The workers compute and store a chunk each.

    zarr only encodes, into memory. Its own writes run in the background, and would go on after one
    of them had failed.
    """
    layout = source.layout
    leading = source.metadata.leading
    axes = "zyx"[-len(layout.size) :]
    chunk = tuple(map(min, CHUNKS[len(layout.size)], layout.size))
    if source.bands > 1:
        axes = "c" + axes
    if "t" in leading:
        axes = "t" + axes
        chunk = 1, *chunk
    lengths = dict(zip(leading + "yxc", (*source.size, source.bands), strict=True))
    sides = dict(zip(leading + "yxc", (*chunk, 1), strict=True))
    unsaved: dict[str, Any] = {}  # the store's files, by their names
    group = _zarr().create_group(unsaved, zarr_format=2)
    array = group.create_array(
        "0",
        shape=[lengths[axis] for axis in axes],
        chunks=[sides[axis] for axis in axes],
        dtype=source.dtype,
        fill_value=0,
        compressors={"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 1},
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )
    _save(path, unsaved)

    def write(box: Box) -> tuple[Array, Array]:
        spans = dict(zip(leading + "yx", box, strict=True))
        pixels = source.pixels(*box)
        array[tuple(spans.get(a, ALL) for a in axes)] = from_standard(pixels, axes)
        _save(path, unsaved)
        bands = np.moveaxis(pixels, -1, 0)
        least = np.array([np.fmin.reduce(band, None) for band in bands])
        greatest = np.array([np.fmax.reduce(band, None) for band in bands])
        return least, greatest

    lows, highs = zip(*workers.stream(write, Blocks(source.size, chunk)), strict=True)
    extremes = np.column_stack([np.fmin.reduce(lows), np.fmax.reduce(highs)]).astype(float)
    group.update_attributes(_description(source, axes) | _channels(source, np.nan_to_num(extremes)))
    _save(path, unsaved)


def _save(store: Path, unsaved: dict[str, Any]) -> None:
    """Move files from memory to the disk. Several threads may do so at once.

    No folder above the store is made, so a late worker cannot bring back a removed draft.
    """
    for name in list(unsaved):
        content = unsaved.pop(name, None)
        if content is None:  # Another thread has taken it.
            continue
        for folder in reversed(Path(name).parents):
            (store / folder).mkdir(exist_ok=True)
        (store / name).write_bytes(content.to_bytes())


def _description(source: Source, axes: str) -> dict[str, Any]:
    metadata = source.metadata
    spacing = source.layout.spacing or metadata.spacing  # which may lack the step along Z
    steps = dict(zip("xyz", spacing[::-1] if spacing else (), strict=False))
    unit = UNIT_WORDS[spacing.unit] if spacing and spacing.unit else ""
    units = dict.fromkeys(steps, unit)
    steps["t"] = metadata.frame_seconds or 1.0
    units["t"] = "second" if metadata.frame_seconds else ""
    named = [
        {"name": axis, "type": {"t": "time", "c": "channel"}.get(axis, "space")}
        | ({"unit": units[axis]} if units.get(axis) else {})
        for axis in axes
    ]
    scale = {"type": "scale", "scale": [steps.get(axis, 1.0) for axis in axes]}
    origin = dict(zip("zyx", metadata.origin, strict=False))
    offsets = [origin.get(axis, 0.0) * steps.get(axis, 1.0) for axis in axes]
    shift = [{"type": "translation", "translation": offsets}] if any(offsets) else []
    dataset = {"path": "0", "coordinateTransformations": [scale, *shift]}
    description: dict[str, Any] = {
        "multiscales": [{"version": "0.4", "axes": named, "datasets": [dataset]}]
    }
    if metadata.holds_labels:
        description["image-label"] = {"version": "0.4"}
    return description


def _channels(source: Source, extremes: Array) -> dict[str, Any]:
    """`extremes` are each band's least and greatest value, for a viewer's contrast."""
    metadata = source.metadata
    is_picture = source.bands == 3 and not metadata.measured
    bands = metadata.each_band(source.bands)
    if not is_picture and set(bands) == {Band()}:
        return {}
    channels = []
    for number, (band, name) in enumerate(zip(bands, metadata.names(source.bands), strict=True)):
        low, high = (
            (0.0, 255.0) if source.dtype == np.uint8 and is_picture else extremes[number].tolist()
        )
        start, end = band.shown_range or (low, high)
        window = {"min": min(low, start), "max": max(high, end), "start": start, "end": end}
        colour = RGB[number] if is_picture else band.colour.hex().upper()
        channels.append({"label": name, "color": colour, "window": window, "active": True})
    calibration = [{field: getattr(band, field) for field in CALIBRATION_FIELDS} for band in bands]
    is_plain = is_picture and not any(band.is_calibrated for band in bands)
    return {"omero": {"channels": channels}} | ({} if is_plain else {CALIBRATION: calibration})
