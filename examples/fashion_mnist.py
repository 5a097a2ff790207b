"""Trains a 784-256-128-10 network on Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research).

FOLDER holds the data set's four .gz files. Debian's package dataset-fashion-mnist puts them in
/usr/share/datasets/fashion-mnist.
"""

import argparse
from pathlib import Path

from fashion_data import load

import kerasish as keras
from kerasish import layers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, metavar="FOLDER")
parser.add_argument("--epochs", type=int, default=10)
args = parser.parse_args()

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((28, 28)),
        layers.Flatten(),
        layers.Lambda(lambda pixels: pixels / 255),
        layers.Dense(256, "relu"),
        layers.Dense(128, "relu"),
        layers.Dense(10, "softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(
    *load(args.folder, "train"),
    batch_size=128,
    epochs=args.epochs,
    validation_split=0.1,
    callbacks=[keras.callbacks.LearningRateScheduler(lambda epoch: 2e-3 * 0.75**epoch)],
)

loss, accuracy = model.evaluate(*load(args.folder, "t10k"), verbose=0)
print(f"Test accuracy: {accuracy:.3f}")
history.plot().savefig("fashion_curves.png")
print("Saved the curves to fashion_curves.png")
