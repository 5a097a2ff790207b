"""Lowers reductions and contractions.

A long sum is done in parts, which threads can share and which keeps its rounding small. The parts
depend on the shape alone, so the result is the same on any number of threads.
"""

import math
from functools import partial
from typing import Any

from kerasish.core import Tensor, arithmetic
from kerasish.core.dtypes import BOOL, INT32, DType
from kerasish.core.graph import Node
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.elementwise import ADD, Cast
from kerasish.core.primitives.reductions import Reduce
from kerasish.core.primitives.views import Reshape
from kerasish.core.rewrites import Rules, filled
from kerasish.executors.native.batches import Batch
from kerasish.executors.native.indices import has_strides
from kerasish.executors.native.nodes import Copy, Fold

_LONGEST_SUM = 4096
# A part must be this long to be worth storing its result.
_SHORTEST_PART = 96
_SMALL_RESULT = 64
# The letter of a contraction's axis of parts.
_PART = "#"


def lowers_sums(batch: Batch) -> Rules:
    """The rules, for a graph with this batch."""
    rules = Rules()
    rules(Reduce)(partial(fold_in_parts, batch))
    rules(Contract)(partial(simplify_contraction, batch))
    return rules


def _parts(sizes: dict[Any, int], leading: set[Any], batch: Batch, room: int) -> tuple[Any, int]:
    """Which axis of a sum over these sizes to cut, and into how many parts; at most `room`.

    A sum over the batch and more, such as a convolution's gradient, is cut where the batch is.
    The batch is one of the `leading` axes: first, or second after time.
    """
    length = math.prod(sizes.values())
    needed = math.ceil(length / _LONGEST_SUM)
    slices = batch.at_most(min(room, length // _SHORTEST_PART))
    for axis, size in sizes.items():
        if size == batch.size and axis in leading and len(sizes) > 1 and slices:
            return axis, slices * min(math.ceil(needed / slices), room // slices)
    return max(sizes, key=sizes.__getitem__), min(needed, room)


def computed_as(node: Node, dtype: DType) -> Node:
    """`node`, with its operands converted to `dtype` and its result converted back."""
    wide = Node(node.primitive, [Node(Cast(dtype), [x]) for x in node.inputs])
    return wide if wide.spec == node.spec else Node(Cast(node.spec.dtype), [wide])


def fold_in_parts(batch: Batch, node: Node) -> Node:
    """A reduction is a `Fold`, and then a reduction of its parts."""
    (x,), reduce = node.inputs, node.primitive
    sizes = {axis: size for axis in reduce.axes if (size := x.spec.dims[axis]) > 1}
    _, parts = _parts(sizes, {0, 1}, batch, math.prod(sizes.values()))
    if sizes == {0: batch.size} and batch.size > batch.slices and node.spec.size <= _SMALL_RESULT:
        # Such as a loss, which would otherwise end the chain of sliced kernels.
        parts = math.ceil(parts / batch.slices) * batch.slices
    folded = Node(Fold(reduce.combine, reduce.axes, parts), [x])
    if parts > 1:
        folded = Node(Reduce(reduce.combine, (0,)), [folded])
    return Node(Reshape(node.spec.dims), [folded])


def column_side(contraction: Node) -> tuple[str, int] | None:
    """The letter that a contraction's vectors run along, and which operand has it.

    `None` if it is no matrix product, so that a loop nest does it better.
    """
    contract, (x, y) = contraction.primitive, contraction.inputs
    sizes = contract.sizes(x.spec, y.spec)
    letters = [letter for letter in contract.out if sizes[letter] > 1]
    free = [letter for letter in letters if (letter in contract.lhs) != (letter in contract.rhs)]
    if not free or all(sizes[letter] == 1 for letter in contract.summed):
        return None
    # As in a depthwise convolution: no value is used twice, and the last axis suits vectors.
    if letters[-1] != free[-1] and len({letter in contract.rhs for letter in free}) == 1:
        return None
    return free[-1], int(free[-1] in contract.rhs)


def _aligned(x: Node, own: str, letters: str) -> Tensor:
    """An operand with one axis for each of `letters`, of size 1 where it has no such axis."""
    present = [letter for letter in letters if letter in own]
    moved = arithmetic.transpose(Tensor.of(x), [own.index(letter) for letter in present])
    dims = [x.spec.dims[own.index(letter)] if letter in own else 1 for letter in letters]
    return arithmetic.reshape(moved, dims)


def simplify_contraction(batch: Batch, node: Node) -> Node | None:
    """Leaves the tiled kernel only true matrix products, of operands that have plain strides."""
    contract, (x, y) = node.primitive, node.inputs
    if not x.spec.size:
        return filled(node.spec, 0)
    if node.spec.dtype is BOOL:
        return computed_as(node, INT32)
    if not column_side(node):
        letters = contract.summed + contract.out
        if contract.lhs[:1] not in contract.summed:  # Keeps a batch axis first.
            letters = contract.out[:-1] + contract.summed + contract.out[-1:]
        products = _aligned(x, contract.lhs, letters) * _aligned(y, contract.rhs, letters)
        return arithmetic.reduce(ADD, products, [letters.index(n) for n in contract.summed]).node
    sizes = contract.sizes(x.spec, y.spec)
    summed = {letter: sizes[letter] for letter in contract.summed if sizes[letter] > 1}
    if math.prod(summed.values()) >= _LONGEST_SUM // 4 and _PART not in contract.out:
        # The parts' results may not take much more memory than the operands.
        room = 2 * (x.spec.size + y.spec.size) // node.spec.size
        letter, parts = _parts(summed, set(contract.lhs[:2]) & set(contract.rhs[:2]), batch, room)
        if (parts := min(parts, summed[letter])) > 1:
            return _contract_in_parts(node, letter, summed[letter], parts)
    operands = [x if has_strides(x) else Node(Copy(), [x]) for x in node.inputs]
    return Node(contract, operands) if operands != [x, y] else None


def _contract_in_parts(node: Node, letter: str, length: int, parts: int) -> Node | None:
    contract, share = node.primitive, length // parts
    whole, rest = [], []
    for x, letters in zip(map(Tensor.of, node.inputs), (contract.lhs, contract.rhs), strict=True):
        axis = letters.index(letter)
        before = (slice(None),) * axis
        dims = (*x.dims[:axis], parts, share, *x.dims[axis + 1 :])
        whole.append(arithmetic.reshape(x[(*before, slice(parts * share))], dims))
        rest.append(x[(*before, slice(parts * share, None))])
    lhs, rhs = (side.replace(letter, _PART + letter) for side in (contract.lhs, contract.rhs))
    total = arithmetic.reduce(ADD, Contract(lhs, rhs, _PART + contract.out)(*whole), 0)
    return (total + contract(*rest) if length % parts else total).node
