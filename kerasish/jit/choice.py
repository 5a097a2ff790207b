"""Chooses the executor, and keeps the executables of recent graphs."""

import importlib.util
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any

from kerasish.core import devices
from kerasish.core.devices import Place
from kerasish.core.errors import notify
from kerasish.core.graph import Graph
from kerasish.executors.base import Executable
from kerasish.executors.reference import ReferenceExecutable
from kerasish.executors.text import compile_around_text
from kerasish.executors.xla import hardware


@cache
def _has_llvm() -> bool:
    if importlib.util.find_spec("llvmlite"):
        return True
    notify("llvmlite is not installed, so kerasish runs on NumPy, which is much slower.")
    return False


def is_native() -> bool:
    """Whether graphs become our own machine code."""
    return devices.current().executor == "native" and _has_llvm()


@dataclass(frozen=True)
class _Fingerprinted:
    fingerprint: tuple[Any, ...]
    graph: Graph = field(compare=False)


@lru_cache(maxsize=32)
def _compiled(key: _Fingerprinted, place: Place) -> Executable:
    # Imported here, since a program should not wait for LLVM or JAX unless it needs them.
    if place.executor == "native":
        from kerasish.executors.native.executable import NativeExecutable

        return NativeExecutable(key.graph)
    hardware.import_jax(place.devices[0][:3])
    from kerasish.executors.xla.executable import XlaExecutable

    return XlaExecutable(key.graph, place)


def compile_graph(graph: Graph, place: Place | None = None) -> Executable:
    """`graph` for `place`, or the current one. A retrace that finds the same graph costs little."""
    place = place or devices.current()
    is_plain = place.executor == "reference" or (place.executor == "native" and not _has_llvm())
    if graph.needs_numpy:
        return compile_around_text(graph, partial(compile_graph, place=place))
    if is_plain:
        return ReferenceExecutable(graph)
    return _compiled(_Fingerprinted(graph.fingerprint(), graph), place)
