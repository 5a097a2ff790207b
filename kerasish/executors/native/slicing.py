"""Finds chains of kernels that can run on one slice of the batch after another.

Each thread then takes whole slices: what one kernel writes is still in that core's cache when the
next one reads it, most buffers shrink to one slice, and nobody waits between the kernels. A scan
whose rows are independent runs all of its steps for a slice in the same way.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kerasish.core.graph import Node
from kerasish.core.shapes import Spec
from kerasish.executors.native.body import Body, Cut
from kerasish.executors.native.grouping import Group
from kerasish.executors.native.indices import ZERO, Axis, Index, Position
from kerasish.executors.native.layouts import Buffer, layout
from kerasish.executors.native.nodes import After, Assert, Nested, OnHost
from kerasish.executors.native.outline import Outline
from kerasish.executors.native.sums import slices_of

# Slicing pays when it keeps this much out of memory, and needs enough slices to share.
_SMALLEST_SAVING = 1 << 21
_FEWEST_SLICES = 8
_SMALLEST_SLICE_BYTES = 1 << 15
# Each slice reads all of a product's weights. It needs a row for every so many bytes of them.
_WEIGHT_BYTES_PER_ROW = 1 << 15
_SCAN_ROWS = 16


class _Slicing(NamedTuple):
    """How a group is cut, and along which axis that cuts each buffer; `None` if it needs all."""

    axis: int
    buffers: dict[Buffer, int | None]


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
            small[buffer] = Buffer(layout(Spec(dims, dtype), pitch))
        return {node: small.get(buffer, buffer) for node, buffer in whole.items()}


def _follows(buffer: Buffer, position: Position, axis: Axis) -> int | None:
    """The axis of `buffer` whose slices match those of a loop's `axis`, if there is just one."""
    moved = [n for n, index in enumerate(position) if axis in index.axes]
    dims, index = buffer.layout.spec.dims, position[moved[0]]
    step = index.terms.get(axis, 0)
    rest = Index({atom: w for atom, w in index.terms.items() if atom is not axis}, index.constant)
    low, high = rest.bounds()
    fits = step * axis.size == dims[moved[0]] and axis not in rest.axes and 0 <= low <= high < step
    is_row = 0 < moved[0] == len(dims) - 1
    return moved[0] if len(moved) == 1 and fits and not is_row else None


def _slice_along(body: Body, number: int, slices: int) -> _Slicing | None:
    axis, group = body.all_axes[number], body.group
    if axis.size % slices or axis in body.colliding:
        return None
    found: dict[Buffer, int | None] = {}
    partial = {fold.buffer for fold in body.folds} if axis in body.folded else set()
    if partial and body.part.size % slices:
        return None
    for buffer, position in body.accesses:
        along = 0 if buffer in partial else None
        if any(axis in index.axes for index in position):
            if (along := _follows(buffer, position, axis)) is None:
                return None
        if found.setdefault(buffer, along) != along:
            return None
    if group.contraction:
        weights, offset = body.right
        rows = math.prod(a.size for a in body.axes if a not in offset.axes) // slices
        is_shared = found[weights] is None
        if axis in body.columns or (
            is_shared and rows * _WEIGHT_BYTES_PER_ROW < weights.layout.bytes
        ):
            return None
    return _Slicing(number, found)


def _slice(
    group: Group, outline: Outline, known: Mapping[Buffer, int | None], batch: int, slices: int
) -> _Slicing | None:
    """The cut that agrees with the most bytes of what is cut already, or else along the batch."""
    if isinstance(group.roots[0].primitive, (Assert, OnHost, Nested, After)):
        return None
    body = Body(group, outline.buffers)

    def agreement(option: _Slicing) -> int:
        same = [b for b, n in option.buffers.items() if n is not None and known.get(b) == n]
        return sum(buffer.layout.bytes for buffer in same)

    options = [found for n in range(len(group.dims)) if (found := _slice_along(body, n, slices))]
    options = [x for x in options if agreement(x) or (x.axis, group.dims[0]) == (0, batch)]
    return max(options, key=agreement, default=None)


