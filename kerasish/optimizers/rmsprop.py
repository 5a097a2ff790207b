"""RMSprop."""

from typing import Any, Unpack

from kerasish import ops
from kerasish.core import Tensor
from kerasish.core.arguments import below_one, fraction, not_negative
from kerasish.optimizers.optimizer import Optimizer, Shared, Slots, takes_shared
from kerasish.optimizers.state import SlotGroups


class RMSprop(Optimizer):
    """Divides the gradient by the root of its mean square, which decays by `rho` a step.

    `centered` uses the variance in place of the mean square. `Optimizer` has the other arguments.
    """

    @takes_shared
    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-7,
        centered: bool = False,
        **shared: Unpack[Shared],
    ) -> None:
        super().__init__(learning_rate, **shared)
        self.rho = below_one("rho", rho)
        self.momentum = fraction("momentum", momentum)
        self.epsilon, self.centered = not_negative("epsilon", epsilon), centered

    def slot_names(self) -> SlotGroups:
        wanted = {"velocity": True, "momentum": self.momentum, "average_gradient": self.centered}
        return [(name,) for name, is_wanted in wanted.items() if is_wanted]

    def update(
        self, weight: Tensor, grad: Tensor, old: Slots, rate: Tensor
    ) -> tuple[Tensor, Slots]:
        square = self.rho * old["velocity"] + (1 - self.rho) * (grad * grad)
        new = {"velocity": square}
        if self.centered:
            mean = self.rho * old["average_gradient"] + (1 - self.rho) * grad
            new["average_gradient"] = mean
            # Under a steady gradient, rounding can take the variance below 0.
            square = ops.relu(square - mean * mean)
        move = rate * grad / ops.sqrt(square + self.epsilon)
        if self.momentum:
            move = new["momentum"] = self.momentum * old["momentum"] + move
        return weight - move, new
