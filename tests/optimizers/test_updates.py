"""Optimizers against Keras, over many steps."""

import jax
import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kerasish
from kerasish import optimizers
from kerasish.jit.function import Function
from tests.support.parity import assert_configs_interchange, assert_same_signature, public_names

rng = np.random.default_rng(0)
STEPS = 30
START = {"kernel": rng.normal(size=(3, 2)), "bias": rng.normal(size=2)}
START |= {"wide": rng.normal(size=(2, 3)), "stack": rng.normal(size=(2, 3, 2))}
GRADS = [[rng.normal(size=x.shape).astype("float32") for x in START.values()] for _ in range(STEPS)]
EMA = {"use_ema": True, "ema_momentum": 0.8}
EVERYTHING = EMA | {"gradient_accumulation_steps": 2, "weight_decay": 0.1, "loss_scale_factor": 2.0}
CASES = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "clipvalue": 0.5}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ("SGD", {"loss_scale_factor": 8.0, "clipnorm": 0.2}),
    ("SGD", EMA | {"ema_overwrite_frequency": 4}),
    ("SGD", {"learning_rate": "schedule", "gradient_accumulation_steps": 2}),
    ("SGD", EMA | {"gradient_accumulation_steps": 2, "ema_overwrite_frequency": 3}),
    ("RMSprop", {}),
    ("RMSprop", {"momentum": 0.5, "centered": True, "rho": 0.8, "epsilon": 1e-3}),
    ("Adam", {}),
    ("Adam", {"amsgrad": True, "beta_1": 0.5, "beta_2": 0.7, "epsilon": 1e-2}),
    ("Adam", {"learning_rate": "schedule", "global_clipnorm": 2.0} | EMA),
    ("Adam", {"gradient_accumulation_steps": 3, "weight_decay": 0.1, "clipnorm": 0.5}),
    ("AdamW", {"weight_decay": 0.5}),
    ("Adagrad", {"initial_accumulator_value": 0.3}),
    ("Adadelta", {"rho": 0.8, "epsilon": 1e-3}),
    ("Adamax", EVERYTHING | {"beta_1": 0.5, "beta_2": 0.7, "epsilon": 1e-2}),
    ("Nadam", {}),
    ("Nadam", EVERYTHING | {"beta_1": 0.5, "beta_2": 0.7, "epsilon": 1e-2}),
    ("Lamb", EVERYTHING | {"beta_1": 0.5, "beta_2": 0.7, "epsilon": 1e-2}),
    ("Lion", EVERYTHING | {"beta_1": 0.6, "beta_2": 0.8}),
    ("Ftrl", {"beta": 0.3, "l2_regularization_strength": 0.2, "l1_regularization_strength": 1.5}),
    ("Ftrl", EVERYTHING | {"learning_rate_power": -0.3, "l2_shrinkage_regularization_strength": 1}),
    ("Adafactor", {"learning_rate": 0.25}),
    ("Adafactor", {"relative_step": False, "epsilon_1": 0.1, "epsilon_2": 1.0}),
    ("Adafactor", EVERYTHING | {"beta_2_decay": -0.5, "clip_threshold": 0.5}),
    ("Muon", {}),
    ("Muon", {"exclude_layers": ["ern"], "adam_lr_ratio": 0.5, "adam_beta_2": 0.7}),
    ("Muon", EVERYTHING | {"nesterov": False, "rms_rate": None, "adam_weight_decay": 0.3}),
    ("ScheduleFreeAdamW", {}),
    ("ScheduleFreeAdamW", EVERYTHING | {"warmup_steps": 4, "beta_1": 0.6, "epsilon": 1e-2}),
]


def prepared(library, name, options):
    options = {"learning_rate": 0.125, "name": "tested"} | options
    if options["learning_rate"] == "schedule":
        options["learning_rate"] = library.optimizers.schedules.ExponentialDecay(0.1, 5, 0.5)
    optimizer = getattr(library.optimizers, name)(**options)
    if name in ("AdamW", "Lamb", "Lion"):
        optimizer.exclude_from_weight_decay(var_names=["ia"])
    return optimizer, [library.Variable(x, dtype="float32", name=key) for key, x in START.items()]


