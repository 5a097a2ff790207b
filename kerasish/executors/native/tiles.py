"""The innermost routines of a contraction. They know no shapes, so every kernel shares them."""

from functools import cache
from typing import NamedTuple

from kerasish.core.dtypes import INT32, INT64, DType
from kerasish.executors.native.builder import POINTER, Function, Local
from kerasish.executors.native.functions import multiply_add
from kerasish.executors.native.linker import Routine


class Tile(NamedTuple):
    """A block of results that stays in registers: `rows` by `vectors` of `lanes`.

    Its rows lie `pitch` elements apart when they are stored.
    """

    dtype: DType
    rows: int
    vectors: int
    lanes: int
    pitch: int
    # Whether the left operand's rows are neighbours in memory, which saves a register a row.
    has_adjacent_rows: bool


@cache
def multiply_tile(tile: Tile) -> Routine:
    """`out (+)= left[rows, depth] @ right[depth, columns]`, summed in order of depth.

    That order is the same for every tile and layout, and so are the bits of the result.
    """
    k = Function(POINTER, INT64, INT64, POINTER, INT64, INT64, POINTER, INT64)
    left, row_stride, left_stride, right, right_stride, depth, out, resume = k.parameters
    dtype, lanes, vectors = tile.dtype, tile.lanes, range(tile.vectors)
    zero = k.constant(0, dtype).splat(lanes)
    totals = {(row, vector): Local(zero) for row in range(tile.rows) for vector in vectors}
    places = {(row, v): out.at(row * tile.pitch + v * lanes, dtype) for row, v in totals}
    with k.when(resume.differs(0)):
        for key, total in totals.items():
            total.value = places[key].load(dtype, lanes)
    starts = [
        left.at(row if tile.has_adjacent_rows else row * row_stride, dtype)
        for row in range(tile.rows)
    ]
    with k.loop(0, depth) as step:
        strip, along = right.at(step * right_stride, dtype), step * left_stride
        columns = [strip.at(vector * lanes, dtype).load(dtype, lanes) for vector in vectors]
        for row, start in enumerate(starts):
            factor = start.at(along, dtype).load(dtype).splat(lanes)
            for vector, column in enumerate(columns):
                total = totals[row, vector]
                total.value = multiply_add(factor, column, total.value)
    for key, total in totals.items():
        places[key].store(total.value)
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
