"""Reverse-mode differentiation, for eager code and traces alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from operator import is_
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from kerasish import tree
from kerasish.core import arithmetic
from kerasish.core.context import context
from kerasish.core.conversion import convert
from kerasish.core.errors import users_line
from kerasish.core.primitive import Gradients
from kerasish.core.primitives.elementwise import STOP_GRADIENT
from kerasish.core.shapes import can_match
from kerasish.core.slopes import Cut, cut_between, report_returns
from kerasish.core.tensor import Operand, Tensor
from kerasish.core.variable import Variable


class Differentiable(Protocol):
    """A primitive, or anything else that has its `backward`."""

    def backward(
        self, needed: Sequence[bool], grads: Gradients, outs: Sequence[Tensor], *operands: Tensor
    ) -> Gradients: ...


# A rule, its operands and its results.
_Entry = tuple[Differentiable, tuple[Tensor, ...], tuple[Tensor, ...]]


class GradientTape:
    """Records the ops inside its `with` block, so that `gradient` can differentiate them.

    Trainable variables are watched when they are read, unless `watch_accessed_variables` is
    false. A tape answers once unless it is `persistent`. Tapes nest, to any order.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._watch_accessed_variables = watch_accessed_variables
        self._entries: list[_Entry] = []
        self._tracked: set[Tensor] = set()
        # Every value that a watched variable had when it was read.
        self._reads: dict[Variable, dict[Tensor, None]] = {}
        self._is_spent = False
        # What depends on the watched tensors, but only through an op that has no slope.
        self.cuts: dict[Tensor, Cut] = {}
        # Where Python or NumPy was last given the values of a tracked tensor.
        self.escape: Cut | None = None

    def __enter__(self) -> Self:
        if self in context.tapes:
            raise ValueError("This tape is already recording. Nest a new GradientTape in it.")
        context.tapes += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        context.tapes = tuple([tape for tape in context.tapes if tape is not self])

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Hides the ops of a `with` block from this tape."""
        tapes = context.tapes
        if self not in tapes:
            raise RuntimeError("This tape is not recording. Call this inside its `with` block.")
        self.__exit__()
        try:
            yield
        finally:
            context.tapes = tapes

    def reset(self) -> None:
        """Forgets all that was recorded and watched."""
        self._entries, self._tracked, self._reads, self._is_spent = [], set(), {}, False
        self.cuts, self.escape = {}, None

    def watch(self, tensor: Any) -> None:
        """Tracks a tensor or variable, or any structure of them."""
        for leaf in _operands(tensor, "watch"):
            if isinstance(leaf, Variable):
                self._reads.setdefault(leaf, {})
            elif isinstance(leaf, Tensor):
                self._tracked.add(leaf)
                self.cuts.pop(leaf, None)

    def watched_variables(self) -> tuple[Variable, ...]:
        """The variables that the tape watches, in the order in which it met them."""
        return tuple(self._reads)

    def is_tracking(self, tensor: Tensor) -> bool:
        return tensor in self._tracked

    def has_slope(self, tensor: Tensor) -> bool:
        """Whether a gradient could pass from `tensor` to what is watched."""
        return tensor in self._tracked and tensor not in self.cuts

    def note_escape(self, tensor: Tensor) -> None:
        """Hears that NumPy has been given the values of `tensor`."""
        if self.has_slope(tensor):
            self.escape = Cut(None, (tensor,), users_line())

    def note_return(self, tensor: Tensor, line: str) -> None:
        """Hears that `tensor` is what NumPy has made of values that left at the user's `line`."""
        self.cuts[tensor] = Cut(None, self.escape.operands if self.escape else (), line)

    def note_read(self, variable: Variable, value: Tensor) -> None:
        if (variable.trainable and self._watch_accessed_variables) or variable in self._reads:
            self._reads.setdefault(variable, {})[value] = None
            self._tracked.add(value)

    def record(
        self, rule: Differentiable, operands: tuple[Tensor, ...], outs: tuple[Tensor, ...]
    ) -> None:
        if rule is STOP_GRADIENT:  # What follows it is a constant, as is meant.
            return
        if not self._tracked.isdisjoint(operands):
            is_needed = False
            for out in outs:
                if out.dtype.kind in "fc":
                    self._tracked.add(out)
                    is_needed = True
                    if getattr(rule, "partials", True):
                        continue
                self.cuts[out] = Cut(rule, operands, users_line())
            if is_needed:
                self._entries.append((rule, operands, outs))
        cuts = self.cuts
        if cuts and not cuts.keys().isdisjoint(operands) and not any(map(self.has_slope, operands)):
            cuts.update(dict.fromkeys(outs, next(filter(None, map(cuts.get, operands)))))

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: str = "none",
    ) -> Any:
        """The gradient of the sum of `target` for each of `sources`, in their structure.

        `output_gradients` weights the target's elements. A source that the target does not
        depend on gets `None`, or zeros if `unconnected_gradients` is "zero".
        """
        targets = [target]
        if type(target) is not Tensor:
            targets = list(map(convert, _operands(target, "differentiate")))
        weights = [None] * len(targets) if output_gradients is None else output_gradients
        if output_gradients is not None:
            weights = tree.flatten(weights) if tree.is_nested(target) else [weights]
        grads = self._pullback(targets, sources, unconnected_gradients)(*weights)
        is_flat = type(sources) is list and _is_flat(sources)
        return grads if is_flat else tree.pack_sequence_as(sources, grads)

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: str = "none",
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The gradient of each element of `target`, in the shape `target.shape + source.shape`.

        The last two arguments are hints on how to compute it, which change no result.
        """
        from kerasish.core.jacobians import jacobians  # Few programs need what it imports.

        target = convert(target)
        pull = self._pullback([target], sources, unconnected_gradients)
        return tree.pack_sequence_as(sources, jacobians(pull, target, shared=0))

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: str = "none",
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Tensor | None:
        """The `jacobian` of each row of `target` for that row of `source`, where rows never mix."""
        from kerasish.core.jacobians import jacobians

        target = convert(target)
        if min(target.ndim, source.ndim) < 2 or not can_match(target.dims[0], source.dims[0]):
            raise ValueError(
                f"Received a target of shape {target.shape} and a source of shape {source.shape}, "
                "but expected both to have a batch axis of one size, and at least one more axis."
            )
        (found,) = jacobians(self._pullback([target], source, unconnected_gradients), target, 1)
        if found is None:
            return None
        batch = target.ndim - 1
        return arithmetic.transpose(found, [batch, *range(batch), *range(batch + 1, found.ndim)])

    def _pullback(self, targets: list[Tensor], sources: Any, unconnected: str) -> Any:
        """A function from the weights of `targets` to the flat gradients. It spends the tape."""
        if self._is_spent:
            raise RuntimeError(
                "This tape has already given its gradients. Ask for all of the sources in one "
                "call, or use GradientTape(persistent=True)."
            )
        if unconnected not in ("none", "zero"):
            raise ValueError(
                f'Received unconnected_gradients={unconnected!r}; expected "none" or "zero".'
            )
        leaves = _operands(sources, "differentiate with respect to")
        values = list(map(self._values_of, leaves))
        entries, cuts, escape = list(self._entries), self.cuts, self.escape
        if not self._persistent:
            self._is_spent, self._entries, self._tracked = True, [], set()
            self.cuts, self.escape = {}, None

        def pull(*weights: Any) -> list[Tensor | None]:
            totals: dict[Tensor, Tensor] = {}
            for tensor, weight in zip(targets, weights, strict=True):
                one = Tensor(np.array(1, tensor.dtype.numpy))
                seed = one if weight is None else convert(weight, tensor.dtype)
                if seed.dims != tensor.dims:
                    seed = arithmetic.broadcast_to(seed, tensor.dims)
                totals[tensor] = totals[tensor] + seed if tensor in totals else seed
            _propagate(entries, totals, set().union(*values))
            results = []
            for leaf, group in zip(leaves, values, strict=True):
                total = None
                for value in group:
                    if value in totals:
                        total = totals[value] if total is None else total + totals[value]
                if total is None and unconnected == "zero":
                    total = arithmetic.full(leaf.dims, 0, leaf.dtype)
                results.append(total)
            if escape:
                report_returns(targets, entries, cuts)
            if cuts or escape:
                lost = [n for n, total in enumerate(results) if total is None]
                starts = [value for n in lost for value in values[n]]
                if starts and (cut := cut_between(starts, targets, entries, cuts, escape)):
                    context.lost = {id(leaves[n]) for n in lost}, cut._replace(operands=())
            return results

        return pull

    def _values_of(self, source: Operand) -> list[Tensor]:
        if source.dtype.kind == "c":
            raise NotImplementedError(
                "Gradients pass through complex numbers, but cannot end at one, or enter a "
                "compiled loop in one. Keep the parts in a real tensor; see `view_as_complex`."
            )
        if source.dtype.kind != "f":
            return []
        if isinstance(source, Tensor) and source in self._tracked:
            return [source]
        # `variable.value` stands for the variable, as it does in Keras.
        variable: Any = source.source and source.source() if isinstance(source, Tensor) else source
        return list(self._reads.get(variable, ()))


def _is_flat(items: list[Any]) -> bool:
    return all(map(isinstance, items, repeat(Operand)))


def _operands(structure: Any, action: str) -> list[Operand]:
    if type(structure) is list and _is_flat(structure):
        return list(structure)
    leaves = tree.flatten(structure)
    for leaf in leaves:
        if not isinstance(leaf, Operand):
            raise TypeError(
                f"A tape can only {action} tensors and variables, but received "
                f"{type(leaf).__name__}. Compute with `ops`, or use `ops.convert_to_tensor`."
            )
    return leaves


class _Labelled(NamedTuple):
    """A rule whose nodes count, in a profile, as the backward pass of whatever made `out`."""

    rule: Differentiable
    out: Tensor

    def backward(self, *arguments: Any) -> Gradients:
        outer, forward = context.label, self.out.node.label if self.out.node else None
        context.label = outer or (forward._replace(is_backward=True) if forward else None)
        try:
            return self.rule.backward(*arguments)
        finally:
            context.label = outer


def _propagate(entries: list[_Entry], totals: dict[Tensor, Tensor], sources: set[Tensor]) -> None:
    """Extends `totals` from the targets back to `sources`, and to nothing else."""
    reached, on_path = set(sources), []
    for entry in entries:
        if not reached.isdisjoint(entry[1]):
            reached.update(entry[2])
            on_path.append(entry)
    while on_path:
        rule, operands, outs = on_path.pop()
        # Dropping each gradient once it is used keeps the peak memory of eager code low.
        grads, needed = [], []
        for out in outs:
            grads.append(totals.get(out) if out in sources else totals.pop(out, None))
        if grads[0] is None and all(map(is_, grads, repeat(None))):
            continue
        for operand in operands:
            needed.append(operand in reached and operand.dtype.kind in "fc")
        if context.labeller:
            rule = _Labelled(rule, outs[0])
        for position, grad in enumerate(rule.backward(needed, grads, outs, *operands)):
            if grad is not None:
                operand = operands[position]
                totals[operand] = totals[operand] + grad if operand in totals else grad
