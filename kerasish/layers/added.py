"""The layers through which a Functional model keeps Keras 2's `add_loss` and `add_metric`."""

from typing import Any

from kerasish.layers.layer import Layer


class SideLayer(Layer):
    """A layer that its model runs although no output depends on it."""

    supports_masking = True


class AddLoss(SideLayer):
    """Adds its input to the losses. Keras 2's files have `unconditional`, which changes nothing."""

    def __init__(self, unconditional: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.unconditional = unconditional

    def call(self, inputs: Any) -> Any:
        self.add_loss(inputs)
        return inputs


class AddMetric(SideLayer):
    """Logs the mean of its input as `metric_name`."""

    def __init__(
        self, aggregation: str | None = None, metric_name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.aggregation, self.metric_name = aggregation, metric_name

    def call(self, inputs: Any) -> Any:
        self.add_metric(inputs, self.metric_name, self.aggregation)
        return inputs
