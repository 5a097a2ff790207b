"""The `loss` and `loss_weights` of `compile` as one function of all the outputs."""

from itertools import cycle
from numbers import Real
from typing import Any, NamedTuple

from kerasish import losses, ops, tree
from kerasish.core import Tensor
from kerasish.core.context import context, initializing
from kerasish.core.primitives.checks import check
from kerasish.layers.inputs import masks_of
from kerasish.metrics import Mean
from kerasish.naming import snake_case
from kerasish.serialization import is_ours
from kerasish.training.outputs import Outputs, targets_for, unused_name
from kerasish.training.slopes import Slopes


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


def _checked_if_binary(loss: losses.Loss, target: Any, output: Any, weights: Any) -> Any:
    """`target`, unless a binary cross-entropy would get whole labels other than 0 and 1.

    Noisy labels may stray outside that range, and weights or a mask may hide a marker such as -1.
    """
    binary = losses.binary_crossentropy, losses.binary_focal_crossentropy
    is_plain = isinstance(target, Tensor) and is_ours(type(loss)) and weights is None
    if not is_plain or getattr(loss, "fn", None) not in binary or masks_of(output) is not None:
        return target
    wide = ops.cast(target, "float64" if target.dtype == "float64" else "float32")
    valid = ((wide >= 0) & (wide <= 1)) | (ops.floor(wide) != wide)
    problem = "Label {value} is out of range: a binary cross-entropy expects 0 to 1"
    fix = 'Map two classes to 0 and 1. For more, use loss="sparse_categorical_crossentropy".'
    return check(target, valid, problem, fix)


def _refuse_constant(output: Any) -> None:
    source = getattr(output, "logits", None)
    if source and source[:2] == ("softmax", output.ndim - 1) and output.dims[-1] == 1:
        raise ValueError(
            f"The output of shape {output.shape} is a softmax over one unit, which is always 1 and "
            'learns nothing. Use "sigmoid" for two classes, or no activation for a regression.'
        )


def _is_built_in(loss: losses.Loss) -> bool:
    return is_ours(type(loss)) and is_ours(getattr(loss, "fn", type(loss)))


def _with_slope(loss: losses.Loss, target: Any, output: Any, weights: Any) -> Tensor:
    """The value of a user's loss, unless it is being differentiated and has no gradient."""
    tensors = [x for x in tree.flatten(output) if isinstance(x, Tensor)]
    tracked = [x for x in tensors if any(tape.is_tracking(x) for tape in context.tapes)]
    if not tracked:
        return loss(target, output, weights)
    with Slopes(watch_accessed_variables=False) as slopes:
        slopes.watch(tracked)
        value = loss(target, output, weights)
    slopes.require(value, "the predictions")
    return value


class _Term(NamedTuple):
    loss: losses.Loss
    factor: Any
    positions: list[int]
    # Set if the loss takes the whole structure `y_pred[key]`, rather than one output.
    key: Any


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
        self._terms: list[_Term] = []

    def build(self, outputs: Outputs) -> None:
        """Gives each output its losses."""
        given, factors = self._given, self._given_weights
        if len(outputs) == 1:  # Lists then hold its several losses.
            given, factors = ([x] if isinstance(x, (list, tuple)) else x for x in (given, factors))
        matched = outputs.match(given, "loss"), outputs.match(factors, "loss_weights")
        terms: list[_Term] = []
        for position, (group, weights) in enumerate(zip(*matched, strict=True)):
            found, numbers = tree.flatten(group), tree.flatten(weights)
            if len(numbers) not in (1, len(found)):
                raise ValueError(
                    f"`loss_weights` has {len(numbers)} weights for {outputs.label(position)}, "
                    f"but `loss` has {len(found)} for it. Give one weight for each loss."
                )
            key = outputs.group_key(given, position)
            if key is not None and terms and terms[-1].key == key:
                terms[-1].positions.append(position)
                continue
            pairs = zip(found, cycle(numbers), strict=False)
            terms += [_Term(loss, number, [position], key) for loss, number in pairs if loss]
        if isinstance(given, dict):  # Keras lists a dict's losses in the order they were written.
            order = {(key,): number for number, key in enumerate(given)}
            terms.sort(key=lambda term: order.get(outputs.paths[term.positions[0]][:1], 0))
        names: list[str] = []
        for loss, _, positions, key in terms if len(terms) > 1 else ():
            name = key if isinstance(key, str) else outputs.names[positions[0]]
            names.append(unused_name(f"{name or loss.name}_loss", names))
        with initializing(self):
            self.outputs, self._terms = outputs, terms
            self.metrics = [Mean(name=name) for name in names]

    def _targets(self, y: Any) -> list[Any]:
        assert self.outputs is not None
        return targets_for(self.outputs, y, {n for term in self._terms for n in term.positions})

    def __call__(self, y: Any, y_pred: Any, sample_weight: Any) -> Tensor:
        if self.outputs is None:
            self.build(Outputs(y_pred, self._output_names))
        assert self.outputs is not None
        targets, predictions = self._targets(y), tree.flatten(y_pred)
        weights = self.outputs.match(sample_weight, "sample_weight")
        values = []
        for number, (loss, factor, positions, key) in enumerate(self._terms):
            output = predictions[positions[0]] if key is None else y_pred[key]
            target = tree.pack_sequence_as(output, [targets[n] for n in positions])
            _refuse_constant(output)
            target = _checked_if_binary(loss, target, output, weights[positions[0]])
            if _is_built_in(loss) or (isinstance(factor, Real) and not factor):
                value = loss(target, output, weights[positions[0]])
            else:
                value = _with_slope(loss, target, output, weights[positions[0]])
            if self.metrics:
                self.metrics[number].update_state(ops.mean(value), batch_size_of(output))
            values.append(value if factor is None else value * factor)
        return sum(values[1:], values[0])

    def from_logits(self, position: int) -> losses.Loss | None:
        """One of our losses that takes this output for logits, if there is any."""
        ours = (t.loss for t in self._terms if position in t.positions and _is_built_in(t.loss))
        return next((loss for loss in ours if getattr(loss, "from_logits", False)), None)

    def class_targets(self, y: Any) -> list[Any]:
        """Those of the targets that a cross-entropy or a hinge takes for classes."""
        return [
            self._targets(y)[position]
            for loss, _, (position, *_), _ in self._terms
            if _is_built_in(loss)
            and name_of(getattr(loss, "fn", loss)).endswith(("crossentropy", "hinge"))
        ]

    def check_targets(self, y: Any, like: list[Tensor], weights: Any, outputs: Any) -> None:
        """Has those losses that are ours look at `y`, beside predictions `like` the `outputs`."""
        if self.outputs is None:
            return
        targets = self._targets(y)
        for loss, _, (position, *_), _ in self._terms:
            if _is_built_in(loss):
                loss(targets[position], like[position])
                _checked_if_binary(loss, targets[position], outputs[position], weights)
