"""Indexes, reshapes and multiplies tensors, then trains a 784-256-128-10 network with a tape.

FOLDER holds the four .gz files of MNIST or Fashion-MNIST. Without it, MNIST is downloaded.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from fashion_data import load

from kerasish import tf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, nargs="?", metavar="FOLDER")
parser.add_argument("--epochs", type=int, default=20)
args = parser.parse_args()

grid = tf.reshape(tf.range(24), [2, 3, 4])
print("Shape:", grid.shape)
print("Corner:", grid[1, ::-2, -1])
print("Tiled:", tf.tile(tf.expand_dims([1, 2], 0), [2, 2]))
print("Cubes:", tf.range(4) ** 3)
print("Product:", (tf.ones([5, 2, 3]) @ tf.ones([3, 7])).shape)
try:
    tf.broadcast_to(grid, [2, 3, 5])
except tf.errors.InvalidArgumentError as error:
    print("Refused:", error)

images, labels = (
    load(args.folder, "train") if args.folder else tf.keras.datasets.mnist.load_data()[0]
)
pixels = tf.reshape(tf.convert_to_tensor(images, tf.float32) / 255, [-1, 784])
batches = tf.data.Dataset.from_tensor_slices((pixels, tf.one_hot(labels, 10))).batch(200)

tf.random.set_seed(0)
layers = [
    (
        tf.Variable(tf.random.truncated_normal([rows, units], stddev=0.1)),
        tf.Variable(tf.zeros(units)),
    )
    for rows, units in [(784, 256), (256, 128), (128, 10)]
]
weights = tf.nest.flatten(layers)

losses = []
for epoch in range(args.epochs):
    for x, y in batches:
        with tf.GradientTape() as tape:
            for kernel, bias in layers[:-1]:
                x = tf.nn.relu(x @ kernel + bias)
            kernel, bias = layers[-1]
            loss = tf.reduce_mean(tf.square(x @ kernel + bias - y))
        for weight, grad in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(0.001 * grad)
    losses.append(loss)
    print(f"Epoch {epoch}: loss {loss:.5f}")

plt.plot(losses, marker="s")
plt.xlabel("Epoch")
plt.ylabel("Mean squared error")
plt.savefig("tensors_curve.png")
