"""Lion."""

from typing import Any

from kerasish import ops
from kerasish.core import Tensor
from kerasish.optimizers import arguments
from kerasish.optimizers.optimizer import Optimizer, Slots
from kerasish.optimizers.state import SlotGroups


class Lion(Optimizer):
    """Steps by the sign of a mix of the gradient and, by `beta_1`, its moving mean.

    That mean decays by `beta_2` a step. `Optimizer` has the other arguments.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.99,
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
        self.beta_1 = arguments.fraction("beta_1", beta_1)
        self.beta_2 = arguments.below_one("beta_2", beta_2)

    def slot_names(self) -> SlotGroups:
        return [("momentum",)]

    def update(self, weight: Tensor, grad: Tensor, old: Slots, rate: Any) -> tuple[Tensor, Slots]:
        direction = ops.sign(self.beta_1 * old["momentum"] + (1 - self.beta_1) * grad)
        mean = self.beta_2 * old["momentum"] + (1 - self.beta_2) * grad
        return weight - rate * direction, {"momentum": mean}
