"""Machine code: the processor that it is for, the cache that keeps it, and loading it."""

import contextlib
import ctypes
import functools
import hashlib
import marshal
import os
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from msseg.jit import sources

Routine = Callable[[bytes], Any]  # takes a kernel's arguments as a C structure, and runs it

# numba's convention: a status comes back, and two addresses for a result and an error go first.
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 4)
_Room = ctypes.c_int64 * 8  # for any result
_engine_lock = threading.Lock()


class Code(NamedTuple):
    """One kernel, compiled for one signature."""

    symbol: str
    object_file: bytes
    result: str  # the letters of its numbers for `struct`. Several are a tuple.
    needs: list[str]  # the functions of the C library that it calls


@functools.cache
def processor() -> tuple[str, str]:
    """LLVM's name for this one, and its features. numba's variables may name another."""
    name = os.environ.get("NUMBA_CPU_NAME")
    features = "" if name == "generic" else os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = ""
        with contextlib.suppress(RuntimeError):  # On some systems, LLVM knows only the name.
            features = llvm.get_host_cpu_features().flatten()
    return llvm.get_host_cpu_name() if name is None else name, features


def native_lanes() -> int:
    """How many float32 fill a register of the processor. Results ignore this."""
    return 16 if "+avx512f" in processor()[1] else 8


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")  # as in numba
    return target.create_target_machine(name, features, 3, relocation, "jitdefault", jit=True)


@functools.cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())


def load(code: Code) -> Routine:
    with _engine_lock:
        engine = _engine()
        # LLVM would end the process over a function that it cannot find. Where a system's C library
        # lacks one, numba has its own.
        if not all(map(llvm.address_of_symbol, code.needs)):
            from msseg.jit.compiler import offer_functions

            offer_functions(code.needs)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
        engine.finalize_object()
        entry = _ENTRY(engine.get_function_address(code.symbol))
    result = struct.Struct(code.result)

    def run(arguments: bytes) -> Any:
        unused = _Room()
        room = _Room()
        if entry(unused, unused, arguments, room) > 0:  # ctypes releases the GIL meanwhile.
            raise RuntimeError(f"the kernel {code.symbol} failed")
        numbers = result.unpack_from(room)
        return numbers if len(numbers) > 1 else numbers[0] if numbers else None

    return run


class CachePlace(NamedTuple):
    """Where the code for one kernel, signature and processor is kept: in a file of its own.

    The file begins with a seal over its content and the package's sources, so damaged or stale code
    is never run. It appears by renaming, so simultaneous first runs do no harm. Once the sources
    change under a running process, it may hold a mix of old and new modules, and writes no more.
    """

    symbol: str
    source: str  # the file that defines the kernel

    @classmethod
    def of(cls, name: str, signature: str, function: Callable[..., Any]) -> "CachePlace":
        platform = llvm.get_process_triple(), processor(), sys.implementation.cache_tag, sys.version
        key = hashlib.sha256(repr((signature, platform)).encode()).hexdigest()[:24]
        return cls(f"{name}.{key}", function.__code__.co_filename)

    def read(self) -> Code | None:
        for folder in _folders() if sources.are_unchanged(self.source) else ():
            with contextlib.suppress(OSError):
                stored = (folder / self.symbol).read_bytes()
                if stored[:32] == _seal(stored[32:]):
                    return Code(*marshal.loads(stored[32:]))
        return None

    def write(self, code: Code) -> None:
        """If no folder takes it, that costs the next run time, and nothing else."""
        content = marshal.dumps(tuple(code))
        for folder in _folders() if sources.are_unchanged() else ():
            draft = folder / f".{os.urandom(8).hex()}"
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    draft.write_bytes(_seal(content) + content)
                    draft.replace(folder / self.symbol)
                    return
                finally:
                    draft.unlink(missing_ok=True)


def _folders() -> Iterator[Path]:
    """Code is sought in each, and written to the first that takes it."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "msseg")
        return
    yield Path(__file__).with_name("__pycache__") / "kernels"
    import platformdirs

    yield platformdirs.user_cache_path("msseg", appauthor=False)


def _seal(content: bytes) -> bytes:
    """Each release of numba has its own of llvmlite, so that version stands for both."""
    origin = f"{llvmlite.__version__} {np.__version__} {sources.DIGEST}"
    return hashlib.sha256(origin.encode() + content).digest()
