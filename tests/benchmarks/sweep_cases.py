"""The cases of `sweep.py`, written once against the Keras API, so any library with it runs them.

`CASES` maps "family/name" to its interfaces and a function `make(keras, large)` that gives a Job.
"""

import itertools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

EVERY_INTERFACE = "eager", "predict", "evaluate", "fit", "tape", "function"
ON_WHOLE_DATA = "predict", "evaluate", "fit"
STEPS = 32, 6  # The batches in a small and in a large data set.
CASES = {}


@dataclass
class Job:
    model: Any
    x: Any
    y: Any
    batch: int
    loss: Any = "mse"
    optimizer: Callable | None = None  # Makes one; plain SGD otherwise.
    metrics: list = field(default_factory=list)
    callbacks: list = field(default_factory=list)
    source: Callable | None = None  # Gives the data in place of the arrays.
    endless: bool = False  # The source has no end, so the steps must be counted.
    batches: list | None = None  # For loops by hand; the first batch otherwise.
    eager: Callable | None = None  # What an eager call runs on x; the model otherwise.
    eager_x: Any = None  # Its input, if that is not a batch of x.
    strings: bool = False  # The model takes strings, as only TensorFlow's can in Keras.


def tensorflow(keras):
    if keras.__name__ == "kerasish":
        return keras.tf
    import tensorflow

    return tensorflow


def floats(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, dtype="float32")


def integers(*shape, below=1000):
    return np.random.default_rng(1).integers(below, size=shape, dtype="int32")


def pairs(*shape):
    return [floats(*shape), floats(*shape, seed=1)]


WORDS = np.array([f"word{number}" for number in range(1000)], object)


def words(*shape):
    return WORDS[integers(*shape)]


def sentences(rows, length):
    return np.array([" ".join(row).capitalize() + "!" for row in words(rows, length)], object)


# Layers


def gain(keras):
    """The cheapest trainable layer: it gives each model a weight, and so a gradient."""

    class Gain(keras.layers.Layer):
        def build(self, shape):
            self.factor = self.add_weight(shape=shape[-1:], initializer="ones")

        def call(self, x):
            return keras.ops.cast(x, "float32") * self.factor

    return Gain()


def layer_job(keras, large, make, shapes, data, differentiable, training):
    """A model of one layer, behind a gain if gradients pass through it and else before one."""
    batch, *shape = shapes[large]
    layer, x = make(keras.layers, shape[-1]), data(batch * STEPS[large], *shape)
    parts = x if isinstance(x, list) else [x]
    strings = parts[0].dtype == object
    job = Job(None, x, None, batch, strings=strings)
    job.eager = partial(layer, training=True) if training else layer
    if strings and keras.__name__ == "keras" and keras.backend.backend() != "tensorflow":
        return job
    dtype = "string" if strings else parts[0].dtype.name
    inputs = [keras.Input(part.shape[1:], dtype=dtype) for part in parts]
    given = [gain(keras)(each) for each in inputs] if differentiable else inputs
    if len(parts) == 1:
        (inputs,), (given,) = inputs, given
    outputs = layer(given) if differentiable else gain(keras)(layer(given))
    job.model = keras.Model(inputs, outputs)
    if not differentiable:  # Indices in the hundreds would diverge at the usual rate.
        job.optimizer = partial(keras.optimizers.SGD, 1e-6)
    job.y = floats(len(parts[0]), *outputs.shape[1:], seed=2)
    return job


def add_layers(table, shapes, data=floats, differentiable=True, training=False):
    """Each entry makes a layer from `keras.layers` and the size of its input's last axis."""
    options = {"data": data, "differentiable": differentiable, "training": training}
    for name, make in table.items():
        CASES[f"layer/{name}"] = (
            EVERY_INTERFACE,
            partial(layer_job, make=make, shapes=shapes, **options),
        )


def on_itself(attention):
    return lambda x: attention(x, x)


ROWS = (32, 16), (512, 512)
SEQUENCES = (16, 10, 8), (32, 64, 128)
IMAGES = (8, 8, 8, 8), (16, 32, 32, 64)
PHOTOS = (8, 16, 16, 3), (16, 128, 128, 3)
VOLUMES = (4, 4, 6, 6, 4), (4, 8, 16, 16, 32)
TOKENS = (32, 8), (128, 128)

