"""Have numba turn a kernel into LLVM's language. Only this and `intrinsics.py` import numba.

A draft's one entry takes the addresses of two C structures: the arguments, and room for the result.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.imputils import lower_getattr_generic
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, overload_method, register_model, typeof_impl
from numba.np.numpy_support import as_dtype

from msseg.jit import intrinsics, machine
from msseg.jit.compiling import ALIGNED, CONTIGUOUS, Helper, Kernel, Variant
from msseg.jit.intrinsics import VectorType, intrinsic
from msseg.jit.vectors import Operation

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "_nrt": False,
}
_TUPLES = types.Tuple, types.UniTuple, types.NamedTuple, types.NamedUniTuple
_WORD = cgutils.intp_t


def draft_kernel(kernel: Kernel, signature: Any) -> machine.Draft:
    function = _dispatcher(kernel)
    read_arguments = _reader_of(_type_of(signature))
    results: list[Any] = []

    @intrinsic
    def write_result(_: Any, address: Any, result: Any) -> Any:
        is_tuple = isinstance(result, types.BaseTuple)
        results[:] = result if is_tuple else [] if result == types.none else [result]

        def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
            numbers = cgutils.unpack_tuple(builder, values[1]) if is_tuple else values[1:]
            fields = _fields(context, builder, values[0], results)
            for kind, number, field in zip(results, numbers, fields, strict=False):
                context.pack_value(builder, kind, number, field)

        return types.void(address, types.unliteral(result)), emit

    def entry(arguments: int, result: int) -> None:
        write_result(result, function(*read_arguments(arguments)))

    compiled = _fragment(entry)
    compiled.compile((types.intp, types.intp))
    (description,) = (each.fndesc for each in compiled.overloads.values())
    letters = "".join(as_dtype(types.unliteral(kind)).char for kind in results)
    text = compiled.inspect_llvm((types.intp, types.intp))
    return machine.Draft(text, description.mangled_name, letters)


def offer_functions(names: Sequence[str]) -> None:
    """Have numba tell LLVM of its own mathematical functions, which it does before it compiles."""
    _fragment(lambda: None).compile(())
    if missing := [name for name in names if not llvm.address_of_symbol(name)]:
        raise RuntimeError(f"a kernel needs the function {missing[0]}, which this system lacks")


# Functions.


def _fragment(function: Any, **options: Any) -> Any:
    return numba.njit(pipeline_class=_FragmentCompiler, **_OPTIONS, **options)(function)


@functools.cache
def _dispatcher(helper: Helper) -> Any:
    return _fragment(helper.function, forceinline=helper.is_inlined)


class _FragmentCompiler(Compiler):
    """numba would optimise and assemble each function, and then again in each of its callers."""

    def define_pipelines(self) -> Any:
        codegen = self.state.targetctx.codegen()
        name = self.state.func_id.func_qualname
        self.state.library = _Fragment(codegen, name)  # type: ignore[no-untyped-call]
        return super().define_pipelines()  # type: ignore[no-untyped-call]


class _Fragment(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # what the callers link in
        _set_linkage(self._shared_module, "linkonce_odr")
        _set_linkage(self._final_module, "available_externally")  # LLVM emits no code for these.


def _set_linkage(module: Any, linkage: str) -> None:
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = linkage


@functools.cache
def _let_kernels_call(method: str) -> None:
    """The class of a NamedTuple decides which method is meant, while the kernel is compiled."""

    def choose(record: Any, *arguments: Any) -> Any:
        chosen = getattr(record.instance_class, method)
        return lambda record, *arguments: chosen(record, *arguments)

    options = {"jit_options": _OPTIONS | {"forceinline": True}, "strict": False}
    overload_method(types.BaseNamedTuple, method, **options)(choose)  # type: ignore[arg-type]


typeof_impl.register(Helper)(lambda helper, _: numba.typeof(_dispatcher(helper)))
typeof_impl.register(Operation)(
    lambda each, _: cpu_target.typing_context.resolve_value_type(getattr(intrinsics, each.name))
)


# Variants. One takes no room: its type gives its vectors, and LLVM its other fields.


class _VariantType(types.Dummy):
    def __init__(self, value: Variant) -> None:
        self.value = value
        element = types.float32 if value.bits == 32 else types.float64
        self.vector = VectorType(element, value.lanes)
        super().__init__(repr(value))


class _VariantFields(AttributeTemplate):
    key = _VariantType

    def generic_resolve(self, kind: _VariantType, name: str) -> Any:  # type: ignore[override]
        return types.intp


def _variant_field(context: Any, builder: Any, kind: _VariantType, value: Any, name: str) -> Any:
    if name == "lanes":
        return context.get_constant(types.intp, kind.value.lanes)
    return intrinsics.variant_field(builder, name)


infer_getattr(_VariantFields)
lower_getattr_generic(_VariantType)(_variant_field)
register_model(_VariantType)(models.OpaqueModel)


# Arguments.


def _type_of(signature: Any) -> Any:
    """numba's type, from a signature of `compiling.py`."""
    if signature is None:
        return types.none
    if isinstance(signature, Variant):
        return _VariantType(signature)
    if isinstance(signature, type):
        return numba.from_dtype(np.dtype(signature))
    if signature[0] is np.ndarray:
        _, dtype, dimensions, flags = signature
        layout: Any = "C" if flags & CONTIGUOUS else "A"
        return types.Array(
            numba.from_dtype(dtype), dimensions, layout, aligned=bool(flags & ALIGNED)
        )
    record, *items = signature
    for name, member in vars(record).items():
        if isinstance(member, Helper):
            _let_kernels_call(name)
    return types.BaseTuple.from_types([_type_of(item) for item in items], record)


