"""The innermost routines of a contraction. They know no shapes, so every kernel shares them."""

from functools import cache
from typing import Any, NamedTuple

from kerasish.core.dtypes import INT32, INT64, UINT8, DType
from kerasish.executors.native.builder import POINTER, Function, Local, Value
from kerasish.executors.native.functions import multiply_add
from kerasish.executors.native.linker import Routine
from kerasish.executors.native.target import CACHE_LINE


class Strides(NamedTuple):
    """What a tile is told at run time, in elements: the steps along each of its axes."""

    rows: Any
    left: Any
    right: Any
    out: Any
    left_layer: Any
    right_layer: Any


class Tile(NamedTuple):
    """A block of results that stays in registers: `rows` by `vectors` of `lanes`.

    What is 0 here is given at run time. A fixed `row_stride` saves a register a row, and a fixed
    `depth` is unrolled. With `has_layers`, the sum runs over one more, outer, axis.
    """

    dtype: DType
    rows: int
    vectors: int
    lanes: int
    row_stride: int = 0
    depth: int = 0
    has_layers: bool = False


@cache
def multiply_tile(tile: Tile) -> Routine:
    """`out (+)= left[rows, depth] @ right[depth, columns]`, summed in order of depth.

    That order is the same for every tile and layout, and so are the bits of the result.
    `strides` points at the fields of `Strides`.
    """
    k = Function(POINTER, POINTER, POINTER, INT64, INT64, INT64, POINTER)
    left, right, out, layers, depth, resume, given = k.parameters
    strides = Strides(*[given.at(n, INT64).load(INT64) for n in range(len(Strides._fields))])
    dtype, lanes, vectors = tile.dtype, tile.lanes, range(tile.vectors)
    zero = k.constant(0, dtype).splat(lanes)
    totals = {(row, vector): Local(zero) for row in range(tile.rows) for vector in vectors}

    def place(row: int, vector: int) -> Value:
        return out.at(row * strides.out, dtype).at(vector * lanes, dtype)

    def add_products(left: Value, right: Value, step: Any) -> None:
        strip, along = right.at(step * strides.right, dtype), left.at(step * strides.left, dtype)
        columns = [strip.at(vector * lanes, dtype).load(dtype, lanes) for vector in vectors]
        if tile.row_stride == 1:  # Each step is in another line, and later tiles need the next.
            along.at(CACHE_LINE, UINT8).prefetch()
        for row in range(tile.rows):
            factor = along.at(row * (tile.row_stride or strides.rows), dtype).load(dtype)
            factor = factor.splat(lanes)
            for vector, column in enumerate(columns):
                total = totals[row, vector]
                total.value = multiply_add(factor, column, total.value)

    def add_layer(left: Value, right: Value) -> None:
        for step in range(tile.depth):
            add_products(left, right, step)
        if not tile.depth:
            with k.loop(0, depth) as counter:
                add_products(left, right, counter)

    with k.when(resume.differs(0)):
        for key, total in totals.items():
            total.value = place(*key).load(dtype, lanes)
    if tile.has_layers:
        with k.loop(0, layers) as layer:
            outer = layer * strides.left_layer, layer * strides.right_layer
            add_layer(left.at(outer[0], dtype), right.at(outer[1], dtype))
    else:
        add_layer(left, right)
    for key, total in totals.items():
        place(*key).store(total.value)
    return Routine(k.source())


@cache
def transpose_square(dtype: DType, lanes: int, pitch: int, is_ragged: bool) -> Routine:
    """Transposes up to `lanes` rows of up to `lanes` elements into rows `pitch` apart."""
    k = Function(POINTER, INT64, INT64, INT64, POINTER)
    source, stride, rows, columns, out = k.parameters
    mask = k.vector(range(lanes), INT32) < columns.to(INT32) if is_ragged else None
    # Past the end, the last row stands in: those results are never used.
    numbers = [k.intrinsic("smin", rows - 1, row) if is_ragged else row for row in range(lanes)]
    square = [source.at(row * stride, dtype).load(dtype, lanes, mask) for row in numbers]
    for bit in [1 << n for n in range(lanes.bit_length() - 1)]:
        # Exchanges this bit of the row's number with the same bit of the column's.
        low = [lanes + lane - bit if lane & bit else lane for lane in range(lanes)]
        high = [lanes + lane if lane & bit else lane + bit for lane in range(lanes)]
        for row in range(lanes):
            if not row & bit:
                a, b = square[row], square[row + bit]
                square[row], square[row + bit] = a.shuffle(low, b), a.shuffle(high, b)
    for row, vector in enumerate(square):
        out.at(row * pitch, dtype).store(vector)
    return Routine(k.source())
