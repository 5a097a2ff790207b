"""Finds chains of kernels that can run on one slice of the batch after another.

Each thread then takes whole slices: what one kernel writes is still in that core's cache when the
next one reads it, most buffers shrink to one slice, and nobody waits between the kernels. A scan
whose rows are independent runs all of its steps for a slice in the same way.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from kerasish.core.graph import Node
from kerasish.core.primitives.control import Scan
from kerasish.core.shapes import Spec
from kerasish.executors.native.batches import Batch, looped
from kerasish.executors.native.body import Body, Cut
from kerasish.executors.native.grouping import Group
from kerasish.executors.native.indices import ZERO, Axis, Index, Position, Quotient
from kerasish.executors.native.layouts import Buffer, layout
from kerasish.executors.native.nodes import After, Assert, Blank, Nested, OnHost, operands_of

if TYPE_CHECKING:
    from kerasish.executors.native.outline import Outline

# Slicing pays when it keeps this many bytes out of memory.
_SMALLEST_SAVING = 1 << 21
# Each slice reads all of a product's weights. It needs a row for every so many bytes of them.
_WEIGHT_BYTES_PER_ROW = 1 << 15


class _Slicing(NamedTuple):
    """How a group is cut, and along which axis that cuts each buffer; `None` if it needs all."""

    cut: Cut
    buffers: dict[Buffer, int | None]
    # Buffers that it cannot address in the shape of one slice.
    whole: frozenset[Buffer] = frozenset()


@dataclass
class Region:
    """Groups that run slice by slice. `local` buffers are never whole, and never leave it."""

    cuts: dict[Group, Cut]
    slices: int
    axes: dict[Buffer, int | None]
    local: set[Buffer]

    def stride(self, buffer: Buffer) -> int:
        """The bytes from one slice of `buffer` to the next."""
        if (axis := self.axes.get(buffer)) is None:
            return 0
        dims, dtype = buffer.layout.spec
        start = [
            Index({}, size // self.slices) if n == axis else ZERO for n, size in enumerate(dims)
        ]
        return buffer.layout.offset(tuple(start)).constant * dtype.size

    def buffers(self, whole: Mapping[Node, Buffer]) -> dict[Node, Buffer]:
        """`whole`, with each local buffer replaced by one slice of it."""
        small = {}
        for buffer in self.local:
            (dims, dtype), axis = buffer.layout.spec, self.axes[buffer]
            dims = tuple(size // self.slices if n == axis else size for n, size in enumerate(dims))
            pitch = None if axis == len(dims) - 1 else buffer.layout.pitch
            small[buffer] = Buffer(layout(Spec(dims, dtype), pitch, buffer.layout.spread))
        return {node: small.get(buffer, buffer) for node, buffer in whole.items()}


def _moves(index: Index, axis: Axis) -> bool:
    """Whether `index` counts with `axis`. A gathered index does not: it can point anywhere."""
    return any(
        atom is axis or (isinstance(atom, Quotient) and _moves(atom.index, axis))
        for atom in index.terms
    )


def _follows(buffer: Buffer, position: Position, axis: Axis) -> int | None:
    """The axis of `buffer` whose slices match those of a loop's `axis`, if there is just one."""
    moved = [n for n, index in enumerate(position) if _moves(index, axis)]
    dims, index = buffer.layout.spec.dims, position[moved[0]]
    step = index.terms.get(axis, 0)
    rest = Index({atom: w for atom, w in index.terms.items() if atom is not axis}, index.constant)
    low, high = rest.bounds()
    fits = step * axis.size == dims[moved[0]] and axis not in rest.axes and 0 <= low <= high < step
    is_row = 0 < moved[0] == len(dims) - 1
    return moved[0] if len(moved) == 1 and fits and not is_row else None


def _slice_along(body: Body, number: int, batch: Batch) -> _Slicing | None:
    axis, group = body.all_axes[number], body.group
    # A sum that is cut into fewer parts than the batch allows only as many slices.
    pieces = body.part.size if axis in body.folded else axis.size
    slices = batch.at_most(math.gcd(pieces, batch.slices))
    if not slices or axis.size % slices or axis in body.colliding:
        return None
    found: dict[Buffer, int | None] = {}
    partial = {fold.buffer for fold in body.folds} if axis in body.folded else set()
    for buffer, position in body.accesses:
        along = 0 if buffer in partial else None
        moves = any(_moves(index, axis) for index in position)
        if moves and (along := _follows(buffer, position, axis)) is None:
            return None
        if found.setdefault(buffer, along) != along:
            return None
    if group.contraction:
        weights, offset = body.right
        rows = math.prod(a.size for a in body.axes if a not in offset.axes) // slices
        is_shared = found[weights] is None
        # Cutting the columns leaves lanes idle, which only a product with one output can afford.
        if axis in body.columns and not offset.axes.issuperset(body.axes):
            return None
        if is_shared and rows * _WEIGHT_BYTES_PER_ROW < weights.layout.bytes:
            return None
    return _Slicing(Cut(number, slices), found)


def _slice(
    group: Group, outline: Outline, known: Mapping[Buffer, int | None], batch: Batch
) -> _Slicing | None:
    """The cut that agrees with the most bytes of what is cut already, or else along the batch."""
    root = group.roots[0]
    if isinstance(root.primitive, Nested):
        return _slice_loop(root, outline, batch)
    if isinstance(root.primitive, After):
        buffer = outline.buffers[root]
        return (
            None
            if known.get(buffer) is None
            else _Slicing(Cut(0, batch.slices), {buffer: known[buffer]})
        )
    if isinstance(root.primitive, (Assert, OnHost)):
        return None
    body = Body(group, outline.buffers)

    def agreement(option: _Slicing) -> int:
        same = [b for b, n in option.buffers.items() if n is not None and known.get(b) == n]
        return sum(buffer.layout.bytes for buffer in same)

    options = [_slice_along(body, number, batch) for number in range(len(group.dims))]
    fitting = [
        x for x in options if x and (agreement(x) or (x.cut.axis, group.dims[0]) == (0, batch.size))
    ]
    return max(fitting, key=agreement, default=None)