def _stored_types(kind: Any) -> Iterator[Any]:
    """Those of the fields that a value has in the structure of arguments."""
    if isinstance(kind, _TUPLES):
        for item in kind.types:
            yield from _stored_types(item)
    elif isinstance(kind, types.Array):
        yield types.intp
    elif not isinstance(kind, types.NoneType | _VariantType):
        yield kind


def _fields(context: Any, builder: Any, address: Any, kinds: list[Any]) -> Iterator[Any]:
    """The address of each field of a C structure."""
    structure = ir.LiteralStructType([context.get_data_type(kind) for kind in kinds])
    pointer = builder.inttoptr(address, structure.as_pointer())
    return (cgutils.gep_inbounds(builder, pointer, 0, place) for place in range(len(kinds)))


def _reader_of(arguments: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        fields = _fields(context, builder, values[0], list(_stored_types(arguments)))

        def read(kind: Any) -> Any:
            if isinstance(kind, _TUPLES):
                return context.make_tuple(builder, kind, [read(item) for item in kind.types])
            if isinstance(kind, types.Array):
                return _array_at(context, builder, kind, builder.load(next(fields)))
            if isinstance(kind, types.NoneType | _VariantType):
                return context.get_dummy_value()
            return context.unpack_value(builder, kind, next(fields))

        return read(arguments)

    return intrinsic(lambda _, address: (arguments(address), emit))


def _array_at(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    """From the numpy object at an address. numpy's C interface fixes the order of its fields."""

    def words_at(start: Any, count: int) -> list[Any]:
        first = builder.inttoptr(start, _WORD.as_pointer())
        return [builder.load(builder.gep(first, [_WORD(place)])) for place in range(count)]

    data, _, shape, strides = words_at(builder.add(address, _WORD(object.__basicsize__)), 4)
    element = context.get_data_type(kind.dtype)
    array = context.make_array(kind)(context, builder)
    context.populate_array(
        array,
        data=builder.inttoptr(data, element.as_pointer()),
        shape=words_at(shape, kind.ndim),
        strides=words_at(strides, kind.ndim),
        itemsize=context.get_abi_sizeof(element),
        meminfo=None,
    )
    return array._getvalue()
