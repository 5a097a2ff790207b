"""`tf.nn.rnn_cell` over Keras's cells, and the loops that run them."""

from typing import Any, NamedTuple

from kerasish import layers, ops, tf, tree
from kerasish.core import Tensor, convert
from kerasish.tf.compat.v1 import variables
from kerasish.tf.compat.v1.layers import with_scoped_weights
from kerasish.tf.spelling import only, op


class LSTMStateTuple(NamedTuple):
    """An LSTM's memory and its output."""

    c: Any
    h: Any


class RNNCell:
    """One step: `cell(inputs, state)` gives `(output, new_state)`."""

    state_size: Any
    output_size: int

    def build_for(self, size: Any, dtype: Any) -> None:
        """Makes the variables for inputs of this width, in the current scope."""
        raise NotImplementedError(
            "Cells of your own are not supported here. Write one for `keras.layers.RNN`."
        )

    def step(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        raise NotImplementedError

    def __call__(self, inputs: Any, state: Any) -> tuple[Tensor, Any]:
        x = convert(inputs)
        self.build_for(x.shape[-1], x.dtype)
        return self.step(x, state)

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        """The state before the first step."""
        zeros = op(tf.zeros, "zeros")
        return tree.map_structure(lambda size: zeros([batch_size, size], dtype), self.state_size)


class _KerasCell(RNNCell):
    kind: str
    scope: str
    layer: Any = None

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        **options: Any,
    ) -> None:
        self.state_size = self.output_size = num_units
        self.options = {"recurrent_initializer": "glorot_uniform", **options}
        self.options["activation"] = activation or "tanh"
        self.reuse, self.name = reuse, name or self.scope

    def build_for(self, size: Any, dtype: Any) -> None:
        if self.layer is None:
            layer = getattr(layers, self.kind)(self.output_size, dtype=dtype, **self.options)
            with variables.variable_scope(self.name, reuse=self.reuse):
                with_scoped_weights(layer).build((None, size))
            self.layer = layer

    def step(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        out, _ = self.layer(x, [state])
        return out, out


class BasicRNNCell(_KerasCell):
    """`activation(x @ kernel + state @ recurrent_kernel + bias)`."""

    kind, scope = "SimpleRNNCell", "basic_rnn_cell"


class GRUCell(_KerasCell):
    """A gated recurrent unit."""

    kind, scope = "GRUCell", "gru_cell"

    def __init__(
        self, num_units: int, activation: Any = None, reuse: Any = None, **kwargs: Any
    ) -> None:
        def bias(shape: Any, dtype: Any) -> Tensor:  # Those of the two gates start at 1.
            return ops.cast(ops.arange(shape[0]) < 2 * num_units, dtype)

        options: Any = {"bias_initializer": bias, "reset_after": False}
        super().__init__(num_units, activation, reuse, **options | kwargs)


class BasicLSTMCell(_KerasCell):
    """A long short-term memory, whose forget gate's bias starts at `forget_bias`."""

    kind, scope = "LSTMCell", "basic_lstm_cell"

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        only("state_is_tuple", state_is_tuple, True)

        def bias(shape: Any, dtype: Any) -> Tensor:
            return ops.cast(ops.arange(shape[0]) // num_units == 1, dtype) * forget_bias

        super().__init__(num_units, *args, bias_initializer=bias, unit_forget_bias=False, **kwargs)
        self.state_size = LSTMStateTuple(num_units, num_units)

    def step(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        out, (h, c) = self.layer(x, [state[1], state[0]])
        return out, LSTMStateTuple(c, h)


class LSTMCell(BasicLSTMCell):
    """`BasicLSTMCell`. Peepholes, clipping and projections are not supported."""

    scope = "lstm_cell"

    def __init__(self, num_units: int, *, initializer: Any = None, **kwargs: Any) -> None:
        for name in "use_peepholes", "cell_clip", "num_proj", "proj_clip":
            only(name, kwargs.pop(name, None), None, False)
        if initializer is not None:
            kwargs |= {"kernel_initializer": initializer, "recurrent_initializer": initializer}
        super().__init__(num_units, **kwargs)


class MultiRNNCell(RNNCell):
    """Cells that each feed the next."""

    def __init__(self, cells: Any, state_is_tuple: bool = True) -> None:
        only("state_is_tuple", state_is_tuple, True)
        self.cells, self.output_size = list(cells), cells[-1].output_size
        self.state_size = tuple(cell.state_size for cell in cells)

    def build_for(self, size: Any, dtype: Any) -> None:
        for number, cell in enumerate(self.cells):
            with variables.variable_scope(f"multi_rnn_cell/cell_{number}"):
                cell.build_for(size, dtype)
            size = cell.output_size

    def step(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        states = []
        for cell, own in zip(self.cells, state, strict=True):
            x, new = cell.step(x, own)
            states.append(new)
        return x, tuple(states)


class _Wrapper(RNNCell):
    def __init__(self, cell: RNNCell) -> None:
        self.cell, self.state_size, self.output_size = cell, cell.state_size, cell.output_size

    def build_for(self, size: Any, dtype: Any) -> None:
        self.cell.build_for(size, dtype)


class ResidualWrapper(_Wrapper):
    """A cell whose input is added to its output."""

    def step(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        out, state = self.cell.step(x, state)
        return x + out, state


class DropoutWrapper(_Wrapper):
    """A cell with dropout on its input and its output."""

    def __init__(
        self, cell: RNNCell, input_keep_prob: Any = 1.0, output_keep_prob: Any = 1.0
    ) -> None:
        super().__init__(cell)
        self.rates = 1 - input_keep_prob, 1 - output_keep_prob

    def step(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        out, state = self.cell.step(tf.nn.dropout(x, self.rates[0]), state)
        return tf.nn.dropout(out, self.rates[1]), state


def dynamic_rnn(
    cell: RNNCell,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Tensor, Any]:
    """The outputs of each step, which are 0 past a row's length, and the last state."""
    x = convert(inputs)
    if x.ndim != 3 or x.shape[-1] is None:
        raise ValueError(f"Received shape {x.shape}, but expected three axes, the last one known.")
    with variables.variable_scope(scope or "rnn"):
        cell.build_for(x.shape[-1], x.dtype)
    x = x if time_major else ops.swapaxes(x, 0, 1)
    state = cell.zero_state(x.dims[1], dtype or x.dtype) if initial_state is None else initial_state

    def step(state: Any, row: Any) -> tuple[Any, Tensor]:
        out, new = cell.step(row[0], state)
        if sequence_length is None:
            return new, out
        is_live = (row[1] < convert(sequence_length))[:, None]
        new = tree.map_structure(lambda a, b: ops.where(is_live, a, b), new, state)
        return new, ops.where(is_live, out, 0)

    state = tree.pack_sequence_as(cell.state_size, list(map(convert, tree.flatten(state))))
    state, outputs = op(ops.scan, "rnn")(step, state, (x, ops.arange(x.dims[0])))
    return outputs if time_major else ops.swapaxes(outputs, 0, 1), state


def static_rnn(
    cell: RNNCell,
    inputs: Any,
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Tensor], Any]:
    """`dynamic_rnn` for a list that has a tensor for each step."""
    outputs, state = dynamic_rnn(
        cell, ops.stack(inputs), sequence_length, initial_state, dtype, None, False, True, scope
    )
    return tf.unstack(outputs), state


def bidirectional_dynamic_rnn(
    cell_fw: RNNCell,
    cell_bw: RNNCell,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[tuple[Tensor, Tensor], tuple[Any, Any]]:
    """The outputs and the states of `dynamic_rnn` in each direction, within each row's length."""

    def turned(x: Any) -> Tensor:
        steps = 0 if time_major else 1
        if sequence_length is None:
            return ops.flip(x, steps)
        return tf.reverse_sequence(x, sequence_length, steps, 1 - steps)

    def run(cell: RNNCell, x: Any, state: Any, name: str) -> tuple[Tensor, Any]:
        return dynamic_rnn(cell, x, sequence_length, state, dtype, None, False, time_major, name)

    with variables.variable_scope(scope or "bidirectional_rnn"):
        forward, state_fw = run(cell_fw, inputs, initial_state_fw, "fw")
        backward, state_bw = run(cell_bw, turned(inputs), initial_state_bw, "bw")
    return (forward, turned(backward)), (state_fw, state_bw)


def static_bidirectional_rnn(
    cell_fw: RNNCell,
    cell_bw: RNNCell,
    inputs: Any,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Tensor], Any, Any]:
    """For a list of steps: the outputs of both directions side by side, and each last state."""
    given = ops.stack(inputs), sequence_length, initial_state_fw, initial_state_bw, dtype
    outputs, states = bidirectional_dynamic_rnn(
        cell_fw, cell_bw, *given, time_major=True, scope=scope
    )
    return tf.unstack(ops.concatenate(outputs, -1)), *states
