"""Where a NIfTI file's voxels lie in the scanner. The arguments are nibabel's headers."""

from typing import Any

import numpy as np

from msseg.errors import InputError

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


def _is_placed(header: Any) -> bool:
    """A script that knows no position saves a plain scale."""
    affine = header.get_best_affine()
    is_plain = np.array_equal(affine, np.diag(abs(affine.diagonal())))
    has_code = header["sform_code"] or header["qform_code"]
    return bool(has_code and not is_plain and np.linalg.det(affine))


def move_to_plane(header: Any, plane: int) -> None:
    """Make a volume's header describe an image that starts at one of its planes."""
    for read, write in (header.get_sform, header.set_sform), (header.get_qform, header.set_qform):
        affine, code = read(coded=True)
        if code and plane:
            affine[:, 3] += plane * affine[:, 2]
            write(affine, code)
