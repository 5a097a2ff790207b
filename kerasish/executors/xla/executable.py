"""The XLA executor's face: a graph that runs on a group of devices, one batch or many at a call."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NoReturn

import jax
import numpy as np

from kerasish.core.devices import Place
from kerasish.core.errors import notify
from kerasish.core.graph import Graph
from kerasish.core.primitives.convolution import Convolve
from kerasish.core.variable import Variable
from kerasish.core.work import operations
from kerasish.executors.base import Executable
from kerasish.executors.xla import feeding, hardware, peers
from kerasish.executors.xla.placement import group_of
from kerasish.executors.xla.steps import Steps, runs_users_code

# The limits of one call, on a CPU and on a GPU. They never depend on timing, so that all processes
# make the same calls.
_MOST_STEPS = 512
_MOST_BYTES = 1 << 22, 1 << 28
_MOST_OPERATIONS = 10**10, 10**12
# A GPU takes this many quick steps without waiting to hear whether another is due.
_STRIDE = 16
# So many batches that are not divided deserve a notice.
_MANY_BATCHES = 16


class XlaExecutable(Executable):
    """Compiles on first use. Variables stay on the devices, and a run donates those it updates."""

    def __init__(self, graph: Graph, place: Place) -> None:
        super().__init__(graph)
        self.place, self.group = place, group_of(place.devices)
        self._writes = [node in graph.updates for node in graph.state]
        self._reads = [not writes for writes in self._writes]
        self._steps: dict[tuple[int, bool], Steps] = {}
        # What processes compare, to see that they take the same step.
        self._outline = str([x.spec for x in graph.inputs]) if self.group.spans_processes else ""

    def _call(self, key: tuple[int, bool], variables: Sequence[Variable], *batch: Any) -> Any:
        """The number of steps that passed, and the outputs."""
        group, graph = self.group, self.graph
        hardware.refuse_forks()
        with group.turn(), jax.enable_x64(True), hardware.clear_errors():
            if (steps := self._steps.get(key)) is None:
                stride = _STRIDE if group.is_gpu and key[0] >= 8 * _STRIDE else 1
                steps = self._steps[key] = Steps(graph, self.place, group, *key, stride)
            with hardware.uninterrupted(bool(graph.updates) or group.spans_processes):
                if group.spans_processes:
                    group.agree_on(variables, "taking a step", f"{self._outline} {key}")
                cells = [v.borrow(group, w) for v, w in zip(variables, self._writes, strict=True)]
                state = [cell[0] for cell in cells]
                written, read = (list(compress(state, x)) for x in (self._writes, self._reads))
                new, results = steps.compiled(written, read, *batch)
                cells = list(compress(cells, self._writes))
                if not steps.donates:  # What Python reads meanwhile is out of date afterwards.
                    jax.block_until_ready(results)
                    cells = [v.borrow(group, True) for v in compress(variables, self._writes)]
                for cell, array in zip(cells, new, strict=True):
                    cell[0] = array
            is_awaited = key[0] or graph.outputs or graph.effects or steps.lowering.calls_python
            return steps.unpack(results) if is_awaited else (1, [])

    def run(
        self, arguments: Sequence[np.ndarray], variables: Sequence[Variable]
    ) -> list[np.ndarray]:
        group, batch = self.group, list(arguments)
        if len(group.devices) > 1:
            group.require_same(arguments)
            batch = [group.put(x.shape, group.split(x.shape), x.__getitem__) for x in batch]
        passed, outputs = self._call((0, False), variables, batch)
        if not passed:
            self.explain(arguments, variables)
        return outputs

    def explain(self, arguments: Sequence[np.ndarray], variables: Sequence[Variable]) -> NoReturn:
        errors = [x.lowering.errors.pop() for x in self._steps.values() if x.lowering.errors]
        told = [repr(error) for error in errors]
        if self.group.spans_processes:  # The culprit may be in a row, or a call, of another one.
            self.group.require_same(arguments)
            told = [x for each in peers.values_of_everyone(told, "failing") for x in each]
        if told:
            raise errors[0] if errors else RuntimeError(f"Another process has raised {told[0]}.")
        super().explain(arguments, variables)

    @cached_property
    def _most_steps(self) -> int:
        graph, is_gpu = self.graph, self.group.is_gpu
        # On a CPU, XLA runs a convolution several times slower inside a loop.
        if not is_gpu and graph.count(Convolve):
            return 1
        if runs_users_code(graph):  # It sees variables only as they were before the call.
            return 1
        size = sum(x.spec.size * x.spec.dtype.size for x in (*graph.arguments, *graph.outputs)) + 1
        work = sum(count for _, count in operations(graph)) + 1
        return min(_MOST_STEPS, _MOST_BYTES[is_gpu] // size, _MOST_OPERATIONS[is_gpu] // work)

    def run_batches(
        self,
        tables: Sequence[np.ndarray],
        rows: range | np.ndarray,
        variables: Sequence[Variable],
        stack: bool,
        copies: dict[Any, Any] | None = None,
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        group = self.group
        order = np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows
        if group.spans_processes and len(order):
            group.require_same([np.array([len(order), *map(len, tables)])])
            order = peers.from_everyone(order.astype(np.int64), "ordering the rows")[0]
            group.require_same([table[order[[0, len(order) // 2, -1]]] for table in tables])
        batches = order.reshape(-1, self.graph.arguments[0].spec.dims[0])
        if len(batches) >= _MANY_BATCHES and batches.shape[1] % len(group.devices):
            notify(
                f"Batches of {batches.shape[1]} do not divide among {len(group.devices)} devices, "
                "so each computes all of them. Make batch_size a multiple of their number."
            )
        if not group.spans_processes and (len(batches) < 3 or self._most_steps < 2):
            yield from super().run_batches(tables, order, variables, stack)
            return
        # Lengths are few, since each is compiled.
        length = min(max(self._most_steps, 1), 1 << (len(batches) - 1).bit_length())
        chunks = feeding.chunks(group, tables, batches, length, {} if copies is None else copies)
        for start, chunk in zip(range(0, len(batches), length), chunks, strict=True):
            count = min(length, len(batches) - start)
            done, outputs = self._call((length, stack), variables, chunk, group.number(count))
            yield done, [output[:done] if stack else output for output in outputs]
            if done < count:
                self.explain([table[batches[start + done]] for table in tables], variables)
