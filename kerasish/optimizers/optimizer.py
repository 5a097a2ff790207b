"""One step of any optimizer: accumulate, clip, decay, update, constrain and average."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypedDict, TypeVar

from kerasish import keras2, ops
from kerasish.core import DType, Tensor, Variable, convert
from kerasish.core.arguments import count, fraction, not_negative, optional, positive
from kerasish.core.context import context
from kerasish.core.dtypes import FLOAT32, FLOAT64
from kerasish.core.errors import notify
from kerasish.core.shapes import dims_match
from kerasish.core.stateless import run_stateless
from kerasish.optimizers.state import OptimizerState, SlotGroups, wide_dtype
from kerasish.serialization.configurable import with_parameters

Slots = dict[str, Tensor]
Gradients = list[tuple[Variable, Tensor]]
_Constructor = TypeVar("_Constructor", bound=Callable[..., None])


class SharedButDecay(TypedDict, total=False):
    """`Shared`, for optimizers that have their own default for `weight_decay`."""

    clipnorm: float | None
    clipvalue: float | None
    global_clipnorm: float | None
    use_ema: bool
    ema_momentum: float
    ema_overwrite_frequency: int | None
    loss_scale_factor: float | None
    gradient_accumulation_steps: int | None
    name: str | None


class Shared(SharedButDecay, total=False):
    """The arguments that every optimizer passes on to `Optimizer`, for type checkers."""

    weight_decay: float | None


class Optimizer(keras2.OptimizerSpellings, OptimizerState):
    """Turns gradients into new weights.

    A subclass either lists its `slot_names` and writes the pure rule `update`, or, as in Keras,
    makes variables in `build` and assigns them in `update_step`.

    `learning_rate` is a number, a schedule, or a function of no arguments. `weight_decay` shrinks
    each weight by `learning_rate * weight_decay` of itself before its update. At most one limit
    applies to gradients: `clipnorm` to the norm of each, `global_clipnorm` to that of all
    together, or `clipvalue` to each element. `use_ema` keeps a moving average of the weights,
    which replaces them every `ema_overwrite_frequency` updates and at the end of `fit`.
    `loss_scale_factor` multiplies the loss in `scale_loss`, and is divided out of the gradients.
    With `gradient_accumulation_steps`, that many calls make one update, from their mean gradient.
    """

    _unguarded = frozenset({"_decays"})

    def __init__(
        self,
        learning_rate: Any,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        learning_rate = self._take_old_arguments(kwargs, learning_rate)
        for key in kwargs:
            owner = type(self).__name__
            raise ValueError(
                f"{owner} has no argument {key!r}. See `help({owner})` for those it has."
            )
        if sum(limit is not None for limit in (clipnorm, clipvalue, global_clipnorm)) > 1:
            raise ValueError("Set only one of `clipnorm`, `clipvalue` and `global_clipnorm`.")
        super().__init__(learning_rate, name)
        self.weight_decay = optional(not_negative, "weight_decay", weight_decay)
        self.clipnorm = optional(not_negative, "clipnorm", clipnorm)
        self.clipvalue = optional(not_negative, "clipvalue", clipvalue)
        self.global_clipnorm = optional(not_negative, "global_clipnorm", global_clipnorm)
        self.use_ema, self.ema_momentum = use_ema, fraction("ema_momentum", ema_momentum)
        self.ema_overwrite_frequency = optional(
            count, "ema_overwrite_frequency", ema_overwrite_frequency
        )
        self.loss_scale_factor = optional(positive, "loss_scale_factor", loss_scale_factor)
        self.gradient_accumulation_steps = optional(
            count, "gradient_accumulation_steps", gradient_accumulation_steps
        )
        self._exclusions: tuple[Variable | str, ...] = ()
        self._decays: dict[Variable, bool] = {}

    def slot_names(self) -> SlotGroups:
        """The slots that each weight needs. Those in one tuple are saved weight by weight."""
        return []

    def step_size(self, learning_rate: Tensor) -> Any:
        """The `rate` for `update`: a scalar, or a tuple of all those that the weights share."""
        return learning_rate

    def _step_number(self, dtype: DType) -> Tensor:
        """The number of the update under way, counting from 1."""
        return ops.cast(self.iterations + 1, dtype)

    def update(self, weight: Tensor, grad: Tensor, old: Slots, rate: Any) -> tuple[Tensor, Slots]:
        """The new value of one weight, and those of its slots."""
        raise NotImplementedError(f"{type(self).__name__} needs an `update_step` method.")

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        """Updates one weight and its slots."""
        grad = convert(gradient, wide_dtype(variable.dtype))
        rate = self._scalars(learning_rate, grad.dtype, None).step_size
        self._assign_update(variable, grad, rate)

    def _assign_update(self, weight: Variable, grad: Tensor, rate: Any) -> None:
        tables = [(name, self._slots[name]) for group in self.slot_names() for name in group]
        old = {name: table[weight].read() for name, table in tables if weight in table}
        value, new = self.update(convert(weight, grad.dtype), grad, old, rate)
        weight.assign(value)
        for name, slot in new.items():
            self._slots[name][weight].assign(slot)

    def _all_slots(self) -> SlotGroups:
        own: SlotGroups = [("average",)] if self.use_ema else []
        if self.gradient_accumulation_steps:
            own.append(("gradient_accumulator",))
        return own + self.slot_names()

    def initial_slot(self, name: str, weight: Variable) -> Any:
        # A weight that joins late must not be averaged with zeros.
        return (lambda shape, dtype: weight.read()) if name == "average" else "zeros"

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]]) -> Any:
        """`apply` for pairs `(gradient, weight)`. Returns the variable that counts the calls."""
        pairs = list(grads_and_vars)
        if not pairs:
            raise ValueError(
                "apply_gradients received no (gradient, weight) pairs. A `zip` can be used only "
                "once, and a model has no weights until it is built."
            )
        self.apply([grad for grad, _ in pairs], [weight for _, weight in pairs])
        return self._calls

    def apply(self, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        """Takes one step. The weights default to those that the optimizer was built for.

        A weight whose gradient is `None` stays as it is, with a notice; if all are, it raises.
        """
        if trainable_variables is None and not self.built:
            raise ValueError("Pass `trainable_variables` too, or call `build` with them first.")
        weights = list(self._indices if trainable_variables is None else trainable_variables)
        gradients = _checked(list(grads), weights)
        if gradients:
            self._ensure_built(weights)
            self._take_step(gradients, weights)

    def stateless_apply(
        self, optimizer_variables: Sequence[Any], grads: Sequence[Any], trainable_variables: Any
    ) -> tuple[list[Tensor], list[Tensor]]:
        """`apply` to these values: returns the weights' new values, and those of `variables`."""
        if not self.built:
            raise ValueError("Call `build` with the weights before `stateless_apply`.")
        _, (weights, state) = run_stateless(
            lambda: self.apply(grads),
            trainable_variables=(list(self._indices), trainable_variables),
            optimizer_variables=(self.variables, optimizer_variables),
        )
        return weights, state

    def _take_step(self, gradients: Gradients, weights: list[Variable]) -> None:
        if self.loss_scale_factor:
            gradients = [(w, grad * (1 / self.loss_scale_factor)) for w, grad in gradients]
        if self.gradient_accumulation_steps:
            self._accumulate(gradients, self.gradient_accumulation_steps)
        else:
            self._step(gradients)
        if self.use_ema:
            self._average(weights)
        self._calls.assign_add(1)

    def _accumulate(self, gradients: Gradients, steps: int) -> None:
        is_due = (self._calls + 1) % steps == 0
        stores = self._slots["gradient_accumulator"]
        totals = [(weight, stores[weight] + grad) for weight, grad in gradients]
        means = [(weight, total * (1 / steps)) for weight, total in totals]
        only_if(is_due, [weight for weight, _ in means] + self.variables, self._step, means)
        for weight, total in totals:
            stores[weight].assign(ops.where(is_due, 0, total))

    def _step(self, gradients: Gradients) -> None:
        learning_rate = self._decayed_lr()
        has_own_step = type(self).update_step is not Optimizer.update_step
        scalars: dict[tuple[DType, float | None], _Scalars] = {}
        for weight, grad in self._clipped(gradients):
            if (kind := (weight.dtype, self._decay_of(weight))) not in scalars:
                scalars[kind] = self._scalars(learning_rate, *kind)
            plain_rate, rate, decay = scalars[kind]
            if decay is not None and self._is_decayed(weight):
                weight.assign(weight - weight * decay)
            if has_own_step:
                self.update_step(convert(grad, weight.dtype), weight, plain_rate)
            else:
                self._assign_update(weight, grad, rate)
            if weight.constraint is not None:
                weight.assign(weight.constraint(weight.read()))

    def _decay_of(self, weight: Variable) -> float | None:
        return self.weight_decay

    def _scalars(self, learning_rate: Any, dtype: DType, decay: float | None) -> "_Scalars":
        rate = convert(learning_rate, FLOAT64 if dtype is FLOAT64 else FLOAT32)
        return _Scalars(rate, self.step_size(rate), rate * decay if decay else None)

    def _clipped(self, gradients: Gradients) -> Gradients:
        if limit := self.clipvalue:
            return [(weight, ops.clip(grad, -limit, limit)) for weight, grad in gradients]
        if limit := self.clipnorm:
            return [(weight, grad * _shrink([grad], limit)) for weight, grad in gradients]
        if limit := self.global_clipnorm:
            factor = _shrink([grad for _, grad in gradients], limit)
            return [(weight, grad * ops.cast(factor, grad.dtype)) for weight, grad in gradients]
        return gradients

    def _average(self, weights: list[Variable]) -> None:
        done, every = convert(self.iterations), self.ema_overwrite_frequency
        # The first update starts the average afresh.
        momentum = ops.where(done == 0, 0.0, self.ema_momentum)
        share = 1 - momentum
        overwrites = (done + 1) % every == 0 if every else None
        for weight in weights:
            slot = self._slots["average"][weight]
            average = slot.assign(momentum * slot + share * weight)
            if overwrites is not None:
                weight.assign(ops.where(overwrites, average, weight))

    def finalize_variable_values(self, var_list: Iterable[Variable]) -> None:
        """Replaces these weights by their moving averages, if `use_ema`. `fit` ends with this."""
        averages = self._slots.get("average", {}) if self.use_ema else {}
        for weight in var_list:
            if weight in averages:
                weight.assign(ops.where(self.iterations == 0, weight, averages[weight]))

    def scale_loss(self, loss: Any) -> Any:
        """`loss` times `loss_scale_factor`. Differentiate this, and `apply` undoes the factor."""
        return loss * self.loss_scale_factor if self.loss_scale_factor else loss

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """Spares these weights, and those whose name matches one of these regular expressions."""
        names = [var_names] if isinstance(var_names, str) else var_names
        self._exclusions, self._decays = (*(var_list or ()), *(names or ())), {}

    def _is_decayed(self, weight: Variable) -> bool:
        if weight not in self._decays:
            self._decays[weight] = not any(
                re.search(item, weight.name) if isinstance(item, str) else item is weight
                for item in self._exclusions
            )
        return self._decays[weight]


