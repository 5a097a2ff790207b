"""Chooses the executor, and keeps the executables of recent graphs."""

import importlib.util
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

from kerasish.core.errors import notify
from kerasish.core.graph import Graph
from kerasish.core.settings import settings
from kerasish.executors.base import Executable
from kerasish.executors.reference import ReferenceExecutable


@cache
def _has_llvm() -> bool:
    if importlib.util.find_spec("llvmlite"):
        return True
    notify("llvmlite is not installed, so kerasish runs on NumPy, which is much slower.")
    return False


def is_native() -> bool:
    """Whether graphs become machine code."""
    return settings.executor == "native" and _has_llvm()


@dataclass(frozen=True)
class _Fingerprinted:
    fingerprint: tuple[Any, ...]
    graph: Graph = field(compare=False)


@lru_cache(maxsize=32)
def _native(key: _Fingerprinted) -> Executable:
    # Imported here, since a program that compiles nothing should not wait for LLVM.
    from kerasish.executors.native.executable import NativeExecutable

    return NativeExecutable(key.graph)


def compile_graph(graph: Graph) -> Executable:
    """`graph` on the current executor. A retrace that finds the same graph costs no new plan."""
    if not is_native() or graph.holds_text:
        return ReferenceExecutable(graph)
    return _native(_Fingerprinted(graph.fingerprint(), graph))
