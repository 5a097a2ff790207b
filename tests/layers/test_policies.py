"""Dtype policies: mixed precision, half floats and float64, in layers, training and files."""

import json

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish
from kerasish import GradientTape, layers, mixed_precision, ops
from kerasish.core.settings import settings

MIXED = "mixed_float16", "mixed_bfloat16"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(64, 5, 4)).astype("float32")
Y = (X[:, -1, 0] > 0).astype("int32")


@pytest.fixture(autouse=True)
def restored_policies(monkeypatch):
    monkeypatch.setattr(settings, "dtype_policy", None)
    yield
    keras.mixed_precision.set_global_policy("float32")


def network(library, policy, functional=False):
    library.mixed_precision.set_global_policy(policy)
    library.utils.set_random_seed(0)
    stack = [
        library.layers.Conv1D(4, 2, activity_regularizer=library.regularizers.L2(1e-4)),
        library.layers.BatchNormalization(momentum=0.5),
        library.layers.GRU(4, recurrent_initializer="glorot_uniform"),
        library.layers.LayerNormalization(),
        library.layers.Dense(2, "softmax"),
    ]
    x = start = library.Input(X.shape[1:])
    if not functional:
        return library.Sequential([start, *stack])
    for layer in stack:
        x = layer(x)
    return library.Model(start, x)


@pytest.mark.parametrize("name", [*MIXED, "float16", "bfloat16", "float64"])
def test_a_policy_describes_itself_as_in_keras(name):
    def facts(library):
        library.config.set_dtype_policy(name)
        policy, layer = library.mixed_precision.global_policy(), library.layers.Dense(1)
        assert library.dtype_policies.get(library.dtype_policies.serialize(policy)) == policy
        return (
            (repr(policy), policy.compute_dtype, policy.variable_dtype),
            (layer.dtype, layer.compute_dtype, layer.input_dtype, layer.get_config()["dtype"]),
            (library.Input((1,)).dtype, library.losses.Huber().dtype, library.metrics.Mean().dtype),
        )

    assert facts(kerasish) == facts(keras)


def test_unknown_policies_are_refused():
    with pytest.raises(ValueError, match="mixed_float16"):
        mixed_precision.set_global_policy("mixed_float")
    assert mixed_precision.global_policy().name == "float32"


def test_a_layer_reads_its_weights_in_its_compute_dtype_and_nothing_else():
    class Probe(layers.Layer):
        def build(self, shape):
            self.cast, self.exact = self.add_weight(), self.add_weight(autocast=False)
            self.calls = self.add_weight((), kerasish.initializers.Constant(4096), trainable=False)
            self.inner, self.mean = layers.Dense(1, dtype="float32"), kerasish.metrics.Sum()

        def call(self, x):
            self.calls.assign_add(1.0)
            self.mean.update_state(ops.convert_to_tensor(70001.0))
            looped = ops.scan(lambda total, row: (total + row * self.cast, None), x[0], x)[0]
            return (
                x * self.cast,
                self.cast + ops.ones_like(self.cast),
                x * self.exact,
                self.inner(x),
                looped,
            )

    layer = Probe(dtype="mixed_float16")
    with GradientTape() as tape:
        outputs = layer(X[0])
    assert [x.dtype for x in outputs] == ["float16", "float16", "float32", "float32", "float16"]
    assert (float(layer.calls), float(layer.mean.result())) == (4097, 70001)
    assert layer.cast.value.dtype == tape.gradient(outputs[-1], layer.cast).dtype == "float32"


def test_the_policy_of_a_built_layer_can_change():
    model = kerasish.Sequential([kerasish.Input((4,)), layers.Dense(2)])
    before = model.predict(X[0], verbose=0)
    model.layers[0].dtype_policy = "mixed_float16"
    after = model.predict(X[0], verbose=0)
    assert after.dtype == "float16"
    assert_allclose(after, before, atol=0.01)


@pytest.mark.parametrize("policy", [*MIXED, "float16", "bfloat16"])
def test_statistics_stay_in_float32(policy):
    raw = 1e5 + 1e3 * X[:, 0]
    scaling = layers.Normalization(dtype=policy)
    scaling.adapt(raw)
    assert_allclose(np.float32(scaling(raw)), (raw - raw.mean(0)) / raw.std(0), atol=0.02)
    batches = layers.BatchNormalization(dtype=policy)
    for _ in range(300):
        batches(np.ones((2, 1), "float32"), training=True)
    assert_allclose(batches.moving_mean, 1 - 0.99**300, rtol=1e-4)


@pytest.mark.parametrize("policy", [*MIXED, "bfloat16", "float64"])
def test_training_follows_that_in_float32(policy, executor):
    def losses(model):
        model.compile(
            kerasish.optimizers.SGD(0.1), "sparse_categorical_crossentropy", metrics=["acc"]
        )
        return model.fit(X, Y, batch_size=64, epochs=6, verbose=0).history["loss"]

    plain, model = network(kerasish, "float32"), network(kerasish, policy)
    model.set_weights(plain.get_weights())
    found = losses(model)
    assert_allclose(found, losses(plain), rtol=0.06)
    assert found[-1] < 0.9 * found[0]
    assert hasattr(model.optimizer, "inner_optimizer") == (policy == "mixed_float16")
    assert model.predict(X, verbose=0).dtype.name == model.compute_dtype