def _touched(group: Group, outline: Outline) -> list[Buffer]:
    return [outline.buffers[n] for n in (*group.reads, *group.roots) if n in outline.buffers]


def _region(slicings: Mapping[Group, _Slicing], outline: Outline, slices: int) -> Region | None:
    axes: dict[Buffer, int | None] = {}
    for slicing in slicings.values():
        for buffer, axis in slicing.buffers.items():
            if axes.setdefault(buffer, axis) != axis:
                return None
    outside = {
        b for group in outline.groups if group not in slicings for b in _touched(group, outline)
    }
    outside.update(outline.passed)
    local = {
        b for b, n in axes.items() if n is not None and b not in outside and b.constant is None
    }
    return Region({g: Cut(x.axis, slices) for g, x in slicings.items()}, slices, axes, local)


def slice_scan(body: Outline) -> Region | None:
    """All of a scan's `body` as one region, if its rows are independent."""
    batch = (body.graph.state[0].spec.dims or (1,))[0] if body.graph.updates else 1
    counts = [n for n in range(2, max(2, batch // _SCAN_ROWS) + 1) if batch % n == 0]
    if not counts or batch < _SCAN_ROWS:
        return None
    slicings: dict[Group, _Slicing] = {}
    known: dict[Buffer, int | None] = {}
    for group in body.groups:
        if not (slicing := _slice(group, body, known, batch, counts[-1])):
            return None
        slicings[group] = slicing
        known |= slicing.buffers
    return _region(slicings, body, counts[-1])


def find_regions(outline: Outline) -> Sequence[Group | Region]:
    """The outline's groups in an order that they can run in, with chains of them as regions."""
    graph, buffers = outline.graph, outline.buffers
    sizes = [b.layout.bytes for n, b in buffers.items() if n not in graph.inputs]
    batch = (graph.arguments[0].spec.dims or (1,))[0] if graph.arguments else 1
    slices = slices_of(batch or 1)
    if slices < _FEWEST_SLICES or max(sizes, default=0) < slices * _SMALLEST_SLICE_BYTES:
        return outline.groups
    # Sliced groups get odd phases and the others even ones, each as early as it can be.
    phases: dict[Group, int] = {}
    slicings: dict[Group, _Slicing] = {}
    known: dict[Buffer, int | None] = {}
    members: dict[int, list[Group]] = defaultdict(list)
    updates = set(graph.updates.values())
    for group in outline.groups:
        is_free = updates.isdisjoint(group.roots)
        own = _slice(group, outline, known, batch, slices) if is_free else None
        phase = 0
        for earlier in group.after:
            if other := own and slicings.get(earlier):
                shared = own.buffers.keys() & other.buffers.keys()
                is_chain = all(own.buffers[b] == other.buffers[b] for b in shared)
                phase = max(phase, phases[earlier] + (not is_chain))
            else:
                phase = max(phase, phases[earlier])
        phases[group] = phase = phase + (phase % 2 != bool(own))
        members[phase].append(group)
        if own:
            slicings[group] = own
            known |= {buffers[n]: own.buffers.get(buffers[n]) for n in group.roots if n in buffers}
    result: list[Group | Region] = []
    for phase, groups in sorted(members.items()):
        region = _region({g: slicings[g] for g in groups}, outline, slices) if phase % 2 else None
        pays = region and len(groups) > 1 and _saving(region, groups, outline) >= _SMALLEST_SAVING
        result += [region] if region and pays else groups
    return result if any(isinstance(step, Region) for step in result) else outline.groups


def _saving(region: Region, groups: Sequence[Group], outline: Outline) -> int:
    """The bytes that the region's kernels find in the cache, because an earlier one touched them."""
    touched = [
        b for g in groups for b in set(_touched(g, outline)) if region.axes.get(b) is not None
    ]
    return sum(b.layout.bytes for b in touched) - sum(b.layout.bytes for b in set(touched))
