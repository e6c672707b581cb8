"""Kernels: the functions that run as machine code.

A kernel is serial, releases the GIL and allocates nothing: callers hand it arrays to fill. numba
is needed only to compile it, which `compiler.py` does. A run that finds its code in the cache
never imports numba, which would take longer than filtering a photograph.
"""

import contextlib
import struct
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from msseg.jit import machine

Function = TypeVar("Function", bound=Callable[..., Any])

# The flags of numpy that change an array's code: C_CONTIGUOUS and ALIGNED.
CONTIGUOUS, ALIGNED = 0x1, 0x100

_listeners: list[Callable[[], None]] = []


class Variant(NamedTuple):
    """What a solver's kernel is specialised for.

    In machine code its fields are constants, so branches on the window's shape vanish and loops
    over the bands unroll. numba needs only `lanes` and `bits`. LLVM fills in the others later,
    which is several times as quick, so one draft serves all shapes and band counts.
    """

    profile: int  # an index into settings.KERNELS
    spatial: int  # the leading dimensions, which are measured against the spatial bandwidth
    dimensions: int  # spatial ones and bands together
    lanes: int  # numbers in a vector
    bits: int = 32  # in each number
    block_rows: int = 1  # 2 where each half of a vector holds a row of an image's window

    @property
    def general(self) -> "Variant":
        """Without what LLVM fills in."""
        return Variant(0, 0, 0, self.lanes, self.bits)


class Helper:
    """A function that only kernels can call."""

    def __init__(self, function: Callable[..., Any], is_inlined: bool) -> None:
        self.function = function
        self.is_inlined = is_inlined

    def __reduce__(self) -> str:
        return self.function.__qualname__  # A cluster's worker imports its own.


class Kernel(Helper):
    """A function that Python calls too. It is compiled for each signature that it meets."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, is_inlined=True)
        self.signatures: dict[Any, tuple[struct.Struct, machine.Routine]] = {}
        self._parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords:
            arguments += tuple(keywords[name] for name in self._parameters[len(arguments) :])
        values: list[Any] = []
        signature = _flatten(arguments, values)
        layout, routine = self.signatures.get(signature) or self._load(signature)
        return routine(layout.pack(*values))

    def _load(self, signature: Any) -> tuple[struct.Struct, machine.Routine]:
        with self._lock:
            if signature not in self.signatures:
                place = self._place(signature, "code")
                code = place.read(machine.Code) or self._compile(signature, place)
                self.signatures[signature] = struct.Struct(_layout(signature)), machine.load(code)
        return self.signatures[signature]

    def _compile(self, signature: Any, place: machine.CachePlace) -> machine.Code:
        variant = next((item for item in signature if isinstance(item, Variant)), None)
        general = tuple(item.general if item is variant and item else item for item in signature)
        draft_place = self._place(general, "draft")
        draft = draft_place.read(machine.Draft)
        if draft is None:
            for notify in _listeners:
                notify()
            from msseg.jit.compiler import draft_kernel

            draft = draft_kernel(self, general)
            if variant:
                draft_place.write(draft)
        code = machine.assemble(draft, variant._asdict() if variant else {}, place.name)
        place.write(code)
        return code

    def _place(self, signature: Any, kind: str) -> machine.CachePlace:
        return machine.CachePlace.of(self.function, _spelled(signature), kind)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, with a variant, arrays, numbers and tuples of those."""
    return cast(Function, Kernel(function))


def shared(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, Helper(function, is_inlined=False))


def inlined(function: Function) -> Function:
    """Like `shared`, with a copy in each caller. It may be a method of a NamedTuple."""
    return cast(Function, Helper(function, is_inlined=True))


@contextlib.contextmanager
def on_compiling(notify: Callable[[], None]) -> Iterator[None]:
    """Within this context, `notify` is called whenever numba is about to draft a kernel."""
    _listeners.append(notify)
    try:
        yield
    finally:
        _listeners.remove(notify)


# A signature says all that machine code depends on. For an array it is (ndarray, type, dimensions,
# flags), for a tuple its class and then its items' signatures, and for a number its class. None and
# a variant are their own.


def _flatten(items: tuple[Any, ...], values: list[Any]) -> tuple[Any, ...]:
    """The signature of a tuple. Its numbers, and its arrays' addresses, are added to `values`."""
    signature: list[Any] = [type(items)]
    for item in items:
        if isinstance(item, np.ndarray):
            flags = item.flags.num & (CONTIGUOUS | ALIGNED)
            signature.append((np.ndarray, item.dtype, item.ndim, flags))
            values.append(id(item))
        elif item is None or type(item) is Variant:
            signature.append(item)
        elif isinstance(item, tuple):
            signature.append(_flatten(item, values))
        else:
            signature.append(type(item))
            values.append(item)
    return tuple(signature)


def _layout(signature: Any) -> str:
    """Of the C structure that holds the values, in the letters of `struct`."""
    if isinstance(signature, type):
        return str(np.dtype(signature).char)
    if signature is None or isinstance(signature, Variant):
        return ""
    return "P" if signature[0] is np.ndarray else "".join(map(_layout, signature[1:]))


def _spelled(signature: Any) -> str:
    """The same in every process, and for all types that give the same code."""
    if isinstance(signature, type):
        return np.dtype(signature).str
    if signature is None or isinstance(signature, Variant) or signature[0] is np.ndarray:
        return repr(signature)
    return f"{signature[0].__qualname__}({','.join(map(_spelled, signature[1:]))})"
