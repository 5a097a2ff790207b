"""Lion."""

from typing import Any, Unpack

from kerasish import ops
from kerasish.core import Tensor
from kerasish.core.arguments import below_one, fraction
from kerasish.optimizers.optimizer import Optimizer, Shared, Slots, takes_shared
from kerasish.optimizers.state import SlotGroups


class Lion(Optimizer):
    """Steps by the sign of a mix of the gradient and, by `beta_1`, its moving mean.

    That mean decays by `beta_2` a step. `Optimizer` has the other arguments.
    """

    @takes_shared
    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.99,
        **shared: Unpack[Shared],
    ) -> None:
        super().__init__(learning_rate, **shared)
        self.beta_1 = fraction("beta_1", beta_1)
        self.beta_2 = below_one("beta_2", beta_2)

    def slot_names(self) -> SlotGroups:
        return [("momentum",)]

    def update(self, weight: Tensor, grad: Tensor, old: Slots, rate: Any) -> tuple[Tensor, Slots]:
        direction = ops.sign(self.beta_1 * old["momentum"] + (1 - self.beta_1) * grad)
        mean = self.beta_2 * old["momentum"] + (1 - self.beta_2) * grad
        return weight - rate * direction, {"momentum": mean}
