"""Read and write NIfTI, whose axes are X, Y, Z, T and then the bands, with X changing fastest."""

import functools
import gzip
from pathlib import Path
from typing import Any

import numpy as np

from msseg.arrays import ALL, Array
from msseg.errors import InputError
from msseg.extras import load_extra
from msseg.files.nifti_grids import match_grid, move_to_plane
from msseg.files.read.arrays import Stored, read_array
from msseg.files.reading import Reading
from msseg.files.source import Metadata, Source
from msseg.files.stacks import plane_of
from msseg.grid.boxes import in_three
from msseg.units import METRES, Spacing, length_unit
from msseg.workers import Streams

AXES = "xyztc"
SECONDS = {"sec": 1, "msec": 1e-3, "usec": 1e-6}


def _nibabel() -> Any:
    return load_extra("nibabel", "stacks", "NIfTI")


def _open(path: Path) -> Any:
    """By its content, where nibabel would go by its name."""
    nibabel = _nibabel()
    with path.open("rb") as file:
        opener: Any = gzip.open if file.read(2) == b"\x1f\x8b" else open
    stream = opener(path, "rb")
    is_first_version = stream.read(348)[344:347] == b"n+1"
    stream.seek(0)
    kind = nibabel.Nifti1Image if is_first_version else nibabel.Nifti2Image
    return stream, kind.from_stream(stream)


def read_nifti(path: Path, is_packed: bool, reading: Reading) -> Source:
    stream, image = _open(path)
    stream.close()
    header = image.header
    if not 2 <= len(image.shape) <= len(AXES):
        raise InputError(f"an image has 2 to 5 axes, but the shape is {image.shape}")
    kept = [n for n, length in enumerate(image.shape) if length > 1 or n < 2]
    partner = reading.partner and reading.partner.metadata.nifti_header
    letters, flipped = match_grid(header, _parsed(partner)) if partner else ("xyz", "")
    axes = "".join((letters + "tc")[n] for n in kept)
    zooms = [float(str(zoom)) for zoom in header.get_zooms()]  # as short as a float32 prints
    length, time = header.get_xyzt_units()
    metadata = Metadata(
        spacing=Spacing.checked(zooms[: 2 + ("z" in axes)][::-1], length_unit(length)),
        frame_seconds=zooms[3] * SECONDS[time] if "t" in axes and time in SECONDS else None,
        measured=True,
        has_channels="c" in axes,
        nifti_header=header.binaryblock,
    )
    dtype = header.get_data_dtype()
    if (image.dataobj.slope, image.dataobj.inter) != (1, 0):
        dtype = np.result_type(dtype, np.float32)
    shape = tuple(image.shape[n] for n in kept)
    flips = tuple(axis in flipped for axis in axes)
    read = functools.partial(_read, path.resolve(), shape, flips, dtype)
    return read_array(
        Stored(shape, dtype, read, not is_packed), axes, reading.amend(metadata), reading
    )


def _read(
    path: Path,
    shape: tuple[int, ...],
    flips: tuple[bool, ...],
    dtype: np.dtype,
    index: tuple[slice, ...],
) -> Array:
    stored = []
    for span, length, is_flipped in zip(index, shape, flips, strict=True):
        start, stop, _ = span.indices(length)
        stored.append(slice(length - stop, length - start) if is_flipped else span)
    stream, image = _open(path)
    with stream:
        values = np.asarray(image.dataobj.reshape(shape)[tuple(stored)])
    values = np.flip(values, tuple(np.flatnonzero(flips).tolist()))
    return values if dtype.names else values.astype(dtype, copy=False)


def _parsed(header: bytes) -> Any:
    nibabel = _nibabel()
    return (nibabel.Nifti1Header if len(header) == 348 else nibabel.Nifti2Header)(header)


def write_nifti(path: Path, source: Source, workers: Streams) -> None:
    """A plane at a time. The output of a NIfTI file keeps that file's place and orientation."""
    layout = source.layout
    dtype = {"?": "B", "e": "f"}.get(source.dtype.char, source.dtype.char)  # types that it lacks
    shape = [*in_three(layout.size, 1)[::-1], layout.frames or 1, source.bands]
    while len(shape) > 2 and shape[-1] == 1:
        shape.pop()
    header = _header(source, shape)
    header.set_data_dtype(np.dtype(dtype))
    header.set_slope_inter(1, 0)
    header["cal_min"] = header["cal_max"] = header["vox_offset"] = 0
    header.set_intent("vector" if source.bands > 1 else "none")

    def plane(place: tuple[int, ...]) -> bytes:
        band, number = place
        pixels = plane_of(source, number).pixels(ALL, ALL)[..., band]
        data = pixels.astype(header.get_data_dtype()).tobytes()
        return gzip.compress(data, 1, mtime=0) if path.suffix.lower() == ".gz" else data

    header.set_data_offset(header.single_vox_offset)
    start = header.binaryblock.ljust(header.single_vox_offset, b"\0")
    with path.open("wb") as file:
        file.write(gzip.compress(start, 1, mtime=0) if path.suffix.lower() == ".gz" else start)
        file.writelines(workers.stream(plane, np.ndindex(source.bands, layout.planes)))


def _header(source: Source, shape: list[int]) -> Any:
    nibabel = _nibabel()
    metadata = source.metadata
    kept = metadata.nifti_header
    if kept:
        header = _parsed(kept)
        move_to_plane(header, round(metadata.origin[0]))
    else:
        header = nibabel.Nifti1Header() if max(shape) < 2**15 else nibabel.Nifti2Header()
    old_zooms = header["pixdim"].copy()
    header.set_data_shape(shape)
    header["pixdim"] = old_zooms
    spacing = source.layout.spacing
    if spacing and not (
        kept and np.allclose(spacing.steps[::-1], old_zooms[1:][: len(spacing.steps)])
    ):
        # NIfTI has only these units, and its viewers expect millimetres.
        unit = spacing.unit and ("um" if METRES[spacing.unit] < 1e-3 else "mm")
        scale = METRES[spacing.unit] / METRES[unit] if spacing.unit and unit else 1
        zooms = [*np.multiply(spacing.steps[::-1], scale), 1][:3]
        affine = header.get_best_affine() if kept else np.eye(4)
        affine[:3, :3] *= zooms / np.linalg.norm(affine[:3, :3], axis=0)
        header.set_sform(affine, "aligned")
        header.set_qform(affine, "aligned")
        header.set_xyzt_units({"um": "micron", "mm": "mm"}.get(unit or ""), "sec")
        header["pixdim"][4] = metadata.frame_seconds or 1
    return header
