"""What a solver's kernel is specialised for.

Each `Variant` has a numba type of its own, so inside a kernel its fields are compile-time
constants: branches on the window's shape vanish and loops over the bands unroll.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any, Self

from numba import types
from numba.core.imputils import lower_getattr_generic
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, typeof_impl, unbox

from msseg.jit.vectors import VectorType


@dataclass(frozen=True)
class Variant:
    profile: int  # an index into settings.KERNELS
    spatial: int  # the leading dimensions, which are measured against the spatial bandwidth
    dimensions: int  # spatial ones and bands together
    lanes: int  # numbers in a vector
    bits: int = 32  # in each number
    block_rows: int = 1  # 2 where each half of a vector holds a row of an image's window

    @property
    def plain(self) -> Self:
        """For helpers that ignore the window's shape. One compiled copy then serves all shapes."""
        return replace(self, profile=0, block_rows=1)


@functools.cache
def native_lanes() -> int:
    """How many float32 fill a register of the CPU that numba compiles for. Results ignore this."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return 16 if "+avx512f" in features else 8


class VariantType(types.Dummy):
    def __init__(self, value: Variant) -> None:
        self.value = value
        element = types.float32 if value.bits == 32 else types.float64
        self.vector = VectorType(element, value.lanes)
        super().__init__(repr(value))


class _Fields(AttributeTemplate):
    key = VariantType

    def generic_resolve(self, kind: VariantType, name: str) -> Any:  # type: ignore[override]
        return VariantType(kind.value.plain) if name == "plain" else types.intp


def _field(context: Any, builder: Any, kind: VariantType, value: Any, name: str) -> Any:
    if name == "plain":
        return context.get_dummy_value()
    return context.get_constant(types.intp, getattr(kind.value, name))


infer_getattr(_Fields)
lower_getattr_generic(VariantType)(_field)
register_model(VariantType)(models.OpaqueModel)
typeof_impl.register(Variant)(lambda value, _: VariantType(value))
unbox(VariantType)(lambda kind, value, unboxer: NativeValue(unboxer.context.get_dummy_value()))