@pytest.mark.parametrize("name", [x for x in public_names(keras.optimizers) if x[0].isupper()])
def test_signature_matches_keras(name):
    assert_same_signature(*(getattr(m, name).__init__ for m in (optimizers, keras.optimizers)))


@pytest.mark.parametrize(("name", "options"), CASES)
def test_weights_slots_and_config_match_keras(name, options):
    ours, weights = prepared(kerasish, name, options)
    theirs, their_weights = prepared(keras, name, options)
    theirs.build(their_weights)
    values, state = ([v.value for v in group] for group in (their_weights, theirs.variables))
    their_step = jax.jit(theirs.stateless_apply)
    for grads in GRADS:
        ours.apply(grads, weights)
        values, state = their_step(state, grads, values)
        for found, expected in zip(weights + ours.variables, values + state, strict=True):
            assert_allclose(found.numpy(), np.array(expected), 2e-5, 2e-5, strict=True)
    for found, expected in zip(ours.variables, theirs.variables, strict=True):
        # Keras makes a few outside the optimizer's name, and leaves one of Nadam's unnamed.
        assert found.path == expected.path or "/" not in expected.path
    assert_configs_interchange(ours, theirs, optimizers, keras.optimizers)


@pytest.mark.parametrize(("name", "options"), CASES)
def test_compiled_matches_eager(name, options, executor):
    (eager, expected), (compiled, found) = (prepared(kerasish, name, options) for _ in range(2))
    step = Function(lambda grads: compiled.apply(grads, found))
    for grads in GRADS:
        eager.apply(grads, expected)
        step(grads)
    for a, b in zip(found + compiled.variables, expected + eager.variables, strict=True):
        assert_allclose(a.numpy(), b.numpy(), 2e-5, 2e-5, strict=True)


def users_optimizer(library, **options):
    class SignMomentum(library.optimizers.Optimizer):
        def __init__(self, learning_rate=0.1, beta=0.5, **kwargs):
            super().__init__(learning_rate=learning_rate, **kwargs)
            self.beta = beta

        def build(self, variables):
            if self.built:
                return
            super().build(variables)
            self.means = [self.add_variable_from_reference(v, "mean") for v in variables]
            self.sums, self.lasts = self.add_optimizer_variables(variables, ["sum", "last"])

        def update_step(self, gradient, variable, learning_rate):
            index = self._get_variable_index(variable)
            self.assign(self.means[index], self.beta * self.means[index] + gradient)
            self.assign_add(self.sums[index], gradient)
            self.assign_sub(variable, learning_rate * library.ops.sign(self.means[index]))

    weights = [library.Variable(x, dtype="float32", name=key) for key, x in START.items()]
    return SignMomentum(name="sign", **options), weights


@pytest.mark.parametrize("options", [{}, {"gradient_accumulation_steps": 2, "weight_decay": 0.1}])
def test_a_users_optimizer_matches_keras(options, executor):
    (ours, found), (theirs, expected) = (users_optimizer(m, **options) for m in (kerasish, keras))
    step = Function(lambda grads: ours.apply(grads, found))
    for grads in GRADS[:5]:
        step(grads)
        theirs.apply([keras.ops.array(grad) for grad in grads], expected)
    for a, b in zip(found + ours.variables, expected + theirs.variables, strict=True):
        assert a.path == b.path
        assert_allclose(a.numpy(), b.numpy(), 1e-5, 1e-6)
    ours.learning_rate = 0.5
    assert float(type(ours).from_config(ours.get_config()).learning_rate) == 0.5
    with pytest.raises(ValueError, match="not built for the weight 'late'"):
        ours.apply([1.0], [kerasish.Variable(1.0, name="late")])
