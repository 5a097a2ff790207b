"""Eager ops on large tensors, which wait until their values are needed and then run as one kernel.

NumPy would make a pass over memory, on one core, for each op. A tensor that waits is its primitive
and its operands. It has no effects and cannot fail, so nobody can tell when it was computed.
"""

import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kerasish.core.context import context
from kerasish.core.primitive import Primitive, Step, accelerator
from kerasish.core.primitives.views import Broadcast
from kerasish.core.shapes import Dims
from kerasish.core.tensor import LARGE, Tensor

# These bound what is computed again for each reader, and the memory that is held meanwhile.
_MOST_OPS = 48
_MOST_LARGE_INPUTS = 6
_MOST_READS = 12  # Fewer would slow the backward pass of a normalization.
# A result that holds this many times its own bytes waits only for a while, or else not at all.
_WASTEFUL, _TOO_WASTEFUL = 4, 16
_NONE: frozenset[Any] = frozenset()


class _Budget:
    """Says which shapes are worth fusing, since each new one costs plans of about a millisecond.

    A program whose shapes never repeat runs out of credit. A shape's answer stays, and so its bits.
    """

    MOST_CREDIT, USES_A_CREDIT, MOST_SHAPES, ALWAYS_WORTH = 48, 500, 4096, 1 << 21

    def __init__(self) -> None:
        self.credit, self.answers = float(self.MOST_CREDIT), dict[Dims, bool]()

    def allows(self, dims: Dims) -> bool:
        if (answer := self.answers.get(dims)) is None:
            if len(self.answers) == self.MOST_SHAPES:
                self.answers.clear()
            answer = self.answers[dims] = self.credit >= 1 or math.prod(dims) >= self.ALWAYS_WORTH
            self.credit -= self.credit >= 1
        elif answer and self.credit < self.MOST_CREDIT:
            self.credit += 1 / self.USES_A_CREDIT
        return answer


budget = _Budget()


class Recipe(NamedTuple):
    """How to compute a tensor. The sets name its waiting tensors, and the large arrays it holds."""

    primitive: Primitive
    operands: Sequence[Tensor]
    ops: frozenset[int] = _NONE
    inputs: frozenset[tuple[int, int]] = _NONE

    def run(self) -> np.ndarray:
        """The values, from one graph of all that is still waiting."""
        arrays: list[np.ndarray] = []
        steps: list[Step] = []
        _add(self, {}, arrays, steps)
        return accelerator().run_steps(tuple(steps), arrays)


def _add(recipe: Recipe, places: dict[int, int], arrays: list[Any], steps: list[Step]) -> int:
    """Appends a step, after those of its operands. An array's place is its inverted index."""
    operands = []
    for x in recipe.operands:
        if (place := places.get(id(x))) is None:
            # Without a limit, a loop would compute its state from ever further back.
            if (waiting := x.recipe) and x.reads < _MOST_READS:
                x.reads += 1
                place = _add(waiting, places, arrays, steps)
            else:
                place = _given(x, arrays, steps)
            places[id(x)] = place
        operands.append(place)
    steps.append((recipe.primitive, tuple(operands)))
    return len(steps) - 1


def _given(x: Tensor, arrays: list[np.ndarray], steps: list[Step]) -> int:
    array = x.concrete()
    if x.is_small or 0 not in array.strides:
        arrays.append(array)
        return -len(arrays)
    arrays.append(without_repeats(array))
    steps.append((Broadcast(array.shape), (-len(arrays),)))
    return len(steps) - 1


def without_repeats(array: np.ndarray) -> np.ndarray:
    """What a broadcast array was made from."""
    return array[tuple([slice(None) if stride else slice(1) for stride in array.strides])]


def _held_bytes(array: np.ndarray) -> int:
    """A view keeps all of what it was cut from."""
    return array.base.nbytes if type(array.base) is np.ndarray else array.nbytes


def apply(primitive: Primitive, operands: Sequence[Tensor]) -> Tensor | None:
    """The result for operands with values, unless it is one for the NumPy rule."""
    if not primitive.fuses or (primitive.can_wait and context.trace):
        return None  # In a trace it is a constant, which must be the same each time.
    ops = inputs = _NONE
    specs, largest = [], 0
    for x in operands:
        if x.dtype.kind in "sc":
            return None
        specs.append(x.spec)
        if not x.is_small:
            if not primitive.is_slow and not budget.allows(x.dims):
                return None
            largest = max(largest, math.prod(x.dims))
            if waiting := x.recipe:
                ops, inputs = ops.union(waiting.ops, [id(x)]), inputs | waiting.inputs
            else:
                inputs |= {(id(x), _held_bytes(x.concrete()))}
    spec = primitive.infer(*specs)
    if spec.dtype.kind in "sc" or (primitive.is_view and not ops):
        return None
    if primitive.can_wait and 4 * (size := math.prod(spec.dims)) < largest:
        return None  # NumPy picks a few elements sooner than a kernel is found.
    recipe = Recipe(primitive, operands, ops, inputs)
    is_short = len(ops) < _MOST_OPS and len(inputs) <= _MOST_LARGE_INPUTS
    if not (primitive.can_wait and is_short and size >= LARGE):
        return Tensor(recipe.run())
    waste = sum([held for _, held in inputs]) / (size * spec.dtype.size)
    if waste > _TOO_WASTEFUL:
        return Tensor(recipe.run())
    out = Tensor.waiting(spec, recipe)
    # A list of masks, say, must not keep all that they were made from. A tape keeps that anyway.
    if waste >= _WASTEFUL and not context.tapes:
        (queue := context.wasteful).append(weakref.ref(out))
        if len(queue) > _MOST_OPS and (oldest := queue.pop(0)()) is not None:
            oldest.concrete()
    return out
