"""Explicit SIMD vectors for numba kernels.

A vector has `variant.lanes` floats. Arithmetic and `<` work lane by lane, and a number beside a
vector stands for that number in every lane. Nothing is reassociated, so every CPU computes the
same bits, except an x86 without FMA: see `fma`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

# numba calls an intrinsic with the arguments' types, and gets a signature and an IR emitter back.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba_intrinsic

Vector = Any  # exists only inside compiled code
_INDEX = ir.IntType(32)
_ALIGNMENT = 4  # in bytes: a vector may start at any float32


class VectorType(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element = element
        self.lanes = lanes
        super().__init__(f"Vector({element}, {lanes})")


def _model(manager: Any, kind: VectorType) -> Any:
    element = manager.lookup(kind.element).get_value_type()
    return models.PrimitiveModel(manager, kind, ir.VectorType(element, kind.lanes))


register_model(VectorType)(_model)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    picks = ir.Constant(ir.VectorType(_INDEX, len(order)), order)
    return builder.shuffle_vector(first, second, picks)


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, target: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(target), None)
    number = context.cast(builder, value, kind, target.element)
    in_first_lane = builder.insert_element(empty, number, _INDEX(0))
    return _shuffle(builder, in_first_lane, empty, [0] * target.lanes)


def _first_vector(kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def _lanewise(operation: Callable[..., Any]) -> Callable[..., Any]:
    """An emitter that broadcasts the numbers among the arguments and applies `operation`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = _first_vector(signature.args)
        pairs = zip(values, signature.args, strict=True)
        return operation(builder, *(_broadcast(context, builder, *pair, target) for pair in pairs))

    return emit


def _define_operator(symbol: Any, operation: Callable[..., Any], element: Any = None) -> None:
    def result(left: Any, right: Any) -> Any:
        vector = _first_vector((left, right))
        return vector and VectorType(element or vector.element, vector.lanes)

    type_callable(symbol)(lambda _: result)
    for operands in (
        (VectorType, VectorType),
        (VectorType, types.Number),
        (types.Number, VectorType),
    ):
        lower_builtin(symbol, *operands)(_lanewise(operation))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.iadd, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.and_, ir.IRBuilder.and_)
_define_operator(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), types.boolean)


def _may_lack_fma() -> bool:
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    is_x86 = triple.startswith(("x86", "i386", "i686"))
    flags = features.split(",")
    return is_x86 and ("+fma" not in flags or "-avx" in flags)  # FMA needs AVX's registers


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once, or twice on an x86 without FMA."""
    vector = _first_vector((a, b, c))
    # Without the instruction, llvm.fma calls the C library for each lane, which is 50 times slower.
    # llvm.fmuladd multiplies and adds instead.
    instruction = "fmuladd" if _may_lack_fma() else "fma"

    def operation(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        name = f"llvm.{instruction}.v{vector.lanes}f{vector.element.bitwidth}"
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind, [kind] * 3), name
        )
        return builder.call(function, values)

    return vector(a, b, c), _lanewise(operation)


@intrinsic
def where(_: Any, condition: Any, value: Any) -> Any:
    """`value` in the lanes where `condition` holds, and 0 in the others."""

    def operation(builder: Any, condition: Any, value: Any) -> Any:
        return builder.select(condition, value, ir.Constant(value.type, None))

    return value(condition, value), _lanewise(operation)


@intrinsic
def splat(_: Any, variant: Any, number: Any) -> Any:
    """`number` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[1], number, variant.vector)

    return variant.vector(variant, number), emit


@intrinsic
def ramp(_: Any, variant: Any) -> Any:
    """0, 1, 2 and so on."""

    def emit(context: Any, *_: Any) -> Any:
        return ir.Constant(
            context.get_value_type(variant.vector), list(range(variant.vector.lanes))
        )

    return variant.vector(variant), emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    variant, array = signature.args[:2]
    data = context.make_array(array)(context, builder, values[1]).data
    pointer = context.get_value_type(variant.vector).as_pointer()
    return builder.bitcast(builder.gep(data, [values[2]]), pointer)


@intrinsic
def load(_: Any, variant: Any, array: Any, start: Any) -> Any:
    """The vector at a flat index of a contiguous array. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=_ALIGNMENT)

    return variant.vector(variant, array, types.intp), emit


@intrinsic
def load_halves(_: Any, variant: Any, array: Any, start: Any, second_start: Any) -> Any:
    """Half a vector from each of two places."""
    lanes = variant.vector.lanes

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = (_address(context, builder, signature, [*values[:2], at]) for at in values[2:])
        half = context.get_value_type(VectorType(variant.vector.element, lanes // 2)).as_pointer()
        low, high = (
            builder.load(builder.bitcast(place, half), align=_ALIGNMENT) for place in places
        )
        return _shuffle(builder, low, high, list(range(lanes)))

    return variant.vector(variant, array, types.intp, types.intp), emit


@intrinsic
def store(_: Any, variant: Any, array: Any, start: Any, vector: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values), align=_ALIGNMENT)

    return types.void(variant, array, types.intp, vector), emit


@intrinsic
def load_totals(_: Any, variant: Any, array: Any, start: Any) -> Any:
    """Lane i is the sum, by halves, of the ith of the vectors that lie at `start`."""
    lanes = variant.vector.lanes

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _address(context, builder, signature, values)
        vectors = [
            builder.load(builder.gep(first, [_INDEX(i)]), align=_ALIGNMENT) for i in range(lanes)
        ]
        # Each pass packs two vectors into one, by adding the halves of each sum in progress.
        while half := len(vectors) // 2:
            halves = [[i for i in range(2 * lanes) if i // half % 2 == side] for side in (0, 1)]
            vectors = [
                builder.fadd(*(_shuffle(builder, *pair, order) for order in halves))
                for pair in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        return vectors[0]

    return variant.vector(variant, array, types.intp), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One of the numbers."""

    def emit(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.element(vector, index), emit


@intrinsic
def lane_bits(_: Any, condition: Any) -> Any:
    """An integer whose bit i is set if `condition` holds in lane i."""

    def operation(builder: Any, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(condition.lanes)), ir.IntType(64))

    return types.int64(condition), _lanewise(operation)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set. `bits` must not be 0."""

    def emit(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_never_zero = ir.IntType(1)(1)
        place = builder.cttz(values[0], is_never_zero)
        builder.assume(builder.icmp_signed(">=", place, place.type(0)))
        return place

    return types.int64(types.int64), emit


@intrinsic
def without_lowest_bit(_: Any, bits: Any) -> Any:
    """`bits` with the lowest of its set bits cleared."""

    def emit(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        (value,) = values
        return builder.and_(value, builder.sub(value, value.type(1)))

    return types.int64(types.int64), emit


@intrinsic
def vector_per_dimension(_: Any, variant: Any) -> Any:
    """Uninitialised vectors on the stack, which LLVM keeps in registers when they are few."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        vector = context.get_value_type(variant.vector)
        return cgutils.alloca_once(builder, vector, size=variant.value.dimensions)

    return types.CPointer(variant.vector)(variant), emit
