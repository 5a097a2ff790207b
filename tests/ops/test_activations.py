"""`keras.activations`, and the accuracy of the smooth ones."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from kerasish import GradientTape, activations, ops
from kerasish.core import Spec, as_dtype
from kerasish.core.tracing import trace
from tests.support.checking import assert_gradients_match_finite_differences, run_compiled

NAMES = [n for n in dir(keras.activations) if n[0] != "_" and "serialize" not in n and n != "get"]
X = np.random.default_rng(0).uniform(-7, 7, (3, 4)).astype("float32")


def softplus(x):
    return np.logaddexp(0, x)


def elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


def mish_slope(x):
    return np.tanh(softplus(x)) + x * expit(x) * (1 - np.tanh(softplus(x)) ** 2)


# The value, the slope, and how many exponentials and logarithms both of them may take together.
SMOOTH = {
    "softplus": (softplus, expit, 2),
    "log_sigmoid": (lambda x: -softplus(-x), lambda x: expit(-x), 2),
    "elu": (elu, lambda x: np.exp(np.minimum(x, 0)), 1),
    "mish": (lambda x: x * np.tanh(softplus(x)), mish_slope, 1),
}


def with_slope(function, x):
    with GradientTape() as tape:
        tape.watch(x)
        out = function(x)
    return out, tape.gradient(out, x)


@pytest.mark.parametrize("name", NAMES)
def test_values_and_names_are_those_of_keras(name):
    ours, theirs = activations.get(name), keras.activations.get(name)
    arguments = (0.5, -1.0) if name == "threshold" else ()
    assert ours is getattr(activations, name)
    assert_allclose(ours(X, *arguments), theirs(X, *arguments), rtol=1e-5, atol=2e-6)
    assert activations.serialize(ours) == keras.activations.serialize(theirs) == ours.__name__
    assert activations.deserialize(activations.serialize(ours)) is ours


@pytest.mark.parametrize("arguments", [(0.1,), (0, 6), (0.3, 2.5, 1.0), (0, None, -1.5)])
def test_relu_options(arguments):
    assert_allclose(activations.relu(X, *arguments), keras.activations.relu(X, *arguments), 1e-6)


def test_other_identifiers():
    def mine(x):
        return x

    assert activations.get(None) is activations.linear
    assert activations.get(mine) is mine
    assert activations.deserialize(activations.serialize(mine), {"mine": mine}) is mine
    with pytest.raises(ValueError, match="Did you mean 'relu'"):
        activations.get("rellu")


@pytest.mark.parametrize("op", [ops.gelu, ops.exp, ops.relu])
def test_an_op_is_not_mistaken_for_the_activation_of_its_name(op):
    assert activations.deserialize(activations.serialize(op)) is op


@pytest.mark.parametrize("name", SMOOTH)
def test_both_tails_are_accurate(name, executor):
    value, slope, _ = SMOOTH[name]
    x = np.float32([0, 1e-9, 1e-3, 0.03, 0.04, 0.4, 3, 9, 19, 21, 80, 1000, 3e38])
    x = np.concatenate([x, -x])
    out, grad = run_compiled(lambda x: with_slope(activations.get(name), x), x)
    assert_allclose(out, value(np.float64(x)), rtol=4e-6, atol=1e-37)
    assert_allclose(grad, slope(np.float64(x)), rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize("name", SMOOTH)
def test_few_exponentials_are_spent(name):
    spec = Spec((3,), as_dtype("float32"))
    graph, _ = trace(lambda x: with_slope(activations.get(name), x), [spec])
    costly = {"exp", "expm1", "log", "log1p", "tanh", "sigmoid"}
    assert sum(str(node.primitive) in costly for node in graph.nodes) == SMOOTH[name][2]


@pytest.mark.parametrize("name", ["softplus", "log_sigmoid", "mish", "silu", "gelu", "squareplus"])
def test_derivatives_at_zero(name):
    assert_gradients_match_finite_differences(
        activations.get(name), np.array([0.0, 1, -2]), order=3
    )


def test_elu_takes_its_lower_branch_at_zero():
    slope, curvature = with_slope(lambda x: with_slope(ops.elu, x)[1], ops.zeros(()))
    assert (float(slope), float(curvature)) == (1, 1)


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"threshold"}))
def test_nan_is_not_hidden_and_gradients_stay_finite(name):
    function = activations.get(name)
    assert np.isnan(function(ops.full((2,), np.nan))).all()
    if name != "exponential":
        assert np.isfinite(with_slope(function, ops.array([-1e15, -100, 0, 1, 100, 1e15]))[1]).all()
