"""Layers: `Layer`, from which users derive their own, and the built-in ones."""

from typing import TYPE_CHECKING

from kerasish.lazy import load_on_first_use

if TYPE_CHECKING:
    from kerasish.layers.activation import ELU, Activation, LeakyReLU, PReLU, ReLU, Softmax
    from kerasish.layers.batch_normalization import BatchNormalization
    from kerasish.layers.dense import Dense
    from kerasish.layers.input_layer import Input, InputLayer
    from kerasish.layers.input_spec import InputSpec
    from kerasish.layers.keras_tensor import KerasTensor
    from kerasish.layers.lambda_layer import Identity, Lambda
    from kerasish.layers.layer import Layer
    from kerasish.layers.layer_normalization import LayerNormalization
    from kerasish.layers.merging import (
        Add,
        Average,
        Concatenate,
        Dot,
        Maximum,
        Minimum,
        Multiply,
        Subtract,
        add,
        average,
        concatenate,
        dot,
        maximum,
        minimum,
        multiply,
        subtract,
    )
    from kerasish.layers.regularization import ActivityRegularization, Dropout
    from kerasish.layers.reshaping import Flatten, Permute, RepeatVector, Reshape
    from kerasish.layers.scaling import Normalization, Rescaling
    from kerasish.serialization import deserialize, serialize
else:
    __getattr__, __dir__, __all__ = load_on_first_use(__name__, __file__)
