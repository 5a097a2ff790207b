"""`class_weight` as sample weights."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from kerasish import tree
from kerasish.core.dtypes import floatx
from kerasish.core.errors import reporting
from kerasish.training.outputs import symbolic
from kerasish.training.packing import unpack_x_y_sample_weight

UNWEIGHTED = (
    "The sample weights count in the loss, but not in `metrics`. For metrics that follow them, "
    "use `weighted_metrics`; pass `weighted_metrics=[]` if none should."
)


class ClassWeights:
    """Weights each sample by its class. Classes that `weights` leaves out count once."""

    def __init__(self, model: Any, weights: Mapping[Any, float]) -> None:
        if not isinstance(weights, Mapping):
            raise TypeError(
                f"Received class_weight={weights!r:.100}, but expected a dict from class index to "
                "weight. For one weight a class in order, pass `dict(enumerate(weights))`."
            )
        for key in weights:
            if not isinstance(key, (Real, np.bool_)) or key != int(float(key)):
                raise ValueError(
                    f"class_weight has the key {key!r}, but expected class indices such as 0 and 1."
                )
            if not 0 <= (weight := weights[key]) < np.inf:
                raise ValueError(
                    f"class_weight gives class {key} the weight {weight}, but expected a finite "
                    "number of at least 0. If it is one over a count, leave out absent classes."
                )
        self._model, self._weights = model, weights
        self._shape: tuple[int, ...] | None = None
        if reporting.given is not None:  # They are meant for the loss alone, so no notice is due.
            reporting.given.add(UNWEIGHTED)

    def add_to(self, data: Any) -> tuple[Any, Any, np.ndarray]:
        """`data`, which holds arrays, with its sample weights."""
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        if sample_weight is not None:
            raise ValueError(
                "Received both class_weight and sample_weight. Multiply each sample's weight by "
                "that of its class, and pass the product as sample_weight."
            )
        targets = tree.flatten(y)
        if y is None or len(targets) != 1:
            raise ValueError(
                "class_weight needs exactly one array of targets. With several outputs, pass a "
                "sample_weight for each."
            )
        labels = self._labels(x, targets[0][:])
        weights = np.ones(labels.shape, floatx().numpy)
        for key, weight in self._weights.items():
            if not (chosen := labels == key).any() and not 0 <= key < self._count_classes(x):
                raise ValueError(
                    f"class_weight has the key {key}, but the model's classes run from 0 to "
                    f"{self._count_classes(x) - 1}. Use the class indices as keys."
                )
            weights[chosen] = weight
        return x, y, weights

    def _labels(self, x: Any, y: np.ndarray) -> np.ndarray:
        if y.ndim > 1 and y.shape[-1] == 1:
            y = y[..., 0]
        elif y.ndim > 1 and y.ndim >= len(self._output_shape(x)):  # Else: labels of a sequence.
            return y.argmax(-1)
        return np.round(y) if y.dtype.kind == "f" else y

    def _count_classes(self, x: Any) -> int:
        shape = self._output_shape(x)
        return max(shape[-1], 2) if len(shape) > 1 else 2

    def _output_shape(self, x: Any) -> tuple[int, ...]:
        if self._shape is None:
            outputs = symbolic(self._model, "outputs")
            if not outputs or outputs[0].shape[-1] is None:
                rows = tree.map_structure(lambda part: part if part is None else part[:1], x)
                outputs = tree.flatten(self._model(rows))
            self._shape = outputs[0].shape
        return self._shape
