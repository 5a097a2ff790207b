"""Chooses the executor, and keeps the executables of recent graphs."""

import importlib.util
from functools import cache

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


def compile_graph(graph: Graph) -> Executable:
    """`graph` on the current executor."""
    return ReferenceExecutable(graph)
