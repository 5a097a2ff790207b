"""Gradient descent by hand: first on one number, then on a softmax classifier of irises."""

import matplotlib.pyplot as plt

from kerasish import tf

w = tf.Variable(5.0)
for step in range(3):
    with tf.GradientTape() as tape:
        loss = tf.square(w + 1)
    w.assign_sub(0.2 * tape.gradient(loss, w))
    print(f"Step {step}: w is {w:.3f}")

(x_train, y_train), (x_test, y_test) = tf.keras.datasets.iris.load_data(seed=1)
batches = tf.data.Dataset.from_tensor_slices((x_train, y_train)).batch(32)

tf.random.set_seed(1)
kernel = tf.Variable(tf.random.truncated_normal([4, 3], stddev=0.1))
bias = tf.Variable(tf.random.truncated_normal([3], stddev=0.1))

losses, accuracies = [], []
for _ in range(500):
    total = 0
    for features, labels in batches:
        with tf.GradientTape() as tape:
            probabilities = tf.nn.softmax(features @ kernel + bias)
            loss = tf.reduce_mean(tf.square(tf.one_hot(labels, 3) - probabilities))
        kernel_grad, bias_grad = tape.gradient(loss, [kernel, bias])
        kernel.assign_sub(0.1 * kernel_grad)
        bias.assign_sub(0.1 * bias_grad)
        total += loss
    hits = tf.equal(tf.argmax(x_test @ kernel + bias, axis=1), y_test)
    losses.append(total / len(batches))
    accuracies.append(tf.reduce_mean(tf.cast(hits, tf.float32)))
print(f"Training loss: {losses[-1]:.4f}")
print(f"Test accuracy: {accuracies[-1]:.3f}")

figure, (left, right) = plt.subplots(1, 2, layout="constrained")
left.plot(losses)
left.set(xlabel="Epoch", ylabel="Loss")
right.plot(accuracies)
right.set(xlabel="Epoch", ylabel="Test accuracy")
figure.savefig("iris_curves.png")
