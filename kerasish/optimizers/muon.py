"""Muon."""

import re
from collections.abc import Sequence
from typing import Any, Unpack

from kerasish import ops
from kerasish.core import Tensor, Variable
from kerasish.core.arguments import below_one, count, fraction, not_negative, optional, positive
from kerasish.optimizers.adam import moments, unbiased
from kerasish.optimizers.optimizer import Optimizer, SharedButDecay, Slots, norm, takes_shared
from kerasish.optimizers.state import SlotGroups


class Muon(Optimizer):
    """Steps a matrix by its gradient's `momentum`, made nearly orthogonal (Jordan, 2024).

    That takes `ns_steps` rounds of the polynomial `muon_a x + muon_b x**3 + muon_c x**5` on its
    singular values. `rms_rate`, unless `None`, is about the root mean square of the result.

    AdamW, with the `adam_` arguments, takes the other weights: those that are not matrices, those
    whose path matches one of `exclude_layers`, and with `exclude_embeddings` those with "embedding"
    in it. Exclude the output layer. `Optimizer` has the other arguments.
    """

    @takes_shared
    def __init__(
        self,
        learning_rate: Any = 0.001,
        adam_beta_1: float = 0.9,
        adam_beta_2: float = 0.999,
        adam_weight_decay: float | None = 0.004,
        epsilon: float = 1e-7,
        weight_decay: float | None = 0.004,
        *,
        exclude_layers: Sequence[str] | None = None,
        exclude_embeddings: bool = True,
        muon_a: float = 3.4445,
        muon_b: float = -4.775,
        muon_c: float = 2.0315,
        adam_lr_ratio: float = 1,
        momentum: float = 0.95,
        ns_steps: int = 5,
        nesterov: bool = True,
        rms_rate: float | None = 0.2,
        **shared: Unpack[SharedButDecay],
    ) -> None:
        super().__init__(learning_rate, weight_decay, **shared)
        self.adam_beta_1 = below_one("adam_beta_1", adam_beta_1)
        self.adam_beta_2 = below_one("adam_beta_2", adam_beta_2)
        self.adam_weight_decay = optional(not_negative, "adam_weight_decay", adam_weight_decay)
        self.adam_lr_ratio = not_negative("adam_lr_ratio", adam_lr_ratio)
        self.epsilon = not_negative("epsilon", epsilon)
        is_one = isinstance(exclude_layers, str)
        self.exclude_layers: list[Any] = [exclude_layers] if is_one else list(exclude_layers or ())
        self.exclude_embeddings = exclude_embeddings
        self.muon_a, self.muon_b, self.muon_c = muon_a, muon_b, muon_c
        self.momentum, self.nesterov = fraction("momentum", momentum), nesterov
        self.ns_steps = count("ns_steps", ns_steps)
        self.rms_rate = optional(positive, "rms_rate", rms_rate)

    def slot_names(self) -> SlotGroups:
        return [("momentum", "velocity")]

    def _new_slot(self, name: str, weight: Variable) -> Variable | None:
        """Only the weights that AdamW takes have a velocity, and by that they are known."""
        is_embedding = self.exclude_embeddings and "embedding" in weight.path.lower()
        is_excluded = is_embedding or any(re.search(x, weight.path) for x in self.exclude_layers)
        if name == "velocity" and weight.ndim == 2 and not is_excluded:
            return None
        return super()._new_slot(name, weight)

    def _decay_of(self, weight: Variable) -> float | None:
        return self.adam_weight_decay if weight in self._slots["velocity"] else self.weight_decay

    def step_size(self, learning_rate: Tensor) -> tuple[Tensor, Tensor]:
        step, for_adam = self._step_number(learning_rate.dtype), learning_rate * self.adam_lr_ratio
        return learning_rate, unbiased(for_adam, step, self.adam_beta_1, self.adam_beta_2)

    def _orthogonal(self, x: Tensor) -> Tensor:
        x = x * (1 / (norm([x]) + 1e-7))
        is_tall = x.dims[0] > x.dims[1]  # Multiply along the longer side, for a smaller square.
        for _ in range(self.ns_steps):
            gram = x.T @ x if is_tall else x @ x.T
            factor = self.muon_b * gram + self.muon_c * (gram @ gram)
            x = self.muon_a * x + (x @ factor if is_tall else factor @ x)
        return x

    def update(self, weight: Tensor, grad: Tensor, old: Slots, rate: Any) -> tuple[Tensor, Slots]:
        rate, adam_rate = rate
        if "velocity" in old:
            mean, square = moments(old, grad, self.adam_beta_1, self.adam_beta_2)
            move = adam_rate * mean / (ops.sqrt(square) + self.epsilon)
            return weight - move, {"momentum": mean, "velocity": square}
        total = self.momentum * old["momentum"] + grad
        move = self._orthogonal(grad + self.momentum * total if self.nesterov else total)
        if self.rms_rate is not None:
            rate = rate * (self.rms_rate * max(weight.dims) ** 0.5)
        return weight - rate * move, {"momentum": total}
