"""Each built-in layer beside Keras's: outputs, gradients, weights, configs and signatures."""

import inspect
import json
from typing import NamedTuple

import jax
import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish
from kerasish import GradientTape, layers, ops
from tests.layers import spatial_cases
from tests.support.checking import run_compiled

ROWS, CUBE = (4, 3), (4, 2, 3)


class Case(NamedTuple):
    layer: str
    arguments: dict
    shapes: list = [CUBE]
    call: dict = {}


HALF = {"module": "keras.regularizers", "class_name": "L1", "config": {"l1": 0.5}}
TRAINING = {"training": True}
CASES = [
    Case("Dense", {"units": 2}, [ROWS]),
    Case("Dense", {"units": 3, "activation": "tanh", "use_bias": False}),
    Case("Dense", {"units": 3, "kernel_regularizer": HALF, "activity_regularizer": HALF}),
    Case("Activation", {"activation": "softmax"}),
    Case("ReLU", {}),
    Case("ReLU", {"max_value": 1.0, "negative_slope": 0.1, "threshold": 0.2}),
    Case("LeakyReLU", {}),
    Case("PReLU", {}),
    Case("PReLU", {"shared_axes": 1}),
    Case("ELU", {"alpha": 0.5}),
    Case("Softmax", {"axis": 1}),
    Case("Softmax", {"axis": [1, 2]}),
    Case("Softmax", {}, call={"mask": np.arange(24).reshape(CUBE) % 5 > 2}),
    Case("Identity", {}),
    Case("Dropout", {"rate": 0.5, "noise_shape": (None, 1, 3), "seed": 1}),
    Case("BatchNormalization", {}),
    Case("BatchNormalization", {"momentum": 0.5}, call=TRAINING),
    Case("BatchNormalization", {"axis": 1, "center": False, "scale": False}, call=TRAINING),
    Case("BatchNormalization", {"trainable": False}, call=TRAINING),
    Case("BatchNormalization", {}, call={"training": True, "mask": np.eye(4, 2) == 0}),
    Case("BatchNormalization", {"renorm": True, "renorm_momentum": 0.7}, call=TRAINING),
    Case(
        "BatchNormalization",
        {"renorm": True, "renorm_clipping": {"rmax": 0.9, "dmax": 0.3}},
        call=TRAINING,
    ),
    Case("LayerNormalization", {}),
    Case("LayerNormalization", {"axis": [1, 2], "center": False}),
    Case("Normalization", {}),
    Case("Normalization", {"axis": 1, "invert": True}),
    Case("Normalization", {"mean": [1.0, 2.0, 3.0], "variance": [4.0, 1.0, 9.0]}),
    Case("Normalization", {"axis": None, "mean": 1.0, "variance": 4.0}),
    Case("Rescaling", {"scale": [0.5, 1.0, 2.0], "offset": -1.0}),
    Case("ActivityRegularization", {"l1": 0.1, "l2": 0.2}),
    Case("Flatten", {}),
    Case("Flatten", {"data_format": "channels_first"}),
    Case("Flatten", {}, [(4,)]),
    Case("Reshape", {"target_shape": (-1, 2)}),
    Case("Permute", {"dims": (2, 1)}),
    Case("RepeatVector", {"n": 2}, [ROWS]),
    Case("Add", {}, [CUBE, ROWS, CUBE]),
    *[Case(name, {}, [CUBE, CUBE]) for name in ("Subtract", "Multiply", "Average")],
    *[Case(name, {}, [CUBE, CUBE]) for name in ("Maximum", "Minimum", "Concatenate")],
    Case("Concatenate", {"axis": 1}, [CUBE, CUBE]),
    Case("Dot", {"axes": 1}, [ROWS, ROWS]),
    Case("Dot", {"axes": (2, 1), "normalize": True}, [CUBE, ROWS]),
    Case("Dot", {"axes": 2}, [CUBE, CUBE]),
    *[Case(*row) for row in spatial_cases.ROWS],
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.layer)


def one_or_list(values):
    return values[0] if len(values) == 1 else list(values)


def built(library, case):
    layer = getattr(library.layers, case.layer)(**case.arguments, name="layer")
    output = layer(one_or_list([library.Input(shape[1:]) for shape in case.shapes]))
    rng = np.random.default_rng(0)
    layer.set_weights([rng.uniform(0.5, 1.5, w.shape).astype(w.dtype) for w in layer.get_weights()])
    return layer, output


def examples(case):
    rng = np.random.default_rng(1)
    return [rng.normal(size=shape).astype("float32") for shape in case.shapes]


