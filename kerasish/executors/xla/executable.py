"""The XLA executor's face: a graph that runs on a group of devices, one batch or many at a call."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from kerasish.core.devices import Place
from kerasish.core.graph import Graph
from kerasish.core.primitives.convolution import Convolve
from kerasish.core.variable import Variable
from kerasish.core.work import operations
from kerasish.executors.base import Executable
from kerasish.executors.xla import hardware
from kerasish.executors.xla.lowering import Lowering, prepared
from kerasish.executors.xla.placement import group_of, uninterrupted
from kerasish.executors.xla.rules import Array

# The limits of one call. They never depend on timing, so that all processes make the same calls.
_MOST_STEPS = 256
_MOST_BYTES = 1 << 26
_MOST_OPERATIONS = {False: 10**10, True: 10**12}
MODE = os.environ.get("XMODE", "while")

_take = jax.jit(lambda table, rows: table.at[rows].get(mode="promise_in_bounds"))


class XlaExecutable(Executable):
    """Compiles on first use. Variables stay on the devices, and a run donates those it updates."""

    def __init__(self, graph: Graph, place: Place) -> None:
        super().__init__(graph)
        self.place, self.group = place, group_of(place.devices)
        self._writes = [node in graph.updates for node in graph.state]
        self._lowering, self._lock = Lowering(), threading.RLock()
        self._compiled: dict[tuple[int, bool], Any] = {}

    @cached_property
    def _prepared(self) -> Graph:
        return prepared(self.graph)

    def _step(
        self, written: list[Array], read: list[Array], arguments: Sequence[Array], ok: Any = True
    ) -> Any:
        """The new state, the outputs, and whether all checks passed. If not, the state is old."""
        graph, given = self._prepared, {True: iter(written), False: iter(read)}
        state = [next(given[writes]) for writes in self._writes]
        results, ok = self._lowering(graph, [*arguments, *state], jnp.array(ok))
        new = dict(zip(graph.updates, results[len(graph.outputs) :], strict=True))
        pairs = zip([new[node] for node in graph.state if node in new], written, strict=True)
        return [jnp.where(ok, *pair) for pair in pairs], results[: len(graph.outputs)], ok

    def _steps(self, stack: bool, written: Any, read: Any, chunks: Any, count: Array) -> Any:
        """`_step` on the first `count` batches. The last result is how many of them passed."""

        def advance(carry: Any) -> Any:
            written, kept, done, _ = carry
            batch = [lax.dynamic_index_in_dim(x, done, keepdims=False) for x in chunks]
            written, outputs, ok = self._step(
                written, read, batch, carry[3] if MODE == "scan" else True
            )
            if stack:
                put = partial(lax.dynamic_update_index_in_dim, index=done, axis=0)
                outputs = list(map(put, kept, outputs))
            return written, outputs, done + ok, ok & (done + 1 < count)

        specs = [node.spec for node in self.graph.outputs]
        blanks = [jnp.zeros(chunks[0].shape[:1] * stack + s.dims, s.dtype.numpy) for s in specs]
        start = written, blanks, jnp.int32(0), jnp.array(True)
        if MODE == "scan":
            return lax.fori_loop(
                0,
                len(chunks[0]),
                lambda _, c: advance(c),
                start,
                unroll=int(os.environ.get("XUNROLL", 1)),
            )[:3]
        return lax.while_loop(lambda carry: carry[3], advance, start)[:3]

    def _compile(self, steps: int, stack: bool) -> Any:
        """`_steps` for chunks of so many batches, or `_step` for 0."""
        group, graph, lead = self.group, self.graph, (steps,) * bool(steps)

        def abstract(shape: Any, dtype: Any, is_batch: bool = False) -> Any:
            sharding = group.split(shape, len(lead)) if is_batch else group.whole
            return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

        state = [abstract(node.spec.dims, node.spec.dtype.numpy) for node in graph.state]
        batch = [abstract(lead + x.spec.dims, x.spec.dtype.numpy, True) for x in graph.arguments]
        operands = [*self._sorted(state), batch, *[abstract((), np.int32)] * len(lead)]
        function = partial(self._steps, stack) if steps else self._step
        jitted = jax.jit(function, donate_argnums=0, out_shardings=group.whole)
        with jax.default_matmul_precision("high" if self.place.tensor_float_32 else "highest"):
            return jitted.lower(*operands).compile(eval(os.environ.get("XOPT", "None")))

    def _sorted(self, state: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """What stands for the variables that a run writes, and for those that it only reads."""
        pairs = list(zip(state, self._writes, strict=True))
        return [x for x, writes in pairs if writes], [x for x, writes in pairs if not writes]

    def _call(self, key: tuple[int, bool], variables: Sequence[Variable], *batch: Any) -> Any:
        """The outputs, and the number of steps that passed."""
        group = self.group
        try:
            with self._lock, jax.enable_x64(True):
                if key not in self._compiled:
                    self._compiled[key] = self._compile(*key)
                if group.spans_processes:
                    group.agree_on(variables)
                cells = [v.borrow(group, w) for v, w in zip(variables, self._writes, strict=True)]
                written, read = self._sorted(cells)
                with uninterrupted():
                    operands = [cell[0] for cell in written], [cell[0] for cell in read], *batch
                    new, *results = self._compiled[key](*operands)
                    for cell, array in zip(written, new, strict=True):
                        cell[0] = array
                outputs, passed = jax.device_get(results)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise MemoryError(
                f"The device's memory is full. Use a smaller model or batch_size. {error}"
            ) from None
        return list(map(np.array, outputs)), int(passed)

    def run(
        self, arguments: Sequence[np.ndarray], variables: Sequence[Variable]
    ) -> list[np.ndarray]:
        group, batch = self.group, list(arguments)
        group.require_same(arguments)
        if len(group.devices) > 1:
            batch = [group.put(x.shape, group.split(x.shape), x.__getitem__) for x in batch]
        outputs, passed = self._call((0, False), variables, batch)
        if not passed:
            self.explain(arguments, variables)
        return outputs

    def explain(self, arguments: Sequence[np.ndarray], variables: Sequence[Variable]) -> NoReturn:
        if self._lowering.errors:
            raise self._lowering.errors.pop()
        super().explain(arguments, variables)

    @cached_property
    def _most_steps(self) -> int:
        graph, is_gpu = self.graph, self.group.is_gpu
        # On a CPU, XLA runs a convolution several times slower inside a loop.
        if (not is_gpu and graph.count(Convolve) and "XCONV" not in os.environ) or MODE == "single":
            return 1
        size = sum(x.spec.size * x.spec.dtype.size for x in (*graph.arguments, *graph.outputs))
        work = sum(count for _, count in operations(graph))
        return min(_MOST_STEPS, _MOST_BYTES // (size + 1), _MOST_OPERATIONS[is_gpu] // (work + 1))

    def run_batches(
        self,
        tables: Sequence[np.ndarray],
        rows: range | np.ndarray,
        variables: Sequence[Variable],
        stack: bool,
        copies: dict[Any, Any] | None = None,
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        if self.group.spans_processes and len(rows):
            self.group.require_same([np.array([len(rows), *map(len, tables)])])
            rows = hardware.from_everyone(np.asarray(rows, np.int64))[0]
            self.group.require_same([table[rows[[0, len(rows) // 2, -1]]] for table in tables])
        batches = np.asarray(rows).reshape(-1, self.graph.arguments[0].spec.dims[0])
        if len(batches) < 3 or self._most_steps < 2:
            yield from super().run_batches(tables, rows, variables, stack)
            return
        # Sizes of chunk are few, since each is compiled. A short chunk is filled up with repeats.
        steps = min(self._most_steps, 1 << (len(batches) - 1).bit_length())
        if MODE == "scan":
            steps = -(-len(batches) // -(-len(batches) // self._most_steps))
        readers = [self._reader(table, len(rows), copies) for table in tables]

        def chunks(start: int) -> list[Array]:
            chosen = batches.take(range(start, start + steps), 0, mode="clip")
            return [read(chosen) for read in readers]

        with ThreadPoolExecutor(1) as loader:
            ahead = None
            for start in range(0, len(batches), steps):
                ready = ahead.result() if ahead else chunks(start)
                if start + steps < len(batches):
                    ahead = loader.submit(chunks, start + steps)
                count = min(steps, len(batches) - start)
                outputs, done = self._call((steps, stack), variables, ready, np.int32(count))
                yield done, [output[:done] if stack else output for output in outputs]
                if done < count:
                    self.explain([table[batches[start + done]] for table in tables], variables)

    def _reader(self, table: Any, rows: int, copies: Any) -> Callable[[np.ndarray], Array]:
        """A function from row numbers, as `(steps, batch)`, to those rows on the devices."""
        group, copies = self.group, {} if copies is None else copies
        # A table that is read for the most part, and leaves room, moves to the GPU whole.
        can_move = group.is_gpu and not group.spans_processes and isinstance(table, np.ndarray)
        key = group, id(table)
        if can_move and key not in copies and 2 * rows > len(table) and "XSTREAM" not in os.environ:
            if 4 * table.nbytes < group.free_bytes():
                copies[key] = table, group.put(table.shape, group.whole, lambda _: table)

        def read(chosen: np.ndarray) -> Array:
            shape = chosen.shape + table.shape[1:]
            sharding = group.split(shape, 1)
            if key in copies:
                with jax.enable_x64(True):
                    return jax.device_put(_take(copies[key][1], chosen), sharding)

            def part(index: Any) -> np.ndarray:
                own = chosen[index[:2]]
                return table[own.ravel()].reshape(own.shape + shape[2:])

            return group.put(shape, sharding, part)

        return read
