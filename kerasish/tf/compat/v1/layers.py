"""`tf.layers`: Keras's layers as functions, whose weights come from `get_variable`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import kerasish
from kerasish import initializers, keras2, ops
from kerasish.core import convert
from kerasish.core.context import recording_into
from kerasish.core.tensor import Operand
from kerasish.tf.compat.v1 import variables
from kerasish.tf.compat.v1.graphs import recording_graph
from kerasish.tf.spelling import op


def with_scoped_weights(layer: Any) -> Any:
    """`layer`, which now takes its weights from `get_variable`."""
    graph = recording_graph(type(layer).__name__)

    @keras2.name_first
    def add_weight(
        layer: Any, shape: Any, initializer: Any, dtype: Any = None, **options: Any
    ) -> Any:
        with recording_into(graph.recorder):
            return variables.get_variable(
                options["name"],
                shape,
                dtype or layer.dtype,
                initializers.get(initializer),
                options.get("regularizer"),
                options.get("trainable", True) and layer.trainable,
                constraint=options.get("constraint"),
            )

    layer.add_weight = partial(add_weight, layer)
    return layer


def _as_function(kind: str, scope: str) -> Callable[..., Any]:
    def apply(
        inputs: Any,
        *args: Any,
        training: Any = False,
        name: str | None = None,
        reuse: Any = None,
        **kwargs: Any,
    ) -> Any:
        x = convert(inputs)

        def call(x: Any, training: Any) -> Any:
            if not isinstance(training, Operand):
                return layer(x, training=training)
            return ops.cond(training, lambda: layer(x, training=True), lambda: layer(x))

        if kind == "Dropout" and not args:
            kwargs.setdefault("rate", 0.5)
        layer = getattr(kerasish.layers, kind)(*args, dtype=x.dtype, **kwargs)
        with variables.variable_scope(name, scope, reuse=reuse):
            with_scoped_weights(layer).build(x.shape)
            return op(call, kind)(x, training)

    apply.__doc__ = f"Applies a new `{kind}`, which takes the arguments after `inputs`."
    return apply


dense, dropout = _as_function("Dense", "dense"), _as_function("Dropout", "dropout")
conv1d, conv2d = _as_function("Conv1D", "conv1d"), _as_function("Conv2D", "conv2d")
conv2d_transpose = _as_function("Conv2DTranspose", "conv2d_transpose")
max_pooling1d = _as_function("MaxPooling1D", "max_pooling1d")
max_pooling2d = _as_function("MaxPooling2D", "max_pooling2d")
average_pooling2d = _as_function("AveragePooling2D", "average_pooling2d")
flatten = _as_function("Flatten", "flatten")
# Its moving statistics are updated whenever it runs in training, so `UPDATE_OPS` needs none.
batch_normalization = _as_function("BatchNormalization", "batch_normalization")
