"""Inception v3 (Szegedy and others, 2015): towers of factorized convolutions, side by side.

Its layers have no names of their own, so the order in which they are made gives Keras's.
"""

from typing import Any

from kerasish import layers
from kerasish.applications.building import Design, channel_axis, normalized, relu
from kerasish.applications.imagenet_utils import centred_input as preprocess_input
from kerasish.applications.imagenet_utils import decode_predictions
from kerasish.core import Tensor

__all__ = ["InceptionV3", "decode_predictions", "preprocess_input"]

_HALVING = 3, 2, "valid"
_ROW, _COLUMN = (1, 7), (7, 1)


def _tower(x: Tensor, *steps: tuple[Any, ...]) -> Tensor:
    """Each step has the filters and kernel of a convolution, and perhaps a stride and padding."""
    for filters, kernel, *rest in steps:
        stride, padding = rest or (1, "same")
        x = layers.Conv2D(filters, kernel, stride, padding, use_bias=False)(x)
        x = relu(normalized(x, scale=False))
    return x


def _pooled(x: Tensor, filters: int) -> Tensor:
    return _tower(layers.AveragePooling2D(3, 1, "same")(x), (filters, 1))


def _halved(x: Tensor) -> Tensor:
    return layers.MaxPooling2D(3, 2)(x)


def _joined(name: str | None, *towers: Tensor) -> Tensor:
    return layers.Concatenate(channel_axis(), name=name)(list(towers))


def _forked(x: Tensor, name: str | None) -> Tensor:
    return _joined(name, _tower(x, (384, (1, 3))), _tower(x, (384, (3, 1))))


def _body(x: Tensor, _: bool) -> Tensor:
    x = _halved(_tower(x, (32, *_HALVING), (32, 3, 1, "valid"), (64, 3)))
    x = _halved(_tower(x, (80, 1, 1, "valid"), (192, 3, 1, "valid")))
    for number, filters in enumerate([32, 64, 64]):
        towers = _tower(x, (64, 1)), _tower(x, (48, 1), (64, 5))
        deep = _tower(x, (64, 1), (96, 3), (96, 3))
        x = _joined(f"mixed{number}", *towers, deep, _pooled(x, filters))
    towers = _tower(x, (384, *_HALVING)), _tower(x, (64, 1), (96, 3), (96, *_HALVING))
    x = _joined("mixed3", *towers, _halved(x))
    for number, n in enumerate([128, 160, 160, 192], 4):
        towers = _tower(x, (192, 1)), _tower(x, (n, 1), (n, _ROW), (192, _COLUMN))
        deep = _tower(x, (n, 1), (n, _COLUMN), (n, _ROW), (n, _COLUMN), (192, _ROW))
        x = _joined(f"mixed{number}", *towers, deep, _pooled(x, 192))
    short = _tower(x, (192, 1), (320, *_HALVING))
    deep = _tower(x, (192, 1), (192, _ROW), (192, _COLUMN), (192, *_HALVING))
    x = _joined("mixed8", short, deep, _halved(x))
    for number in 0, 1:
        towers = _tower(x, (320, 1)), _forked(_tower(x, (384, 1)), f"mixed9_{number}")
        deep = _forked(_tower(x, (448, 1), (384, 3)), None)
        x = _joined(f"mixed{9 + number}", *towers, deep, _pooled(x, 192))
    return x


InceptionV3 = Design("inception_v3", _body, 299, 75, names_pools=False).function("InceptionV3")
