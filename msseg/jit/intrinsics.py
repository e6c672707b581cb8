"""Explicit SIMD vectors for numba kernels.

A vector has `variant.lanes` floats. Arithmetic, `<` and `>` work lane by lane, and a number beside
a vector stands for that number in every lane. Nothing is reassociated, so every CPU computes the
same bits, except an x86 without FMA: see `fma`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from llvmlite.binding import get_process_triple
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

from msseg.jit.machine import processor
from msseg.jit.vectors import PATCH

# numba calls an intrinsic with the arguments' types, and gets a signature and an IR emitter back.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba_intrinsic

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


def variant_field(builder: Any, name: str) -> Any:
    """A number that `machine.assemble` fills in."""
    signature = ir.FunctionType(cgutils.intp_t, [])
    function = cgutils.get_or_insert_function(builder.module, signature, f"msseg.{name}")
    function.attributes.add("readnone")
    function.attributes.add("nounwind")
    return builder.call(function, [])


def _stack_room(builder: Any, item: Any, count: int | None) -> tuple[Any, Any]:
    """For so many items, or for one in each dimension. Also returns their number."""
    with builder.goto_entry_block():
        number = variant_field(builder, "dimensions") if count is None else cgutils.intp_t(count)
        return builder.alloca(item, number), number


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
_define_operator(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), types.boolean)


def _call(instruction: str, vector: VectorType) -> Callable[..., Any]:
    def operation(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        name = f"llvm.{instruction}.v{vector.lanes}f{vector.element.bitwidth}"
        signature = ir.FunctionType(kind, [kind] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)

    return operation


def _may_lack_fma() -> bool:
    is_x86 = get_process_triple().startswith(("x86", "i386", "i686"))
    flags = processor()[1].split(",")
    return is_x86 and ("+fma" not in flags or "-avx" in flags)  # FMA needs AVX's registers


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once, or twice on an x86 without FMA."""
    vector = _first_vector((a, b, c))
    # Without the instruction, llvm.fma calls the C library for each lane, which is 50 times slower.
    # llvm.fmuladd multiplies and adds instead.
    instruction = "fmuladd" if _may_lack_fma() else "fma"
    return vector(a, b, c), _lanewise(_call(instruction, vector))


@intrinsic
def magnitude(_: Any, vector: Any) -> Any:
    return vector(vector), _lanewise(_call("fabs", vector))


@intrinsic
def where(_: Any, condition: Any, value: Any) -> Any:
    """`value` in the lanes where `condition` holds, and 0 in the others."""

    def operation(builder: Any, condition: Any, value: Any) -> Any:
        return builder.select(condition, value, ir.Constant(value.type, None))

    return value(condition, value), _lanewise(operation)


@intrinsic
def choose(_: Any, condition: Any, value: Any, other: Any) -> Any:
    """`value` in the lanes where `condition` holds, and `other` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _broadcast(context, builder, values[1], value, other)
        return builder.select(values[0], first, values[2])

    return other(condition, value, other), emit


@intrinsic
def at_least(_: Any, vector: Any, limit: Any) -> Any:
    """The larger of the two, in each lane."""
    return vector(vector, limit), _lanewise(
        lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )


@intrinsic
def at_most(_: Any, vector: Any, limit: Any) -> Any:
    """The smaller of the two, in each lane."""
    return vector(vector, limit), _lanewise(
        lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
    )


@intrinsic
def zero_indices(_: Any, variant: Any) -> Any:
    """A vector of int32, for `choose`, `gather` and `lane` alone."""
    kind = VectorType(types.int32, variant.vector.lanes)
    return kind(variant), lambda context, *_: ir.Constant(context.get_value_type(kind), None)


@intrinsic
def gather(_: Any, variant: Any, array: Any, start: Any, indices: Any) -> Any:
    """The numbers at flat indices of a contiguous array, counted from `start`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.gep(
            context.make_array(array)(context, builder, values[1]).data, [values[2]]
        )
        vector = ir.Constant(context.get_value_type(variant.vector), None)
        for place in map(_INDEX, range(indices.lanes)):
            address = builder.gep(first, [builder.extract_element(values[3], place)])
            vector = builder.insert_element(vector, builder.load(address), place)
        return vector

    return variant.vector(variant, array, types.intp, indices), emit


