"""All that `compile` sets up besides the optimizer."""

from typing import Any

from kerasish import ops
from kerasish.core.errors import notify
from kerasish.metrics import Mean
from kerasish.training.compiled_loss import CompiledLoss, batch_size_of
from kerasish.training.compiled_metrics import CompiledMetrics
from kerasish.training.outputs import Outputs, symbolic


def _steps_of(model: Any) -> int:
    return int(getattr(model.optimizer, "iterations", 0))


class Objective:
    """A model's losses and metrics, in one object so that the model does not track their state."""

    _unguarded = frozenset({"_critics", "trained_on"})

    def __init__(
        self, model: Any, loss: Any, loss_weights: Any, metrics: Any, weighted_metrics: Any
    ) -> None:
        names = getattr(model, "output_names", None)
        self.tracker = Mean(name="loss")
        self.loss = CompiledLoss(loss, loss_weights, names)
        self.metrics = CompiledMetrics(metrics, weighted_metrics, names, self.loss)
        # The parts of shuffled Datasets that the latest `fit` has read.
        self.trained_on: list[Any] = []
        # Each frozen inner model that trains by itself too, with its number of steps so far.
        self._critics = {
            layer: _steps_of(layer)
            for layer in model._flatten_layers()
            if layer is not model
            and getattr(layer, "compiled", False)
            and not layer.trainable_weights
        }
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

    def review_critics(self) -> None:
        """Gives a notice if this model would train the critic that a GAN trains against."""
        for critic, steps in list(self._critics.items()):
            if critic.trainable_weights and _steps_of(critic) != steps:
                del self._critics[critic]
                notify(
                    f"{critic.name!r} was frozen when this model was compiled, but is trainable "
                    "now, so this model trains it too. If it is a GAN's critic, set its "
                    "`trainable = False` before each step of the combined model."
                )

    def track(self, loss: Any, x: Any) -> None:
        """Adds the loss of the batch `x` to a mean that does not depend on the batches' sizes.

        Each row counts once or, in a loss that is a mean over unmasked steps, each of those.
        """
        value, weight = ops.mean(loss), batch_size_of(x)
        for part, factor, mean, before in getattr(loss, "loss_parts", ()):
            if mean is None:
                weight = part.divisor
                continue
            # Among several losses, this puts the part's own mean in the place of its mean by rows.
            after, batches = mean.result(), ops.cast(self.tracker.count, part.dtype) / weight
            value += factor * (after - part + (after - before) * batches)
        self.tracker.update_state(value, weight)
