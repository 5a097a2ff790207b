"""What `Layer` does for a user's subclass."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish
from kerasish import Input, InputSpec, KerasTensor, Layer, layers, ops, serialization
from kerasish.core.errors import Notice
from tests.support.checking import run_compiled

X = np.array([[1.0, -2.0], [3.0, 4.0]], "float32")


class Scale(Layer):
    def __init__(self, factor=2.0, initializer="ones", **kwargs):
        super().__init__(**kwargs)
        self.factor, self.initializer, self.builds = factor, initializer, 0

    def build(self, input_shape):
        self.builds += 1
        self.weight = self.add_weight(input_shape[-1:], self.initializer, name="weight")
        super().build(input_shape)

    def call(self, x):
        return x * self.weight * self.factor


class Holder(Layer):
    def __init__(self, *inner):
        super().__init__()
        self.inner = inner

    def call(self, x):
        for layer in self.inner:
            x = layer(x)
        return x


class Mode(Layer):
    def call(self, x, training=None):
        return x + {None: 0, False: 10, True: 100}[training]


class Penalty(Layer):
    def call(self, x):
        self.add_loss(ops.sum(x))
        return x


class Masker(Layer):
    def call(self, x):
        return x

    def compute_mask(self, x, mask=None):
        return x[:, 1] > 0


def tangled(library):
    def dense(name):
        return library.layers.Dense(2, name=name)

    class Tangled(library.Layer):
        def __init__(self):
            super().__init__(name="tangled")
            self.late, self.evens, self.odds = None, [], []
            self.first = dense("first")
            for number in range(2):
                self.evens.append(dense(f"even{number}"))
                self.odds += [dense(f"odd{number}")]
            self.mean = library.metrics.Mean(name="mean")
            self.seeds = library.random.SeedGenerator(1, name="seeds")
            self.counter = self.add_weight((1,), trainable=False, name="counter")
            self.plain = library.Variable(1.0, name="plain")
            self.table = {"z": (dense("z"), self.first), "a": [dense("a")]}
            self.norm = library.layers.BatchNormalization(name="norm")

        def build(self, shape):
            self.late = dense("late")
            self.add_weight((2,), name="unassigned")

        def call(self, x):
            parts = [*self.evens, *self.odds, *self.table["z"], *self.table["a"]]
            for layer in (self.late, self.norm, *parts):
                x = layer(x)
            return x

    layer = Tangled()
    layer(X)
    return layer


def test_state_is_listed_in_the_order_of_keras():
    def listing(layer):
        groups = [
            f"{kind}{what}"
            for kind in ("", "trainable_", "non_trainable_")
            for what in ("weights", "variables")
        ]
        return {
            name: [v.path for v in getattr(layer, name)] for name in [*groups, "metrics_variables"]
        }

    ours, theirs = tangled(kerasish), tangled(keras)
    for change in (
        lambda layer: None,
        lambda layer: setattr(layer.first, "trainable", False),
        lambda layer: setattr(layer, "trainable", False),
        lambda layer: setattr(layer, "trainable", True),
        lambda layer: setattr(layer.norm.gamma, "trainable", False),
    ):
        change(ours), change(theirs)
        assert listing(ours) == listing(theirs)
    assert ours.count_params() == theirs.count_params()


def test_tracking_follows_early_assignments_aliases_removals_and_cycles():
    class Early(Layer):
        def __init__(self, parts):
            self.parts = parts
            super().__init__()

    parts = [Scale()]
    layer = Early(parts)
    parts.append(Scale())
    parts[0].parent = layer
    for part in parts:
        part(X)
    assert len(layer.weights) == 2
    assert layer.weights[1] is parts.pop().weight
    assert len(layer.weights) == 1


def test_build_runs_once_however_it_is_reached(executor):
    direct, traced = Scale(), Scale()
    direct.build((None, 2))
    direct.build((None, 2))
    assert_array_equal(direct(X), run_compiled(traced, X)[0])
    assert [(x.built, x.builds, len(x.weights)) for x in (direct, traced)] == [(True, 1, 1)] * 2


def test_a_failed_build_leaves_no_weights():
    class Picky(Layer):
        def build(self, shape):
            self.w = self.add_weight(shape[1:])
            assert shape[-1] == 2

    layer = Picky()
    with pytest.raises(AssertionError):
        layer.build((None, 3))
    assert (layer.built, layer.weights) == (False, [])
    layer.build((None, 2))
    assert [w.shape for w in layer.weights] == [(2,)]


def test_build_gets_the_shape_of_each_named_argument():
    class Attend(Layer):
        def build(self, query_shape, value_shape, key_shape=None):
            self.seen = query_shape, value_shape, key_shape

        def call(self, query, value, key=None, query_mask=None):
            self.mask = query_mask
            return query

    layer = Attend()
    layer(value={"a": X[:1]}, query=Masker()(X))
    assert layer.seen == ((2, 2), {"a": (1, 2)}, None)
    assert layer.mask.tolist() == [False, True]


def test_build_for_and_the_default_build_have_no_other_effect():
    for build in (lambda x: x.build_for(X), lambda x: x.build((None, 2))):
        norm = layers.BatchNormalization()
        layer = Holder(Penalty(), layers.Lambda(lambda x: x * 2), norm)
        build(layer)
        assert (layer.built, norm.built, layer.losses) == (True, True, [])
        assert norm.moving_mean.tolist() == [0, 0]


def test_training_reaches_inner_layers_and_no_siblings():
    class Forced(Layer):
        def call(self, x, training=None):
            return Mode()(Mode()(x, True))

    assert [float(Holder(Mode())(0.0, training=t)) for t in (None, False, True)] == [0, 10, 100]
    assert float(Forced()(0.0, training=False)) == 110
    assert float(Forced()(0.0)) == 100


def test_losses_are_those_of_the_last_outermost_call(executor):
    first, second = Penalty(), Penalty()
    layer = Holder(first, first, second)
    for _ in range(2):
        layer(X)
        assert list(map(float, layer.losses)) == [6, 6, 6]
    first(X * 2)
    assert list(map(float, layer.losses)) == [12, 6]

    def step(x):
        first(x)
        return layer.losses

    assert run_compiled(step, X * 3) == [18]
    assert list(map(float, layer.losses)) == [6]


def test_each_thread_has_its_own_losses_and_mode():
    barrier = Barrier(2)

    def wait(x):
        if x.array is not None:
            barrier.wait(10)
        return x

    layer = Holder(Penalty(), layers.Lambda(wait), Mode())

    def work(number):
        out = layer(np.float32([number]), training=bool(number))
        barrier.wait(10)
        return float(out), list(map(float, layer.losses))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [0, 1])) == [(10, [0]), (101, [1])]


def test_masks_travel_without_touching_the_inputs():
    x = ops.softmax(X)
    masked = Masker()(x)
    assert x._keras_mask is None
    assert masked.logits is x.logits
    out = layers.Dense(1, dtype="float64")(Masker()(X))
    assert out._keras_mask.tolist() == [False, True]
    with pytest.warns(Notice, match="drops"):
        assert Scale()(out)._keras_mask is None


@pytest.mark.parametrize(
    "given", [X.tolist(), X.astype("float64"), pd.DataFrame(X), kerasish.Variable(X)], ids=type
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_inputs_are_converted_and_cast(given, dtype):
    layer = Scale(dtype=dtype)
    for _ in range(2):
        assert_array_equal(layer(given).numpy(), 2 * X.astype(dtype), strict=True)


def test_integers_and_inputs_without_autocast_keep_their_dtype():
    assert layers.Identity()(np.array([1])).dtype == "int64"
    assert layers.Identity(autocast=False)(np.array([1.0])).dtype == "float64"


def test_a_changed_input_spec_takes_effect():
    layer = layers.Identity()
    layer(X)
    layer.input_spec = InputSpec(shape=(None, 3))
    with pytest.raises(ValueError, match=r"\(2, 2\).*\(None, 3\)"):
        layer(X)


def test_set_weights_changes_all_or_nothing():
    layer = layers.Dense(1, kernel_initializer="ones")
    layer(X)
    with pytest.raises(ValueError, match=r"\(1,\).*bias.*\(2,\)"):
        layer.set_weights([np.zeros((2, 1)), np.zeros(2)])
    layer.get_weights()[0][:] = 5
    assert layer.kernel.tolist() == [[1], [1]]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.concatenate([x, x], -1),
        lambda x: np.tile(x.numpy(), 2),
        lambda x: ops.stack([ops.tile(x[i], (1, 2)) for i in range(x.shape[0])]),
    ],
)
def test_output_shapes_are_found_even_for_code_that_needs_values(function):
    assert layers.Lambda(function)(Input((None, 3))).shape == (None, None, 6)
    assert layers.Lambda(function).compute_output_shape((5, None, 3)) == (5, None, 6)


def test_finding_the_output_shape_leaves_variables_alone():
    class Counting(Layer):
        def build(self, shape):
            self.total = self.add_weight(initializer="zeros", trainable=False)

        def call(self, x):
            self.total.assign_add(float(ops.sum(x)))
            return x

    layer = Counting()
    assert isinstance(layer(Input((2,))), KerasTensor)
    assert float(layer.total) == 0


def test_a_declared_output_shape_spares_the_made_up_inputs():
    def strict(x):
        assert x.numpy().min() < 0
        return x[:, :1]

    x = Input((2,))
    model = kerasish.Model(x, layers.Lambda(strict, output_shape=(1,))(x))
    assert (model.output_shape, model(X).shape) == ((None, 1), (2, 1))


def test_a_subclass_gets_its_config_for_free():
    layer = Scale(3.0, initializer=kerasish.initializers.Constant(2), name="s", dtype="float64")
    layer(X)
    layer.trainable = False
    entry = serialization.serialize(layer)
    again = serialization.deserialize(entry, {"Scale": Scale})
    assert (again.name, again.dtype, again.trainable, again.built) == ("s", "float64", False, True)
    assert_allclose(again(X), 6 * X)
    with pytest.raises(ValueError, match="custom_objects"):
        serialization.deserialize(entry | {"class_name": "Gone", "registered_name": "Gone"})


def test_a_written_config_extends_the_base_config():
    class Written(Scale):
        def get_config(self):
            return {**super().get_config(), "factor": self.factor}

    config = Written(5.0).get_config()
    assert set(config) == {"name", "trainable", "dtype", "factor"}
    assert Written(**config).factor == 5


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_weights(clone):
    layer = Holder(Scale(), layers.Dense(2, "tanh"), layers.Dropout(0.5))
    expected = layer(X)
    again = clone(layer)
    layer.set_weights([w * 0 for w in layer.get_weights()])
    assert_array_equal(again(X), expected)
    assert [w.path for w in again.variables] == [w.path for w in layer.variables]


def built_dense():
    layer = layers.Dense(1, name="head")
    layer.build((None, 3))
    return layer


class Forgetful(Layer):
    def __init__(self):
        pass


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: built_dense()(X), ValueError, r"'head'.*\(2, 2\).*\(None, 3\)"),
        (lambda: built_dense()(np.ones(3)), ValueError, "batch axis"),
        (lambda: built_dense()([X, X]), ValueError, "1 input"),
        (lambda: layers.Dense(1)(Input((None,))), ValueError, "needs the size of axis -1"),
        (lambda: layers.Dense(0), ValueError, "units=0"),
        (lambda: layers.Dense(1, actvation="relu"), ValueError, "actvation"),
        (lambda: layers.Dense(1, dtype="int8_from_float32"), NotImplementedError, "quantization"),
        (lambda: layers.Dense(1, lora_rank=2), NotImplementedError, "LoRA"),
        (lambda: layers.Dense(1).count_params(), ValueError, "no weights to count"),
        (lambda: layers.Dense(1).output, AttributeError, "never called"),
        (lambda: layers.Dropout(1.5), ValueError, "rate=1.5"),
        (lambda: layers.Reshape((3,))(X), ValueError, r"\(2,\).*\(3,\)"),
        (lambda: layers.Permute((0, 1)), ValueError, "from 1 to 2"),
        (lambda: layers.Add()(X), ValueError, "list"),
        (lambda: layers.Add()([X, X[:1]]), ValueError, "batch size"),
        (lambda: layers.Add(name="sum")([X, np.ones((2, 3))]), ValueError, r"'sum'.*\(2, 3\)"),
        (lambda: layers.Subtract()([X, X, X]), ValueError, "list of 2"),
        (lambda: layers.Dot(0)([X, X]), ValueError, "batch axis"),
        (lambda: Input(3.5), ValueError, "tuple of sizes"),
        (lambda: Input((3,), sparse=True), NotImplementedError, "Sparse"),
        (lambda: Layer()(X), NotImplementedError, "needs a `call`"),
        (lambda: Layer().add_loss(Input((1,))), NotImplementedError, "KerasTensor"),
        (lambda: Forgetful()(X), RuntimeError, "super"),
    ],
)
def test_mistakes_are_named(action, error, message):
    with pytest.raises(error, match=message):
        action()
