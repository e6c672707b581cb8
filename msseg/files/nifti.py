"""Read and write NIfTI, whose axes are X, Y, Z, T and then the bands, with X changing fastest."""

import contextlib
import functools
import gzip
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from msseg.arrays import ALL, Array
from msseg.errors import InputError, load_extra
from msseg.files import nifti_grids
from msseg.files.read.arrays import Stored, read_array
from msseg.files.reading import Reading
from msseg.image.axes import ORDER
from msseg.image.bands import shared_calibration
from msseg.image.source import Metadata, Source
from msseg.image.stacks import plane_of
from msseg.image.units import SECONDS, Spacing, in_seconds
from msseg.tiling.boxes import in_three
from msseg.tiling.workers import Streams

AXES = "xyztc"
RGB = np.dtype([(colour, "u1") for colour in "RGB"])  # a voxel of the type RGB24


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
    dtype = header.get_data_dtype()
    letters, flipped = _letters(header, reading)
    axes = "".join(letters[n] for n in kept)
    shape = tuple(image.shape[n] for n in kept)
    is_time_fourth = "t" in axes and letters[3:4] == "t"
    time_unit = header.get_xyzt_units()[1] if is_time_fourth else None
    metadata = Metadata(
        spacing=nifti_grids.spacing_of(header, "".join(a if a in axes else "_" for a in letters)),
        frame_seconds=in_seconds(float(str(header["pixdim"][4])), time_unit),
        origin=nifti_grids.origin_of(header),
        measured=dtype != RGB,
        has_channels="c" in axes,
        nifti_header=header.binaryblock,
    )
    _warn_of_other_spacing(metadata.spacing, reading.partner)
    colours = len(dtype.names or ())
    if colours and "c" in axes:
        raise InputError("the file has both colours and channels: save each channel alone")
    if colours:
        dtype = np.dtype(np.uint8)
    elif (image.dataobj.slope, image.dataobj.inter) != (1, 0):
        dtype = np.result_type(dtype, np.float32)
    flips = tuple(axis in flipped for axis in axes)
    read = functools.partial(_read, path.resolve(), shape, flips, dtype)
    if colours:
        shape, axes = (*shape, colours), axes + "c"
    stored = Stored(shape, dtype, read, not is_packed)
    return read_array(stored, axes, reading.amend(metadata), reading)


def _letters(header: Any, reading: Reading) -> tuple[str, str]:
    """A letter for each stored axis, and the letters of those that run against the partner's."""
    shape = header.get_data_shape()
    letters = AXES[: len(shape)]
    flipped = ""
    partner = reading.partner.metadata if reading.partner else Metadata()
    if partner.nifti_header:
        image = _parsed(partner.nifti_header)
        turned, flipped = nifti_grids.match_grid(header, image)
        letters = (turned + "tc")[: len(shape)]
        in_space = "".join(a if n > 1 else "_" for a, n in zip(letters, shape, strict=True))
        nifti_grids.require_same_voxels(header, in_space, image, partner.spacing)
        if partner.leading == "t" and shape[2:] == image.get_data_shape()[2:] == shape[2:3]:
            letters = letters.replace("z", "t")  # as the user has named the image's third axis
    if reading.axes:
        letters = _renamed(letters, shape, reading.axes)
    return letters, flipped


def _warn_of_other_spacing(own: Spacing | None, partner: Source | None) -> None:
    """An image in another format has no place in the scanner, so only its spacing can be asked."""
    other = partner.metadata.spacing if partner and not partner.metadata.nifti_header else None
    if own and other and own.unit and other.unit and not own.agrees_with(other):
        nifti_grids.warn_of_voxels(own, other)


def _renamed(letters: str, shape: tuple[int, ...], given: str) -> str:
    """X and Y stay the first two axes, so the user may list the axes from either end."""
    long = [n for n, length in enumerate(shape) if length > 1 or n < 2]
    own = [letters[n] for n in long]
    if given == "".join(sorted(own, key=ORDER.index)):
        return letters
    given = given[::-1] if given.endswith("yx") else given
    if not given.startswith("xy") or len(given) not in (len(shape), len(long)):
        raise InputError(
            f"the file has the shape {shape} and the axes {letters}: "
            "--axes must name them in that order, such as xyt or xyzc"
        )
    places = range(len(shape)) if len(given) == len(shape) else long
    named = dict(zip(places, letters[:2] + given[2:], strict=True))
    return "".join(named.get(n, "_") for n in range(len(shape)))


