"""A graph as a function of JAX arrays, with its loops, its checks and its calls of Python."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback

from kerasish.core import Tensor
from kerasish.core.devices import using
from kerasish.core.graph import Graph, Node, ancestors
from kerasish.core.loop_rewrites import tidy_loops
from kerasish.core.primitive import Composite
from kerasish.core.primitives.checks import Check
from kerasish.core.primitives.control import Cond, Result, Scan, While
from kerasish.core.primitives.elementwise import EQUAL, MAXIMUM, MINIMUM
from kerasish.core.primitives.reductions import Reduce
from kerasish.core.primitives.views import Broadcast, Reshape
from kerasish.core.rewrites import Rules, rewrites, simplify
from kerasish.core.settings import HOST
from kerasish.executors.xla import placement
from kerasish.executors.xla.rules import RULES, Array, first_extreme, has_rule

_expands = Rules(rewrites)


@_expands(Composite)
def expand_composite(node: Node) -> Node | None:
    """A composite with no rule of its own is its definition."""
    if type(node.primitive) in RULES:
        return None
    return node.primitive.expand(*map(Tensor.of, node.inputs)).node


def prepared(graph: Graph) -> Graph:
    """`graph` in the primitives that `Lowering` knows, with what can leave a loop outside it."""
    return tidy_loops(simplify(graph, _expands), _expands)


def _is_extreme(node: Node) -> bool:
    is_fold = isinstance(node.primitive, Reduce) and node.primitive.combine in (MAXIMUM, MINIMUM)
    return is_fold and node.spec.dtype.kind == "f"


def _extreme_of(x: Node, other: Node) -> Any:
    """The Reduce, if `other` is the maximum or minimum of `x`, and lines up with it."""
    if isinstance(other.primitive, Broadcast):
        (other,) = other.inputs
    fold = other
    while isinstance(fold.primitive, Reshape):
        (fold,) = fold.inputs
    dims = (1,) * (len(x.spec.dims) - len(other.spec.dims)) + other.spec.dims
    if _is_extreme(fold) and fold.inputs[0] is x and dims == fold.spec.dims and x.spec.size:
        return fold.primitive
    return None


def _equal(node: Node, operands: list[Array]) -> Array:
    """XLA may compute an operand twice and round it in two ways, but a maximum must be found."""
    found = jnp.equal(*operands)
    for this, other in (0, 1), (1, 0):
        if fold := _extreme_of(node.inputs[this], node.inputs[other]):
            return found | (first_extreme(fold, operands[this]) & ~jnp.isnan(operands[other]))
    return found


class Lowering:
    """Traces graphs for JAX. A bool, `ok`, passes through every effect, and so orders them.

    It turns false at a failed check, or when a call of Python raises, which is kept in `errors`.
    """

    def __init__(self, group: placement.Group) -> None:
        self.errors: list[Exception] = []
        self.calls_python, self._group = False, group
        # A GPU spends longer on starting a step of a scan than on a small step itself.
        self._unroll = 8 if group.is_gpu else 1
        # A maximum skips NaN in XLA's library for CPUs, and when it is taken across devices.
        self._skips_nan = not group.is_gpu or len(group.devices) > 1

    def __call__(
        self, graph: Graph, inputs: Sequence[Array], ok: Array
    ) -> tuple[list[Array], Array]:
        """The outputs and then the new state, which is the old one unless `ok` is still true."""
        values: dict[Node, Any] = dict(zip(graph.inputs, inputs, strict=True))
        for node in ancestors(graph.effects, graph.inputs):
            values[node], ok = self._apply(node, [values[x] for x in node.inputs], ok)
        kept, olds = {}, {new: old for old, new in graph.updates.items()}
        for node in graph.nodes:
            if node not in values:
                values[node], ok = self._apply(node, [values[x] for x in node.inputs], ok)
                # Readers get the value that is stored. XLA can then store it in place.
                if node in olds and not self.calls_python:
                    values[node] = kept[olds[node]] = jnp.where(
                        ok, values[node], values[olds[node]]
                    )
        for old, new in graph.updates.items():
            if old not in kept or self.calls_python:
                kept[old] = jnp.where(ok, values[new], values[old])
        return [values[x] for x in graph.outputs] + [kept[x] for x in graph.updates], ok

    def _apply(self, node: Node, operands: list[Any], ok: Array) -> tuple[Any, Array]:
        match primitive := node.primitive:
            case Check():
                return operands[0], ok & operands[1].all()
            case Result(index):
                return operands[0][index], ok
            case Scan():
                return self._scan(primitive, operands, ok)
            case While():
                return self._while(primitive, operands, ok)
            case Cond(yes, no):
                branches = [lambda *xs, body=body: self(body, *xs) for body in (yes, no)]
                return lax.cond(operands[0], *branches, operands[1:], ok)
            case Reduce(_, axes) if self._skips_nan and _is_extreme(node):
                has_nan = jnp.isnan(operands[0]).any(axes, keepdims=True)
                return jnp.where(has_nan, np.nan, RULES[Reduce](primitive, *operands)), ok
            case _ if primitive is EQUAL:
                return _equal(node, operands), ok
            case _ if has_rule(primitive, node.spec.dtype):
                return RULES[type(primitive)](primitive, *operands), ok
        return self._on_host(node, operands, ok)

    def _scan(self, scan: Scan, operands: list[Array], ok: Array) -> tuple[list[Array], Array]:
        carries, sequences, captured = scan.split(operands)

        def step(carry: Any, rows: list[Array]) -> tuple[Any, list[Array]]:
            outputs, ok = self(scan.body, [*carry[0], *rows, *captured], carry[1])
            return (outputs[: scan.carries], ok), outputs[scan.carries :]

        (last, ok), stacks = lax.scan(
            step, (carries, ok), sequences, scan.length, scan.reverse, self._unroll
        )
        return last + stacks, ok

    def _while(self, loop: While, operands: list[Array], ok: Array) -> tuple[list[Array], Array]:
        captured = operands[loop.carries :]

        # The condition may have effects too, which XLA allows only in a body.
        def tested(carries: list[Array], ok: Array) -> tuple[list[Array], Array, Array]:
            (goes_on,), ok = self(loop.condition, carries + captured, ok)
            return carries, ok, goes_on & ok

        carries, ok, _ = lax.while_loop(
            lambda state: state[2],
            lambda state: tested(*self(loop.body, state[0] + captured, state[1])),
            tested(operands[: loop.carries], ok),
        )
        return carries, ok

    def _on_host(self, node: Node, operands: list[Array], ok: Array) -> tuple[Array, Array]:
        """The NumPy rule, which is skipped after a failure. It runs in a thread of XLA's."""
        dims, dtype, self.calls_python = node.spec.dims, node.spec.dtype.numpy, True

        def call(ok: Array, *raw: Array) -> tuple[np.ndarray, bool]:
            arrays = [
                np.array(bits).reshape(-1).view(x.dtype).reshape(x.shape)
                for bits, x in zip(raw, specs, strict=True)
            ]
            result, is_ok = np.zeros(dims, dtype), bool(np.asarray(ok))
            was_called_back = getattr(placement.thread, "is_called_back", False)
            placement.thread.is_called_back = True
            try:
                with np.errstate(all="ignore"), using(HOST):
                    if is_ok:
                        result[...] = node.primitive.compute(*arrays)
            except Exception as error:
                self.errors.append(error)
                is_ok = False
            finally:
                placement.thread.is_called_back = was_called_back
            return result.reshape(-1).view(np.uint8), is_ok

        if len(self._group.devices) > 1:  # Left to itself, XLA does this too, but complains.
            operands = lax.with_sharding_constraint(operands, self._group.whole)
        # Values travel as bytes, since JAX would narrow 64-bit ones in that thread.
        specs = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands]
        shapes = [((node.spec.size * dtype.itemsize,), np.uint8), ((), bool)]
        bits, ok = io_callback(
            call,
            tuple(jax.ShapeDtypeStruct(*pair) for pair in shapes),
            ok,
            *[x.ravel().view(np.uint8) for x in operands],
        )
        return (bits != 0 if dtype.kind == "b" else bits.view(dtype)).reshape(dims), jnp.asarray(ok)
