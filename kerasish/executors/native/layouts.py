"""Where each element of a buffer lies, and which layout each buffer gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kerasish.core.graph import Graph, Node
from kerasish.core.primitives.views import Reshape, Slice
from kerasish.core.shapes import Spec
from kerasish.executors.native.grouping import Group
from kerasish.executors.native.indices import (
    Index,
    Position,
    row_major,
    viewed,
    weighted_sum,
)
from kerasish.executors.native.nodes import Copy, InPlace, Nested, OnHost
from kerasish.executors.native.sums import column_side
from kerasish.executors.native.target import CACHE_LINE, Target

# Rows that lie a multiple of this many bytes apart compete for the same few sets of a cache.
CONFLICTING_STRIDE = 1024


def allocate(size: int) -> np.ndarray:
    """`size` bytes that start on a cache line. A vector that starts in them can be read whole."""
    memory = np.empty(size + 2 * CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size]


class Layout:
    """Row-major, with `pitch` elements from one row of the last axis to the next.

    If `pitch` is less than a row, the rows are cut into panels of that width, and each panel is
    stored whole before the next: the order in which a contraction reads a weight.
    A layout is also the `Form` in which variables are kept between runs.
    """

    def __init__(self, spec: Spec, pitch: int) -> None:
        self.spec, self.pitch = spec, pitch
        *outer, self._width = spec.dims or (1,)
        self._rows = math.prod(outer)
        self._panels = math.ceil(self._width / pitch) if pitch else 0
        self._strides = row_major((*outer, pitch))[: len(spec.dims)]
        self.bytes: int = self._panels * self._rows * pitch * spec.dtype.size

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
def _shared_layout(spec: Spec, pitch: int) -> Layout:
    """Plans that get the same object share one copy of a variable."""
    return Layout(spec, pitch)


def layout(spec: Spec, pitch: int | None = None) -> Layout:
    """The layout of `spec` with this pitch, or the plain one."""
    return _shared_layout(spec, pitch or (spec.dims or (1,))[-1])


@dataclass(eq=False)
class Buffer:
    """Memory that kernels address. Unless it `is_users`, a vector may be read past its end."""

    layout: Layout
    is_users: bool = False
    constant: np.ndarray | None = None


def choose_layouts(graph: Graph, groups: Sequence[Group], target: Target) -> dict[Node, Layout]:
    """The layouts that are not plain. Only state and buffers in the arena are free to have one."""
    pitches: dict[Node, int] = {}
    panelled: dict[Node, int] = {}
    state, overwritten = set(graph.state), {new: old for old, new in graph.updates.items()}
    plain = {*graph.arguments, *graph.outputs}
    for node in graph.nodes:
        if isinstance(node.primitive, (Reshape, Slice)):
            if node.spec.dims[-1:] != node.inputs[0].spec.dims[-1:]:
                plain.add(viewed(node))
        elif isinstance(node.primitive, (InPlace, OnHost, Nested)):
            plain.update([node, *node.inputs[: 1 if isinstance(node.primitive, InPlace) else None]])
    stepped = set()
    for group in groups:
        if not (node := group.contraction) or not (found := column_side(node)):
            continue
        panel = target.panel_vectors * target.lanes(node.spec.dtype)
        rows, columns = viewed(node.inputs[1 - found[1]]), viewed(node.inputs[found[1]])
        stepped.add(rows)
        written = [overwritten[root] for root in group.roots if root in overwritten]
        for weight in columns, *written:
            is_weight = weight in state or isinstance(weight.primitive, Copy)
            if is_weight and len(weight.spec.dims) > 1 and weight.spec.dims[-1] > panel:
                panelled[weight] = panel
        for operand in {rows, columns} - state:
            dims, size = operand.spec.dims, operand.spec.dtype.size
            if len(dims) > 1 and dims[-1] * size % CONFLICTING_STRIDE == 0:
                pitches[operand] = dims[-1] + CACHE_LINE // size
    # The tile steps through its left operand by fixed strides, which panels do not have.
    pitches |= {node: panel for node, panel in panelled.items() if node not in stepped}
    return {node: layout(node.spec, pitch) for node, pitch in pitches.items() if node not in plain}
