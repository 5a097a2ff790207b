"""Measures the time that each kernel of a graph takes."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kerasish.core.context import Label
from kerasish.core.graph import Graph
from kerasish.core.variable import Variable
from kerasish.executors.native.executable import NativeExecutable
from kerasish.executors.native.grouping import Group
from kerasish.executors.native.plan import Plan
from kerasish.executors.native.runner import Runner
from kerasish.executors.native.target import host

_SECONDS_MEASURED = 0.5


class KernelTime(NamedTuple):
    """One kernel's share of a run's wall time, and the operations of its products."""

    label: Label | None
    description: str
    seconds: float
    operations: int


def time_kernels(
    graph: Graph, arguments: Sequence[np.ndarray], variables: Sequence[Variable]
) -> list[KernelTime]:
    """Runs `graph` again and again, on copies of the variables."""
    executable = NativeExecutable(graph, replace(host(), is_timed=True))
    state = [Variable(variable.concrete(), name="copy") for variable in variables]
    executable.run(arguments, state)
    runs, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < _SECONDS_MEASURED:
        executable.run(arguments, state)
        runs += 1
    runner = executable.runner
    return list(_shares(runner, [runner.plan], elapsed / runs, 1, ""))


def _shares(
    runner: Runner, plans: list[Plan], seconds: float, repeats: int, indent: str
) -> Iterator[KernelTime]:
    """Divides `seconds` among the calls of `plans`, in proportion to their ticks."""
    timed = [pair for plan in plans for pair in zip(plan.calls, runner.ticks(plan), strict=True)]
    total = sum(ticks for _, ticks in timed) or 1
    for call, ticks in timed:
        own = seconds * ticks / total
        if inner := [word for word in call.words if isinstance(word, Plan)]:
            # A region's kernels count as whole; a loop's are repeated.
            steps, mark = (call.items, "@") if call.group else (1, "|")
            yield from _shares(runner, inner, own, repeats * steps, indent + mark)
        elif group := call.group:
            main = group.contraction or group.roots[0]
            yield KernelTime(main.label, indent + _describe(group), own, repeats * _count(group))


def _count(group: Group) -> int:
    if not (node := group.contraction):
        return 0
    return 2 * math.prod(node.primitive.sizes(*[x.spec for x in node.inputs]).values())


def _describe(group: Group) -> str:
    if node := group.contraction:
        return " @ ".join("x".join(map(str, x.spec.dims)) for x in node.inputs)
    kinds = dict.fromkeys(type(root.primitive).__name__.lower() for root in group.roots)
    return f"{'x'.join(map(str, group.dims)) or 'scalar'} {' '.join(kinds)}"