def _read(
    path: Path,
    shape: tuple[int, ...],
    flips: tuple[bool, ...],
    dtype: np.dtype,
    index: tuple[slice, ...],
) -> Array:
    stored = []
    for span, length, is_flipped in zip(index[: len(shape)], shape, flips, strict=True):
        start, stop, _ = span.indices(length)
        stored.append(slice(length - stop, length - start) if is_flipped else span)
    stream, image = _open(path)
    with stream:
        values = np.asarray(image.dataobj.reshape(shape)[tuple(stored)])
    values = np.flip(values, tuple(np.flatnonzero(flips).tolist()))
    if values.dtype.names:
        values = structured_to_unstructured(values)
    return values.astype(dtype, copy=False)


def _parsed(header: bytes) -> Any:
    nibabel = _nibabel()
    return (nibabel.Nifti1Header if len(header) == 348 else nibabel.Nifti2Header)(header)


def write_nifti(path: Path, source: Source, workers: Streams) -> None:
    """A plane at a time. The output of a NIfTI file keeps that file's place and orientation."""
    layout = source.layout
    kept = source.metadata.nifti_header
    was_rgb = kept and _parsed(kept).get_data_dtype() == RGB
    is_rgb = bool(was_rgb and source.bands == 3 and source.dtype == np.uint8)
    volumes = 1 if is_rgb else source.bands
    dtype = {"?": "B", "e": "f"}.get(source.dtype.char, source.dtype.char)  # types that it lacks
    shape = [*in_three(layout.size, 1)[::-1], layout.frames or 1, volumes]
    while len(shape) > 2 and shape[-1] == 1:
        shape.pop()
    header = _header(source, shape)
    header.set_data_dtype(RGB if is_rgb else np.dtype(dtype))
    band = shared_calibration(source.metadata.each_band(source.bands))
    header.set_slope_inter(*((band.scale, band.offset) if band else (1, 0)))
    header["cal_min"] = header["cal_max"] = header["vox_offset"] = 0
    header.set_intent("vector" if volumes > 1 else "none")
    header.set_data_offset(header.single_vox_offset)

    def plane(place: tuple[int, ...]) -> bytes:
        volume, number = place
        pixels = plane_of(source, number).pixels(ALL, ALL)
        return (pixels if is_rgb else pixels[..., volume].astype(header.get_data_dtype())).tobytes()

    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(path.open("wb"))
        if path.suffix.lower() == ".gz":  # Without a name and a time, the bytes are repeatable.
            file = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
        file.write(header.binaryblock.ljust(header.single_vox_offset, b"\0"))
        file.writelines(workers.stream(plane, np.ndindex(volumes, layout.planes)))


def _header(source: Source, shape: list[int]) -> Any:
    nibabel = _nibabel()
    metadata = source.metadata
    spacing = source.layout.spacing
    if metadata.nifti_header:
        header = _parsed(metadata.nifti_header)
        own = nifti_grids.spacing_of(header, "xyz"[: len(source.layout.size)])
        nifti_grids.move_to(header, metadata.origin)
        if spacing and spacing != own:
            nifti_grids.resize_voxels(header, spacing, header.get_best_affine())
    else:
        header = nibabel.Nifti1Header() if max(shape) < 2**15 else nibabel.Nifti2Header()
        if spacing:
            # A lone plane of a volume keeps its step along Z, which places it.
            nifti_grids.resize_voxels(header, metadata.spacing or spacing, np.eye(4))
            nifti_grids.move_to(header, metadata.origin)
    zooms = header["pixdim"].copy()
    header.set_data_shape(shape)
    header["pixdim"] = zooms
    length_unit, time_unit = header.get_xyzt_units()
    if metadata.frame_seconds:
        time_unit = time_unit if time_unit in SECONDS else "sec"
        header["pixdim"][4] = metadata.frame_seconds / SECONDS[time_unit]
        header.set_xyzt_units(length_unit, time_unit)
    return header