def _slice_loop(nested: Node, outline: Outline, batch: Batch) -> _Slicing | None:
    body = outline.bodies[nested][0]
    region = body.region
    if not region or region.slices != batch.slices:
        return None
    found, whole = {}, set()
    for place, (operand, inner) in enumerate(zip(operands_of(nested, 0), body.passed, strict=True)):
        assert operand
        axis = region.axes.get(inner)
        found[outline.buffers[operand]] = None if axis is None else axis + (place < body.moving)
        # The body keeps its strides, which only a slice of a plain first axis leaves alone.
        if axis or inner.layout is not layout(inner.layout.spec):
            whole.add(outline.buffers[operand])
    return _Slicing(Cut(0, batch.slices), found, frozenset(whole))


def _touched(group: Group, outline: Outline) -> list[Buffer]:
    return [outline.buffers[n] for n in (*group.reads, *group.roots) if n in outline.buffers]


def _region(slicings: Mapping[Group, _Slicing], outline: Outline) -> Region | None:
    slices = math.gcd(*[slicing.cut.slices for slicing in slicings.values()])
    axes: dict[Buffer, int | None] = {}
    for slicing in slicings.values():
        for buffer, axis in slicing.buffers.items():
            if axes.setdefault(buffer, axis) != axis:
                return None
    outside = {
        b for group in outline.groups if group not in slicings for b in _touched(group, outline)
    }
    outside.update(outline.passed)
    outside.update(buffer for slicing in slicings.values() for buffer in slicing.whole)
    local = {
        b for b, n in axes.items() if n is not None and b not in outside and b.constant is None
    }
    return Region({g: Cut(x.cut.axis, slices) for g, x in slicings.items()}, slices, axes, local)


def slice_scan(scan: Scan, body: Outline) -> Region | None:
    """All of a scan's `body` as one region, if its rows are independent.

    A body that can fail is left to the caller's thread, which is where a failure is noticed.
    """
    if scan.has_effect or not body.graph.updates or body.bodies:
        return None
    batch = looped((body.graph.state[0].spec.dims or (1,))[0])
    slicings: dict[Group, _Slicing] = {}
    known: dict[Buffer, int | None] = {}
    for group in body.groups:
        if batch.slices == 1 or not (slicing := _slice(group, body, known, batch)):
            return None
        slicings[group] = slicing
        known |= slicing.buffers
    region = _region(slicings, body)
    # Only a buffer that is passed to the body can move with the slice.
    is_stuck = region and any(b.constant is not None and region.stride(b) for b in region.axes)
    return None if is_stuck else region


def find_regions(outline: Outline) -> Sequence[Group | Region]:
    """The outline's groups in an order that they can run in, with chains of them as regions."""
    graph, buffers, batch = outline.graph, outline.buffers, outline.batch
    if batch.slices == 1:
        return outline.groups
    slicings: dict[Group, _Slicing] = {}
    known: dict[Buffer, int | None] = {}
    updates = set(graph.updates.values())
    for group in outline.groups:
        if updates.isdisjoint(group.roots) and (own := _slice(group, outline, known, batch)):
            slicings[group] = own
            written = {buffers[n] for n in group.roots if n in buffers}
            known |= {b: n for b, n in own.buffers.items() if n is not None or b in written}
    members: dict[int, list[Group]] = defaultdict(list)
    for group, phase in _phases(outline, slicings).items():
        members[phase].append(group)
    result: list[Group | Region] = []
    for phase, groups in sorted(members.items()):
        region = _region({g: slicings[g] for g in groups}, outline) if phase % 2 else None
        pays = region and region.slices > 1 and _saving(region, outline) >= _SMALLEST_SAVING
        result += [region] if region and pays else groups
    return result if any(isinstance(step, Region) for step in result) else outline.groups


def _phases(outline: Outline, slicings: Mapping[Group, _Slicing]) -> dict[Group, int]:
    """Numbers that order the groups. Those of one odd phase are sliced alike; even ones are not."""

    def gap(earlier: Group, later: Group) -> int:
        a, b = slicings.get(earlier), slicings.get(later)
        if not a or not b:
            return int(bool(a or b))
        return 2 * any(a.buffers[x] != b.buffers[x] for x in a.buffers.keys() & b.buffers.keys())

    def size(nodes: Iterable[Node]) -> int:
        return sum(outline.buffers[n].layout.bytes for n in nodes if n in outline.buffers)

    phases: dict[Group, int] = {}
    for group in outline.groups:
        earliest = [phases[earlier] + gap(earlier, group) for earlier in group.after]
        phases[group] = max(earliest, default=int(group in slicings))
    # What makes more than it reads is better done late, just before its readers.
    latest: dict[Group, int] = {}
    for group in reversed(outline.groups):
        sources = [node for node in group.reads if not isinstance(node.primitive, Blank)]
        if group in latest and size(group.roots) > size(sources):
            phases[group] = latest[group]
        for earlier in group.after:
            limit = phases[group] - gap(earlier, group)
            latest[earlier] = min(limit, latest.get(earlier, limit))
    return phases


def _saving(region: Region, outline: Outline) -> int:
    """The bytes that the region's kernels find in the cache, since an earlier one touched them."""
    touched = [
        b for g in region.cuts for b in set(_touched(g, outline)) if region.axes.get(b) is not None
    ]
    return sum(b.layout.bytes for b in touched) - sum(b.layout.bytes for b in set(touched))
