"""Emits a group's kernel, unless one of the same structure has been emitted before."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from kerasish.core.graph import Constant, Node, ancestors
from kerasish.executors.native.body import Body, Cut
from kerasish.executors.native.contraction import Contraction
from kerasish.executors.native.grouping import Group
from kerasish.executors.native.layouts import Buffer
from kerasish.executors.native.loops import Emitted, LoopNest
from kerasish.executors.native.nodes import Copy
from kerasish.executors.native.target import Target


class _Place(int):
    """Stands for a group's buffer of this number among a kernel's arguments."""


@dataclass(frozen=True)
class _Request:
    """Equal for groups that get one kernel. `work` is emptied, so that it keeps no graph alive."""

    structure: Hashable
    work: list[Any] = field(compare=False)


@lru_cache(maxsize=1024)
def _emit(request: _Request) -> Emitted:
    body, places, target = request.work.pop()()
    kernel = (Contraction if body.group.contraction else LoopNest)(body, target).emit()
    words = [places.get(x, x) if type(x) is Buffer else x for x in kernel.words]
    return kernel._replace(words=words)


def kernel_of(
    group: Group, buffers: Mapping[Node, Buffer], target: Target, cut: Cut | None
) -> Emitted:
    """The kernel of `group`. The hundredth layer of a kind only costs this walk over its nodes."""
    nodes = [*group.reads, *ancestors(group.roots, group.reads)]
    numbers = {node: number for number, node in enumerate(nodes)}
    places: dict[Buffer, _Place] = {}
    structure: list[Any] = [target, cut, group.cost, *[numbers[root] for root in group.roots]]
    for node in nodes:
        rule, buffer = node.primitive, buffers.get(node)
        if node in group.reads:
            structure.append(rule if isinstance(rule, Constant) and node.spec.size == 1 else None)
        else:
            structure += Copy if isinstance(rule, Copy) else rule, *map(numbers.get, node.inputs)
        place = buffer and places.setdefault(buffer, _Place(len(places)))
        structure.append((node.spec, place, buffer and (buffer.layout, buffer.is_users)))
    request = _Request(tuple(structure), [lambda: (Body(group, buffers, cut), places, target)])
    kernel, own = _emit(request), list(places)
    return kernel._replace(words=[own[x] if type(x) is _Place else x for x in kernel.words])
