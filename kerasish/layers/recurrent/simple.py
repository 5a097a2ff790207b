"""The plain recurrence."""

from typing import Any

from kerasish import tree
from kerasish.core import Tensor
from kerasish.layers.recurrent.cell import Cell
from kerasish.layers.recurrent.rnn import BuiltInRNN


class SimpleRNNCell(Cell):
    """`h = activation(x @ kernel + bias + h @ recurrent_kernel)`, its output and its state."""

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        self._keep(locals())

    def call(self, sequence: Tensor, states: Any, training: bool = False) -> tuple[Tensor, Any]:
        h = self.activation(self._sums(sequence, tree.flatten(states)[0], training))
        return h, [h] if tree.is_nested(states) else h


class SimpleRNN(BuiltInRNN):
    """An `RNN` of a `SimpleRNNCell`, from shape `(batch, time, features)` to `(batch, units)`."""

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        self._wrap(SimpleRNNCell, "simple_rnn_cell", locals())
