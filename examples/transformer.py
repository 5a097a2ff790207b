"""Trains a small transformer to write padded sequences of digits backwards.

Prints the test accuracy, and saves the learning curves to transformer_curves.png.
"""

import numpy as np

import kerasish as keras
from kerasish import layers, ops

LENGTH, DIGITS, WIDTH = 12, 9, 32


def make_data(rows, rng):
    """Sequences of 4 to 12 digits, padded with 0, and for each digit the one opposite to it."""
    lengths = rng.integers(4, LENGTH + 1, size=(rows, 1))
    places = np.arange(LENGTH)
    tokens = rng.integers(1, DIGITS + 1, size=(rows, LENGTH)) * (places < lengths)
    opposite = np.where(places < lengths, lengths - 1 - places, places)
    return tokens, np.take_along_axis(tokens, opposite, axis=1)


class TokensAndPositions(layers.Layer):
    """The sum of a learnt vector for each token and one for its place. Token 0 is padding."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.tokens = layers.Embedding(DIGITS + 1, WIDTH, "he_normal", mask_zero=True)
        self.positions = layers.Embedding(LENGTH, WIDTH, "he_normal")

    def call(self, tokens):
        return self.tokens(tokens) + self.positions(ops.arange(ops.shape(tokens)[1]))

    def compute_mask(self, tokens, mask=None):
        return self.tokens.compute_mask(tokens)


def block(x):
    """Self-attention, then a feed-forward network. `Add` keeps the mask, where `+` would not."""
    attended = layers.MultiHeadAttention(num_heads=4, key_dim=WIDTH // 4)(x, x)
    x = layers.LayerNormalization()(layers.Add()([x, attended]))
    fed = layers.Dense(WIDTH)(layers.Dense(2 * WIDTH, activation="gelu")(x))
    return layers.LayerNormalization()(layers.Add()([x, fed]))


keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
(x_train, y_train), (x_test, y_test) = make_data(6000, rng), make_data(1000, rng)

inputs = keras.Input((None,), dtype="int32")
encoded = block(block(TokensAndPositions()(inputs)))
model = keras.Model(inputs, layers.Dense(DIGITS + 1, activation="softmax")(encoded))

# The mask reaches the loss and the accuracy, so neither counts the padding.
model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(x_train, y_train, epochs=6, validation_split=0.1)

loss, accuracy = model.evaluate(x_test, y_test, verbose=0)
print(f"Test accuracy: {accuracy:.3f}")
print("3 1 4 1 5 backwards:", *model.predict(np.array([[3, 1, 4, 1, 5]]), verbose=0)[0].argmax(-1))
history.plot().savefig("transformer_curves.png")
print("Saved the curves to transformer_curves.png")
