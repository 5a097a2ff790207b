"""Refuses a loss that has no gradient, and notices one of which a part has gone through NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerasish import tree
from kerasish.core import GradientTape, Tensor
from kerasish.core.context import context
from kerasish.core.detached import report_escape
from kerasish.core.primitive import Primitive
from kerasish.serialization import is_ours


class _Watcher(GradientTape):
    """Follows the predictions through a user's loss.

    What comes back from `np.array`, `float` or another library bears no mark. So once the
    predictions have left, any new constant is suspect, unless it is short enough to be typed.
    """

    def __init__(self, given: list[Any]) -> None:
        super().__init__(watch_accessed_variables=False)
        self._known = {x for x in given if isinstance(x, Tensor)}
        self.is_suspect = False

    def record(self, rule: Any, operands: tuple[Tensor, ...], outs: tuple[Tensor, ...]) -> None:
        if not isinstance(rule, Primitive):  # A custom gradient makes up for what NumPy did in it.
            self.escape, self.is_suspect = None, False
        elif self.escape and not self.is_suspect:
            self.is_suspect = any(_is_computed(x) for x in operands if x not in self._known)
        self._known.update(outs)
        super().record(rule, operands, outs)


def _is_computed(x: Tensor) -> bool:
    """Whether `x` is a constant with a number of more than four digits."""
    if x.array is None or x.source or x.dtype.kind != "f":
        return False
    numbers = x.array[np.isfinite(x.array) & (x.array != 0)][:64].astype(np.float32)
    return any(np.float32(f"{number:.4g}") != number for number in numbers)


def is_built_in(loss: Any) -> bool:
    """Whether a `Loss` runs none of the user's code."""
    return is_ours(type(loss)) and is_ours(getattr(loss, "fn", type(loss)))


def with_slope(
    loss: Callable[..., Tensor], plain: set[int], target: Any, output: Any, weights: Any
) -> Tensor:
    """The value of `loss`, unless it is being differentiated and has no gradient.

    `plain` holds the ids of the losses that eager steps have seen to use no NumPy.
    """
    if not (tapes := context.tapes):
        return loss(target, output, weights)
    if id(loss) in plain or is_built_in(loss):
        value = loss(target, output, weights)
        if tapes[-1].escape:
            plain.discard(id(loss))
    else:
        tensors = [x for x in tree.flatten(output) if isinstance(x, Tensor)]
        with _Watcher([*tree.flatten(target), *tensors, weights]) as watcher:
            watcher.watch([x for x in tensors if any(tape.is_tracking(x) for tape in tapes)])
            value = loss(target, output, weights)
        if cut := watcher.cuts.get(value, None if watcher.is_tracking(value) else watcher.escape):
            raise cut.error("the predictions")
        if watcher.escape and watcher.is_suspect:
            report_escape(watcher.escape.line)
        if not watcher.escape and not context.trace:
            plain.add(id(loss))
    if cut := tapes[-1].cuts.get(value):
        raise cut.error("the weights")
    return value
