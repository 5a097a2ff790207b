"""Linear regression as TensorFlow 1 wrote it: a graph, a session, a checkpoint and a log.

Run it, and then look at the curve and the graph with `tensorboard --logdir logs`.
"""

import numpy as np

from kerasish.tf.compat import v1 as tf

tf.disable_eager_execution()
tf.set_random_seed(0)

# Prices that follow eight features, with noise of variance 0.25 that no model can explain.
generator = np.random.default_rng(0)
features = generator.normal(size=(2000, 8))
prices = features @ generator.normal(size=(8, 1)) + 2 + generator.normal(0, 0.5, (2000, 1))

x = tf.placeholder(tf.float32, (None, 8), name="features")
y = tf.placeholder(tf.float32, (None, 1), name="prices")
with tf.variable_scope("line"):
    slopes = tf.get_variable("slopes", initializer=tf.random_uniform((8, 1), -1.0, 1.0))
    offset = tf.get_variable("offset", shape=(), initializer=tf.zeros_initializer())
    predictions = tf.matmul(x, slopes) + offset
with tf.name_scope("loss"):
    error = predictions - y
    mse = tf.reduce_mean(tf.square(error), name="mse")
print("Ops:", error.op.name, mse.op.name)

steps = tf.train.get_or_create_global_step()
train = tf.train.GradientDescentOptimizer(learning_rate=0.01).minimize(mse, steps)
summary = tf.summary.scalar("MSE", mse)
saver = tf.train.Saver()
everything = {x: features, y: prices}

with tf.Session() as session, tf.summary.FileWriter("logs", session.graph) as writer:
    session.run(tf.global_variables_initializer())
    for epoch in range(30):
        if epoch % 10 == 0:
            print(f"Epoch {epoch}: MSE {mse.eval(everything):.6f}")
        writer.add_summary(summary.eval(everything), epoch)
        for rows in generator.permutation(2000).reshape(-1, 100):
            session.run(train, feed_dict={x: features[rows], y: prices[rows]})
    print(f"Trained: MSE {mse.eval(everything):.6f}")
    path = saver.save(session, "checkpoints/regression", global_step=steps)

with tf.Session() as session:
    saver.restore(session, path)
    print(f"Restored from {path}: MSE {mse.eval(everything):.6f}")

design = np.c_[features, np.ones(2000)]
print(f"Least squares: MSE {np.linalg.lstsq(design, prices)[1][0] / 2000:.6f}")