def takes_shared(init: _Constructor) -> _Constructor:
    """Lists `Optimizer`'s arguments in a constructor, where its own positional ones end.

    So they have Keras's places, in calls and in `help`. Those after a `*` come last.
    """
    *own, _ = inspect.signature(init).parameters.values()
    *base, others = inspect.signature(Optimizer.__init__).parameters.values()
    first = [p for p in own if p.kind is not p.KEYWORD_ONLY]
    shared = [p for p in base if p.name not in {p.name for p in own}]
    last = [p.replace(kind=p.POSITIONAL_OR_KEYWORD) for p in own[len(first) :]]
    return with_parameters(init, [*first, *shared, *last, others])


class _Scalars(NamedTuple):
    learning_rate: Tensor
    step_size: Any
    decay: Tensor | None


def only_if(
    condition: Tensor, changed: list[Variable], step: Callable[[Gradients], None], given: Gradients
) -> None:
    """Runs `step` if `condition` holds. Compiled, it always runs, and its results are dropped."""
    if condition.node is None:
        return step(given) if condition else None
    before = {variable: variable.read() for variable in changed}
    step(given)
    for variable, old in before.items():
        if (new := variable.read()) is not old:
            variable.assign(ops.where(condition, new, old))


def norm(tensors: list[Tensor]) -> Tensor:
    """The joint Euclidean norm."""
    squares = [ops.sum(ops.square(x)) for x in tensors]
    return ops.sqrt(sum(squares[1:], squares[0]))