add_layers(
    {
        "Dense": lambda layers, width: layers.Dense(width, activation="relu"),
        "BatchNormalization-rows": lambda layers, _: layers.BatchNormalization(),
        "gelu": lambda layers, _: layers.Activation("gelu"),
        "Softmax": lambda layers, _: layers.Softmax(),
    },
    ROWS,
)
add_layers(
    {
        "EinsumDense": lambda layers, width: layers.EinsumDense(
            "...c,cde->...de", (4, width // 4), bias_axes="de"
        ),
        "Conv1D": lambda layers, width: layers.Conv1D(width, 3, padding="causal"),
        "LayerNormalization": lambda layers, _: layers.LayerNormalization(),
        "SimpleRNN": lambda layers, width: layers.SimpleRNN(width),
        "GRU": lambda layers, width: layers.GRU(width),
        "LSTM": lambda layers, width: layers.LSTM(width, return_sequences=True),
        "Bidirectional": lambda layers, width: layers.Bidirectional(layers.LSTM(width // 2)),
        "MultiHeadAttention": lambda layers, width: on_itself(
            layers.MultiHeadAttention(4, width // 4)
        ),
        "Permute": lambda layers, _: layers.Permute((2, 1)),
    },
    SEQUENCES,
)
add_layers(
    {
        "Conv2D": lambda layers, width: layers.Conv2D(width, 3, padding="same"),
        "Conv2DTranspose": lambda layers, width: layers.Conv2DTranspose(width // 4, 3, 2, "same"),
        "DepthwiseConv2D": lambda layers, _: layers.DepthwiseConv2D(3, padding="same"),
        "SeparableConv2D": lambda layers, width: layers.SeparableConv2D(width, 3, strides=2),
        "MaxPooling2D": lambda layers, _: layers.MaxPooling2D(),
        "AveragePooling2D": lambda layers, _: layers.AveragePooling2D(3, 2, "same"),
        "GroupNormalization": lambda layers, _: layers.GroupNormalization(4),
        "UpSampling2D": lambda layers, _: layers.UpSampling2D(interpolation="bilinear"),
    },
    IMAGES,
)
add_layers(
    {
        "Conv3D": lambda layers, width: layers.Conv3D(width, 3),
        "ConvLSTM2D": lambda layers, width: layers.ConvLSTM2D(width // 2, 3, padding="same"),
    },
    VOLUMES,
)
add_layers(
    {
        "Attention": lambda layers, _: layers.Attention(),
        "Concatenate": lambda layers, _: layers.Concatenate(),
        "Multiply": lambda layers, _: layers.Multiply(),
    },
    SEQUENCES,
    pairs,
)
add_layers(
    {
        "Dropout": lambda layers, _: layers.Dropout(0.3),
        "GaussianNoise": lambda layers, _: layers.GaussianNoise(0.1),
    },
    ROWS,
    training=True,
)
add_layers(
    {
        "RandomFlip": lambda layers, _: layers.RandomFlip(),
        "RandomRotation": lambda layers, _: layers.RandomRotation(0.1),
    },
    PHOTOS,
    differentiable=False,
    training=True,
)
add_layers(
    {
        "Embedding": lambda layers, length: layers.Embedding(1000, min(length, 64)),
        "IntegerLookup": lambda layers, _: layers.IntegerLookup(vocabulary=list(range(1, 900))),
        "Hashing": lambda layers, _: layers.Hashing(64),
    },
    TOKENS,
    integers,
    differentiable=False,
)
add_layers(
    {"Discretization": lambda layers, _: layers.Discretization([n / 16 for n in range(1, 16)])},
    ROWS,
    differentiable=False,
)
add_layers(
    {"StringLookup": lambda layers, _: layers.StringLookup(vocabulary=list(WORDS[:900]))},
    TOKENS,
    words,
    differentiable=False,
)
add_layers(
    {
        "TextVectorization": lambda layers, length: layers.TextVectorization(
            vocabulary=list(WORDS[:900]), output_sequence_length=length
        )
    },
    TOKENS,
    sentences,
    differentiable=False,
)
add_layers(
    {
        "MelSpectrogram": lambda layers, _: layers.MelSpectrogram(
            fft_length=256, sequence_stride=128, num_mel_bins=32
        )
    },
    ((4, 1024), (16, 16000)),
    differentiable=False,
)


# Optimizers


def classifier(keras, width, hidden):
    dense = keras.layers.Dense
    layers = [dense(hidden, activation="relu"), dense(10, activation="softmax")]
    return keras.Sequential([keras.Input((width,)), *layers])


def classifying(model, x, batch, **options):
    labels = integers(len(x), below=10)
    return Job(model, x, labels, batch, "sparse_categorical_crossentropy", **options)


def optimizer_job(keras, large, make):
    """The large model has a million weights and a small batch, so that the update counts."""
    width = 1024 if large else 16
    x = floats(32 * STEPS[large], width)
    model = classifier(keras, width, width)
    return classifying(model, x, 32, optimizer=partial(make, keras.optimizers))


def named(name, module, **options):
    return getattr(module, name)(**options)


OPTIMIZERS = {
    name: partial(named, name)
    for name in (
        *("SGD", "RMSprop", "Adam", "AdamW", "Adadelta", "Adagrad", "Adamax", "Adafactor"),
        *("Nadam", "Ftrl", "Lion", "Lamb", "Muon", "ScheduleFreeAdamW"),
    )
} | {
    "SGD-nesterov-clipped": partial(named, "SGD", momentum=0.9, nesterov=True, global_clipnorm=1.0),
    "LossScaleOptimizer": lambda module: module.LossScaleOptimizer(module.Adam()),
    "MultiOptimizer": lambda module: module.MultiOptimizer(
        module.OptimizerMap(module.Adam(), {".*bias": module.SGD()})
    ),
}
for name, make in OPTIMIZERS.items():
    CASES[f"optimizer/{name}"] = ("fit", "tape"), partial(optimizer_job, make=make)


# Losses and metrics

# kind of target: (the model's last activation, the targets for so many rows and columns)
TARGETS = {
    "real": ("softplus", lambda rows, columns: floats(rows, columns, seed=2) + 0.5),
    "binary": ("sigmoid", lambda rows, columns: floats(rows, columns, seed=2).round()),
    "one-hot": (
        "softmax",
        lambda rows, columns: np.eye(columns, dtype="float32")[integers(rows, below=columns)],
    ),
    "sparse": ("softmax", lambda rows, columns: integers(rows, below=columns)),
    "groups": ("tanh", lambda rows, _: integers(rows, below=8)),
}
LOSSES = {
    "real": """MeanSquaredError MeanAbsoluteError MeanAbsolutePercentageError Huber LogCosh
        MeanSquaredLogarithmicError CosineSimilarity Poisson""",
    "binary": "BinaryCrossentropy BinaryFocalCrossentropy Hinge SquaredHinge Dice Tversky",
    "one-hot": "CategoricalCrossentropy CategoricalFocalCrossentropy CategoricalHinge KLDivergence",
    "sparse": """SparseCategoricalCrossentropy SparseCategoricalFocalCrossentropy
        CategoricalGeneralizedCrossEntropy""",
    "groups": "Circle",
}
METRICS = {
    "real": """MeanSquaredError RootMeanSquaredError MeanAbsoluteError MeanAbsolutePercentageError
        MeanSquaredLogarithmicError LogCoshError CosineSimilarity Poisson R2Score
        PearsonCorrelation ConcordanceCorrelation""",
    "binary": """Accuracy BinaryAccuracy BinaryCrossentropy Hinge SquaredHinge AUC Precision Recall
        TruePositives TrueNegatives FalsePositives FalseNegatives PrecisionAtRecall
        RecallAtPrecision SensitivityAtSpecificity SpecificityAtSensitivity BinaryIoU""",
    "one-hot": """CategoricalAccuracy TopKCategoricalAccuracy CategoricalCrossentropy
        CategoricalHinge KLDivergence F1Score FBetaScore OneHotIoU OneHotMeanIoU""",
    "sparse": """SparseCategoricalAccuracy SparseTopKCategoricalAccuracy
        SparseCategoricalCrossentropy IoU MeanIoU""",
}


def required_options(name, classes):
    chosen = {"num_classes": classes, "target_class_ids": list(range(1, classes))}
    return {
        "PrecisionAtRecall": {"recall": 0.5},
        "RecallAtPrecision": {"precision": 0.4},
        "SensitivityAtSpecificity": {"specificity": 0.5},
        "SpecificityAtSensitivity": {"sensitivity": 0.5},
        "IoU": chosen | {"sparse_y_pred": False},
        "MeanIoU": {"num_classes": classes, "sparse_y_pred": False},
        "OneHotIoU": chosen,
        "OneHotMeanIoU": {"num_classes": classes},
    }.get(name, {})


def scoring_job(keras, large, family, name, kind):
    """One thin layer, so that most of the work is in the loss or the metric."""
    batch, columns = (1024, 100) if large else (32, 10)
    activation, targets = TARGETS[kind]
    rows = batch * STEPS[large]
    head = keras.layers.Dense(columns, activation=activation)
    model = keras.Sequential([keras.Input((8,)), head])
    job = Job(model, floats(rows, 8), targets(rows, columns), batch)
    if family == "loss":
        score = job.loss = named(name, keras.losses)
    else:
        make = partial(named, name, keras.metrics, **required_options(name, columns))
        score, job.metrics = make(), [make()]
        job.loss = "sparse_categorical_crossentropy" if kind == "sparse" else "mse"
    predicted = floats(batch, columns, seed=3) + 0.01
    predicted /= predicted.sum(-1, keepdims=True) if activation == "softmax" else 1.02
    job.eager, job.eager_x = lambda pair: score(*pair), [job.y[:batch], predicted]
    return job


def ctc_job(keras, large):
    batch, frames, classes = (32, 100, 30) if large else (8, 10, 6)
    rows, loss = batch * STEPS[large], keras.losses.CTC()
    model = keras.Sequential([keras.Input((frames, 8)), keras.layers.Dense(classes)])
    y = 1 + integers(rows, frames // 4, below=classes - 1)
    job = Job(model, floats(rows, frames, 8), y, batch, loss)
    job.eager, job.eager_x = lambda pair: loss(*pair), [y[:batch], floats(batch, frames, classes)]
    return job


def total_job(keras, large, name):
    """`Mean` and `Sum` take values alone, so they are only called by hand."""
    values = floats(*((1024, 100) if large else (32,)))
    return Job(None, values, None, len(values), eager=named(name, keras.metrics))


for family, interface, table in ("loss", "fit", LOSSES), ("metric", "evaluate", METRICS):
    for kind, names in table.items():
        for name in names.split():
            make = partial(scoring_job, family=family, name=name, kind=kind)
            CASES[f"{family}/{name}"] = ("eager", interface), make
CASES["loss/CTC"] = ("eager", "fit"), ctc_job
for name in "Mean", "Sum":
    CASES[f"metric/{name}"] = ("eager",), partial(total_job, name=name)


# Ways of feeding data


def case(name, interfaces=ON_WHOLE_DATA):
    def register(make):
        CASES[name] = interfaces, make
        return make

    return register


def in_batches(job):
    starts = range(0, len(job.x), job.batch)
    return [(job.x[at : at + job.batch], job.y[at : at + job.batch]) for at in starts]


def py_dataset(keras, batches):
    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return len(batches)

        def __getitem__(self, index):
            return batches[index]

    return Batches


@case("feed/arrays")
def arrays(keras, large):
    batch, width = (512, 256) if large else (32, 16)
    return classifying(classifier(keras, width, 64), floats(batch * 32, width), batch)


@case("feed/DataFrame")
def data_frame(keras, large):
    import pandas

    job = arrays(keras, large)
    job.x, job.y = pandas.DataFrame(job.x), pandas.Series(job.y)
    return job


@case("feed/generator")
def generator(keras, large):
    job = arrays(keras, large)
    batches = in_batches(job)
    job.source, job.endless = lambda: (pair for pair in itertools.cycle(batches)), True
    return job


@case("feed/PyDataset")
def indexed_batches(keras, large):
    job = arrays(keras, large)
    job.source = py_dataset(keras, in_batches(job))
    return job


@case("feed/Dataset-map")
def mapped_dataset(keras, large):
    job, tf = arrays(keras, large), tensorflow(keras)
    rows = tf.data.Dataset.from_tensor_slices((job.x, job.y)).shuffle(1024)
    rows = rows.map(lambda x, y: (x * 2 - 1, y), num_parallel_calls=tf.data.AUTOTUNE)
    batches = rows.batch(job.batch).prefetch(tf.data.AUTOTUNE)
    job.source = lambda: batches
    return job


def class_files(count, suffix):
    """Paths in a folder for each class. The caller's process owns the temporary directory."""
    root = Path(tempfile.mkdtemp())
    for label in range(10):
        (root / str(label)).mkdir()
    return root, [root / str(number % 10) / f"{number}{suffix}" for number in range(count)]


@case("feed/image-folder")
def image_folder(keras, large):
    from PIL import Image

    stored, side = (256, 128) if large else (32, 32)
    root, paths = class_files(128, ".jpg")
    for path, colours in zip(paths, integers(128, 8, 8, 3, below=256), strict=True):
        Image.fromarray(colours.astype("uint8")).resize((stored, stored)).save(path)
    layers = keras.layers
    stem = [keras.Input((side, side, 3)), layers.Rescaling(1 / 255), layers.Conv2D(8, 3, 2)]
    head = [layers.GlobalAveragePooling2D(), layers.Dense(10, activation="softmax")]
    images = keras.utils.image_dataset_from_directory(root, image_size=(side, side), batch_size=16)
    return classifying(keras.Sequential(stem + head), paths, 16, source=lambda: images)


@case("feed/text-folder")
def text_folder(keras, large):
    length, layers = 256 if large else 16, keras.layers
    root, paths = class_files(512, ".txt")
    for path, text in zip(paths, sentences(512, length), strict=True):
        path.write_text(text)
    encode = layers.TextVectorization(vocabulary=list(WORDS), output_sequence_length=length)
    texts = keras.utils.text_dataset_from_directory(root, batch_size=32)
    tokens = texts.map(lambda text, label: (encode(text), label))
    stem = [keras.Input((length,), dtype="int64"), layers.Embedding(1002, 16)]
    head = [layers.GlobalAveragePooling1D(), layers.Dense(10, activation="softmax")]
    return classifying(keras.Sequential(stem + head), paths, 32, source=lambda: tokens)


@case("feed/batch-callback", ["fit"])
def batch_callback(keras, large):
    job, losses = arrays(keras, large), []

    class Recorder(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            losses.append(float(logs["loss"]))

    job.callbacks = [Recorder()]
    return job


def changing(keras, model, inputs):
    job = classifying(model, inputs, 1)
    job.batches = [(x, integers(len(x), below=10)) for x in inputs]
    job.source = py_dataset(keras, job.batches)
    return job


@case("changing/batch-size", EVERY_INTERFACE)
def changing_batch_size(keras, large):
    least, width = (256, 256) if large else (8, 16)
    inputs = [floats(least + more, width) for more in (0, 13, 5, 24, 2, 19)]
    return changing(keras, classifier(keras, width, width), inputs)


@case("changing/sequence-length", EVERY_INTERFACE)
def changing_length(keras, large):
    least, width = (32, 64) if large else (4, 8)
    layers = [keras.layers.GRU(width), keras.layers.Dense(10, activation="softmax")]
    model = keras.Sequential([keras.Input((None, width)), *layers])
    return changing(keras, model, [floats(16, least + more, width) for more in (0, 7, 3, 10)])


# Whole networks, at batch 1 (small) and 32 (large)


def application_job(keras, large, name):
    batch = 32 if large else 1
    # Logits, since an untrained network's softmax is flat and would show nothing.
    model = named(name, keras.applications, weights=None, classifier_activation=None)
    return Job(model, floats(batch, 224, 224, 3), None, batch)


for name in "ResNet50", "MobileNetV2":
    CASES[f"application/{name}"] = ("on_batch", "predict"), partial(application_job, name=name)
