"""What a user changes after building or compiling takes effect, or is loud."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kerasish as keras
from kerasish import layers, optimizers
from kerasish.core.errors import Notice

X = np.linspace(-1, 1, 24, dtype="float32").reshape(8, 3)
Y = X[:, :1]


def dense_model(optimizer="sgd"):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), layers.Dense(1)])
    model.compile(optimizer, "mse")
    return model


def test_a_new_regularizer_and_constraint_reach_compiled_steps(executor):
    model = dense_model()
    model.fit(X, Y, verbose=0)
    dense, plain = model.layers[0], model.evaluate(X, Y, verbose=0)
    dense.kernel_regularizer = keras.regularizers.L2(1.0)
    penalty = np.square(dense.kernel.numpy()).sum()
    assert_allclose(model.evaluate(X, Y, verbose=0), plain + penalty, rtol=1e-5)
    dense.kernel_regularizer = None
    assert model.evaluate(X, Y, verbose=0) == plain
    dense.kernel_constraint = "unit_norm"
    model.fit(X, Y, verbose=0)
    assert_allclose(np.linalg.norm(dense.kernel.numpy()), 1, rtol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda **kw: layers.Conv1DTranspose(2, 2, **kw),
        lambda **kw: layers.DepthwiseConv1D(2, **kw),
        lambda **kw: layers.SeparableConv1D(2, 2, **kw),
        lambda **kw: layers.GRU(2, **kw),
        lambda **kw: layers.ConvLSTM1D(2, 1, **kw),
        lambda **kw: layers.MultiHeadAttention(2, 2, **kw),
        lambda **kw: layers.Embedding(3, 2, **kw),
        layers.BatchNormalization,
        layers.PReLU,
    ],
)
def test_a_late_option_reaches_the_weights_that_an_early_one_would(make):
    def built(**options):
        layer = make(**options)
        x = keras.Input((3, 2, 2) if isinstance(layer, layers.ConvLSTM1D) else (3, 2))
        layer(*[x] * (1 + isinstance(layer, layers.MultiHeadAttention)))
        return layer

    def marked(layer):
        return [(w.regularizer is not None, w.constraint is not None) for w in layer.weights]

    names = [n for n in make().get_config() if n.endswith(("_regularizer", "_constraint"))]
    assert names
    for name in names:
        value, late = "l2" if name.endswith("regularizer") else "non_neg", built()
        setattr(late, name, value)
        early = built(**{name: value})
        assert marked(late) == marked(early), name
        assert late.get_config()[name] == early.get_config()[name]


def test_a_late_regularizer_in_a_layer_of_the_users_gives_a_notice():
    class Own(layers.Layer):
        def build(self, shape):
            self.kernel_regularizer, self.size_constraint = None, 1
            self.add_weight((1,), regularizer=self.kernel_regularizer)

    layer = Own()
    layer.build((1,))
    layer.size_constraint = 2
    with pytest.warns(Notice, match="weight.regularizer"):
        layer.kernel_regularizer = keras.regularizers.L1()


def test_a_loss_that_is_set_after_compile_gives_a_notice(executor):
    model = dense_model()
    model.fit(X, Y, verbose=0)
    model.loss = "mae"
    with pytest.warns(Notice, match="set after `compile`"):
        model.fit(X, Y, verbose=0)
    model.compile(model.optimizer, model.loss)
    expected = abs(model.predict(X, verbose=0) - Y).mean()
    assert_allclose(model.evaluate(X, Y, verbose=0), expected, rtol=1e-5)


@pytest.mark.parametrize("name", ["momentum", "clipnorm", "weight_decay"])
def test_settings_pass_through_a_wrapper_to_the_optimizer_inside(name):
    def trained(optimizer):
        model = dense_model(optimizer)
        model.fit(X, Y, verbose=0)
        setattr(model.optimizer, name, 0.25)
        model.fit(X, Y, epochs=2, verbose=0)
        return model.get_weights()[0]

    expected, scaling = trained(optimizers.SGD()), optimizers.LossScaleOptimizer(optimizers.SGD())
    several = optimizers.MultiOptimizer(optimizers.OptimizerMap(optimizers.SGD()))
    for wrapper in scaling, several:
        assert_allclose(trained(wrapper), expected, rtol=1e-6)
    assert scaling.momentum == scaling.inner_optimizer.momentum