def test_loss_scaling_keeps_gradients_that_float16_would_lose():
    def moved(auto_scale_loss):
        mixed_precision.set_global_policy("mixed_float16")
        model = kerasish.Sequential([layers.Dense(1, use_bias=False, kernel_initializer="zeros")])
        optimizer = kerasish.optimizers.SGD(1.0)
        model.compile(optimizer, "mae", loss_weights=1e-8, auto_scale_loss=auto_scale_loss)
        model.train_on_batch(np.ones((1, 1)), np.ones((1, 1)))
        return model.get_weights()[0].item()

    assert (moved(True), moved(False)) == (pytest.approx(1e-8, rel=0.01), 0)


@pytest.mark.parametrize("auto_scale_loss", [True, False])
@pytest.mark.parametrize("functional", [True, False])
def test_training_resumes_from_a_file_under_any_global_policy(
    auto_scale_loss, functional, tmp_path
):
    model = network(kerasish, "mixed_float16", functional)
    model.compile("adam", "sparse_categorical_crossentropy", auto_scale_loss=auto_scale_loss)
    model.train_on_batch(X, Y)
    model.save(tmp_path / "model.keras")
    mixed_precision.set_global_policy("mixed_bfloat16" if auto_scale_loss else "mixed_float16")
    again = kerasish.saving.load_model(tmp_path / "model.keras")
    assert type(again.optimizer) is type(model.optimizer)
    for each in model, again:
        each.train_on_batch(X, Y)
    for a, b in zip(again.get_weights(), model.get_weights(), strict=True):
        assert_array_equal(a, b)


@pytest.mark.parametrize("policy", [*MIXED, "bfloat16"])
@pytest.mark.parametrize(("writer", "reader"), [(kerasish, keras), (keras, kerasish)])
def test_files_keep_policies_both_ways(policy, writer, reader, tmp_path):
    model = network(writer, policy, functional=True)
    model.compile("adam", "sparse_categorical_crossentropy")
    model.optimizer.build(model.trainable_weights)
    model.save(tmp_path / "model.keras")
    again = reader.saving.load_model(tmp_path / "model.keras")
    assert [x.dtype_policy.name for x in again.layers[1:]] == [policy] * 5
    assert type(again.optimizer).__name__ == type(model.optimizer).__name__
    found, expected = again.predict_on_batch(X), model.predict_on_batch(X)
    assert found.dtype == expected.dtype
    assert_allclose(np.float32(found), np.float32(expected), atol=0.06)
    assert json.loads(again.to_json())["config"]["layers"][0]["config"]["dtype"] == "float32"


def test_a_step_that_does_not_scale_its_loss_gets_no_loss_scale():
    class Own(kerasish.Model):
        def train_step(self, data):
            return {}

    class Extended(kerasish.Model):
        def train_step(self, data):
            return super().train_step(data)

    models = Own(dtype="mixed_float16"), Extended(dtype="mixed_float16")
    for model in models:
        model.compile("sgd")
    assert [type(model.optimizer).__name__ for model in models] == ["SGD", "LossScaleOptimizer"]


def test_indices_that_a_half_float_may_have_rounded_are_refused():
    class Lookup(kerasish.Model):
        def __init__(self):
            super().__init__()
            self.table = layers.Embedding(300, 1, weights=np.arange(300)[:, None] % 2)

        def call(self, x):
            return self.table(x)

    mixed_precision.set_global_policy("mixed_bfloat16")
    assert Lookup()(np.array([257])) == Lookup()(np.array([255.0])) == 1
    with pytest.raises(ValueError, match="may have been rounded"):
        Lookup()(np.array([257.0]))


@pytest.mark.parametrize("policy", MIXED)
def test_a_masked_transformer_trains_as_in_float32(policy, executor):
    tokens = np.random.default_rng(0).integers(1, 9, (32, 6)) * (np.arange(6) < 4)

    def logs(policy):
        mixed_precision.set_global_policy(policy)
        kerasish.utils.set_random_seed(0)
        x = layers.Embedding(9, 8, mask_zero=True)(start := kerasish.Input((6,)))
        x = layers.LayerNormalization()(layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
        x = layers.GlobalAveragePooling1D()(layers.Attention()([x, x]))
        model = kerasish.Model(start, layers.Dense(1, "sigmoid")(x))
        # A scale that does not overflow, since a skipped step would shift the curve.
        optimizer = mixed_precision.LossScaleOptimizer(kerasish.optimizers.SGD(0.05), 128)
        model.compile(optimizer, "binary_crossentropy", metrics=["mae"])
        return model.fit(tokens, tokens[:, 0] > 4, epochs=8, verbose=0).history

    found, expected = logs(policy), logs("float32")
    for name in expected:
        assert_allclose(found[name], expected[name], rtol=0.03)
