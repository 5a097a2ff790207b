"""Long short-term memory (Hochreiter and Schmidhuber, 1997)."""

from typing import Any

from kerasish import ops
from kerasish.core import Tensor, Variable
from kerasish.layers.recurrent.cell import Cell
from kerasish.layers.recurrent.rnn import BuiltInRNN


class MemoryCell(Cell):
    """The gates of an LSTM, whatever gives their sums."""

    gates = 4
    unit_forget_bias: bool
    _gate_axis = -1

    def _keep(self, arguments: dict[str, Any]) -> None:
        super()._keep(arguments)
        self.state_size = [self.units] * 2

    def _new_bias(self, width: int) -> Variable:
        def open_forget_gate(shape: Any, dtype: Any = None) -> Tensor:
            first, last = (self.bias_initializer((n * self.units,), dtype=dtype) for n in (1, 2))
            return ops.concatenate([first, ops.ones((self.units,), dtype), last])

        return self._new_weight("bias", (width,), self.unit_forget_bias and open_forget_gate)

    def call(self, inputs: Tensor, states: Any, training: bool = False) -> tuple[Tensor, Any]:
        h, c = states
        i, f, candidate, o = ops.split(self._sums(inputs, h, training), 4, self._gate_axis)
        gate = self.recurrent_activation
        c = gate(f) * c + gate(i) * self.activation(candidate)
        h = gate(o) * self.activation(c)
        return h, [h, c]


class LSTMCell(MemoryCell):
    """`c = f * c + i * activation(z)` and `h = o * activation(c)`, with the states `[h, c]`.

    The kernels' columns are those of the gates `i` and `f`, of `z`, and of the gate `o`.
    `unit_forget_bias` starts the bias of `f` at 1.
    """

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        unit_forget_bias: bool = True,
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


class LSTM(BuiltInRNN):
    """An `RNN` of an `LSTMCell`, from shape `(batch, time, features)` to `(batch, units)`."""

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        unit_forget_bias: bool = True,
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        seed: int | None = None,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        use_cudnn: bool | str = "auto",
        **kwargs: Any,
    ) -> None:
        self._wrap(LSTMCell, "lstm_cell", locals())
