"""What the merge tree cannot do. This imports little, since it is checked before any work."""

from msseg.errors import InputError


def require_picture(size: tuple[int, ...]) -> None:
    if len(size) == 3:
        raise InputError(
            "the merge tree knows pictures, not volumes: for fewer regions, raise hr or the "
            "minimum size"
        )
