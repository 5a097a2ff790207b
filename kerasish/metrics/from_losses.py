"""The metrics that are the mean of a loss function."""

from typing import Any

from kerasish import losses
from kerasish.losses.wrapping import arguments_in
from kerasish.metrics.reduction import MeanMetricWrapper, PlainMetric


class MeanSquaredError(PlainMetric, of=losses.mean_squared_error):
    """The mean of `losses.mean_squared_error`."""


class MeanAbsoluteError(PlainMetric, of=losses.mean_absolute_error):
    """The mean of `losses.mean_absolute_error`."""


class MeanAbsolutePercentageError(PlainMetric, of=losses.mean_absolute_percentage_error):
    """The mean of `losses.mean_absolute_percentage_error`."""


class MeanSquaredLogarithmicError(PlainMetric, of=losses.mean_squared_logarithmic_error):
    """The mean of `losses.mean_squared_logarithmic_error`."""


class LogCoshError(PlainMetric, of=losses.log_cosh, name="logcosh"):
    """The mean of `losses.log_cosh`."""


class Poisson(PlainMetric, of=losses.poisson):
    """The mean of `losses.poisson`."""


class KLDivergence(PlainMetric, of=losses.kl_divergence):
    """The mean of `losses.kl_divergence`."""


class Hinge(PlainMetric, of=losses.hinge):
    """The mean of `losses.hinge`."""


class SquaredHinge(PlainMetric, of=losses.squared_hinge):
    """The mean of `losses.squared_hinge`."""


class CategoricalHinge(PlainMetric, of=losses.categorical_hinge):
    """The mean of `losses.categorical_hinge`."""


class BinaryCrossentropy(MeanMetricWrapper):
    """The mean of `losses.binary_crossentropy`."""

    def __init__(
        self,
        name: str | None = "binary_crossentropy",
        dtype: Any = None,
        from_logits: bool = False,
        label_smoothing: float = 0,
    ) -> None:
        super().__init__(losses.binary_crossentropy, **arguments_in(locals()))


class CategoricalCrossentropy(MeanMetricWrapper):
    """The mean of `losses.categorical_crossentropy`."""

    def __init__(
        self,
        name: str | None = "categorical_crossentropy",
        dtype: Any = None,
        from_logits: bool = False,
        label_smoothing: float = 0,
        axis: int = -1,
    ) -> None:
        super().__init__(losses.categorical_crossentropy, **arguments_in(locals()))


class SparseCategoricalCrossentropy(MeanMetricWrapper):
    """The mean of `losses.sparse_categorical_crossentropy`."""

    def __init__(
        self,
        name: str | None = "sparse_categorical_crossentropy",
        dtype: Any = None,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
    ) -> None:
        super().__init__(losses.sparse_categorical_crossentropy, **arguments_in(locals()))
