"""Gradient descent."""

from typing import Any

from kerasish.core import Tensor
from kerasish.optimizers import arguments
from kerasish.optimizers.optimizer import Optimizer, Slots
from kerasish.optimizers.state import SlotGroups


class SGD(Optimizer):
    """Steps against the gradient, and keeps the fraction `momentum` of the step before.

    `nesterov` looks one step further along the momentum. `Optimizer` has the other arguments.
    """

    def __init__(
        self,
        learning_rate: Any = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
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
        super().__init__(**arguments.shared(locals()))
        self.momentum, self.nesterov = arguments.fraction("momentum", momentum), nesterov

    def slot_names(self) -> SlotGroups:
        return [("momentum",)] if self.momentum else []

    def update(
        self, weight: Tensor, grad: Tensor, old: Slots, rate: Tensor
    ) -> tuple[Tensor, Slots]:
        descent = rate * grad
        if not self.momentum:
            return weight - descent, {}
        momentum = self.momentum * old["momentum"] - descent
        move = self.momentum * momentum - descent if self.nesterov else momentum
        return weight + move, {"momentum": momentum}
