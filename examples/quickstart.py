"""Trains a classifier of handwritten digits with its own layer, a Lambda and its own loss.

Prints the test accuracy, and saves the learning curves to curves.png.
"""

import kerasish as keras
from kerasish import layers, ops


class Gated(layers.Layer):
    """A dense layer in which each unit has a learnt gate."""

    def __init__(self, units, **kwargs):
        super().__init__(**kwargs)
        self.units = units

    def build(self, input_shape):
        shape = (input_shape[-1], self.units)
        self.kernel = self.add_weight(shape=shape, initializer="glorot_uniform", name="kernel")
        self.gate = self.add_weight(shape=shape, initializer="glorot_uniform", name="gate")
        self.bias = self.add_weight(shape=(self.units,), initializer="zeros", name="bias")

    def call(self, x):
        return ops.relu(x @ self.kernel + self.bias) * ops.sigmoid(x @ self.gate)


def smoothed_crossentropy(labels, logits):
    """Cross-entropy against targets that leave 5% of their weight to chance."""
    targets = 0.95 * ops.one_hot(ops.cast(labels, "int32"), 10) + 0.05 / 10
    return -ops.sum(targets * ops.log_softmax(logits), axis=-1)


keras.utils.set_random_seed(0)
(x_train, y_train), (x_test, y_test) = keras.datasets.digits.load_data()

model = keras.Sequential(
    [
        keras.Input((8, 8)),
        layers.Lambda(lambda pixels: pixels / 8 - 1),
        layers.Flatten(),
        Gated(128),
        layers.Dropout(0.2),
        layers.Dense(10),
    ]
)
model.compile(keras.optimizers.Adam(3e-3), smoothed_crossentropy, metrics=["accuracy"])
history = model.fit(x_train, y_train, epochs=20, validation_split=0.15)

loss, accuracy = model.evaluate(x_test, y_test, verbose=0)
print(f"Test accuracy: {accuracy:.3f}")
history.plot().savefig("curves.png")
print("Saved the curves to curves.png")
