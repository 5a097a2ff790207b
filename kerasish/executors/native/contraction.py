"""Emits a contraction: loops around a register tile, with the rest of its group as the epilogue.

The tile's vectors run along the *columns*, an axis of the right operand. The left operand is read
an element at a time, by any strides. A work item is one *panel* of columns for a *block* of rows.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from kerasish.core.dtypes import INT64, UINT8
from kerasish.executors.native.body import Body
from kerasish.executors.native.builder import POINTER, Kernel, Local, Value
from kerasish.executors.native.indices import Axis, Index, Run, merge_axes
from kerasish.executors.native.layouts import CONFLICTING_STRIDE, column_side
from kerasish.executors.native.loops import Emitted, cycles_per_vector, write
from kerasish.executors.native.scope import Scope, lane_stride
from kerasish.executors.native.target import SCRATCH_BYTES, Target
from kerasish.executors.native.tiles import Tile, multiply_tile, transpose_square

TILE_ROWS = 6
# A panel this deep, and a block of the left operand this large, stay in the second-level cache.
_DEEPEST_PANEL = 1024
_BLOCK_BYTES = 1 << 19
# Copying a panel into scratch pays once it is read for this many rows.
_ROWS_WORTH_PACKING = 64


def _balanced(extent: int, most: int, multiple: int) -> int:
    """A step of about `most` or less that cuts `extent` into nearly equal pieces."""
    pieces = math.ceil(extent / max(most, 1))
    return math.ceil(extent / pieces / multiple) * multiple


class _Contraction:
    def __init__(self, body: Body, target: Target) -> None:
        self.body, self.target, self.k = body, target, Kernel()
        node = body.group.contraction
        assert node
        contract, self.dtype = node.primitive, node.spec.dtype
        sizes = contract.sizes(*[x.spec for x in node.inputs])
        summed = [Axis(sizes[letter]) for letter in contract.summed]
        places = dict(zip(contract.out, body.position(node.spec.dims), strict=True))
        places |= zip(contract.summed, map(Index.of, summed), strict=True)
        operands = [
            body.storage.locate(x, tuple(places[letter] for letter in letters))
            for x, letters in zip(node.inputs, (contract.lhs, contract.rhs), strict=True)
        ]
        letter, side = column_side(node)
        self.left, self.right = operands[1 - side], operands[side]
        offsets = [self.left[1], self.right[1]]
        runs = merge_axes(body.axes, body.indices + offsets)
        *self.sums, self.depth = merge_axes([axis for axis in summed if axis.size > 1], offsets)
        self.runs = [*runs, *self.sums, self.depth]
        (self.columns,) = [r for r in runs if places[letter].axes <= {r.axis, *r.absorbed}]
        runs.remove(self.columns)
        free = [run for run in runs if run.axis not in self.right[1].axes]
        self.rows = max(reversed(free), key=lambda run: run.extent, default=Run(Axis(1), 1))
        self.stack = [run for run in runs if run is not self.rows]
        self._choose_steps()

    def _choose_steps(self) -> None:
        target, rows, size = self.target, self.rows.extent, self.dtype.size
        self.lanes = target.lanes(self.dtype)
        self.panel = target.panel_vectors * self.lanes
        self.panels = math.ceil(self.columns.extent / self.panel)
        self.depth_step = _balanced(self.depth.extent, _DEEPEST_PANEL, self.lanes)
        # Between slices of the depth, a whole block's totals wait in scratch.
        self.resumes = bool(self.sums) or self.depth_step < self.depth.extent
        most = _BLOCK_BYTES // (self.depth_step * size)
        most = min(most, SCRATCH_BYTES // (4 * self.panel * size)) if self.resumes else most
        others = self.panels * math.prod(run.extent for run in self.stack)
        if others < 4 * target.threads and others % target.threads:
            most = min(most, math.ceil(rows / target.threads))
        self.row_step = _balanced(rows, most, TILE_ROWS)
        self.blocks = math.ceil(rows / self.row_step)
        self.items = self.blocks * others

    def _can_read_in_place(self) -> bool:
        """Whether the tile should read the right operand where it lies."""
        buffer, offset = self.right
        if lane_stride(offset, self.columns.axis, self.lanes) != 1:
            return False
        if lane_stride(offset, self.depth.axis, 1) is None or not self._is_whole_across_panel():
            return False
        if buffer.is_users and self.columns.extent % self.lanes:
            return False
        stride, rows = offset.terms.get(self.depth.axis, 0), min(self.row_step, self.rows.extent)
        conflicts = stride * self.dtype.size % CONFLICTING_STRIDE == 0
        return stride <= self.panel or rows <= (TILE_ROWS if conflicts else _ROWS_WORTH_PACKING)

    def _is_whole_across_panel(self) -> bool:
        offset, depth = self.right[1], self.depth.axis
        return lane_stride(offset, self.columns.axis, self.panel) == 1 and not any(
            depth in atom.axes for atom in offset.terms if atom is not depth
        )

    def _pack(self, scope: Scope, column: Value, end: Value, start: Value, stop: Value) -> None:
        """Copies the columns up to `end`, from depth `start` to `stop`, to the start of scratch."""
        k, lanes, dtype, (buffer, offset) = self.k, self.lanes, self.dtype, self.right
        columns, depth = self.columns, self.depth

        def place(step: Value, first: Value) -> Value:
            return k.scratch.at((step - start) * self.panel + (first - column), dtype)

        is_plain = all(columns.axis not in a.axes for a in offset.terms if a is not columns.axis)
        if lane_stride(offset, depth.axis, lanes) == 1 and is_plain:
            is_ragged = bool(columns.extent % lanes or depth.extent % lanes)
            routine = k.argument(transpose_square(dtype, lanes, self.panel, is_ragged), POINTER)
            stride = k.argument(offset.terms.get(columns.axis, 0))
            with k.loop(column, end, lanes) as first, k.loop(start, stop, lanes) as step:
                source = scope.inside({columns.axis: first, depth.axis: step}).address(*self.right)
                k.call(routine, source, stride, end - first, stop - step, place(step, first))
            return
        with k.loop(start, stop) as step:
            row = scope.inside({depth.axis: step})
            for inner, first in row.vectors(columns, column, end, lanes, self.target):
                value = inner.inside({columns.axis: first}).load(buffer, offset)
                place(step, first).store(value.splat(lanes))

    def _tile_routine(self, is_last_panel: Value) -> Callable[[Value], Value]:
        """Chooses among the tiles for the ragged last panel and the ragged last rows."""
        k, rows, columns = self.k, self.rows.extent, self.columns.extent
        is_adjacent = self.left[1].terms.get(self.rows.axis) == 1

        def routine(height: int, width: int) -> Value:
            vectors = math.ceil(width / self.lanes)
            tile = Tile(self.dtype, height, vectors, self.lanes, self.panel, is_adjacent)
            return k.argument(multiply_tile(tile), POINTER)

        widths = (columns - 1) % self.panel + 1, min(columns, self.panel)
        short, tall = (
            is_last_panel.select(*[routine(height, width) for width in widths])
            for height in ((rows - 1) % TILE_ROWS + 1, min(rows, TILE_ROWS))
        )
        return lambda height: (height < TILE_ROWS).select(short, tall)

    def _sum_loops(self, scope: Scope, runs: Sequence[Run], inner: Callable[[Scope], None]) -> None:
        if not runs:
            return inner(scope)
        with self.k.loop(0, self.k.argument(runs[0].extent)) as counter:
            self._sum_loops(scope.inside({runs[0].axis: counter}), runs[1:], inner)

    def _item(self, scope: Scope, block: Value, panel: Value) -> None:
        k, dtype, rows, columns, depth = self.k, self.dtype, self.rows, self.columns, self.depth
        column, row_step = panel * self.panel, k.argument(self.row_step)
        right_edge = k.intrinsic("smin", column + self.panel, k.argument(columns.extent))
        top = block * row_step
        bottom = k.intrinsic("smin", top + row_step, k.argument(rows.extent))
        choose = self._tile_routine(panel.equals(k.argument(self.panels - 1)))
        totals = k.scratch.at(SCRATCH_BYTES // 2, UINT8)
        slices = math.ceil(depth.extent / self.depth_step) * math.prod(r.extent for r in self.sums)
        slices_done = Local(k.constant(0))
        left_strides = [k.argument(self.left[1].terms.get(run.axis, 0)) for run in (rows, depth)]

        def slice_of_depth(operands: Scope, start: Any, stop: Value) -> None:
            if self._can_read_in_place():
                right = operands.inside({columns.axis: column, depth.axis: start})
                strip = (
                    right.address(*self.right),
                    k.argument(self.right[1].terms.get(depth.axis, 0)),
                )
            else:
                self._pack(operands, column, right_edge, start, stop)
                strip = k.scratch, k.constant(self.panel)
            resume = slices_done.value
            slices_done.value = resume + 1
            with k.loop(top, bottom, TILE_ROWS) as row:
                height = k.intrinsic("smin", bottom - row, TILE_ROWS)
                left = operands.inside({rows.axis: row, depth.axis: start}).address(*self.left)
                out = totals.at((row - top) * self.panel, dtype) if self.resumes else totals
                k.call(choose(height), left, *left_strides, *strip, stop - start, out, resume)
                with k.when(resume.equals(k.argument(slices - 1) if self.resumes else 0)):
                    self._epilogue(scope, out, row, height, column, right_edge)

        def all_slices(operands: Scope) -> None:
            extent = k.argument(depth.extent)
            if not self.resumes:
                return slice_of_depth(operands, k.constant(0), extent)
            step = k.argument(self.depth_step)
            with k.loop(0, extent, step) as start:
                slice_of_depth(operands, start, k.intrinsic("smin", start + step, extent))

        self._sum_loops(scope.without_instructions(), self.sums, all_slices)

    def _epilogue(
        self, scope: Scope, tile: Value, top: Value, height: Value, column: Value, end: Value
    ) -> None:
        with self.k.loop(0, height) as row:
            line = scope.inside({self.rows.axis: top + row})
            for inner, first in line.vectors(self.columns, column, end, self.lanes, self.target):
                place = tile.at(row * self.panel + (first - column), self.dtype)
                product = place.load(self.dtype, self.lanes)
                values = {self.columns.axis: first, self.body.product: product}
                write(inner.inside(values), self.body.stores)

    def emit(self) -> Emitted:
        k = self.k
        scope = Scope(k, self.body.instructions, self.runs)
        with k.loop(k.first, k.last) as item:
            counters = []
            for extent in self.panels, self.blocks, *[run.extent for run in self.stack[::-1]]:
                divisor = k.argument(extent, INT64)
                counters.append(item % divisor)
                item //= divisor
            panel, block, *stack = counters
            axes = [run.axis for run in self.stack[::-1]]
            self._item(scope.inside(dict(zip(axes, stack, strict=True))), block, panel)
        outer = self.rows.extent * math.prod(run.extent for run in self.stack)
        vectors = outer * math.ceil(self.columns.extent / self.lanes)
        depth = self.depth.extent * math.prod(run.extent for run in self.sums)
        return Emitted(k, self.items, vectors * (depth / 2 + cycles_per_vector(self.body)))


def emit_contraction(body: Body, target: Target) -> Emitted:
    """The kernel of a group that has a contraction."""
    return _Contraction(body, target).emit()
