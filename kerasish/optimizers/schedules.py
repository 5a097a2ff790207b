"""Learning rates that are a function of the step, which counts from 0."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from kerasish import ops, serialization
from kerasish.core import DType, Tensor, convert
from kerasish.core.arguments import not_negative, positive
from kerasish.core.dtypes import FLOAT32, FLOAT64, floatx
from kerasish.core.errors import notify
from kerasish.serialization.configurable import set_default_name


class LearningRateSchedule(serialization.Configurable):
    """Maps the step, an integer tensor, to a learning rate. A subclass writes `__call__(step)`."""

    def __call__(self, step: Any) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} needs a `__call__(step)`.")


def rate_dtype() -> DType:
    """The dtype of learning rates, which is never a half float."""
    return FLOAT64 if floatx() is FLOAT64 else FLOAT32


def _as_float(value: Any) -> Tensor:
    return convert(value, rate_dtype())


class _PeriodicDecay(LearningRateSchedule):
    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if _PeriodicDecay in cls.__bases__:
            set_default_name(cls, cls.__name__)

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        decay_rate: float,
        staircase: bool = False,
        name: str = "",
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.decay_steps = positive("decay_steps", decay_steps)
        self.decay_rate, self.staircase, self.name = decay_rate, staircase, name

    def _periods(self, step: Any) -> Tensor:
        periods = _as_float(step) / self.decay_steps
        return ops.floor(periods) if self.staircase else periods


class ExponentialDecay(_PeriodicDecay):
    """`initial * decay_rate ** (step / decay_steps)`; `staircase` rounds the power down."""

    def __call__(self, step: Any) -> Tensor:
        return self.initial_learning_rate * self.decay_rate ** self._periods(step)


class InverseTimeDecay(_PeriodicDecay):
    """`initial / (1 + decay_rate * step / decay_steps)`; `staircase` rounds the quotient down."""

    def __call__(self, step: Any) -> Tensor:
        return self.initial_learning_rate / (1 + self.decay_rate * self._periods(step))


class PiecewiseConstantDecay(LearningRateSchedule):
    """`values[i]` up to and including the step `boundaries[i]`, and the last value after them."""

    def __init__(
        self, boundaries: Sequence[float], values: Sequence[float], name: str = "PiecewiseConstant"
    ) -> None:
        if len(values) != len(boundaries) + 1:
            raise ValueError(
                f"Received {len(values)} values for {len(boundaries)} boundaries, but expected "
                "one more value than there are boundaries."
            )
        if list(boundaries) != sorted(boundaries):
            raise ValueError(f"Received boundaries={boundaries}, but expected a rising order.")
        self.boundaries, self.values, self.name = boundaries, values, name

    def __call__(self, step: Any) -> Tensor:
        step, rate = convert(step), _as_float(self.values[0])
        for boundary, value in zip(self.boundaries, self.values[1:], strict=True):
            rate = ops.where(step > boundary, value, rate)
        return rate


class PolynomialDecay(LearningRateSchedule):
    """Falls to `end_learning_rate` as `(1 - step / decay_steps) ** power`, and stays there.

    With `cycle`, the end moves on by `decay_steps` whenever it is passed.
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        end_learning_rate: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        name: str = "PolynomialDecay",
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.decay_steps = positive("decay_steps", decay_steps)
        self.end_learning_rate, self.power = end_learning_rate, power
        self.cycle, self.name = cycle, name

    def __call__(self, step: Any) -> Tensor:
        periods = _as_float(step) / self.decay_steps
        done = periods / ops.maximum(ops.ceil(periods), 1) if self.cycle else periods
        span = self.initial_learning_rate - self.end_learning_rate
        return span * (1 - ops.minimum(done, 1)) ** self.power + self.end_learning_rate


def _cosine_fall(done: Tensor) -> Tensor:
    return 0.5 * (1 + ops.cos(math.pi * done))


class CosineDecay(LearningRateSchedule):
    """Falls along half a cosine, over `decay_steps`, to the fraction `alpha` of its start.

    With a `warmup_target`, the rate first moves to that in a straight line over `warmup_steps`.
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        alpha: float = 0.0,
        name: str = "CosineDecay",
        warmup_target: float | None = None,
        warmup_steps: float = 0,
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.decay_steps = positive("decay_steps", decay_steps)
        self.alpha, self.name, self.warmup_target = alpha, name, warmup_target
        self.warmup_steps = not_negative("warmup_steps", warmup_steps)
        if warmup_steps and warmup_target is None:
            notify("`warmup_steps` has no effect without a `warmup_target`. Give that too.")

    def __call__(self, step: Any) -> Tensor:
        step, start = _as_float(step), self.initial_learning_rate
        if self.warmup_target is None:
            peak, warmup = start, 0.0
        else:
            peak, warmup = self.warmup_target, self.warmup_steps
        fall = _cosine_fall(ops.minimum((step - warmup) / self.decay_steps, 1))
        rate = peak * ((1 - self.alpha) * fall + self.alpha)
        if not warmup:
            return rate
        return ops.where(step < warmup, start + (peak - start) * (step / warmup), rate)


class CosineDecayRestarts(LearningRateSchedule):
    """Cosine falls to the fraction `alpha` of the initial rate, one after another.

    Each lasts `t_mul` times as long as the one before, and starts `m_mul` times as high.
    """

    def __init__(
        self,
        initial_learning_rate: float,
        first_decay_steps: float,
        t_mul: float = 2.0,
        m_mul: float = 1.0,
        alpha: float = 0.0,
        name: str = "SGDRDecay",
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.first_decay_steps = positive("first_decay_steps", first_decay_steps)
        self.t_mul, self.m_mul, self.alpha = positive("t_mul", t_mul), m_mul, alpha
        self.name = name

    def __call__(self, step: Any) -> Tensor:
        periods = convert(step, FLOAT64) / self.first_decay_steps
        if self.t_mul == 1:
            restarts = ops.floor(periods)
            done = periods - restarts
        else:
            # Periods form a geometric series. The nudge keeps a restart on its exact step.
            growth = 1 + periods * (self.t_mul - 1)
            restarts = ops.floor(ops.log(growth) / math.log(self.t_mul) + 1e-12)
            done = (growth / self.t_mul**restarts - 1) / (self.t_mul - 1)
        fall = self.m_mul ** _as_float(restarts) * _cosine_fall(_as_float(done))
        return self.initial_learning_rate * ((1 - self.alpha) * fall + self.alpha)


_KNOWN = serialization.subclasses_in(globals(), LearningRateSchedule)


def serialize(learning_rate_schedule: Any) -> Any:
    """A schedule as JSON data."""
    return serialization.serialize(learning_rate_schedule)


def deserialize(config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    """The schedule that `serialize` described."""
    with serialization.custom_object_scope(custom_objects):
        return serialization.resolve(config, "schedule", _KNOWN)
