"""Adafactor."""

from typing import Any, Unpack

from kerasish import ops
from kerasish.core import Tensor, Variable
from kerasish.core.arguments import not_negative, not_positive, positive
from kerasish.optimizers.optimizer import Optimizer, Shared, Slots, norm, takes_shared
from kerasish.optimizers.state import SlotGroups, wide_dtype


def _root_mean_square(x: Tensor) -> Tensor:
    return norm([x]) * max(x.size, 1) ** -0.5


class Adafactor(Optimizer):
    """Estimates a matrix's mean squares from those of its rows and columns (Shazeer, 2018).

    They decay by `1 - step ** beta_2_decay`, and `epsilon_1` keeps them above 0. A step's root mean
    square is at most `clip_threshold` times the rate times that of the weight, or `epsilon_2` if
    that is larger. `relative_step` caps the rate at `step ** -0.5`. `Optimizer` has the rest.
    """

    @takes_shared
    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_2_decay: float = -0.8,
        epsilon_1: float = 1e-30,
        epsilon_2: float = 1e-3,
        clip_threshold: float = 1.0,
        relative_step: bool = True,
        **shared: Unpack[Shared],
    ) -> None:
        super().__init__(learning_rate, **shared)
        self.beta_2_decay = not_positive("beta_2_decay", beta_2_decay)
        self.epsilon_1 = not_negative("epsilon_1", epsilon_1)
        self.epsilon_2 = not_negative("epsilon_2", epsilon_2)
        self.clip_threshold = positive("clip_threshold", clip_threshold)
        self.relative_step = relative_step

    def slot_names(self) -> SlotGroups:
        return [("rows", "columns", "velocity")]

    def _new_slot(self, name: str, weight: Variable) -> Variable | None:
        if name not in ("rows", "columns"):
            return super()._new_slot(name, weight)
        if weight.ndim < 2:  # Unused, but Keras's files have them.
            return self.add_variable((), dtype="int32", name=weight.name)
        dims = *weight.dims[:-2], weight.dims[-2 if name == "rows" else -1]
        return self.add_variable(dims, dtype=wide_dtype(weight.dtype), name=weight.name)

    def step_size(self, learning_rate: Tensor) -> tuple[Tensor, Tensor]:
        step = self._step_number(learning_rate.dtype)
        if self.relative_step:
            learning_rate = ops.minimum(learning_rate, ops.rsqrt(step))
        return learning_rate, step**self.beta_2_decay

    def update(self, weight: Tensor, grad: Tensor, old: Slots, rate: Any) -> tuple[Tensor, Slots]:
        rate, share = rate

        def moved(name: str, value: Tensor) -> Tensor:
            return (1 - share) * old[name] + share * value

        square = grad * grad + self.epsilon_1
        if weight.ndim < 2:
            new = {"velocity": moved("velocity", square)}
            move = grad * ops.rsqrt(new["velocity"])
        else:
            new = {"rows": moved("rows", ops.mean(square, -1))}
            new["columns"] = moved("columns", ops.mean(square, -2))
            rows = (new["rows"] / ops.mean(new["rows"], -1, keepdims=True))[..., None]
            columns = new["columns"][..., None, :]
            new["velocity"] = rows * columns
            # Their product underflows where a row and a column have had no gradient.
            move = grad * ops.rsqrt(rows) * ops.rsqrt(columns)
        rate = rate * ops.maximum(_root_mean_square(weight), self.epsilon_2)
        rate = rate / ops.maximum(_root_mean_square(move) / self.clip_threshold, 1)
        return weight - rate * move, new
