"""The `loss` and `loss_weights` of `compile` as one function of all the outputs."""

from numbers import Real
from typing import Any

from kerasish import losses, ops, tree
from kerasish.core import Tensor
from kerasish.core.context import initializing
from kerasish.metrics import Mean
from kerasish.naming import snake_case
from kerasish.training.outputs import Outputs, targets_for, unused_name


def _as_loss(identifier: Any) -> losses.Loss | None:
    if identifier is None:
        return None
    loss = losses.get(identifier)
    if isinstance(loss, losses.Loss):
        return loss
    name = identifier if isinstance(identifier, str) else None
    return losses.LossFunctionWrapper(loss, name=name or name_of(loss))


def name_of(function: Any) -> str:
    """What a user's function, partial or callable object is called in the logs."""
    function = getattr(function, "func", function)
    name = getattr(function, "name", None) or getattr(function, "__name__", None)
    return str(name or snake_case(type(function).__name__)).strip("<>")


def is_config(value: Any) -> bool:
    """Whether a dict describes one object, rather than something for each output."""
    return isinstance(value, dict) and "class_name" in value and "config" in value


def map_objects(function: Any, given: Any) -> Any:
    """Like `tree.map_structure`, but a config is a leaf."""
    if isinstance(given, dict) and not is_config(given):
        return {key: map_objects(function, value) for key, value in given.items()}
    if isinstance(given, (list, tuple)):
        return [map_objects(function, value) for value in given]
    return function(given)


def batch_size_of(data: Any) -> Any:
    """The number of rows in a batch."""
    first = next((leaf for leaf in tree.flatten(data) if leaf is not None), None)
    dims = getattr(first, "dims", None) or getattr(first, "shape", None)
    return dims[0] if dims else 1


class CompiledLoss:
    """The weighted sum of the outputs' losses. With several, `metrics` follow each, unweighted."""

    def __init__(self, loss: Any, loss_weights: Any, output_names: Any) -> None:
        self._given = map_objects(_as_loss, loss)
        self._given_weights, self._output_names = loss_weights, output_names
        for weight in tree.flatten(loss_weights):
            if weight is not None and not isinstance(weight, Real) and not hasattr(weight, "shape"):
                raise TypeError(f"Received {weight!r} in `loss_weights`, but expected a number.")
        self.is_empty = all(leaf is None for leaf in tree.flatten(self._given))
        if self.is_empty and loss_weights is not None:
            raise ValueError("Received `loss_weights`, but no `loss` for them to weight.")
        self.outputs: Outputs | None = None
        self.metrics: list[Mean] = []

    def build(self, outputs: Outputs) -> None:
        """Gives each output its loss."""
        with initializing(self):
            self._losses = outputs.match(self._given, "loss")
            self._weights = outputs.match(self._given_weights, "loss_weights")
            if any(map(tree.is_nested, self._losses)):
                raise ValueError("An output can have only one loss. Add them up in a function.")
            used = [(n, loss) for n, loss in zip(outputs.names, self._losses, strict=True) if loss]
            names: list[str] = []
            for name, loss in used if len(used) > 1 else ():
                names.append(unused_name(f"{name or loss.name}_loss", names))
            self.metrics = [Mean(name=name) for name in names]
            self.outputs = outputs

    def __call__(self, y: Any, y_pred: Any, sample_weight: Any) -> Tensor:
        if self.outputs is None:
            self.build(Outputs(y_pred, self._output_names))
        assert self.outputs is not None
        targets = targets_for(self.outputs, y, [loss is not None for loss in self._losses])
        weights = self.outputs.match(sample_weight, "sample_weight")
        terms, trackers = [], iter(self.metrics)
        for loss, factor, target, output, weight in zip(
            self._losses, self._weights, targets, tree.flatten(y_pred), weights, strict=True
        ):
            if loss is None:
                continue
            value = loss(target, output, weight)
            if self.metrics:
                next(trackers).update_state(ops.mean(value), batch_size_of(output))
            terms.append(value if factor is None else value * factor)
        return sum(terms[1:], terms[0])

    def check_targets(self, y: Any, like: list[Tensor]) -> None:
        """Has those losses that are ours look at `y`, beside predictions `like` these."""
        if self.outputs is None:
            return
        targets = targets_for(self.outputs, y, [loss is not None for loss in self._losses])
        for loss, target, output in zip(self._losses, targets, like, strict=True):
            parts = type(loss), getattr(loss, "fn", type(loss))
            if all(str(getattr(part, "__module__", "")).startswith("kerasish.") for part in parts):
                loss(target, output)
