"""A Lambda loads from its traced graph, and a graph from a file cannot do harm."""

import copy
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish as keras
from kerasish import layers, ops, tree
from kerasish.core import Spec, Symbolic, convert
from kerasish.core.dtypes import FLOAT32
from kerasish.core.errors import InvalidValue, Notice
from kerasish.core.graph import specialize
from kerasish.core.stored import apply_stored
from kerasish.core.tracing import trace
from kerasish.layers.traced import Traced, Wanted, program_of
from tests.saving.zoo import X

KERNEL = np.linspace(-1, 1, 24, dtype="float32").reshape(2, 4, 3)
FUNCTIONS = {
    "mean": lambda x: ops.mean(x, axis=(0, 1)) - x,
    "slices": lambda x: ops.concatenate([x[:, 1:-1:2], x[:, -1:], x[:, ::-1]], axis=1),
    "sizes": lambda x: ops.reshape(x, (ops.shape(x)[0], -1)) / ops.shape(x)[1],
    "sorting": lambda x: ops.sort(x, -1) + ops.one_hot(ops.argmax(x, -1), 4) * ops.cumsum(x, 1),
    "windows": lambda x: ops.max_pool(ops.conv(x, KERNEL, padding="same"), 2),
    "products": lambda x: ops.softmax(ops.gelu(x) @ ops.swapaxes(x, 1, 2)),
    "integers": lambda x: ops.cast(x * 9, "int32") // 2 % 3,
    "padding": lambda x: ops.pad(x, ((0, 0), (1, 2), (0, 0))),
    "several": lambda x: {"a": x + 1, "b": (x > 0, -x)},
}


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(model, custom_objects=None):
        model.save(tmp_path / "model.keras")
        return keras.models.load_model(tmp_path / "model.keras", custom_objects)

    return save_and_load


def around(layer, shape=(None, 4)):
    start = keras.Input(shape)
    return keras.Model(start, layer(start))


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_lambda_loads_without_its_function_for_any_sizes(function, reloaded):
    again = reloaded(reloaded(around(layers.Lambda(function))))
    assert isinstance(again.layers[1].function, Traced)
    for x, run in (X, again.predict_on_batch), (X[:1, :5], again):
        tree.map_structure(
            lambda a, b: assert_allclose(a, b, rtol=1e-5, atol=1e-6), run(x), function(convert(x))
        )


def scaled(x, factor, mask=None, training=None):
    return x * ops.cast(mask, "float32")[..., None] * (factor if training else 1)


def test_arguments_masks_and_training_survive(reloaded):
    layer = layers.Lambda(scaled, lambda s: s, lambda x, mask: ~mask, {"factor": 3})
    model = keras.Sequential([keras.Input((None, 4)), layers.Masking(), layer])
    x, again = X * (X[..., :1] > 0), reloaded(model)
    for training in None, False, True:
        assert_array_equal(again(x, training=training), model(x, training=training))
    assert_array_equal(again(x)._keras_mask, model(x)._keras_mask)
    assert reloaded(model, {"scaled": scaled}).layers[1].function is scaled


def test_a_shared_lambda_keeps_a_graph_for_each_shape_and_trains(reloaded):
    start, layer = keras.Input((6, 4)), layers.Lambda(lambda x: ops.tanh(x) / x.shape[-1])
    model = keras.Model(start, layers.TimeDistributed(layer)(layers.Dense(2)(layer(start))))
    model.compile("sgd", "mse")
    again = reloaded(model)
    for each in model, again:
        each.train_on_batch(X, X[..., :2])
    assert_array_equal(again(X), model(X))


def test_random_numbers_stay_random(reloaded):
    again = reloaded(around(layers.Lambda(lambda x: x + keras.random.normal(ops.shape(x)))))
    assert not np.array_equal(again(X), again(X))