@intrinsic
def splat(_: Any, variant: Any, number: Any) -> Any:
    """`number` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[1], number, variant.vector)

    return variant.vector(variant, number), emit


def _constant(variant: Any, number_in: Callable[[int], int]) -> Any:
    def emit(context: Any, *_: Any) -> Any:
        numbers = [number_in(place) for place in range(variant.vector.lanes)]
        return ir.Constant(context.get_value_type(variant.vector), numbers)

    return variant.vector(variant), emit


@intrinsic
def ramp(_: Any, variant: Any) -> Any:
    """0, 1, 2 and so on."""
    return _constant(variant, lambda place: place)


@intrinsic
def patch_rows(_: Any, variant: Any) -> Any:
    """The row that each lane of `load_patch` comes from."""
    return _constant(variant, lambda place: place // PATCH)


@intrinsic
def patch_columns(_: Any, variant: Any) -> Any:
    """Likewise, the column."""
    return _constant(variant, lambda place: place % PATCH)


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


def _row_addresses(context: Any, builder: Any, signature: Any, values: Any, rows: int) -> list[Any]:
    """Where the rows of a vector lie, for the arguments variant, array, start and stride."""
    vector = signature.args[0].vector
    pointer = context.get_value_type(VectorType(vector.element, vector.lanes // rows)).as_pointer()
    start, stride = values[2:4]
    starts = (builder.add(start, builder.mul(stride, stride.type(row))) for row in range(rows))
    places = (_address(context, builder, signature, [*values[:2], at]) for at in starts)
    return [builder.bitcast(place, pointer) for place in places]


def _load_rows(variant: Any, array: Any, rows: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _row_addresses(context, builder, signature, values, rows)
        parts = [builder.load(place, align=_ALIGNMENT) for place in places]
        while len(parts) > 1:
            order = list(range(2 * parts[0].type.count))
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [_shuffle(builder, *pair, order) for pair in pairs]
        return parts[0]

    return variant.vector(variant, array, types.intp, types.intp), emit


@intrinsic
def load_halves(_: Any, variant: Any, array: Any, start: Any, stride: Any) -> Any:
    """Half a vector from each of two rows."""
    return _load_rows(variant, array, 2)


@intrinsic
def load_patch(_: Any, variant: Any, array: Any, start: Any, stride: Any) -> Any:
    """PATCH numbers from each of as many rows as fill a vector."""
    return _load_rows(variant, array, variant.vector.lanes // PATCH)


@intrinsic
def store_patch(_: Any, variant: Any, array: Any, start: Any, stride: Any, vector: Any) -> Any:
    """The reverse of `load_patch`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        places = _row_addresses(context, builder, signature, values, vector.lanes // PATCH)
        for row, place in enumerate(places):
            order = list(range(row * PATCH, (row + 1) * PATCH))
            builder.store(_shuffle(builder, values[4], values[4], order), place, align=_ALIGNMENT)

    return types.void(variant, array, types.intp, types.intp, vector), emit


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
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, by halves."""

    def emit(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        (sums,) = values
        while half := sums.type.count // 2:
            halves = range(half), range(half, 2 * half)
            sums = builder.fadd(*(_shuffle(builder, sums, sums, list(part)) for part in halves))
        return builder.extract_element(sums, _INDEX(0))

    return vector.element(vector), emit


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
        return _stack_room(builder, context.get_value_type(variant.vector), None)[0]

    return types.CPointer(variant.vector)(variant), emit


@intrinsic
def lane_table(_: Any, variant: Any, rows: Any, number_type: Any) -> Any:
    """Zeros on the stack, with a column for each lane. `rows` must be a constant, or None for one
    row for each dimension.

    LLVM knows its strides and that nothing else overlaps it, so loops over its lanes vectorise.
    """
    if not isinstance(rows, types.IntegerLiteral | types.NoneType):
        return None  # numba then tries again with the constant's value.
    lanes = variant.vector.lanes
    kind = types.Array(number_type.instance_type, 2, "C")

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        element = context.get_data_type(kind.dtype)
        itemsize = context.get_abi_sizeof(element)
        row = ir.ArrayType(element, lanes)
        memory, count = _stack_room(builder, row, getattr(rows, "literal_value", None))
        memory.align = 64
        cgutils.memset(builder, memory, builder.mul(count, cgutils.intp_t(lanes * itemsize)), 0)
        table = context.make_array(kind)(context, builder)
        context.populate_array(
            table,
            data=builder.bitcast(memory, element.as_pointer()),
            shape=[count, cgutils.intp_t(lanes)],
            strides=[cgutils.intp_t(lanes * itemsize), cgutils.intp_t(itemsize)],
            itemsize=itemsize,
            meminfo=None,
        )
        return table._getvalue()

    return kind(variant, rows, number_type), emit
