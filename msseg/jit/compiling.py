"""How kernels are compiled, and how the compiled code is kept between runs.

Kernels are serial, release the GIL and allocate nothing: callers hand them arrays to fill.
"""

import contextlib
import functools
import hashlib
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.serialize import dumps
from numba.extending import overload_method

from msseg.jit import sources

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    # numba raises this when no cache folder is writable. Every run then compiles.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast(Function, dispatcher)


def shared(function: Function, **options: Any) -> Function:
    """Compile a function that only kernels call."""
    options |= _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": FragmentCompiler}
    return cast(Function, numba.njit(**options)(function))


def inlined(function: Function) -> Function:
    """Like `shared`, with a copy in each caller."""
    return shared(function, forceinline=True)


def method(function: Function) -> Function:
    """Compile a method of a NamedTuple. A kernel that calls it is compiled for each such class."""
    _let_kernels_call(function.__name__)
    return inlined(function)


@functools.cache
def _let_kernels_call(name: str) -> None:
    def choose(record: Any, *arguments: Any) -> Any:
        chosen = getattr(record.instance_class, name)
        return lambda record, *arguments: chosen(record, *arguments)

    options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    overload_method(types.BaseNamedTuple, name, jit_options=options, strict=False)(choose)  # type: ignore[call-arg]


def on_compiling(notify: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Within this context, `notify` is called whenever a kernel is compiled."""

    class Listener(event.Listener):
        def on_start(self, event: Any) -> None:
            notify()

        def on_end(self, event: Any) -> None:
            pass

    listening: contextlib.AbstractContextManager[None]
    listening = event.install_listener("numba:compile", Listener())
    return listening


class FragmentCompiler(Compiler):
    """Functions that only kernels call need no machine code of their own.

    numba would optimise and assemble each, and then do so again for the copy in every caller.
    """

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


class _Cache(FunctionCache):
    """numba's cache, with one self-contained file for each compiled signature.

    numba's own storage watches only the file that defines a kernel, and keeps a shared index that
    simultaneous first runs can leave pointing at the wrong code.

    Once the sources change under a running process, it may hold a mix of old and new modules, so
    it neither reads nor writes the cache.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if not sources.are_unchanged():
            return None
        try:
            stored = self._path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        seal, payload = stored[:32], stored[32:]
        if seal != self._seal(payload):
            return None
        return self._impl.rebuild(target_context, pickle.loads(payload))

    def save_overload(self, sig: Any, data: Any) -> None:
        if not sources.are_unchanged():
            return
        path = self._path(sig, data.codegen)
        scratch = path.with_suffix(f".{uuid.uuid4().hex}")
        payload = dumps(self._impl.reduce(data))
        with contextlib.suppress(OSError):  # A full disk costs the next run time, nothing else.
            try:
                scratch.write_bytes(self._seal(payload) + payload)
                scratch.replace(path)
            finally:
                scratch.unlink(missing_ok=True)

    def _path(self, sig: Any, codegen: Any) -> Path:
        key = hashlib.sha256(repr((sig, codegen.magic_tuple())).encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{self._impl.filename_base}.{key}.nbc")

    @staticmethod
    def _seal(payload: bytes) -> bytes:
        origin = f"{numba.__version__} {sources.DIGEST}"
        return hashlib.sha256(origin.encode() + payload).digest()
