"""Sequential and subclassed models, and summaries."""

import copy
import inspect
import json
import pickle

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish
from kerasish import Input, Model, Sequential, layers
from tests.support.checking import run_compiled

X = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")


def stack(library, start):
    first = {"input_shape": (3,)} if start == "input_shape" else {}
    first |= {"input_dim": 3} if start == "input_dim" else {}
    model = library.Sequential([library.Input((3,))] if start == "Input" else [], name="stack")
    model.add(library.layers.Dense(4, "relu", name="body", **first))
    model.add(library.layers.BatchNormalization(name="norm"))
    model.add(library.layers.Dense(2, name="head"))
    assert model.built == (start not in ("build", "call"))
    if start == "build":
        model.build((None, 3))
    model(X)
    return model


@pytest.mark.filterwarnings("ignore:Do not pass an `input_shape`")
@pytest.mark.parametrize("start", ["Input", "input_shape", "input_dim", "build", "call"])
def test_each_way_to_start_matches_keras(start, executor):
    ours, theirs = stack(kerasish, start), stack(keras, start)
    assert [w.path for w in ours.weights] == [w.path for w in theirs.weights]
    assert [layer.name for layer in ours.layers] == ["body", "norm", "head"]
    assert (ours.input_shape, ours.output_shape) == ((None, 3), (None, 2))
    for reader, writer, model in (
        (kerasish, kerasish, ours),
        (kerasish, keras, theirs),
        (keras, kerasish, ours),
    ):
        again = reader.layers.deserialize(json.loads(json.dumps(writer.layers.serialize(model))))
        again.set_weights(ours.get_weights())
        assert_allclose(run_compiled(ours, X)[0], again(X), atol=1e-5)


def test_add_and_pop_keep_the_model_whole():
    model = stack(kerasish, "Input")
    features = Model(model.inputs, model.layers[1].output)(X)
    assert model.pop().name == "head"
    assert_array_equal(model(X), features)
    with pytest.raises(ValueError, match="elements"):
        model.add(layers.Reshape((5,)))
    model.add(layers.Dense(7, name="head"), rebuild=False)
    assert (model(X).shape, model.output_shape, len(model.weights)) == ((4, 7), (None, 7), 8)


def test_a_model_without_an_input_is_not_bound_by_its_first_call():
    model = Sequential([layers.Dense(2)])
    model(X)
    assert model(X[None]).shape == (1, 4, 2)
    merging = Sequential([layers.Lambda(lambda d: d["a"] + d["b"]), layers.Dense(1)])
    assert merging({"a": X, "b": X}).shape == (4, 1)


def test_an_input_casts_and_adds_a_last_axis():
    model = Sequential([Input((1,)), layers.Identity()])
    for _ in range(2):
        assert_array_equal(model(np.array([1, 2])).numpy(), np.float32([[1], [2]]), strict=True)
        assert model(np.array([[1], [2]])).dtype == "float32"


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_whole_model(clone):
    model = stack(kerasish, "Input")
    again = clone(model)
    assert_array_equal(Model(again.input, again.layers[-1].output)(X), model(X))
    again.add(layers.Dense(1))
    assert (again.output_shape, model.output_shape) == ((None, 1), (None, 2))


class Subclassed(Model):
    def __init__(self, units, **kwargs):
        super().__init__(**kwargs)
        self.inputs = layers.Dense(units, name="body")
        self.head = Sequential([layers.Dropout(1.0, name="drop")], name="head")

    def call(self, x):
        return self.head(self.inputs(x))


def test_a_subclass_builds_passes_training_on_and_has_a_config():
    model = Subclassed.from_config(Subclassed(2, name="mine").get_config())
    assert not model.built
    model.build((None, 3))
    assert [w.path for w in model.weights] == ["mine/body/kernel", "mine/body/bias"]
    assert model(X).numpy().all() and not model(X, training=True).numpy().any()


def test_a_model_that_is_made_frozen_freezes_its_layers(executor):
    for inner in Subclassed(3, trainable=False), Sequential([layers.Dense(3)], trainable=False):
        model = Sequential([inner, layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(X, X[:, :1], verbose=0)
        assert model.trainable_weights == model.weights[2:]


def test_a_config_keeps_the_trainable_of_each_layer():
    chain = stack(kerasish, "Input")
    for model in chain, Model(chain.input, chain.output):
        model.trainable = False
        model.get_layer("head").trainable = True
        again = type(model).from_config(model.get_config())
        assert [layer.trainable for layer in (again, *again.layers[-2:])] == [False, False, True]


def summary(model, **options):
    lines = []
    model.summary(print_fn=lines.append, **options)
    return "\n".join(lines)


def test_summary_of_a_stack():
    assert summary(stack(kerasish, "Input")).splitlines() == [
        'Model: "stack"',
        "+---------------------------+--------------+---------+",
        "| Layer (type)              | Output Shape | Param # |",
        "+---------------------------+--------------+---------+",
        "| body (Dense)              | (None, 4)    |      16 |",
        "| norm (BatchNormalization) | (None, 4)    |      16 |",
        "| head (Dense)              | (None, 2)    |      10 |",
        "+---------------------------+--------------+---------+",
        " Total params: 42 (168.00 B)",
        " Trainable params: 34 (136.00 B)",
        " Non-trainable params: 8 (32.00 B)",
    ]


def test_summary_options():
    x, inner = Input((3,), name="x"), Subclassed(3, name="inner")
    assert "0 (unbuilt)" in summary(inner)
    model = Model(x, layers.Add(name="sum")([x, inner(x) * 2]))
    text = summary(model, expand_nested=True, show_trainable=True)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    assert ["body (Dense)", "(None, 3)", "12", "-", "Y"] in rows
    assert ["sum (Add)", "(None, 3)", "0", "x, inner", "-"] in rows
    assert "InputLayer" not in summary(model, layer_range=["inn", "sum"])
    table = summary(model, line_length=50, positions=[0.4, 0.6, 0.8, 1]).splitlines()[1:-3]
    assert set(map(len, table)) == {50}


@pytest.mark.parametrize("name", ["__init__", "add", "pop", "build", "summary", "get_layer"])
def test_signatures_match(name):
    ours, theirs = (
        [(p.name, p.default) for p in inspect.signature(getattr(cls, name)).parameters.values()]
        for cls in (Sequential, keras.Sequential)
    )
    assert ours == theirs


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Sequential([layers.Flatten]), r"Write `Flatten\(...\)`"),
        (lambda: Sequential([layers.Flatten(), Input((3,))]), "one `Input`"),
        (lambda: Sequential([layers.Flatten(name="a"), layers.ELU(name="a")]), "named 'a'"),
        (lambda: Sequential()(X), "no layers"),
        (lambda: Sequential().pop(), "no layer"),
        (lambda: stack(kerasish, "Input")(X[0]), "batch axis"),
        (lambda: stack(kerasish, "Input")(X[:, :2]), r"'body'.*\(4, 2\).*\(None, 3\)"),
        (lambda: stack(kerasish, "Input").build((None, 5)), r"\(None, 3\).*\(None, 5\)"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()
