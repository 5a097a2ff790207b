"""3x3 convolutions with 16 multiplications for each 2x2 outputs in place of 36.

This is Winograd's minimal filtering F(2, 3): `out = A' ((G kernel G') * (B' tile B)) A`, summed
over the channels. The two transposed directions are the same identity, read backwards.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product

from kerasish.core import Tensor
from kerasish.core.arithmetic import full, transpose
from kerasish.core.dtypes import FLOAT32
from kerasish.core.graph import Node
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.convolution import Convolve
from kerasish.core.primitives.elementwise import ADD
from kerasish.core.shapes import Dims
from kerasish.executors.native.cropping import padded
from kerasish.executors.native.nodes import Copy, Join, Place

_Matrix = Sequence[Sequence[float]]
_INPUT = (1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1)
_KERNEL = (1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1)
_OUTPUT = (1, 1, 1, 0), (0, 1, -1, -1)

# Costs in multiply-adds a channel: of transforming a tile whose image fits the cache or does not,
# and of transforming a kernel.
_CACHED_TILE, _UNCACHED_TILE, _KERNEL_COST = 56, 200, 100
_CACHED_ELEMENTS = 100_000


def suits(node: Node) -> bool:
    """Whether `node` is a convolution that is cheaper this way. It depends on shapes alone."""
    rule = node.primitive
    if not isinstance(rule, Convolve) or node.spec.dtype is not FLOAT32 or rule.groups != 1:
        return False
    if (rule.window, rule.strides, rule.dilations) != ((3, 3), (1, 1), (1, 1)):
        return False
    shapes = rule.shapes(*[x.spec.dims for x in node.inputs])
    (batch, height, width, filters), channels = shapes["output"], shapes["input"][-1]
    tiles = math.ceil(height / 2) * math.ceil(width / 2)
    is_cached = 16 * tiles * max(channels, filters) <= _CACHED_ELEMENTS
    transforms = (channels + filters) * (_CACHED_TILE if is_cached else _UNCACHED_TILE)
    pairs = channels * filters
    cost = batch * tiles * (18 * pairs + transforms) + _KERNEL_COST * pairs
    return min(channels, filters) >= 16 and cost < 9 * batch * height * width * pairs


def _combined(weights: Sequence[float], values: Sequence[Tensor]) -> Tensor:
    # Positive terms first, so that nothing is negated unless all are negative.
    pairs = zip(weights, values, strict=True)
    terms = [(w, x if abs(w) == 1 else x * abs(w)) for w, x in pairs if w]
    (sign, total), *rest = sorted(terms, key=lambda term: term[0] < 0)
    total = total if sign > 0 else -total
    for weight, value in rest:
        total = total + value if weight > 0 else total - value
    return total


def _transformed(matrix: _Matrix, element: Callable[[int, int], Tensor]) -> list[Tensor]:
    """`matrix @ grid @ matrix.T` row by row, where `grid[i][j]` is `element(i, j)`."""
    span = range(len(matrix[0]))
    columns = [[element(i, j) for i in span] for j in span]
    half = [[_combined(row, column) for column in columns] for row in matrix]
    return [_combined(row, line) for line in half for row in matrix]


def _turned(matrix: _Matrix) -> _Matrix:
    return list(zip(*matrix, strict=True))


def _stacked(parts: list[Tensor], axis: int, tag: str = "") -> Tensor:
    """The 16 parts along a new `axis`."""
    rank, dims = parts[0].ndim + 1, parts[0].dims
    corners = tuple(tuple(n * (place == axis) for place in range(rank)) for n in range(16))
    join = Join((*dims[:axis], 16, *dims[axis:]), corners, (1,) * rank, tag)
    return join(*[part[(slice(None),) * axis + (None,)] for part in parts])


def _tiled(image: Tensor, matrix: _Matrix, tiles: Dims, tag: str = "") -> Tensor:
    """The transform of each tile of an image, as `(batch, 16, *tiles, channels)`."""
    rows, columns = (2 * count - 1 for count in tiles)
    parts = _transformed(matrix, lambda i, j: image[:, i : i + rows : 2, j : j + columns : 2])
    return _stacked(parts, 1, tag)


def _corners(side: int) -> tuple[Dims, ...]:
    return tuple((0, i, j, 0) for i, j in product(range(side), repeat=2))


def convolve(rule: Convolve, a: Tensor, b: Tensor) -> Tensor:
    """`rule(a, b)`, for a rule that `suits`."""
    places, steps = rule.places(rule.padded), (1, 2, 2, 1)
    tiles = tuple(math.ceil(size / 2) for size in places)
    spare = [(0, size % 2) for size in places]
    widths = [(low, high + n) for (low, high), (_, n) in zip(rule.padding, spare, strict=True)]

    def inputs() -> Tensor:
        # The backward pass transforms them again, which is cheaper than keeping four times as much.
        return _tiled(padded(a, widths), _INPUT, tiles, rule.result)

    def weights(kernel: Tensor) -> Tensor:
        return _stacked(_transformed(_KERNEL, lambda i, j: kernel[i, j]), 0)

    if rule.result == "output":
        products = Contract("btuvc", "tcf", "btuvf")(inputs(), weights(b))
        parts = _transformed(_OUTPUT, lambda i, j: products[:, 4 * i + j])
        whole = Join((a.dims[0], 2 * tiles[0], 2 * tiles[1], b.dims[-1]), _corners(2), steps)
        return whole(*parts)[:, : places[0], : places[1]]
    outputs = _tiled(padded(b, spare), _turned(_OUTPUT), tiles)
    if rule.result == "kernel":
        products = Contract("btuvc", "btuvf", "tcf")(inputs(), outputs)
        parts = _transformed(_turned(_KERNEL), lambda i, j: products[None, None, 4 * i + j])
        corners = tuple((i, j, 0, 0) for i, j in product(range(3), repeat=2))
        return Join((3, 3, *products.dims[1:]), corners, (1,) * 4)(*parts)
    turned = weights(Copy()(transpose(a, (0, 1, 3, 2))))
    products = Contract("btuvf", "tfc", "btuvc")(outputs, turned)
    parts = _transformed(_turned(_INPUT), lambda i, j: products[:, 4 * i + j])
    zeros = full((b.dims[0], 2 * tiles[0] + 2, 2 * tiles[1] + 2, a.dims[2]), 0, a.dtype)
    whole_image = Place(_corners(4), steps, ADD)(Copy()(zeros), *parts)
    return padded(whole_image, [(-low, -high) for low, high in widths])