def _shrink(grads: list[Tensor], limit: float) -> Tensor:
    """The factor, at most 1, that brings the joint norm of `grads` within `limit`."""
    return limit / ops.maximum(norm(grads), limit)


def _checked(grads: list[Any], weights: list[Variable]) -> Gradients:
    """The weights that have a gradient, each with it as a tensor of its shape and `wide_dtype`."""
    if len(grads) != len(weights):
        raise ValueError(
            f"Received {len(grads)} gradients for {len(weights)} weights. Pass the same list of "
            "weights to the tape and to the optimizer."
        )
    gradients, missing, cut = [], [], None
    for grad, weight in zip(grads, weights, strict=True):
        if not isinstance(weight, Variable):
            raise TypeError(
                f"An optimizer updates Variables, but received {type(weight).__name__}. "
                "Gradients come first, and the weights second."
            )
        if grad is None:
            missing.append(weight.path)
            cut = context.lost[1] if id(weight) in context.lost[0] else cut
            continue
        grad = convert(grad, wide_dtype(weight.dtype))
        if not dims_match(grad.dims, weight.dims):
            raise ValueError(
                f"Received a gradient of shape {grad.shape} for {weight.path!r}, which has shape "
                f"{weight.shape}. Give the gradients in the order of the weights."
            )
        gradients.append((weight, grad))
    if cut:
        context.lost = set(), None
        if not gradients:
            raise cut.error("the weights")
    if missing and not gradients:
        raise ValueError(
            f"No weight has a gradient: {missing}. Compute the loss inside the tape, from the "
            "model's predictions, with ops that have a slope (not NumPy, `round` or `argmax`)."
        )
    if missing:
        cause = f" No gradient passes through {cut}." if cut else ""
        notify(
            f"The loss does not depend on the weights {missing}, so they are not trained.{cause}"
        )
    return gradients
