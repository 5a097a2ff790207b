"""Variables, nested tapes, and `tf.function`, which gives the same bits as eager code."""

import timeit

import numpy as np

from kerasish import tf

table = tf.Variable(tf.ones((2, 3)))
table[0, 1].assign(5)
print("Row sums:", tf.reduce_sum(table, axis=1).numpy())

seconds = tf.Variable(0.0)
with tf.GradientTape() as outer:
    with tf.GradientTape() as inner:
        fallen = 4.9 * seconds**2
    speed = inner.gradient(fallen, seconds)
print(f"Acceleration: {outer.gradient(speed, seconds):.1f}")


class Line(tf.Module):
    """`slope * x + intercept`."""

    def __init__(self):
        super().__init__()
        self.slope, self.intercept = tf.Variable(0.0), tf.Variable(0.0)

    @tf.function
    def improve(self, x, y):
        print("Tracing")  # Python runs once, and `tf.print` on every call.
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((self.slope * x + self.intercept - y) ** 2)
        for variable, grad in zip(self.variables, tape.gradient(loss, self.variables), strict=True):
            variable.assign_sub(0.01 * grad)
        if loss > 100:
            tf.print("Still far off:", loss)


line, x = Line(), tf.linspace(-10.0, 10.0, 100)
for _ in range(400):
    line.improve(x, 2 * x + 1)
print(f"Line: {line.slope:.2f} x + {line.intercept:.2f}")


def chain(x, layers):
    """`x` through each of `layers`."""
    for layer in layers:
        x = layer(x)
    return x


compiled = tf.function(chain)
jobs = {
    "Dense": (tf.random.normal((1, 100)), [tf.keras.layers.Dense(100, "relu")] * 100),
    "Conv2D": (
        tf.random.normal((1, 30, 30, 16)),
        [tf.keras.layers.Conv2D(16, 3, activation="relu")],
    ),
}
for name, job in jobs.items():
    print(f"{name} gives the same bits:", np.array_equal(chain(*job), compiled(*job)))
    for label, function in ("eager", chain), ("compiled", compiled):
        best = min(timeit.repeat(lambda f=function, job=job: f(*job), number=1, repeat=20))
        print(f"  {label}: {1e6 * best:.0f} microseconds")
