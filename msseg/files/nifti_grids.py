"""Where a NIfTI file's voxels lie in the scanner. The arguments are nibabel's headers."""

import logging
from typing import Any

import numpy as np

from msseg.errors import InputError
from msseg.image.units import METRES, Spacing, length_unit

TURN_TOLERANCE = 1e-3  # in radians
SHIFT_TOLERANCE = 0.1  # in voxels


def match_grid(own: Any, image: Any) -> tuple[str, str]:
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


def spacing_of(header: Any, letters: str = "xyz") -> Spacing | None:
    """`letters` name the stored axes. Only the first three of those can be in space."""
    zooms = [float(str(zoom)) for zoom in header.get_zooms()]  # as short as a float32 prints
    steps = dict(zip(letters[:3], zooms, strict=False))
    unit = length_unit(header.get_xyzt_units()[0])
    return Spacing.checked([steps[axis] for axis in "zyx" if axis in steps], unit)


def require_same_voxels(own: Any, letters: str, image: Any, given: Spacing | None) -> None:
    """The voxels may also have the size that the user has `given` for the image's."""
    spacing = spacing_of(own, letters)
    expected = spacing_of(image)
    if not (spacing and expected) or any(map(spacing.agrees_with, (expected, given or expected))):
        return
    # A script that knows no size saves steps of 1.
    if all(_is_placed(each) or set(each.get_zooms()[:3]) != {1} for each in (own, image)):
        raise InputError(
            f"its voxels measure {spacing.as_option()}, but the image's {expected.as_option()}: "
            "resample it to the image's grid"
        )
    warn_of_voxels(spacing, expected)


def warn_of_voxels(own: Spacing, expected: Spacing) -> None:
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


def origin_of(header: Any) -> tuple[float, ...]:
    """As in `Metadata`, along the file's own axes."""
    affine = np.nan_to_num(header.get_best_affine())
    if not (header["sform_code"] or header["qform_code"]) or not np.linalg.det(affine):
        return 0.0, 0.0, 0.0
    return tuple(np.linalg.solve(affine[:3, :3], affine[:3, 3])[::-1].tolist())


def move_to(header: Any, origin: tuple[float, ...]) -> None:
    """Make a header describe an image that starts elsewhere, such as at one of its planes."""
    shift = np.subtract(origin, origin_of(header))[::-1]
    for read, write in (header.get_sform, header.set_sform), (header.get_qform, header.set_qform):
        affine, code = read(coded=True)
        if code and shift.any():
            affine[:3, 3] += affine[:3, :3] @ shift
            write(affine, code)


def resize_voxels(header: Any, spacing: Spacing, affine: Any) -> None:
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
