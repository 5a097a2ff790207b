"""The base of the layers that work on spatial axes, beside an axis of channels."""

from typing import Any, ClassVar

from kerasish.layers.input_spec import InputSpec
from kerasish.layers.layer import Layer
from kerasish.ops.windows import checked_format


class Spatial(Layer):
    """Takes `(batch, *space, channels)`, or `(batch, channels, *space)` with "channels_first"."""

    rank: ClassVar[int]

    def _keep_format(self, data_format: Any) -> None:
        self.data_format = checked_format(data_format)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    @property
    def _space_axes(self) -> range:
        first = 1 if self.data_format == "channels_last" else 2
        return range(first, first + self.rank)

    @property
    def _channel_axis(self) -> int:
        return -1 if self.data_format == "channels_last" else 1
