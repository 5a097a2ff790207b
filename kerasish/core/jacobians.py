"""Jacobians: the gradient of each element of a target, computed for all of them at once."""

import math
from collections.abc import Callable, Sequence

from kerasish.core import arithmetic
from kerasish.core.batching import vectorized
from kerasish.core.bodies import Body, close
from kerasish.core.errors import NotConcrete
from kerasish.core.primitives.views import Iota
from kerasish.core.shapes import Spec
from kerasish.core.tensor import Tensor

Pullback = Callable[[Tensor], Sequence[Tensor | None]]


def jacobians(pull: Pullback, target: Tensor, shared: int) -> list[Tensor | None]:
    """The gradients that `pull` gives for each element of `target`, whose axes come first.

    The elements of all rows along the first `shared` axes are differentiated together.
    """
    dims = target.dims[shared:]
    places = Iota(count := math.prod(dims))()
    seeds = arithmetic.cast(places[:, None] == places, target.dtype)
    found: list[Tensor | None] = []

    def gradients(seed: Tensor) -> list[Tensor]:
        found[:] = pull(arithmetic.broadcast_to(arithmetic.reshape(seed, dims), target.dims))
        return [grad for grad in found if grad is not None]

    try:
        (graph,), _, captured = close(Body(gradients, [Spec((count,), target.dtype)]))
        stacks = vectorized(graph, [seeds, *captured], 1)
    except NotConcrete:
        stacks = None
    if stacks is None:
        columns = zip(*[gradients(seeds[row]) for row in range(count)], strict=True)
        stacks = [arithmetic.concatenate([x[None] for x in column]) for column in columns]
    given = iter(stacks)
    return [x if x is None else arithmetic.reshape(next(given), dims + x.dims) for x in found]
