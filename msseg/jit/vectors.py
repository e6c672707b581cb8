"""The vector operations that kernels may use. They are defined in `intrinsics.py`.

That module needs numba, so until a kernel is compiled, each name here is only a placeholder.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

Vector = Any  # exists only inside compiled code
PATCH = 4  # the side of a square of pixels that fills the widest vector


class Operation(NamedTuple):
    name: str


if TYPE_CHECKING:
    from msseg.jit.intrinsics import *  # noqa: F403
else:

    def __getattr__(name: str) -> Operation:
        if name.startswith("_"):
            raise AttributeError(name)
        return Operation(name)