WEIGHT = keras.Variable(2.0)
UNTRACEABLE = {
    "symbolic": lambda x: x * float(x.numpy().ndim),
    "something else": lambda x: x + random.random(),
    "variable": lambda x: x * WEIGHT,
    "cannot hold": lambda x: ops.fori_loop(0, ops.shape(x)[1], lambda _, y: y * 2, x),
}


@pytest.mark.parametrize("reason", UNTRACEABLE)
def test_a_function_without_a_graph_is_reported_and_can_be_supplied(reason, reloaded, tmp_path):
    model = around(layers.Lambda(UNTRACEABLE[reason], name="odd"))
    with pytest.warns(Notice, match=f"'odd' cannot be saved as a graph.*{reason}"):
        assert reloaded(model, {"odd": abs})(-X * X).numpy().min() >= 0
    with pytest.raises(ValueError, match="Lambda layer 'odd'"):
        keras.models.load_model(tmp_path / "model.keras")


@pytest.mark.parametrize(
    ("name", "parameters", "count"),
    [
        ("Reshape", [[-4, -24]], 1),
        ("Transpose", [[0, 0, 1]], 1),
        ("Slice", [[4, 6, 5], [0, 0, 0], [1, 1, 1]], 1),
        ("Slice", [[4, 6, -4], [0, 0, 0], [1, 1, -1]], 1),
        ("Broadcast", [[2**30, 2**30, 4, 6, 4]], 1),
        ("Contract", ["abc", "abc", "ad"], 2),
        ("Windows", [[2], [-1], [1]], 1),
        ("Elementwise", ["add"], 3),
        ("Check", ["{value.__class__}", "", []], 2),
        ("HostCall", ["print"], 1),
    ],
)
def test_bad_primitives_are_refused_before_they_reach_a_graph(name, parameters, count):
    with pytest.raises(ValueError):
        trace(lambda x: [apply_stored(name, parameters, [x] * count)], [convert(X).spec])


def test_stored_indices_are_checked_in_compiled_code(executor):
    program = program_of(lambda inputs: inputs, {"inputs": Wanted(convert(X).spec)})
    steps = [["Constant", ["int32", [], [10**6]], []], ["Gather", [], [0, 1]]]
    model = keras.Sequential(
        [layers.Lambda(Traced("a", [program | {"steps": steps, "outputs": 2}]))]
    )
    with pytest.raises(InvalidValue):
        model.predict_on_batch(X)


def test_a_size_that_turns_out_negative_is_refused():
    spec = Spec((Symbolic(),), FLOAT32)
    graph, _ = trace(lambda x: [apply_stored("Iota", [x.dims[0] - 9], [])], [spec])
    with pytest.raises(ValueError, match="negative"):
        specialize(graph, [(4,)])


def test_a_changed_graph_raises_or_runs_the_same_natively_as_in_numpy():
    chance, spec = random.Random(0), Spec((Symbolic(), Symbolic(), 4), FLOAT32)
    programs = [
        program_of(lambda inputs, f=f: f(inputs), {"inputs": Wanted(spec)})
        for f in FUNCTIONS.values()
    ]
    ran = 0
    for _ in range(150):
        program = copy.deepcopy(chance.choice(programs))
        leaves = tree.flatten(program["steps"])
        place = chance.choice([n for n, leaf in enumerate(leaves) if type(leaf) is int])
        leaves[place] = chance.choice([-7, -1, 0, 1, 2, 5, 2**31, 2**63, 1.5, None])
        program["steps"] = tree.pack_sequence_as(program["steps"], leaves)
        function, results = Traced("changed", [program]), []
        for run in function, keras.Sequential([layers.Lambda(function)]).predict_on_batch:
            try:
                results.append(run(convert(X)))
            except (ValueError, TypeError, LookupError, ArithmeticError):
                results.append(None)
        if results[0] is not None and results[1] is not None:
            ran += 1
            tree.map_structure(lambda a, b: assert_allclose(a, b, rtol=1e-3, atol=1e-4), *results)
    assert ran > 10