def results(layer, case, *inputs):
    """The output, the loss, its gradients, and the weights afterwards."""
    with GradientTape() as tape:
        tape.watch(inputs)
        out = layer(one_or_list(inputs), **case.call)
        loss = ops.sum(ops.sin(out)) + sum(layer.losses)
    grads = tape.gradient(loss, [*inputs, *layer.trainable_weights])
    return [out, loss, *grads, *[weight.value for weight in layer.weights]]


@each_case
def test_values_gradients_and_updates_match(case):
    (ours, output), (theirs, expected) = built(kerasish, case), built(keras, case)
    assert (output.shape, output.dtype) == (expected.shape, expected.dtype)
    assert [(w.path, w.shape, w.dtype, w.trainable) for w in ours.weights] == [
        (w.path, w.shape, w.dtype, w.trainable) for w in theirs.weights
    ]

    class Outer(keras.Layer):
        """`stateless_call` goes straight to `call`, past the activity regularizer."""

        def call(self, x):
            return self.inner(x, **case.call)

    outer = Outer()
    outer.inner, outer.built = theirs, True
    getattr(theirs, "finalize_state", list)()

    def forward(inputs, weights):
        state = [variable.value for variable in theirs.non_trainable_variables]
        out, state, losses = outer.stateless_call(
            weights, state, one_or_list(inputs), return_losses=True
        )
        return jax.numpy.sin(out).sum() + sum(losses), (out, state)

    weights = [weight.value for weight in theirs.trainable_weights]
    step = jax.jit(jax.value_and_grad(forward, (0, 1), has_aux=True))
    (loss, (out, state)), grads = step(examples(case), weights)
    for variable, value in zip(theirs.non_trainable_variables, state, strict=True):
        variable.assign(value)
    wanted = [out, loss, *grads[0], *grads[1], *theirs.get_weights()]
    found = results(ours, case, *map(ops.convert_to_tensor, examples(case)))
    for a, b in zip(found, wanted, strict=True):
        assert_allclose(a, b, rtol=1e-4, atol=2e-5)


@each_case
def test_compiled_code_matches_eager_code(case, executor):
    eager = results(built(kerasish, case)[0], case, *map(ops.convert_to_tensor, examples(case)))
    layer, _ = built(kerasish, case)
    compiled = run_compiled(
        lambda *xs: results(layer, case, *xs), *examples(case), symbolic_batch=True
    )
    for a, b in zip(compiled, eager, strict=True):
        assert_allclose(a, b, rtol=1e-4, atol=1e-5)


@each_case
def test_config_matches_and_makes_the_layer_again(case):
    ours, theirs = (
        getattr(library.layers, case.layer)(**case.arguments, name="layer")
        for library in (kerasish, keras)
    )
    config = json.loads(json.dumps(ours.get_config()))
    assert config == json.loads(json.dumps(theirs.get_config()))
    again = type(ours).from_config(config)
    assert json.loads(json.dumps(again.get_config())) == config


@pytest.mark.parametrize("name", sorted(set(layers.__all__) & set(dir(keras.layers))))
def test_the_signatures_of_call_match(name):
    def parameters(thing):
        found = inspect.signature(getattr(thing, "call", lambda: None)).parameters
        return [(p.name, p.default, p.kind) for p in found.values()]

    assert parameters(getattr(layers, name)) == parameters(getattr(keras.layers, name))


def masking(library):
    class Masking(library.Layer):
        def call(self, x):
            return x + 1

        def compute_mask(self, x, mask=None):
            return x[..., 0] > 0

    return Masking()


@pytest.mark.parametrize("case", [c for c in CASES if c.shapes == [CUBE, CUBE]], ids=str)
@pytest.mark.parametrize("masked", [1, 2])
def test_merged_masks_match(case, masked):
    def run(library):
        inputs = [masking(library)(x) if i < masked else x for i, x in enumerate(examples(case))]
        out = getattr(library.layers, case.layer)(**case.arguments)(inputs)
        return np.array(out), getattr(out, "_keras_mask", None)

    (out, mask), (expected, expected_mask) = run(kerasish), run(keras)
    assert_allclose(out, expected, rtol=1e-5, atol=1e-6)
    assert_array_equal(mask, expected_mask)


@pytest.mark.parametrize("axis", [-1, None, (1, 2)])
def test_adapt_matches(axis):
    (x,) = examples(Case("", {}))
    ours, theirs = layers.Normalization(axis), keras.layers.Normalization(axis)
    ours.adapt(x), theirs.adapt(x)
    for a, b in zip(ours.get_weights(), theirs.get_weights(), strict=True):
        assert_allclose(a, b, rtol=1e-5, strict=True)
    assert_allclose(ours.mean, theirs.mean, rtol=1e-5)
    assert_allclose(ours(x), theirs(x), rtol=1e-4)
