"""LossScaleOptimizer and MultiOptimizer."""

import jax
import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish
from kerasish import optimizers, tf
from kerasish.core.errors import Notice
from kerasish.jit.function import Function
from kerasish.optimizers import SGD, Adam, LossScaleOptimizer, MultiOptimizer, OptimizerMap
from tests.support.parity import assert_configs_interchange
from tests.support.training import VALUES, X, assert_same_logs, fit, regressor


def weights_of(library):
    return [library.Variable(np.ones(2, "float32"), name=name) for name in ("kernel", "bias")]


def test_skips_and_growth_match_keras(executor):
    ours, theirs = (
        m.LossScaleOptimizer(m.SGD(0.125, 0.5, name="inner"), 8.0, 2, name="outer")
        for m in (optimizers, keras.optimizers)
    )
    weights, their_weights = weights_of(kerasish), weights_of(keras)
    theirs.build(their_weights)
    values, state = ([v.value for v in group] for group in (their_weights, theirs.variables))
    step, their_step = Function(lambda g: ours.apply(g, weights)), jax.jit(theirs.stateless_apply)
    assert ours.scale_loss(1.0) == 8
    for value in 8, 8, np.inf, 8, np.nan, -np.inf, 8, 8, 8:
        grads = [np.float32([1, 2]), np.float32([3, value])]
        step(grads)
        values, state = their_step(state, grads, values)
        for found, expected in zip(weights + ours.variables, values + state, strict=True):
            assert_allclose(found.numpy(), np.array(expected), 1e-6, strict=True)
    assert int(ours.iterations) == 6
    assert_configs_interchange(ours, theirs, optimizers, keras.optimizers)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda **options: SGD(loss_scale_factor=64.0, **options),
        lambda **options: LossScaleOptimizer(SGD(loss_scale_factor=2.0, **options), 4.0, 2),
        lambda **options: MultiOptimizer(OptimizerMap(SGD(**options)), loss_scale_factor=8.0),
        lambda **options: LossScaleOptimizer(MultiOptimizer(lambda weight: SGD(**options))),
    ],
)
def test_scaling_leaves_a_fit_as_it_is(wrap):
    options = {"learning_rate": 0.1, "use_ema": True, "ema_momentum": 0.5, "clipvalue": 0.5}
    plain, scaled = regressor(optimizer=SGD(**options)), regressor(optimizer=wrap(**options))
    assert_same_logs(fit(scaled, X, VALUES), fit(plain, X, VALUES))
    assert_allclose(scaled.get_weights()[0], plain.get_weights()[0], 1e-5)


def test_a_fit_skips_the_steps_that_overflow(executor):
    model = regressor(optimizer=LossScaleOptimizer(SGD(0.1), 2.0**127))
    losses = fit(model, X, 100 * VALUES, epochs=12)["loss"]
    assert losses[0] == losses[1] > losses[-1]
    assert 0 < int(model.optimizer.iterations) < 12


def test_gradients_that_no_scale_cures_raise(executor):
    loss = lambda y, p: kerasish.ops.sqrt(p - p)  # noqa: E731
    model = regressor(optimizer=LossScaleOptimizer(SGD()), loss=loss)
    before = model.get_weights()
    with pytest.raises(ValueError, match="NaN or infinite even at a loss scale"):
        fit(model, X, VALUES, epochs=50)
    assert_array_equal(model.get_weights()[0], before[0])


def test_a_loss_that_was_never_scaled_gives_a_notice():
    with pytest.warns(Notice, match="scale_loss"):
        LossScaleOptimizer(SGD()).apply([1.0], [kerasish.Variable(1.0)])


def test_keras_2_unscales_before_apply():
    optimizer, weight = LossScaleOptimizer(SGD(1.0)), kerasish.Variable(5.0)
    optimizer.apply(optimizer.get_unscaled_gradients([optimizer.get_scaled_loss(2.0)]), [weight])
    optimizer.apply([optimizer.scale_loss(1.0)], [weight])
    assert weight == 2


def test_the_learning_rate_is_the_inner_one():
    optimizer = LossScaleOptimizer(inner := SGD(0.5))
    assert optimizer.learning_rate == 0.5
    optimizer.learning_rate = 0.25
    assert inner.learning_rate == 0.25


def test_a_checkpoint_holds_the_scale_and_the_inner_slots(tmp_path):
    first, second = (regressor(optimizer=LossScaleOptimizer(Adam(), 4.0, 2)) for _ in range(2))
    fit(first, X, VALUES)
    tf.train.Checkpoint(model=second).restore(tf.train.Checkpoint(model=first).save(tmp_path / "c"))
    assert_same_logs(fit(second, X, VALUES), fit(first, X, VALUES), 1e-7)
    assert second.optimizer.dynamic_scale == 32


def test_an_unused_wrapper_loads_as_it_was(tmp_path):
    regressor(optimizer=LossScaleOptimizer(Adam(0.5), 4.0)).save(tmp_path / "m.keras")
    optimizer = kerasish.models.load_model(tmp_path / "m.keras").optimizer
    assert (optimizer.loss_scale, optimizer.learning_rate) == (4, 0.5)


def test_the_map_prefers_whole_paths_and_refuses_ties():
    default, first, second = SGD(), SGD(), SGD()
    table = OptimizerMap(default, {"a/.*": first, "a/b": second, ".*/c": second})
    assert [table[key] for key in ("a/b", "a/x", "xa/x", "a")] == [second, first, default, default]
    assert MultiOptimizer(table).optimizers == [first, second, default]
    with pytest.raises(ValueError, match="'a/c' matches each"):
        table["a/c"]
    with pytest.raises(ValueError, match="already has"):
        table["a/b"] = first


def test_a_change_to_the_map_or_inside_it_takes_effect(executor):
    table, weights = OptimizerMap(SGD(1.0)), weights_of(kerasish)
    optimizer = MultiOptimizer(table)
    step = Function(lambda grads: optimizer.apply(grads, weights))
    step(grads := [np.ones(2, "float32")] * 2)
    table["bias"] = SGD(2.0, momentum=0.5)
    step(grads)
    table.default_optimizer.clipvalue = 0.5
    step(grads)
    assert [float(weight[0]) for weight in weights] == [-1.5, -5]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: LossScaleOptimizer("adam"), "expected one such as"),
        (lambda: LossScaleOptimizer(SGD(), use_ema=True), "inner optimizer"),
        (lambda: LossScaleOptimizer(SGD(), dynamic=False), "loss_scale_factor"),
        (lambda: MultiOptimizer({"a": SGD()}), "expected an OptimizerMap"),
        (lambda: MultiOptimizer(lambda weight: None).build(weights_of(kerasish)), "'kernel'"),
        (
            lambda: LossScaleOptimizer(LossScaleOptimizer(SGD())).build(weights_of(kerasish)),
            "around",
        ),
    ],
)
def test_mistakes_raise(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_the_settings_of_a_scaled_optimizer_are_those_inside_it():
    inner = Adam(clipnorm=2.0, weight_decay=0.5, use_ema=True, gradient_accumulation_steps=2)
    outer = LossScaleOptimizer(inner)
    assert (outer.clipnorm, outer.weight_decay, outer.use_ema) == (2.0, 0.5, True)
    outer.clipnorm = 3.0
    assert outer.clipnorm == inner.clipnorm == 3.0
    outer.build(weights_of(kerasish))
    assert len(outer.variables) == 4 + len(inner.variables)
