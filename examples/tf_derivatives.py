"""Derivatives with tapes, a function with a signature, and a layer and a loss of one's own."""

import numpy as np

from kerasish import tf

keras = tf.keras

a, b = tf.Variable(2.0), tf.Variable(3.0)
with tf.GradientTape(persistent=True) as outer:
    with tf.GradientTape() as inner:
        z = (a + 5) * b**2
    slopes = inner.gradient(z, [a, b])
print(f"Slopes: {slopes[0]:.0f} {slopes[1]:.0f}")
# The slope for `a` does not depend on `a`, so that gradient is None.
curvatures = [outer.gradient(slope, [a, b]) for slope in slopes]
print("Curvatures:", tf.nest.map_structure(lambda x: x and float(x), curvatures))

c = tf.Variable(5.0)
with tf.GradientTape() as tape:
    targets = [3 * c, c**2]
print(f"Sum of slopes: {tape.gradient(targets, c):.0f}")

x, optimizer = tf.Variable(0.0), keras.optimizers.SGD(0.1)
for _ in range(100):
    with tf.GradientTape() as tape:
        height = 3 * x**2 + 2 * x - 1
    optimizer.apply_gradients([(tape.gradient(height, x), x)])
print(f"Minimum: {x:.4f}")


@tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
def cubes(numbers):
    """One trace serves int32 vectors of any length."""
    return numbers**3


print(cubes(tf.constant([1, 2, 3])))
try:
    cubes(tf.constant([1.5]))
except ValueError as error:
    print("Refused:", error)


class Affine(keras.layers.Layer):
    """A dense layer."""

    def __init__(self, units, activation=None, **kwargs):
        super().__init__(**kwargs)
        self.units, self.activation = units, keras.layers.Activation(activation)

    def build(self, input_shape):
        self.kernel = self.add_weight(shape=(input_shape[-1], self.units))
        self.bias = self.add_weight(shape=(self.units,), initializer="zeros")

    def call(self, inputs):
        return self.activation(inputs @ self.kernel + self.bias)


def squared_error(y_true, y_pred):
    """A loss is a function of tensors."""
    return tf.reduce_mean(tf.square(y_true - y_pred))


keras.utils.set_random_seed(0)
inputs = np.random.uniform(size=(512, 3))
model = keras.Sequential([Affine(30, "selu"), Affine(1), keras.layers.Lambda(tf.nn.softplus)])
model.compile("adam", squared_error)
history = model.fit(inputs, inputs.sum(axis=1, keepdims=True), epochs=30, verbose=0)
print(f"Final loss: {history.history['loss'][-1]:.4f}")
