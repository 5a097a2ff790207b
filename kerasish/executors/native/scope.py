"""The values that are at hand inside some open loops, and the loads and stores that use them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any

from kerasish.core.dtypes import INT32, INT64, UINT32, UINT64, DType
from kerasish.executors.native.builder import POINTER, Kernel, Value
from kerasish.executors.native.indices import Atom, Axis, Index, Quotient, Run
from kerasish.executors.native.layouts import Buffer
from kerasish.executors.native.target import Target


def is_same_for_all_lanes(quotient: Quotient, axis: Axis, lanes: int) -> bool:
    """Whether a vector, which starts at a multiple of `lanes`, cannot straddle two quotients."""
    terms = quotient.index.terms
    others = [weight for atom, weight in terms.items() if atom is not axis]
    return (
        terms.get(axis) == 1
        and all(atom is axis or axis not in atom.axes for atom in terms)
        and not any(n % lanes for n in (quotient.divisor, quotient.index.constant, *others))
    )


def lane_stride(offset: Index, axis: Axis, lanes: int) -> int | None:
    """How far `offset` moves from one lane of `axis` to the next; `None` if that varies."""
    for atom in offset.terms:
        if atom is axis or axis not in atom.axes:
            continue
        if not (isinstance(atom, Quotient) and is_same_for_all_lanes(atom, axis, lanes)):
            return None
    return offset.terms.get(axis, 0)


class Scope:
    """Emits each of a body's instructions in the outermost loop that it can stand in.

    What depends on the `vector` axis is a vector of `lanes`, of which `mask` are in range.
    """

    def __init__(self, k: Kernel, instructions: Sequence[Any], runs: Iterable[Run]) -> None:
        self.k, self.pending = k, instructions
        self.values: dict[Atom, Value] = {}
        # An axis that another absorbed stays at 0, so it has no value and adds nothing.
        self.open = {axis for run in runs for axis in run.absorbed}
        self.vector: Axis | None = None
        self.lanes = 0
        self.mask: Value | None = None
        self._emit_ready()

    def _emit_ready(self) -> None:
        waiting = []
        for instruction in self.pending:
            if instruction.axes <= self.open:
                self.values[instruction] = instruction.emit(self)
            else:
                waiting.append(instruction)
        self.pending = waiting

    def inside(self, values: dict[Any, Value]) -> Scope:
        """The scope in which these counters, or other atoms, have these values."""
        inner = copy(self)
        inner.values, inner.open = self.values | values, self.open.union(values)
        inner._emit_ready()
        return inner

    @contextmanager
    def loops(self, runs: Sequence[Run], bounds: Callable[[Run, Scope], Any]) -> Iterator[Scope]:
        """The scope inside a loop over each of `runs`, whose `bounds` are its start and stop."""
        with ExitStack() as stack:
            scope = self
            for run in runs:
                counter = stack.enter_context(self.k.loop(*bounds(run, scope)))
                scope = scope.inside({run.axis: counter})
            yield scope

    def without_instructions(self) -> Scope:
        """This scope, for loops that only compute addresses."""
        bare = copy(self)
        bare.pending = ()
        return bare

    def vectors(
        self, run: Run, start: Any, stop: Any, lanes: int, target: Target, most: int = 0
    ) -> Iterator[tuple[Scope, Value]]:
        """Loops over `run` from `start` to `stop` in vectors; at `most` that many elements.

        The caller's code is emitted for each scope that this yields, which it enters with
        `inside({run.axis: first})`: once for whole vectors, and once more for a ragged end.
        """
        k, start, stop = self.k, self.k.integer(start), self.k.integer(stop)
        whole = copy(self)
        whole.vector, whole.lanes = run.axis, lanes

        def ragged(first: Value) -> Scope:
            scope = copy(whole)
            remaining = k.intrinsic("smin", stop - first, lanes).to(INT32)
            scope.mask = k.vector(range(lanes), INT32) < remaining
            return scope

        is_ragged = run.extent % lanes
        if (most or run.extent) <= lanes:
            yield ragged(start) if is_ragged else whole, start
        elif not is_ragged or (target.has_cheap_masks and run.extent < 8 * lanes):
            with k.loop(start, stop, lanes) as first:
                yield ragged(first) if is_ragged else whole, first
        else:
            end = stop & -lanes
            with k.loop(start, end, lanes) as first:
                yield whole, first
            with k.when((end < stop) & (start <= end)):
                yield ragged(end), end

    def _atom(self, atom: Atom) -> Value | None:
        if isinstance(atom, Quotient) and atom not in self.values:
            if self.vector and is_same_for_all_lanes(atom, self.vector, self.lanes):
                dividend = self._first_lane(atom.index, INT64)
            else:
                # Vectors of 64-bit integers are slow to divide.
                dividend = self.index(
                    atom.index, INT32 if atom.index.bounds()[1] < 2**31 else INT64
                )
            unsigned = dividend.view(UINT32 if dividend.dtype is INT32 else UINT64)
            self.values[atom] = (unsigned // atom.divisor).to(INT64)
        return self.values.get(atom)

    def _first_lane(self, index: Index, dtype: DType) -> Value:
        """`index`, taking the vector axis at its first lane."""
        k = self.k
        total = k.argument(index.constant).to(dtype) if index.constant else None
        for atom, weight in index.terms.items():
            if (value := self._atom(atom)) is not None:
                term = value.to(dtype)
                term = term if weight == 1 else term * k.shared_argument(weight).to(dtype)
                total = term if total is None else total + term
        return k.constant(0, dtype) if total is None else total

    def index(self, index: Index, dtype: DType = INT64) -> Value:
        """The value of `index`: a vector if it depends on the vector axis."""
        value = self._first_lane(index, dtype)
        if stride := index.terms.get(self.vector):
            steps = self.k.vector(range(self.lanes), dtype)
            value += steps if stride == 1 else steps * self.k.shared_argument(stride).to(dtype)
        return value

    def address(self, buffer: Buffer, offset: Index) -> Value:
        """A pointer to consecutive elements if the lanes need those, or else a pointer a lane."""
        is_consecutive = self.vector and lane_stride(offset, self.vector, self.lanes) == 1
        distance = self._first_lane(offset, INT64) if is_consecutive else self.index(offset)
        return self.k.shared_argument(buffer, POINTER).at(distance, buffer.layout.spec.dtype)

    def load(self, buffer: Buffer, offset: Index) -> Value:
        address = self.address(buffer, offset)
        lanes = address.lanes or (self.lanes if self.vector in offset.terms else 0)
        return address.load(buffer.layout.spec.dtype, lanes, self.mask)

    def store(self, buffer: Buffer, offset: Index, value: Value) -> None:
        self.address(buffer, offset).store(value.splat(self.lanes), self.mask)
