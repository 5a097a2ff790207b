"""The `metrics` and `weighted_metrics` of `compile` as one metric of all the outputs."""

from typing import Any, NamedTuple

from kerasish import losses, metrics, ops, tree
from kerasish.core import Tensor, Variable, convert
from kerasish.core.context import context, initializing
from kerasish.core.errors import notify
from kerasish.losses.alignment import align_targets, map_tensors
from kerasish.metrics import Metric
from kerasish.metrics.confusion import range_doubt
from kerasish.naming import unused_name
from kerasish.serialization import is_ours
from kerasish.training.class_weights import UNWEIGHTED
from kerasish.training.compiled_loss import CompiledLoss, map_objects, name_of
from kerasish.training.outputs import Outputs, targets_for

# Names whose meaning depends on the shapes: binary, for class indices, for one-hot targets.
_ACCURACIES = "BinaryAccuracy", "SparseCategoricalAccuracy", "CategoricalAccuracy"
_ENTROPIES = "BinaryCrossentropy", "SparseCategoricalCrossentropy", "CategoricalCrossentropy"
_BY_SHAPE = {"accuracy": _ACCURACIES, "acc": _ACCURACIES, "crossentropy": _ENTROPIES}


class _Entry(NamedTuple):
    metric: Metric
    output: int
    is_weighted: bool


def _checked(identifier: Any) -> Any:
    """Finds unknown names at once. Metrics themselves are made later, one for each output."""
    if (isinstance(identifier, str) and identifier.lower() in _BY_SHAPE) or identifier is None:
        return identifier
    found = metrics.get(identifier)
    return identifier if isinstance(identifier, str) else found


def _as_metric(identifier: Any, target: Any, output: Tensor) -> Metric:
    if isinstance(identifier, str) and identifier.lower() in _BY_SHAPE:
        target = convert(target)
        is_sparse = target.ndim < output.ndim or target.shape[-1:] == (1,)
        kind = 0 if output.ndim < 2 or output.shape[-1] == 1 else 1 if is_sparse else 2
        return getattr(metrics, _BY_SHAPE[identifier.lower()][kind])(name=identifier)
    found = metrics.get(identifier)
    name = identifier if isinstance(identifier, str) else name_of(found)
    if not isinstance(found, Metric):
        return metrics.MeanMetricWrapper(found, name=name)
    if isinstance(identifier, str):
        found.name = identifier
    return found


def _expects_probabilities(metric: Any, output: Tensor) -> bool:
    """Whether one of our metrics would misread logits. A chosen threshold is for the raw output."""
    if not is_ours(metric.update_state) or getattr(metric, "from_logits", False):
        return False
    if getattr(metric, "presumes_probabilities", False):
        return True
    if hasattr(metric, "beta"):  # Of several columns, an F-score picks the largest.
        return metric.threshold is None and (output.ndim < 2 or output.dims[-1] == 1)
    function = getattr(metric, "fn", None)
    if function is metrics.binary_accuracy:
        return not getattr(metric, "has_chosen_threshold", hasattr(metric, "threshold"))
    return isinstance(metric, metrics.AUC) or function in (
        losses.binary_crossentropy,
        losses.binary_focal_crossentropy,
        losses.categorical_crossentropy,
        losses.categorical_focal_crossentropy,
        losses.sparse_categorical_crossentropy,
        losses.kl_divergence,
    )


def _widened(target: Tensor) -> Tensor:
    """Targets in which a user's arithmetic does not wrap around, as `y - 1` does in uint8."""
    return (
        ops.cast(target, "int32")
        if target.dtype.kind in "iu" and target.dtype.bits < 32
        else target
    )


