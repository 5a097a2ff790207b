"""Index arithmetic. A view costs nothing at run time, because it only changes an `Index`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kerasish.core.graph import Node
from kerasish.core.primitives.convolution import Windows
from kerasish.core.primitives.views import Broadcast, Reshape, Slice, Transpose

VIEWS = (Reshape, Transpose, Broadcast, Slice, Windows)


class Atom:
    """An integer from 0 to `size - 1` that is known only at run time, once `axes` are."""

    size: int
    axes: frozenset[Axis]


class Axis(Atom):
    """A loop's counter."""

    def __init__(self, size: int) -> None:
        self.size, self.axes = size, frozenset([self])


@dataclass(unsafe_hash=True)
class Quotient(Atom):
    """`index // divisor`, for an index that is never negative."""

    index: Index
    divisor: int

    def __post_init__(self) -> None:
        self.size, self.axes = self.index.bounds()[1] // self.divisor + 1, self.index.axes


class Index:
    """`constant` plus a multiple of each atom in `terms`."""

    __slots__ = ("constant", "terms")

    def __init__(self, terms: dict[Any, int], constant: int = 0) -> None:
        self.terms, self.constant = terms, constant

    @staticmethod
    def of(atom: Atom) -> Index:
        return Index({atom: 1}) if atom.size > 1 else ZERO

    @property
    def axes(self) -> frozenset[Axis]:
        return frozenset().union(*[atom.axes for atom in self.terms])

    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value that it may have."""
        reach = [weight * (atom.size - 1) for atom, weight in self.terms.items()]
        low = self.constant + sum(value for value in reach if value < 0)
        return low, low + sum(map(abs, reach))

    def __floordiv__(self, divisor: int) -> Index:
        whole = {atom: w // divisor for atom, w in self.terms.items() if w % divisor == 0}
        rest = {atom: w for atom, w in self.terms.items() if w % divisor}
        low, high = Index(rest, self.constant).bounds()
        if low // divisor == high // divisor:
            return Index(whole, low // divisor)
        if low < 0:  # Only the whole is sure not to be negative.
            return Index({Quotient(self, divisor): 1})
        return Index({**whole, Quotient(Index(rest, self.constant), divisor): 1})

    def __eq__(self, other: Any) -> bool:
        return bool(self.constant == other.constant and self.terms == other.terms)

    def __hash__(self) -> int:
        return hash((self.constant, frozenset(self.terms.items())))


ZERO = Index({})
Position = tuple[Index, ...]


def weighted_sum(indices: Sequence[Index], weights: Sequence[int], constant: int = 0) -> Index:
    """`constant + sum(index * weight)`."""
    terms: dict[Any, int] = {}
    for index, weight in zip(indices, weights, strict=True):
        constant += index.constant * weight
        for atom, own in index.terms.items():
            terms[atom] = terms.get(atom, 0) + own * weight
    return Index({atom: weight for atom, weight in terms.items() if weight}, constant)


def row_major(dims: Sequence[int]) -> tuple[int, ...]:
    """The strides, in elements, of a C-contiguous array."""
    return tuple([math.prod(dims[axis + 1 :]) for axis in range(len(dims))])


def squeezed(dims: Sequence[int]) -> tuple[int, ...]:
    """`dims` without its ones."""
    return tuple([size for size in dims if size != 1])


def splits_of(coarse: Sequence[int], fine: Sequence[int]) -> list[int] | None:
    """How many axes of `fine` make each axis of `coarse`, if it only splits axes."""
    counts, used = [], 0
    for size in coarse:
        start = used
        while math.prod(fine[start:used]) < size and used < len(fine):
            used += 1
        if math.prod(fine[start:used]) != size:
            return None
        counts.append(used - start)
    if counts:
        counts[-1] += len(fine) - used
    return counts


def reshaped(position: Position, dims: Sequence[int], new_dims: Sequence[int]) -> Position:
    """Where the element at `position` of `dims` is, in a reshape to `new_dims`."""
    if squeezed(dims) == squeezed(new_dims):
        kept = (index for index, size in zip(position, dims, strict=True) if size != 1)
        return tuple([ZERO if size == 1 else next(kept) for size in new_dims])
    flat, outer, result = weighted_sum(position, row_major(dims)), ZERO, []
    for size, stride in zip(new_dims, row_major(new_dims), strict=True):
        # A remainder is written as a difference, so that flattening it again cancels it.
        inner = flat // stride
        result.append(ZERO if size == 1 else weighted_sum([inner, outer], [1, -size]))
        outer = outer if size == 1 else inner
    return tuple(result)


def broadcast_from(position: Position, dims: Sequence[int]) -> Position:
    """The element of an operand of shape `dims` that is broadcast to `position`."""
    own = position[len(position) - len(dims) :]
    return tuple([ZERO if size == 1 else index for index, size in zip(own, dims, strict=True)])


def windowed(position: Position, starts: Sequence[int], steps: Sequence[int]) -> Position:
    """`starts + position * steps`."""
    parts = zip(position, steps, starts, strict=True)
    return tuple([weighted_sum([index], [step], start) for index, step, start in parts])


def through_windows(windows: Windows, position: Position) -> Position:
    """The element of an image that its windows have at `position`."""
    rank = len(windows.window)
    pairs = zip(position[1 : rank + 1], position[rank + 1 : -1], strict=True)
    steps = zip(windows.strides, windows.dilations, strict=True)
    return (position[0], *map(weighted_sum, pairs, steps), position[-1])


def through_view(view: Node, position: Position) -> Position:
    """The element of its operand that a view has at `position`."""
    dims = view.inputs[0].spec.dims
    match view.primitive:
        case Reshape(view_dims):
            return reshaped(position, view_dims, dims)
        case Transpose(axes):
            return tuple([position[axes.index(axis)] for axis in range(len(axes))])
        case Slice(_, starts, steps):
            return windowed(position, starts, steps)
        case Windows():
            return through_windows(view.primitive, position)
    return broadcast_from(position, dims)


def viewed(node: Node) -> Node:
    """The node whose elements `node` shows, through any views."""
    while isinstance(node.primitive, VIEWS):
        node = node.inputs[0]
    return node


def through_views(node: Node, position: Position) -> tuple[Node, Position]:
    """`viewed(node)`, and its element that `node` has at `position`."""
    while isinstance(node.primitive, VIEWS):
        node, position = node.inputs[0], through_view(node, position)
    return node, position


def has_strides(node: Node) -> bool:
    """Whether each axis of `node` moves by a fixed step in the row-major buffer that it shows."""
    base, position = through_views(node, tuple(Index.of(Axis(size)) for size in node.spec.dims))
    offset = weighted_sum(position, row_major(base.spec.dims))
    return all(isinstance(atom, Axis) for atom in offset.terms)


class Run(NamedTuple):
    """A loop of `extent` steps that counts in `axis`. It also stands for the axes `absorbed`."""

    axis: Axis
    extent: int
    absorbed: tuple[Axis, ...] = ()


def merge_axes(axes: Sequence[Axis], indices: Sequence[Index]) -> list[Run]:
    """As few loops as possible: two neighbours are one if every index runs on across them.

    The inner one then counts through both, and the outer one stays at 0.
    """
    everything = list(indices)
    for index in everything:
        everything += [atom.index for atom in index.terms if isinstance(atom, Quotient)]
    runs: list[Run] = []
    for axis in axes:
        if runs and all(
            index.terms.get(runs[-1].axis, 0) == index.terms.get(axis, 0) * axis.size
            for index in everything
        ):
            outer = runs.pop()
            runs.append(Run(axis, outer.extent * axis.size, (*outer.absorbed, outer.axis)))
        else:
            runs.append(Run(axis, axis.size))
    return runs
