"""Gradient descent."""

from typing import Any, Unpack

from kerasish.core import Tensor
from kerasish.core.arguments import fraction
from kerasish.optimizers.optimizer import Optimizer, Shared, Slots, takes_shared
from kerasish.optimizers.state import SlotGroups


class SGD(Optimizer):
    """Steps against the gradient, and keeps the fraction `momentum` of the step before.

    `nesterov` looks one step further along the momentum. `Optimizer` has the other arguments.
    """

    @takes_shared
    def __init__(
        self,
        learning_rate: Any = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        **shared: Unpack[Shared],
    ) -> None:
        super().__init__(learning_rate, **shared)
        self.momentum, self.nesterov = fraction("momentum", momentum), nesterov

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
