"""Where each element of a buffer lies, and which layout each buffer gets."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kerasish.core.graph import Constant, Graph, Node
from kerasish.core.memory import require
from kerasish.core.primitives.views import Reshape, Slice
from kerasish.core.shapes import Spec
from kerasish.executors.native.grouping import Group
from kerasish.executors.native.indices import (
    Index,
    Position,
    splits_of,
    squeezed,
    viewed,
    weighted_sum,
)
from kerasish.executors.native.nodes import Blank, Copy, Nested, OnHost, Place, original
from kerasish.executors.native.sums import column_side
from kerasish.executors.native.target import CACHE_LINE, Target

# Rows that lie a multiple of this many bytes apart compete for the same few sets of a cache.
CONFLICTING_STRIDE = 1024
_PAGE = 4096
# A loop with this many streams through one buffer needs them spread.
_MANY_STREAMS = 9


def allocate(size: int) -> np.ndarray:
    """`size` bytes that start on a cache line. A vector that starts in them can be read whole."""
    require(size, "Running the model")
    memory = np.empty(size + 2 * CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size]


class Layout:
    """Row-major, with `pitch` elements from one row of the last axis to the next.

    If `pitch` is less than a row, the rows are cut into panels of that width, and each panel is
    stored whole before the next: the order in which a contraction reads a weight.
    With `spread`, the blocks of outer axes lie a cache line further apart where they would
    otherwise compete for the cache.
    A layout that is not spread is also the `Form` in which variables are kept between runs.
    """

    def __init__(self, spec: Spec, pitch: int, spread: bool) -> None:
        self.spec, self.pitch, self.spread = spec, pitch, spread
        *outer, self._width = spec.dims or (1,)
        self._rows = math.prod(outer)
        self._panels = math.ceil(self._width / pitch) if pitch else 0
        strides, size = [1, pitch], spec.dtype.size
        for extent in outer[::-1]:
            is_conflicting = spread and strides[-1] * extent * size % _PAGE == 0
            strides.append(strides[-1] * extent + is_conflicting * CACHE_LINE // size)
        self._strides = strides[: len(spec.dims)][::-1]
        self.bytes: int = self._panels * strides[-1] * size

    def offset(self, position: Position) -> Index:
        """The element's distance from the start of the buffer, in elements."""
        if self._panels == 1:
            return weighted_sum(position, self._strides)
        panel, jump = position[-1] // self.pitch, (self._rows - 1) * self.pitch
        return weighted_sum((*position, panel), (*self._strides, jump))

    def _pieces(self, array: np.ndarray, packed: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Matching views of a plain and a packed array: the whole panels, and the rest."""
        plain, pitch = array.reshape(self._rows, self._width), self.pitch
        whole, rest = divmod(self._width, pitch)
        cut = plain[:, : whole * pitch].reshape(self._rows, whole, pitch).swapaxes(0, 1)
        return [(cut, packed[:whole]), (plain[:, whole * pitch :], packed[whole:, :, :rest])]

    def pack(self, array: np.ndarray) -> np.ndarray:
        packed = allocate(self.bytes).view(self.spec.dtype.numpy)
        if self.pitch == self._width:
            packed = packed.reshape(self.spec.dims)
            packed[...] = array
            return packed
        packed = packed.reshape(self._panels, self._rows, self.pitch)
        for plain, piece in self._pieces(array, packed):
            piece[...] = plain
        return packed

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        if self.pitch == self._width:
            return packed.copy()
        array = np.empty(self.spec.dims, packed.dtype)
        for plain, piece in self._pieces(array, packed):
            plain[...] = piece if len(piece) else 0
        return array


@lru_cache(maxsize=4096)
def _shared_layout(spec: Spec, pitch: int, spread: bool) -> Layout:
    """Plans that get the same object share one copy of a variable."""
    return Layout(spec, pitch, spread)


def layout(spec: Spec, pitch: int | None = None, spread: bool = False) -> Layout:
    """The layout of `spec` with this pitch, or the plain one."""
    return _shared_layout(spec, pitch or (spec.dims or (1,))[-1], spread)


@dataclass(eq=False)
class Buffer:
    """Memory that kernels address. Unless it `is_users`, a vector may be read past its end."""

    layout: Layout
    is_users: bool = False
    constant: np.ndarray | None = None


def _base(node: Node) -> Node:
    return original(viewed(node))


def _constraints(graph: Graph) -> tuple[set[Node], set[Node], set[Node]]:
    """The buffers that must be plain, that cannot have panels, and that have many streams."""
    plain, whole_rows = {*graph.arguments, *map(original, graph.outputs)}, set()
    streams: Counter[Node] = Counter()
    for node in graph.nodes:
        rule, dims = node.primitive, node.spec.dims
        if isinstance(rule, (Reshape, Slice)):
            before = node.inputs[0].spec.dims
            if isinstance(rule, Reshape) and not splits_of(squeezed(before), squeezed(dims)):
                plain.add(_base(node))
            elif dims[-1:] != before[-1:]:
                whole_rows.add(_base(node))
        elif isinstance(rule, (OnHost, Nested)):
            plain.update(map(original, [node, *node.inputs]))
        if isinstance(rule, (Slice, Place)):
            streams[_base(node)] += len(node.inputs) - isinstance(rule, Place)
    return plain, whole_rows, {node for node, count in streams.items() if count >= _MANY_STREAMS}


def choose_layouts(graph: Graph, groups: Sequence[Group], target: Target) -> dict[Node, Layout]:
    """The layouts that are not plain. Only state and buffers in the arena are free to have one."""
    plain, whole_rows, spread = _constraints(graph)
    state, overwritten = set(graph.state), {new: old for old, new in graph.updates.items()}
    pitches: dict[Node, int] = {}
    panels: dict[Node, int] = {}
    for group in groups:
        if not (node := group.contraction) or not (found := column_side(node)):
            continue
        panel = target.panel_vectors * target.lanes(node.spec.dtype)
        left, right = _base(node.inputs[1 - found[1]]), _base(node.inputs[found[1]])
        whole_rows.add(left)  # The tile steps through this operand by fixed strides.
        for weight in right, *[overwritten[root] for root in group.roots if root in overwritten]:
            is_weight = weight in state or isinstance(weight.primitive, (Copy, Blank))
            if is_weight and len(weight.spec.dims) > 1 and weight.spec.dims[-1] > panel:
                panels[weight] = panel
        for operand in {left, right} - state:
            dims, size = operand.spec.dims, operand.spec.dtype.size
            if len(dims) > 1 and dims[-1] * size % CONFLICTING_STRIDE == 0:
                pitches[operand] = dims[-1] + CACHE_LINE // size
    panels = {node: panel for node, panel in panels.items() if node not in whole_rows}
    spread = {n for n in spread - state - panels.keys() if not isinstance(n.primitive, Constant)}
    return {
        node: layout(node.spec, panels.get(node) or pitches.get(node), node in spread)
        for node in {*pitches, *panels, *spread} - plain
    }
