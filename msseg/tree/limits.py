"""What the merge tree cannot do. This imports little, since it is checked before any work."""

from msseg.errors import InputError


def require_picture(size: tuple[int, ...]) -> None:
    if len(size) == 3:
        raise InputError(
            "merge levels and their boundaries are for pictures, not volumes: for fewer regions, "
            "use --regions or --scale"
        )
