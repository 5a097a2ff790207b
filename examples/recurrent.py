"""Trains recurrent layers to read handwritten digits as sequences of pixel rows.

Prints the test accuracy, and saves the learning curves to recurrent_curves.png.
"""

import kerasish as keras
from kerasish import layers, ops


class MinimalGatedCell(layers.Layer):
    """A cell with one gate. `RNN` gives it the same compiled loop that `LSTM` has."""

    def __init__(self, units, **kwargs):
        super().__init__(**kwargs)
        self.state_size = units
        self.from_input = layers.Dense(2 * units)
        self.from_state = layers.Dense(2 * units, use_bias=False, kernel_initializer="orthogonal")

    def call(self, x, states):
        (state,) = states
        gate, candidate = ops.split(self.from_input(x) + self.from_state(state), 2, axis=-1)
        state = state + ops.sigmoid(gate) * (ops.tanh(candidate) - state)
        return state, [state]


keras.utils.set_random_seed(0)
(x_train, y_train), (x_test, y_test) = keras.datasets.digits.load_data()

model = keras.Sequential(
    [
        keras.Input((None, 8)),
        layers.Rescaling(1 / 8, offset=-1),
        layers.Bidirectional(layers.LSTM(32, return_sequences=True, dropout=0.1)),
        layers.RNN(MinimalGatedCell(48)),
        layers.Dense(10, activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(5e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(x_train, y_train, epochs=20, validation_split=0.15)

loss, accuracy = model.evaluate(x_test, y_test, verbose=0)
print(f"Test accuracy: {accuracy:.3f}")
history.plot().savefig("recurrent_curves.png")
print("Saved the curves to recurrent_curves.png")
