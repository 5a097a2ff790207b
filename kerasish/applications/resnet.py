"""ResNet (He and others, 2015): bottleneck blocks that add to their input."""

from collections.abc import Callable
from functools import partial

from kerasish import layers
from kerasish.applications import building
from kerasish.applications.building import Design, relu
from kerasish.applications.imagenet_utils import caffe_input as preprocess_input
from kerasish.applications.imagenet_utils import decode_predictions
from kerasish.core import Tensor

__all__ = ["ResNet101", "ResNet152", "ResNet50", "decode_predictions", "preprocess_input"]

# The number of blocks in each stage.
DEPTHS = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
normalized = partial(building.normalized, epsilon=1.001e-5)


def stem(x: Tensor, between: Callable[[Tensor], Tensor] = lambda x: x) -> Tensor:
    """A 7x7 convolution and a pooling, each of which halves the image."""
    x = layers.Conv2D(64, 7, 2, name="conv1_conv")(layers.ZeroPadding2D(3, name="conv1_pad")(x))
    x = layers.ZeroPadding2D(1, name="pool1_pad")(between(x))
    return layers.MaxPooling2D(3, 2, name="pool1_pool")(x)


def _unit(x: Tensor, filters: int, kernel: int, stride: int, name: str) -> Tensor:
    padding = "same" if kernel > 1 else "valid"
    x = layers.Conv2D(filters, kernel, stride, padding, name=f"{name}_conv")(x)
    return normalized(x, f"{name}_bn")


def _body(depth: int, x: Tensor, _: bool) -> Tensor:
    x = stem(x, lambda x: relu(normalized(x, "conv1_bn"), "conv1_relu"))
    for stage, blocks in enumerate(DEPTHS[depth], 2):
        for block in range(1, blocks + 1):
            name, filters = f"conv{stage}_block{block}", 16 << stage
            stride = 2 if block == 1 and stage > 2 else 1
            shortcut = _unit(x, 4 * filters, 1, stride, f"{name}_0") if block == 1 else x
            x = relu(_unit(x, filters, 1, stride, f"{name}_1"), f"{name}_1_relu")
            x = relu(_unit(x, filters, 3, 1, f"{name}_2"), f"{name}_2_relu")
            x = _unit(x, 4 * filters, 1, 1, f"{name}_3")
            x = relu(layers.Add(name=f"{name}_add")([shortcut, x]), f"{name}_out")
    return x


ResNet50, ResNet101, ResNet152 = (
    Design(f"resnet{n}", partial(_body, n)).function(f"ResNet{n}") for n in DEPTHS
)
