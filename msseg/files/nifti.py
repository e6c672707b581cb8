"""Read and write NIfTI, whose axes are X, Y, Z, T and then the bands, with X changing fastest.

A file's header places its voxels in the scanner. A companion is turned to match its image by that
place, and an output keeps it. Every `header` here is nibabel's.
"""

import contextlib
import functools
import gzip
import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from msseg.arrays import ALL, Array
from msseg.errors import InputError, load_extra
from msseg.files.reading import (
    Probe,
    Reading,
    Stored,
    named_by_user,
    probe_array,
    without_spare_axes,
)
from msseg.image.axes import ORDER, SPARE
from msseg.image.bands import shared_calibration
from msseg.image.source import Metadata, Source, plane_of
from msseg.image.units import METRES, SECONDS, Spacing, in_seconds, length_unit
from msseg.tiling.boxes import in_three
from msseg.tiling.workers import Streams

AXES = "xyztc"
RGB = np.dtype([(colour, "u1") for colour in "RGB"])  # a voxel of the type RGB24
TURN_TOLERANCE = 1e-3  # in radians
SHIFT_TOLERANCE = 0.1  # in voxels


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


def probe_nifti(path: Path, is_packed: bool, reading: Reading) -> Probe:
    stream, image = _open(path)
    stream.close()
    header = image.header
    if not 2 <= len(image.shape) <= len(AXES):
        raise InputError(f"an image has 2 to 5 axes, but the shape is {image.shape}")
    dtype = header.get_data_dtype()
    shape = image.shape
    axes, flipped = _letters(header, reading)
    time_unit = header.get_xyzt_units()[1] if axes[3:4] == "t" else None
    metadata = Metadata(
        spacing=_spacing_of(header, axes),
        frame_seconds=in_seconds(float(str(header["pixdim"][4])), time_unit),
        origin=_origin_of(header),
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
    return probe_array(stored, axes, reading.amend(metadata), reading)


def _letters(header: Any, reading: Reading) -> tuple[str, str]:
    """A letter for each stored axis, and the letters of those that run against the partner's."""
    shape = header.get_data_shape()
    letters = AXES[: len(shape)]
    flipped = ""
    partner = reading.partner.metadata if reading.partner else Metadata()
    if partner.nifti_header:
        image = _parsed(partner.nifti_header)
        turned, flipped = _match_grid(header, image)
        letters = (turned + "tc")[: len(shape)]
        in_space = "".join(a if n > 1 else "_" for a, n in zip(letters, shape, strict=True))
        _require_same_voxels(header, in_space, image, partner.spacing)
        if partner.leading == "t" and shape[2:] == image.get_data_shape()[2:] == shape[2:3]:
            letters = letters.replace("z", "t")  # as the user has named the image's third axis
    if reading.axes:
        letters = _renamed(letters, shape, reading.axes)
    return without_spare_axes(letters, shape), flipped


def _warn_of_other_spacing(own: Spacing | None, partner: Source | None) -> None:
    """An image in another format has no place in the scanner, so only its spacing can be asked."""
    other = partner.metadata.spacing if partner and not partner.metadata.nifti_header else None
    if own and other and own.unit and other.unit and not own.agrees_with(other):
        _warn_of_voxels(own, other)


def _renamed(letters: str, shape: tuple[int, ...], given: str) -> str:
    """X and Y stay the first two axes, so the user may list the axes from either end."""
    own = without_spare_axes(letters, shape).replace(SPARE, "")
    if given == "".join(sorted(own, key=ORDER.index)):
        return letters
    given = given[::-1] if given.endswith("yx") else given
    if not given.startswith("xy") or len(given) not in (len(shape), len(own)):
        raise InputError(
            f"the file has the shape {shape} and the axes {letters}: "
            "--axes must name them in that order, such as xyt or xyzc"
        )
    return named_by_user(given, shape, letters)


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
        values = np.asarray(image.dataobj[tuple(stored)])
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
        own = _spacing_of(header, "xyz"[: len(source.layout.size)])
        _move_to(header, metadata.origin)
        if spacing and spacing != own:
            _resize_voxels(header, spacing, header.get_best_affine())
    else:
        header = nibabel.Nifti1Header() if max(shape) < 2**15 else nibabel.Nifti2Header()
        if spacing:
            # A lone plane of a volume keeps its step along Z, which places it.
            _resize_voxels(header, metadata.spacing or spacing, np.eye(4))
            _move_to(header, metadata.origin)
    zooms = header["pixdim"].copy()
    header.set_data_shape(shape)
    header["pixdim"] = zooms
    length_unit, time_unit = header.get_xyzt_units()
    if metadata.frame_seconds:
        time_unit = time_unit if time_unit in SECONDS else "sec"
        header["pixdim"][4] = metadata.frame_seconds / SECONDS[time_unit]
        header.set_xyzt_units(length_unit, time_unit)
    return header


def _match_grid(own: Any, image: Any) -> tuple[str, str]:
    """The image's letters for a file's first three axes, and those that it stores backwards.

    Many tools save the same voxels in another order. A file that lies elsewhere is refused.
    """
    if not (_is_placed(own) and _is_placed(image)):
        return "xyz", ""
    to_image = np.linalg.solve(image.get_best_affine(), own.get_best_affine())
    directions = to_image[:3, :3] / np.linalg.norm(to_image[:3, :3], axis=0)
    turn = directions.round()
    lengths = np.array([*own.get_data_shape(), 1][:3])
    # Its voxel that should be the image's first. A lone plane may serve for any plane.
    first = np.where(turn.sum(axis=0) < 0, lengths - 1, 0)
    shift = (to_image @ [*first, 1])[:3] * (abs(turn) @ (lengths > 1))
    if abs(directions - turn).max() > TURN_TOLERANCE or abs(shift).max() > SHIFT_TOLERANCE:
        raise InputError("it lies elsewhere in the scanner: resample it to the image's grid")
    letters = "".join("xyz"[axis] for axis in abs(turn).argmax(axis=0))
    return letters, "".join(np.compress(turn.sum(axis=0) < 0, list(letters)))


def _spacing_of(header: Any, letters: str = "xyz") -> Spacing | None:
    """`letters` name the stored axes. Only the first three of those can be in space."""
    zooms = [float(str(zoom)) for zoom in header.get_zooms()]  # as short as a float32 prints
    steps = dict(zip(letters[:3], zooms, strict=False))
    unit = length_unit(header.get_xyzt_units()[0])
    return Spacing.checked([steps[axis] for axis in "zyx" if axis in steps], unit)


def _require_same_voxels(own: Any, letters: str, image: Any, given: Spacing | None) -> None:
    """The voxels may also have the size that the user has `given` for the image's."""
    spacing = _spacing_of(own, letters)
    expected = _spacing_of(image)
    if not (spacing and expected) or any(map(spacing.agrees_with, (expected, given or expected))):
        return
    # A script that knows no size saves steps of 1.
    if all(_is_placed(each) or set(each.get_zooms()[:3]) != {1} for each in (own, image)):
        raise InputError(
            f"its voxels measure {spacing.as_option()}, but the image's {expected.as_option()}: "
            "resample it to the image's grid"
        )
    _warn_of_voxels(spacing, expected)


def _warn_of_voxels(own: Spacing, expected: Spacing) -> None:
    logging.getLogger("msseg").warning(
        "a NIfTI file whose voxels measure %s is laid on an image whose voxels measure %s",
        own.as_option(),
        expected.as_option(),
    )


def _is_placed(header: Any) -> bool:
    """A script that knows no position saves a plain scale."""
    affine = header.get_best_affine()
    is_plain = np.array_equal(affine, np.diag(abs(affine.diagonal())))
    has_code = header["sform_code"] or header["qform_code"]
    return bool(has_code and not is_plain and np.linalg.det(affine))


def _origin_of(header: Any) -> tuple[float, ...]:
    """As in `Metadata`, along the file's own axes."""
    affine = np.nan_to_num(header.get_best_affine())
    if not (header["sform_code"] or header["qform_code"]) or not np.linalg.det(affine):
        return 0.0, 0.0, 0.0
    return tuple(np.linalg.solve(affine[:3, :3], affine[:3, 3])[::-1].tolist())


def _move_to(header: Any, origin: tuple[float, ...]) -> None:
    """Make a header describe an image that starts elsewhere, such as at one of its planes."""
    shift = np.subtract(origin, _origin_of(header))[::-1]
    for read, write in (header.get_sform, header.set_sform), (header.get_qform, header.set_qform):
        affine, code = read(coded=True)
        if code and shift.any():
            affine[:3, 3] += affine[:3, :3] @ shift
            write(affine, code)


def _resize_voxels(header: Any, spacing: Spacing, affine: Any) -> None:
    """The directions of the axes are those of `affine`."""
    # NIfTI has only these units, and its viewers expect millimetres.
    unit = spacing.unit and ("um" if METRES[spacing.unit] < 1e-3 else "mm")
    scale = METRES[spacing.unit] / METRES[unit] if spacing.unit and unit else 1
    zooms = [*np.multiply(spacing[::-1], scale), 1][:3]
    affine[:3, :3] *= zooms / np.linalg.norm(affine[:3, :3], axis=0)
    header.set_sform(affine, "aligned")
    header.set_qform(affine, "aligned")
    name = {"um": "micron", "mm": "mm"}.get(unit or "")
    header.set_xyzt_units(name, header.get_xyzt_units()[1])