class CompiledMetrics:
    """Has the methods of a Metric, with a dict as its result. It is built by its first update."""

    name = "compile_metrics"

    def __init__(self, plain: Any, weighted: Any, output_names: Any, loss: CompiledLoss) -> None:
        self._given = {
            "metrics": map_objects(_checked, plain),
            "weighted_metrics": map_objects(_checked, weighted),
        }
        self._output_names, self._loss = output_names, loss
        self.is_empty = all(leaf is None for leaf in tree.flatten(self._given))
        self.outputs: Outputs | None = None
        self.entries: dict[str, _Entry] = {}

    @property
    def metrics(self) -> list[Metric]:
        return [entry.metric for entry in self.entries.values()]

    @property
    def variables(self) -> list[Variable]:
        return [variable for metric in self.metrics for variable in metric.variables]

    def assign(self, outputs: Outputs) -> list[tuple[Any, int, bool]]:
        """Each metric as it was given, with its output and whether it is weighted."""
        found = []
        for argument, given in self._given.items():
            if len(outputs) == 1 and not isinstance(given, dict):
                given = [given]
            elif isinstance(given, (list, tuple)) and not any(map(tree.is_nested, given)):
                # As in Keras 2, a flat list that cannot be one for each output is for them all.
                counts = 0, len(outputs), len({path[:1] for path in outputs.paths})
                given = given if len(given) in counts else [given] * len(outputs)
            groups = outputs.match(given or None, argument, shared=False)
            for position, group in enumerate(groups):
                named = [leaf for leaf in tree.flatten(group) if leaf is not None]
                found += [(leaf, position, argument != "metrics") for leaf in named]
        return sorted(found, key=lambda item: item[1])

    def build(self, y_true: Any, y_pred: Any) -> None:
        """Makes the metrics for targets and outputs like these, unless that has been done."""
        if self.outputs is not None:
            return
        outputs, predictions = Outputs(y_pred, self._output_names), tree.flatten(y_pred)
        assigned = self.assign(outputs)
        positions = {position for _, position, _ in assigned}
        targets = targets_for(outputs, y_true, positions)
        entries: dict[str, _Entry] = {}
        with initializing(self):
            for identifier, position, is_weighted in assigned:
                metric = _as_metric(identifier, targets[position], predictions[position])
                if any(metric is entry.metric for entry in entries.values()):
                    # One object that was fed twice would report a mixture in both places.
                    metric = type(metric).from_config(metric.get_config())
                output = outputs.names[position] if len(outputs) > 1 else None
                prefix = f"{output}_" if output else ""
                if is_weighted and prefix + metric.name in entries:
                    prefix += "weighted_"
                name = unused_name(prefix + metric.name, entries)
                entries[name] = _Entry(metric, position, is_weighted)
            self.outputs, self.entries = outputs, entries

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Updates every metric. Only the weighted ones see `sample_weight`."""
        self.build(y_true, y_pred)
        assert self.outputs is not None
        positions = {entry.output for entry in self.entries.values()}
        targets = targets_for(self.outputs, y_true, positions)
        weights = self.outputs.match(sample_weight, "sample_weight")
        predictions = tree.flatten(y_pred)
        for metric, position, is_weighted in self.entries.values():
            pair = targets[position], predictions[position]
            if isinstance(pair[1], Tensor) and _expects_probabilities(metric, pair[1]):
                pair = pair[0], self._loss.probabilities(pair[1], position)
            if context.trace and (doubt := range_doubt(metric, pair[1])):
                self._loss.doubts.note(*doubt)  # In eager code, the metric itself speaks.
            if not is_ours(metric.update_state):  # Ours see to it themselves.
                pair = align_targets(map_tensors(_widened, pair[0]), pair[1]), pair[1]
            if is_weighted:
                metric.update_state(*pair, sample_weight=weights[position])
            else:
                if weights[position] is not None and self._given["weighted_metrics"] is None:
                    notify(UNWEIGHTED)
                metric.update_state(*pair)

    def reset_state(self) -> None:
        """Resets every metric."""
        for metric in self.metrics:
            metric.reset_state()

    def result(self) -> dict[str, Any]:
        """Each metric's value by its name in the logs. A metric's own dict is merged in."""
        results: dict[str, Any] = {}
        for name, (metric, _, _) in self.entries.items():
            value, prefix = metric.result(), name.rpartition(metric.name)[0]
            if isinstance(value, dict):
                results.update({prefix + key: part for key, part in value.items()})
            else:
                results[name] = value
        return results
