"""Turns IR into machine code in this process, compiling only what the caches do not have."""

import ctypes
import hashlib
import os
import re
import struct
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from kerasish.executors.native import disk_cache
from kerasish.executors.native.target import Target

# Helpers that LLVM may call unasked. They would link without complaint and then crash.
_COMPILER_RUNTIME = re.compile(rb"__(?:[a-z]+[sdhbt][fi]\d|chkstk|gnu_\w+)")
_C_FUNCTION = re.compile(r"^declare .* @(?!llvm\.)(\w+)", re.MULTILINE)

_addresses: dict[str, int] = {}
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child that was forked during a compilation would find LLVM locked for ever.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Routine(NamedTuple):
    """The IR of one function, which is called `@NAME`."""

    source: str


@cache
def _machine(triple: str, cpu: str, features: str) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, jit=True)


@cache
def _engine() -> Any:
    # An engine owns its machine, so it gets one of its own.
    machine = _machine.__wrapped__(llvm.get_process_triple(), "", "")
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    # Never freed, not even at exit, when the pool's threads may still be running its code.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


def compile_source(source: str, target: Target) -> bytes:
    """An object file. The emitters have done the optimizing, so LLVM only allocates registers."""
    for symbol in _C_FUNCTION.findall(source):
        if not llvm.address_of_symbol(symbol):
            raise RuntimeError(f"A kernel needs the C function {symbol}, which is not loaded.")
    machine = _machine(target.triple, target.cpu, target.features)
    # A context of its own frees the module's constants and types with it.
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        with llvm.create_pipeline_tuning_options() as options:
            builder = llvm.create_pass_builder(machine, options)
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.run(module, builder)
        code: bytes = machine.emit_object(module)
    if helper := _COMPILER_RUNTIME.search(code):
        raise RuntimeError(f"A kernel needs the compiler's helper {helper[0].decode()}.")
    return code


def _all_as_code(code: bytes) -> bytes:
    """An ELF file with its constants marked as code, so that Linux merges the kernels' pages.

    Otherwise each kernel takes up to two of a process's 65,530 mappings, and then LLVM aborts.
    """
    if not code.startswith(b"\x7fELF"):
        return code
    marked, (writable, loaded, executable) = bytearray(code), (1, 2, 4)
    start, size, count = struct.unpack_from("<Q10xHH", code, 0x28)  # The table of sections.
    for flags in range(start + 8, start + size * count, size):
        if code[flags] & (writable | loaded) == loaded:
            marked[flags] |= executable
    return bytes(marked)


def link(routines: Iterable[Routine], target: Target) -> dict[Routine, int]:
    """The address of each routine. Code is never unloaded: it is small, and threads may run it."""
    salt = f"{llvm.llvm_version_info}{target.triple}{target.cpu}{target.features}"
    names = {
        routine: "k" + hashlib.blake2b((salt + routine.source).encode(), digest_size=20).hexdigest()
        for routine in routines
    }
    with _lock:
        engine = _engine()
        for routine, name in names.items():
            if name in _addresses:
                continue
            if (code := disk_cache.read(name)) is None:
                code = compile_source(routine.source.replace("@NAME", f"@{name}"), target)
                disk_cache.write(name, code)
            engine.add_object_file(llvm.ObjectFileRef.from_data(_all_as_code(code)))
            _addresses[name] = engine.get_function_address(name)
    return {routine: _addresses[name] for routine, name in names.items()}
