"""Draws the pictures of the manual, from real runs. Run it as `python docs/images/make.py`."""

from pathlib import Path

from PIL import Image

import kerasish as keras
from kerasish import layers

FOLDER = Path(__file__).parent
(images, labels), _ = keras.datasets.digits.load_data()
images = images / 16


def classifier(optimizer: object) -> keras.Model:
    """A small network for the 8x8 digits, with the same first weights each time."""
    keras.utils.set_random_seed(0)
    stack = [layers.Flatten(), layers.Dense(64, "relu"), layers.Dense(10, "softmax")]
    model = keras.Sequential([keras.Input((8, 8)), *stack])
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def train(optimizer: object, *callbacks: object) -> keras.callbacks.History:
    """Forty epochs of it."""
    options = {"epochs": 40, "validation_split": 0.2, "verbose": 0}
    return classifier(optimizer).fit(images, labels, callbacks=list(callbacks), **options)


def two_towers() -> keras.Model:
    """A model with a nested model, a skip connection, a shared layer and two outputs."""
    image, tags = keras.Input((8, 8, 1), name="image"), keras.Input((12,), name="tags")
    stack = [layers.Conv2D(16, 3, name="convolution"), layers.GlobalMaxPooling2D(name="pool")]
    seen = keras.Sequential(stack, name="encoder")(image)
    shared = layers.Dense(16, name="project")
    joined = layers.Concatenate(name="join")(
        [shared(seen), shared(layers.Dense(16, name="embed")(tags))]
    )
    mixed = layers.Add(name="skip")([joined, layers.Dense(32, name="mix")(joined)])
    outputs = layers.Dense(10, name="digit")(mixed), layers.Dense(1, name="slant")(mixed)
    return keras.Model([image, tags], outputs)


plateau = keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=5)
train(keras.optimizers.Adam(3e-3), plateau).plot(log_scale="loss", path=FOLDER / "curves.png")

runs = {
    "Adam": "adam",
    "RMSprop": keras.optimizers.RMSprop(0.003),
    "SGD": keras.optimizers.SGD(0.03),
}
histories = {label: train(optimizer) for label, optimizer in runs.items()}
keras.utils.plot_histories(histories, log_scale=True, path=FOLDER / "runs.png")

keras.utils.find_learning_rate(classifier("adam"), images, labels).plot(path=FOLDER / "rates.png")

shown = {"show_shapes": True, "show_layer_names": True, "expand_nested": True}
keras.utils.plot_model(two_towers(), FOLDER / "model.png", dpi=110, **shown)

for name in "curves", "runs", "rates", "model":  # A palette makes them a third of the size.
    picture = Image.open(path := FOLDER / f"{name}.png").convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        path, optimize=True
    )
