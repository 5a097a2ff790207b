"""A graph as a compiled function for one batch, or for a chunk of many."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from kerasish.core.devices import Place
from kerasish.core.graph import Graph
from kerasish.executors.xla.lowering import Lowering, prepared
from kerasish.executors.xla.placement import Group
from kerasish.executors.xla.rules import Array

# Each copy from a GPU is a slow round trip, so results up to this size travel together.
_MOST_PACKED_BYTES = 1 << 16


def runs_users_code(graph: Graph) -> bool:
    """Whether a `tf.py_function` or the like is in `graph`, or in a loop or branch of it."""
    return any(
        any(map(runs_users_code, getattr(node.primitive, "graphs", {}).values()))
        or getattr(getattr(node.primitive, "function", None), "runs_users_code", False)
        for node in graph.effects
    )


class Steps:
    """`graph` for one batch or, with a `length`, for the first `count` of so many.

    `compiled(written, read, batch, [count])` gives the new `written` state and the results for
    `unpack`. With `stack` those are every step's. The loop looks at its condition, which makes a
    GPU wait, once in `stride` steps.
    """

    def __init__(
        self, graph: Graph, place: Place, group: Group, length: int, stack: bool, stride: int
    ) -> None:
        self._graph, self.lowering = prepared(graph), Lowering(group)
        # Users' code may read a variable in the middle of a step.
        self.donates = not runs_users_code(graph)
        self._lead = lead = (length,) * bool(length)
        self._stack, self._stride = stack, stride
        specs = [(lead * stack + x.spec.dims, x.spec.dtype.numpy) for x in graph.outputs]
        self._results = [jax.ShapeDtypeStruct(*spec) for spec in [((), np.int32), *specs]]
        self._is_packed = [r.size * r.dtype.itemsize <= _MOST_PACKED_BYTES for r in self._results]
        graph = self._graph
        self._written = [node for node in graph.state if node in graph.updates]
        self._read = [node for node in graph.state if node not in graph.updates]

        def abstract(node: Any, is_batch: bool = False) -> Any:
            shape = lead * is_batch + node.spec.dims
            sharding = group.split(shape, len(lead)) if is_batch else group.whole
            return jax.ShapeDtypeStruct(shape, node.spec.dtype.numpy, sharding=sharding)

        state = [list(map(abstract, nodes)) for nodes in (self._written, self._read)]
        batch = [abstract(node, True) for node in graph.arguments]
        count = [jax.ShapeDtypeStruct((), np.int32, sharding=group.whole)] * len(lead)
        jitted = jax.jit(self._run, donate_argnums=(0,) * self.donates, out_shardings=group.whole)
        with jax.default_matmul_precision("high" if place.tensor_float_32 else "highest"):
            lowered = jitted.lower(*state, batch, *count)
        self.compiled = lowered.compile(_gpu_options(place) if group.is_gpu else None)

    def _step(self, written: Any, read: Any, batch: Sequence[Array], ok: Array) -> Any:
        """The new state, the outputs, and whether all checks passed. If not, the state is old."""
        graph, count = self._graph, len(self._graph.outputs)
        state = dict(zip(self._written + self._read, written + read, strict=True))
        results, ok = self.lowering(graph, [*batch, *[state[x] for x in graph.state]], ok)
        new = dict(zip(graph.updates, results[count:], strict=True))
        return [new[node] for node in self._written], results[:count], ok

    def _loop(self, written: Any, read: Any, chunk: Sequence[Array], count: Array) -> Any:
        """Like `_step`, with the number of steps that passed as the last result."""

        def advance(_: Any, carry: Any) -> Any:
            written, kept, done, is_due = carry
            batch = [lax.dynamic_index_in_dim(x, done, keepdims=False) for x in chunk]
            written, outputs, ok = self._step(written, read, batch, is_due)
            if self._stack:  # A step that is not due writes beyond what is read.
                outputs = [
                    x.at[done].set(y, mode="drop") for x, y in zip(kept, outputs, strict=True)
                ]
            elif self._stride > 1:
                outputs = list(map(partial(jnp.where, ok), outputs, kept))
            return written, outputs, done + ok, ok & (done + 1 < count)

        blanks = [jnp.zeros_like(result) for result in self._results[1:]]
        start = written, blanks, jnp.int32(0), jnp.array(True)
        if self._lead == (1,):
            return advance(0, start)[:3]
        body = partial(lax.fori_loop, 0, self._stride, advance, unroll=self._stride == 1)
        return lax.while_loop(lambda carry: carry[3], body, start)[:3]

    def _run(self, written: Any, read: Any, batch: Any, count: Any = None) -> Any:
        if self._lead:
            written, outputs, passed = self._loop(written, read, batch, count)
        else:
            written, outputs, passed = self._step(written, read, batch, jnp.array(True))
        pairs = list(zip([passed.astype(np.int32), *outputs], self._is_packed, strict=True))
        small = jnp.concatenate([x.ravel().view(np.uint8) for x, is_small in pairs if is_small])
        return written, [small, *[x for x, is_small in pairs if not is_small]]

    def unpack(self, results: Sequence[Array]) -> tuple[int, list[np.ndarray]]:
        """Waits for the results: the number of steps that passed, and the outputs."""
        small, large, start, arrays = np.asarray(results[0]), iter(results[1:]), 0, []
        for result, is_packed in zip(self._results, self._is_packed, strict=True):
            if is_packed:
                found = np.frombuffer(small, result.dtype, result.size, start)
                start += found.nbytes
            arrays.append(np.array(found.reshape(result.shape) if is_packed else next(large)))
        return int(arrays[0]), arrays[1:]


def _gpu_options(place: Place) -> dict[str, Any]:
    return {
        "xla_gpu_deterministic_ops": place.is_deterministic,
        # In full float32, trying Triton's kernels takes ten times as long as the rest of compiling.
        "xla_gpu_enable_triton_gemm": place.tensor_float_32,
    }
