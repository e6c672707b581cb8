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

    Inside a kernel its fields are compile-time constants, so branches on the window's shape vanish
    and loops over the bands unroll.
    """

    profile: int  # an index into settings.KERNELS
    spatial: int  # the leading dimensions, which are measured against the spatial bandwidth
    dimensions: int  # spatial ones and bands together
    lanes: int  # numbers in a vector
    bits: int = 32  # in each number
    block_rows: int = 1  # 2 where each half of a vector holds a row of an image's window

    @property
    def plain(self) -> "Variant":
        """For helpers that ignore the window's shape. One compiled copy then serves all shapes."""
        return self._replace(profile=0, block_rows=1)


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
                name = f"{self.function.__module__}.{self.function.__qualname__}"
                place = machine.CachePlace.of(name, _spelled(signature), self.function)
                code = place.read() or self._compile(signature, place)
                self.signatures[signature] = struct.Struct(_layout(signature)), machine.load(code)
        return self.signatures[signature]

    def _compile(self, signature: Any, place: machine.CachePlace) -> machine.Code:
        for notify in _listeners:
            notify()
        from msseg.jit.compiler import compile_kernel

        code = compile_kernel(self, signature, place.symbol)
        place.write(code)
        return code


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, with arrays, numbers, variants and tuples of them."""
    return cast(Function, Kernel(function))


def shared(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, Helper(function, is_inlined=False))


def inlined(function: Function) -> Function:
    """Like `shared`, with a copy in each caller. It may be a method of a NamedTuple."""
    return cast(Function, Helper(function, is_inlined=True))


@contextlib.contextmanager
def on_compiling(notify: Callable[[], None]) -> Iterator[None]:
    """Within this context, `notify` is called whenever a kernel is about to be compiled."""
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
