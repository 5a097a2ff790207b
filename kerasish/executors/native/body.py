"""What a group does for one element, as a list of instructions over its loop counters.

Both emitters wrap their loops around a `Body`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kerasish.core.dtypes import INT32, INT64, DType
from kerasish.core.graph import Constant, Node
from kerasish.core.primitives.elementwise import Elementwise
from kerasish.core.primitives.gather import Gather
from kerasish.core.primitives.views import Iota
from kerasish.executors.native.builder import Value
from kerasish.executors.native.grouping import Group, domain
from kerasish.executors.native.indices import (
    VIEWS,
    ZERO,
    Atom,
    Axis,
    Index,
    Position,
    broadcast_from,
    reshaped,
    through_view,
    through_views,
    windowed,
)
from kerasish.executors.native.layouts import Buffer
from kerasish.executors.native.lowering import Assert, Copy, Fold, Place, ScatterInto
from kerasish.executors.native.operations import is_half, operate
from kerasish.executors.native.scope import Scope


class Instruction(Atom):
    """A value that can be computed as soon as the loops over `axes` are open."""

    axes: frozenset[Axis] = frozenset()

    def emit(self, scope: Scope) -> Value:
        raise NotImplementedError


class _Literal(Instruction):
    def __init__(self, number: Any, dtype: DType) -> None:
        self.number, self.dtype = number, dtype

    def emit(self, scope: Scope) -> Value:
        if self.dtype.kind != "f" or self.number.tobytes() == bytes(self.dtype.size):
            return scope.k.constant(self.number.item(), self.dtype)
        # Given at run time, so that another rate or batch size needs no new kernel.
        word = int.from_bytes(self.number.tobytes(), "little", signed=True)
        return scope.k.shared_argument(word, self.dtype)


class Load(Instruction):
    """One element of a buffer."""

    def __init__(self, buffer: Buffer, offset: Index) -> None:
        self.buffer, self.offset, self.axes = buffer, offset, offset.axes

    def emit(self, scope: Scope) -> Value:
        return scope.load(self.buffer, self.offset)


class _Operate(Instruction):
    def __init__(self, primitive: Any, operands: Sequence[Instruction]) -> None:
        self.primitive, self.operands = primitive, operands
        self.axes = frozenset().union(*[operand.axes for operand in operands])

    def emit(self, scope: Scope) -> Value:
        return operate(self.primitive, *[scope.values[operand] for operand in self.operands])


class _Count(Instruction):
    def __init__(self, index: Index) -> None:
        self.index, self.axes = index, index.axes

    def emit(self, scope: Scope) -> Value:
        return scope.index(self.index, INT32)


class _Clamp(Instruction):
    """A computed index, made safe to use: its check may not have run yet."""

    def __init__(self, operand: Instruction, size: int) -> None:
        self.operand, self.size, self.axes = operand, size, operand.axes

    def emit(self, scope: Scope) -> Value:
        index = scope.values[self.operand].to(INT64)
        return scope.k.intrinsic("umin", index, scope.k.argument(self.size - 1))


class Store(NamedTuple):
    """Writes `value` at `offset`, or with `combine` folds it into what belongs there."""

    buffer: Buffer
    offset: Index
    value: Instruction
    combine: Elementwise | None = None


@dataclass
class Storage:
    """The buffer of each node that has one. A root that has none only lives in registers."""

    buffers: Mapping[Node, Buffer]

    def locate(self, node: Node, position: Position) -> tuple[Buffer, Index]:
        """Where an element of `node`, or of a view of a buffer, lies."""
        base, position = through_views(node, position)
        return self.buffers[base], self.buffers[base].layout.offset(position)


class Body:
    """The instructions, stores and folds of `group`, at the position `axes`."""

    def __init__(self, group: Group, storage: Storage) -> None:
        self.group, self.storage = group, storage
        self.axes = [Axis(size) for size in group.dims]
        self.part = Axis(group.folded[1] if group.folded else 1)
        self.instructions: list[Instruction] = []
        self.stores: list[Store] = []
        self.folds: list[Store] = []
        self.indices: list[Index] = []
        # The contraction's result, which its emitter supplies, and what an assert tests.
        self.product, self.assertion = Instruction(), None
        self.product.axes = frozenset(self.axes)
        # Axes along which two elements may write to one place, and so must take turns.
        self.colliding: frozenset[Axis] = frozenset()
        self._known: dict[tuple[Node, Position], Instruction] = {}
        for root in group.roots:
            self._add_root(root, self.position(domain(root)))
        self.indices += [store.offset for store in self.stores + self.folds]

    def position(self, dims: Sequence[int]) -> Position:
        """The loops' position in a shape that differs from theirs only by ones."""
        return reshaped(tuple(map(Index.of, self.axes)), self.group.dims, dims)

    def _add_root(self, root: Node, position: Position) -> None:
        def locate(where: Position) -> tuple[Buffer, Index]:
            buffer = self.storage.buffers[root]
            return buffer, buffer.layout.offset(where)

        match root.primitive:
            case Fold(combine, axes):
                kept = [ZERO if axis in axes else index for axis, index in enumerate(position)]
                value = self._value(root.inputs[0], position)
                self.folds.append(Store(*locate((Index.of(self.part), *kept)), value, combine))
            case Place(starts, steps):
                value = self._value(root.inputs[1], position)
                self.stores.append(Store(*locate(windowed(position, starts, steps)), value))
            case ScatterInto(combine):
                target, updates, *indices = root.inputs
                where = self._indexed(target, indices, position)
                self.colliding = frozenset(self.axes).difference(
                    *[index.axes for index in where[len(indices) :]]
                )
                self.stores.append(Store(*locate(where), self._value(updates, position), combine))
            case Assert():
                self.assertion = self._value(root.inputs[0], position)
            case _ if root in self.storage.buffers:
                self.stores.append(Store(*locate(position), self._value(root, position)))

    def _add(self, instruction: Instruction) -> Instruction:
        self.instructions.append(instruction)
        return instruction

    def _load(self, node: Node, position: Position) -> Instruction:
        buffer, offset = self.storage.locate(node, position)
        self.indices.append(offset)
        return self._add(Load(buffer, offset))

    def _indexed(self, x: Node, indices: Sequence[Node], position: Position) -> Position:
        """The element of `x` that `x[indices]` has at `position`."""
        split = len(position) - len(x.spec.dims) + len(indices)
        chosen = [self._value(i, broadcast_from(position[:split], i.spec.dims)) for i in indices]
        safe = [self._add(_Clamp(*pair)) for pair in zip(chosen, x.spec.dims, strict=False)]
        return (*map(Index.of, safe), *position[split:])

    def _value(self, node: Node, position: Position) -> Instruction:
        if (known := self._known.get((node, position))) is None:
            known = self._known[node, position] = self._compute(node, position)
        return known

    def _compute(self, node: Node, position: Position) -> Instruction:
        primitive, dtype = node.primitive, node.spec.dtype
        if isinstance(primitive, Constant) and primitive.array.size == 1 and not is_half(dtype):
            return self._add(_Literal(primitive.array, dtype))
        if node in self.group.reads:
            return self._load(node, position)
        if node is self.group.contraction:
            return self.product
        if isinstance(primitive, VIEWS):
            return self._value(node.inputs[0], through_view(node, position))
        if isinstance(primitive, Copy):
            return self._value(node.inputs[0], position)
        if isinstance(primitive, Iota):
            self.indices.append(position[0])
            return self._add(_Count(position[0]))
        if isinstance(primitive, Gather):
            source, *indices = node.inputs
            return self._load(source, self._indexed(source, indices, position))
        operands = [self._value(x, broadcast_from(position, x.spec.dims)) for x in node.inputs]
        return self._add(_Operate(primitive, operands))
