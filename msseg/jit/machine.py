"""Machine code: the processor that it is for, assembling and loading it, and its cache."""

import contextlib
import ctypes
import functools
import hashlib
import marshal
import os
import re
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from msseg.jit import sources

Routine = Callable[[bytes], Any]  # takes a kernel's arguments as a C structure, and runs it
Kept = TypeVar("Kept", "Draft", "Code")

# numba's convention: a status comes back, and two addresses for a result and an error go first.
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 4)
_Room = ctypes.c_int64 * 8  # for any result
_FIELD = re.compile(r'(?:tail )?call (i\d+) @"?msseg\.(\w+)"?\(\).*')
_engine_lock = threading.Lock()


class Draft(NamedTuple):
    """A kernel in LLVM's language. It asks for a field of its variant by calling `msseg.FIELD`."""

    text: str
    entry: str  # the name of the function to call
    result: str  # the letters of its numbers for `struct`. Several are a tuple.


class Code(NamedTuple):
    """One kernel, compiled for one signature."""

    symbol: str
    object_file: bytes
    result: str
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


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")  # as in numba
    return target.create_target_machine(name, features, 3, relocation, "jitdefault", jit=True)


def assemble(draft: Draft, constants: dict[str, int], symbol: str) -> Code:
    """Fill in the variant, optimise, and make an object file."""
    text = _FIELD.sub(lambda call: f"add {call[1]} 0, {constants[call[2]]}", draft.text)
    module = llvm.parse_assembly(text)
    for each in *module.functions, *module.global_variables:
        if not each.is_declaration:
            each.linkage = "external" if each.name == draft.entry else "internal"
    module.get_function(draft.entry).name = symbol
    target = _target_machine()
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.slp_vectorization = False  # as in numba
    builder = llvm.create_pass_builder(target, tuning)
    # Room on the stack can become registers only if its size is known before functions are inlined.
    folding = llvm.create_new_module_pass_manager()
    folding.add_sccp_pass()
    folding.run(module, builder)
    builder.getModulePassManager().run(module, builder)
    names = (each.name for each in module.functions if each.is_declaration)
    needs = [name for name in names if not name.startswith("llvm.")]
    return Code(symbol, target.emit_object(module), draft.result, needs)


@functools.cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())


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
    """The file that keeps the draft or the code for one kernel, signature and processor.

    The file begins with a seal over its content and the package's sources, so damaged or stale code
    is never run. It appears by renaming, so simultaneous first runs do no harm. Once the sources
    change under a running process, it may hold a mix of old and new modules, and writes no more.
    """

    name: str
    source: str  # the file that defines the kernel

    @classmethod
    def of(cls, function: Callable[..., Any], signature: str, kind: str) -> "CachePlace":
        platform = llvm.get_process_triple(), processor(), sys.version
        key = hashlib.sha256(repr((signature, platform)).encode()).hexdigest()[:24]
        name = f"{function.__module__}.{function.__name__}.{key}.{kind}"
        return cls(name, function.__code__.co_filename)

    def read(self, kind: type[Kept]) -> Kept | None:
        for folder in _folders() if sources.are_unchanged(self.source) else ():
            with contextlib.suppress(OSError):
                stored = (folder / self.name).read_bytes()
                if stored[:32] == _seal(stored[32:]):
                    return kind(*marshal.loads(stored[32:]))
        return None

    def write(self, kept: Draft | Code) -> None:
        """If no folder takes it, that costs the next run time, and nothing else."""
        content = marshal.dumps(tuple(kept))
        for folder in _folders() if sources.are_unchanged() else ():
            partial = folder / f".{os.urandom(8).hex()}"
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    partial.write_bytes(_seal(content) + content)
                    partial.replace(folder / self.name)
                    return
                finally:
                    partial.unlink(missing_ok=True)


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
