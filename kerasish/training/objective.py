"""All that `compile` sets up besides the optimizer."""

from typing import Any

from kerasish import ops
from kerasish.metrics import Mean
from kerasish.training.compiled_loss import CompiledLoss, batch_size_of
from kerasish.training.compiled_metrics import CompiledMetrics
from kerasish.training.outputs import Outputs, symbolic


class Objective:
    """A model's losses and metrics, in one object so that the model does not track their state."""

    def __init__(
        self, model: Any, loss: Any, loss_weights: Any, metrics: Any, weighted_metrics: Any
    ) -> None:
        names = getattr(model, "output_names", None)
        self.tracker = Mean(name="loss")
        self.loss = CompiledLoss(loss, loss_weights, names)
        self.metrics = CompiledMetrics(metrics, weighted_metrics, names)
        # A Functional model's outputs are known already, so mistakes in their names show now.
        if symbolic(model, "outputs"):
            outputs = Outputs(model.output, names)
            self.metrics.assign(outputs)
            if not self.loss.is_empty:
                self.loss.build(outputs)

    def all_metrics(self) -> list[Any]:
        """The tracker of the total loss, the compiled metrics, and each output's loss."""
        compiled = [] if self.metrics.is_empty else [self.metrics]
        return [self.tracker, *compiled, *self.loss.metrics]

    def track(self, loss: Any, x: Any) -> None:
        """Adds the loss of the batch `x` to the mean, in which each row counts once."""
        self.tracker.update_state(ops.mean(loss), batch_size_of(x))
