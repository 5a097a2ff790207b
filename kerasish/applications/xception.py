"""Xception (Chollet, 2016): residual blocks of separable convolutions."""

from kerasish import layers
from kerasish.applications.building import Design, normalized, relu
from kerasish.applications.imagenet_utils import centred_input as preprocess_input
from kerasish.applications.imagenet_utils import decode_predictions
from kerasish.core import Tensor

__all__ = ["Xception", "decode_predictions", "preprocess_input"]

# The filters of the convolutions of each block, from the second: entry, middle and exit flow.
_BLOCKS = [(128, 128), (256, 256), (728, 728), *[(728, 728, 728)] * 8, (728, 1024)]


def _separable(x: Tensor, filters: int, name: str) -> Tensor:
    x = layers.SeparableConv2D(filters, 3, padding="same", use_bias=False, name=name)(x)
    return normalized(x, f"{name}_bn")


def _body(x: Tensor, _: bool) -> Tensor:
    for name, filters, stride in ("block1_conv1", 32, 2), ("block1_conv2", 64, 1):
        x = layers.Conv2D(filters, 3, stride, use_bias=False, name=name)(x)
        x = relu(normalized(x, f"{name}_bn"), f"{name}_act")
    for block, widths in enumerate(_BLOCKS, 2):
        shortcut = x
        for number, filters in enumerate(widths, 1):
            name = f"block{block}_sepconv{number}"
            x = _separable(
                x if (block, number) == (2, 1) else relu(x, f"{name}_act"), filters, name
            )
        if len(widths) == 2:
            x = layers.MaxPooling2D(3, 2, "same", name=f"block{block}_pool")(x)
            shortcut = normalized(layers.Conv2D(filters, 1, 2, "same", use_bias=False)(shortcut))
        x = layers.Add()([x, shortcut])
    for name, filters in ("block14_sepconv1", 1536), ("block14_sepconv2", 2048):
        x = relu(_separable(x, filters, name), f"{name}_act")
    return x


Xception = Design("xception", _body, 299, 71, names_pools=False).function("Xception")
