"""A file from either library gives the same next step in the other."""

import keras
import pytest
from numpy.testing import assert_allclose

import kerasish
from tests.support.training import VALUES, X, stack

SHARED = {"use_ema": True, "gradient_accumulation_steps": 2, "weight_decay": 0.1}


def optimizer_of(module, name):
    if name == "LossScaleOptimizer":
        return module.LossScaleOptimizer(module.Adam(0.1), 8.0, 2)
    if name == "MultiOptimizer":
        table = {".*bias": module.Adamax(0.1), "unused": module.RMSprop()}
        return module.MultiOptimizer(module.OptimizerMap(module.SGD(0.1, 0.5), table), 4.0)
    return getattr(module, name)(0.1, **SHARED if name == "Nadam" else {})


# Those whose variables are not simply some slots for each weight.
@pytest.mark.parametrize(
    "name", ["Nadam", "Adafactor", "Muon", "LossScaleOptimizer", "MultiOptimizer"]
)
def test_the_next_step_is_equal(name, tmp_path):
    def step(model):
        model.train_on_batch(X, VALUES)
        return [x.numpy() for x in model.weights + model.optimizer.variables]

    model = stack(kerasish, kerasish.layers.Dense(1))
    model.compile(optimizer_of(kerasish.optimizers, name), "mse")
    for _ in range(3):
        step(model)
    for reader in keras, kerasish:
        model.save(tmp_path / "model.keras")
        loaded = reader.models.load_model(tmp_path / "model.keras")
        for _ in range(2):
            for found, expected in zip(step(loaded), step(model), strict=True):
                assert_allclose(found, expected, 1e-4, 1e-5, strict=True)
        model = loaded


def test_wide_slots_of_half_floats_cross_to_keras_and_back(tmp_path):
    layers = [kerasish.Input(X.shape[1:]), kerasish.layers.Dense(1, dtype="float16")]
    model = kerasish.Sequential(layers)
    model.compile("adam", "mse")
    model.train_on_batch(X, VALUES)
    expected = [x.numpy() for x in model.optimizer.variables]
    for reader, dtype in (keras, "float16"), (kerasish, "float32"):
        model.save(tmp_path / "model.keras")
        model = reader.models.load_model(tmp_path / "model.keras")
        assert model.optimizer.variables[-1].dtype == dtype
        for found, value in zip(model.optimizer.variables, expected, strict=True):
            assert_allclose(found.numpy(), value, 1e-3, 1e-7)
