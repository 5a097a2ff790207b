"""Einstein projections and attention, beside Keras and finite differences."""

import json
from functools import cache, partial
from itertools import zip_longest
from typing import NamedTuple

import jax
import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import kerasish
from kerasish import GradientTape, layers, ops
from tests.support.checking import assert_gradients_match_finite_differences, run_compiled

QUERY, VALUE, KEY, GRID = (2, 3, 4), (2, 5, 4), (2, 5, 2), (2, 3, 2, 4)
QUERY_MASK = np.array([[1, 0, 1], [1, 1, 0]], bool)
VALUE_MASK = np.array([[0, 1, 1, 0, 1], [0, 0, 0, 0, 0]], bool)
HALF = {"module": "keras.regularizers", "class_name": "L1", "config": {"l1": 0.5}}
SCORES, CAUSAL = {"return_attention_scores": True}, {"use_causal_mask": True}


def pattern(*shape):
    """A random mask whose second query sees no key."""
    mask = np.random.default_rng(0).random(shape) < 0.6
    mask[..., 1, :] = False
    return mask


class Case(NamedTuple):
    layer: str
    arguments: dict
    shapes: tuple = (QUERY, VALUE)
    call: dict = {}
    # Those that the inputs carry.
    masks: tuple = ()


def heads(shapes=(QUERY, VALUE), call=None, masks=(), **arguments):
    arguments |= {"num_heads": 2, "key_dim": 3}
    return Case("MultiHeadAttention", arguments, shapes, call or {}, masks)


def grouped(shapes=(QUERY, VALUE), call=None, masks=(), **arguments):
    arguments |= {"head_dim": 2, "num_query_heads": 6, "num_key_value_heads": 2}
    return Case("GroupQueryAttention", arguments, shapes, call or {}, masks)


def dense(equation, output_shape, bias_axes, shape=QUERY, **arguments):
    arguments |= {"equation": equation, "output_shape": output_shape, "bias_axes": bias_axes}
    return Case("EinsumDense", arguments, (shape,))


BOTH = QUERY_MASK, VALUE_MASK
CASES = [
    dense("abc,cde->abde", (None, 2, 3), "de", activation="tanh", kernel_regularizer=HALF),
    dense("...x,xy->...y", 3, "y", GRID),
    dense("...ab,abc->...ac", (2, 5), "ca", GRID),
    dense("bc...,cd->bd...", 2, "d", GRID),
    dense("abc,dc->adb", (2, None), "d"),
    dense("abc,bc->a", (), None),
    heads(),
    heads((QUERY, VALUE, KEY), output_shape=(2, 3), use_bias=False, use_gate=True),
    heads(call=SCORES, value_dim=2, use_gate=True),
    heads(output_shape=5, activity_regularizer=HALF, bias_regularizer=HALF),
    heads(call={"attention_mask": pattern(2, 3, 5)}),
    heads(call={"attention_mask": pattern(2, 2, 3, 5).astype("float32"), **SCORES}),
    heads(call={"attention_mask": pattern(3, 5)}, dropout=0.5, seed=1),
    heads(call=CAUSAL, masks=BOTH),
    heads(call=CAUSAL | SCORES, masks=BOTH, sliding_window=2),
    heads(masks=(None, VALUE_MASK), sliding_window=2),
    heads((QUERY, VALUE, KEY), masks=(None, None, VALUE_MASK)),
    heads((GRID, GRID), SCORES),
    heads((GRID, GRID), SCORES, attention_axes=(2, 1)),
    heads((GRID, GRID), {"attention_mask": pattern(2, 3, 3)}, attention_axes=1),
    heads((GRID, (2, 3, 5, 1)), SCORES, attention_axes=-2),
    grouped((QUERY, VALUE, KEY), use_gate=True, activity_regularizer=HALF),
    grouped(call=CAUSAL, masks=BOTH, use_bias=False),
    grouped(call={"attention_mask": pattern(2, 6, 3, 5), **SCORES}, sliding_window=3),
    Case("Attention", {}, call=CAUSAL, masks=BOTH),
    Case("Attention", {"use_scale": True}, (QUERY, KEY, VALUE), SCORES),
    Case("Attention", {"use_scale": True, "score_mode": "concat"}, call={"mask": list(BOTH)}),
    Case("Attention", {"dropout": 0.5}, ((2, 4), (2, 4))),
    Case("AdditiveAttention", {}, call=SCORES, masks=BOTH),
    Case("AdditiveAttention", {"use_scale": False, "seed": 1}, (QUERY, KEY, VALUE), CAUSAL),
]
each_case = pytest.mark.parametrize("number", range(len(CASES)), ids=lambda n: CASES[n].layer)
pytestmark = pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")


def examples(case, dtype="float32"):
    rng = np.random.default_rng(1)
    return [rng.normal(size=shape).astype(dtype) for shape in case.shapes]


def called(library, layer, case, inputs):
    """The list of the layer's outputs."""
    inputs = [
        x
        if mask is None
        else library.layers.Lambda(lambda x: x + 0, mask=lambda *_, m=mask: m, autocast=False)(x)
        for x, mask in zip_longest(inputs, case.masks)
    ]
    takes_list = case.layer in ("Attention", "AdditiveAttention")
    out = layer(inputs, **case.call) if takes_list else layer(*inputs, **case.call)
    return list(out) if isinstance(out, (tuple, list)) else [out]


def built(library, case, **options):
    layer = getattr(library.layers, case.layer)(**case.arguments, **options, name="layer")
    layer.build(
        *[list(case.shapes)] if case.layer in ("Attention", "AdditiveAttention") else case.shapes
    )
    rng = np.random.default_rng(0)
    layer.set_weights([rng.normal(0, 0.6, weight.shape) for weight in layer.weights])
    return layer


def results(layer, case, *inputs):
    """The outputs, a loss, and its gradients."""
    with GradientTape() as tape:
        tape.watch(inputs)
        outputs = called(kerasish, layer, case, inputs)
        loss = sum(ops.sum(ops.sin(out)) for out in outputs) + sum(layer.losses)
    return [*outputs, loss, *tape.gradient(loss, [*inputs, *layer.trainable_weights])]


@cache
def results_of_keras(number):
    case = CASES[number]
    layer = built(keras, case)

    def forward(inputs, weights):
        state = list(zip(layer.trainable_weights, weights, strict=True))
        with keras.StatelessScope(state, collect_losses=True):
            # Only when it returns its scores does Keras give zeros to a query that sees no key.
            is_masked = case.masks or "attention_mask" in case.call
            asked = case._replace(call=case.call | SCORES) if is_masked else case
            outputs = called(keras, layer, asked, inputs)
            outputs = outputs[: 1 + ("return_attention_scores" in case.call)]
            return sum(jax.numpy.sin(out).sum() for out in outputs) + sum(layer.losses), outputs

    step = jax.jit(jax.value_and_grad(forward, (0, 1), has_aux=True))
    (loss, outputs), grads = step(examples(case), layer.get_weights())
    return [*outputs, loss, *grads[0], *grads[1]]


@each_case
def test_values_and_gradients_match_keras(number, executor):
    case = CASES[number]
    run = partial(results, built(kerasish, case), case)
    eager = run(*map(ops.convert_to_tensor, examples(case)))
    for found in eager, run_compiled(run, *examples(case), symbolic_batch=True):
        for a, b in zip(found, results_of_keras(number), strict=True):
            assert_allclose(np.array(a), np.array(b), rtol=2e-4, atol=1e-4, strict=True)


@each_case
def test_gradients_match_finite_differences(number):
    case = CASES[number]
    layer = built(kerasish, case, dtype="float64")
    assert_gradients_match_finite_differences(
        lambda *inputs: called(kerasish, layer, case, inputs), *examples(case, "float64"), order=1
    )


def stated(layer):
    config = json.loads(json.dumps(layer.get_config()))
    return {name: value for name, value in config.items() if value is not None}


@each_case
def test_weights_and_configs_match_keras(number):
    ours, theirs = built(kerasish, CASES[number]), built(keras, CASES[number])
    assert [(w.path, w.shape) for w in ours.weights] == [(w.path, w.shape) for w in theirs.weights]
    assert stated(ours) == stated(theirs)
    again = layers.deserialize(json.loads(json.dumps(keras.layers.serialize(theirs))))
    assert stated(again) == stated(ours)
    assert [w.shape for w in again.weights] == [w.shape for w in ours.weights]


@pytest.mark.parametrize(
    "make",
    [
        lambda layers: (layers.MultiHeadAttention(8, 32), [(1, 2, 64), (1, 2, 20)]),
        lambda layers: (
            layers.EinsumDense("abc,bcd->abd", (30, 40), None, None, "he_normal"),
            [(1, 30, 50)],
        ),
        lambda layers: (layers.Embedding(100, 50), [(1, 2)]),
        lambda layers: (layers.AdditiveAttention(), [[(1, 2, 5000), (1, 2, 5000)]]),
    ],
)
def test_initial_values_spread_as_in_keras(make):
    def spreads(library):
        layer, shapes = make(library.layers)
        layer.build(*shapes)
        return [weight.std() for weight in layer.get_weights()]

    kerasish.utils.set_random_seed(0), keras.utils.set_random_seed(0)
    assert_allclose(spreads(kerasish), spreads(keras), rtol=0.05)


@pytest.mark.parametrize(
    "case", [heads(sliding_window=2), grouped(), Case("AdditiveAttention", {})]
)
def test_lengths_may_be_unknown(case, executor):
    case = case._replace(call=CAUSAL | SCORES)
    layer, inputs = built(kerasish, case), [kerasish.Input((None, 4)) for _ in range(2)]
    outputs = called(kerasish, layer, case, [layers.Masking()(x) for x in inputs])
    assert outputs[0].shape == (None, None, 4) and outputs[1].shape[-2:] == (None, None)
    model, (query, value) = kerasish.Model(inputs, outputs), examples(case)
    query[~QUERY_MASK], value[~VALUE_MASK] = 0, 0
    for length in 5, 1:
        arrays = [query, value[:, -length:]]
        masked = case._replace(masks=(QUERY_MASK, VALUE_MASK[:, -length:]))
        expected = called(kerasish, layer, masked, arrays)
        for a, b in zip(model.predict(arrays, verbose=0), expected, strict=True):
            assert_allclose(a, b, rtol=1e-4, atol=1e-5)


def test_masks_that_are_passed_count_like_those_that_are_carried():
    layer, inputs = built(kerasish, heads()), examples(heads())
    (carried,) = called(kerasish, layer, heads(masks=BOTH), inputs)
    assert_array_equal(carried._keras_mask, QUERY_MASK)
    assert_array_equal(layer(*inputs, query_mask=QUERY_MASK, key_mask=VALUE_MASK), carried)


def test_a_key_mask_counts_like_a_value_mask():
    inputs, layer = examples(Case("", {}, (QUERY, VALUE, VALUE))), layers.Attention()
    expected = layer(inputs, mask=[None, VALUE_MASK])
    assert_array_equal(layer(inputs, mask=[None, None, VALUE_MASK]), expected)


def test_masks_and_causality_follow_the_attention_axis():
    case = heads((GRID, GRID), attention_axes=1)
    (x, y), mask = examples(case), pattern(2, 3, 2)
    found = built(kerasish, case)(x, y, value_mask=mask, **CAUSAL)
    for column in range(2):
        expected, _ = built(kerasish, heads())(
            x[:, :, column], y[:, :, column], value_mask=mask[..., column], **CAUSAL, **SCORES
        )
        assert_allclose(found[:, :, column], expected, rtol=1e-4, atol=1e-6)


def test_dropout_drops_scores_in_training_only():
    query, value = np.zeros((1, 50, 40), "float32"), np.eye(40, dtype="float32")[None]
    projected = layers.MultiHeadAttention(1, 40, dropout=0.25, use_bias=False, seed=0)
    projected(query, value)
    projected.set_weights([np.eye(40).reshape(w.shape) for w in projected.weights])
    plain = layers.Attention(dropout=0.25, seed=0)
    for run in partial(projected, query, value), partial(plain, [query, value]):
        assert_allclose(run(), 1 / 40, rtol=1e-5)
        dropped = run(training=True).numpy()
        assert_allclose(np.unique(dropped), [0, 1 / 30], rtol=1e-5)
        assert abs(np.mean(dropped == 0) - 0.25) < 0.04
        assert not np.array_equal(run(training=True), dropped)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_empty_rows_stay_finite_in_half_precision(dtype):
    case = heads(masks=BOTH)
    (found,) = called(kerasish, built(kerasish, case, dtype=dtype), case, examples(case))
    (expected,) = called(kerasish, built(kerasish, case), case, examples(case))
    assert found.dtype == dtype
    assert_allclose(ops.cast(found, "float32"), expected, atol=0.1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mask": pattern(2, 1, 3, 5), "is_causal": True},
        {"bias": pattern(4, 3, 5) * np.float32(2), "scale": 0.3},
    ],
)
@pytest.mark.parametrize("shared", [1, 2, 4])
def test_dot_product_attention_matches_keras(options, shared, executor):
    arrays = examples(Case("", {}, [(2, 3, 4, 2), (2, 5, shared, 2), (2, 5, shared, 2)]))
    ours = partial(ops.dot_product_attention, **options)
    (found,) = run_compiled(ours, *arrays, symbolic_batch=True)
    expected = jax.jit(partial(keras.ops.dot_product_attention, **options))(*arrays)
    if "mask" in options:  # Keras gives the mean of all values to a query that sees no key.
        expected = expected * np.tril(options["mask"]).any(-1).reshape(2, 3, 1, 1)
    assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("make", [heads, grouped])
@pytest.mark.parametrize(
    "options", [{"masks": BOTH}, {"masks": (None, VALUE_MASK), "call": CAUSAL}]
)
def test_masked_values_reach_no_query(make, options):
    case = make(**options)
    layer, (query, value) = built(kerasish, case), examples(case)
    other = np.where(VALUE_MASK[..., None], value, 100)
    assert_array_equal(*[called(kerasish, layer, case, [query, x])[0] for x in (value, other)])


def test_a_window_past_the_last_key_is_empty():
    layer, (short, long) = built(kerasish, heads(sliding_window=1)), examples(heads())
    assert_array_equal(
        layer(long, short)[:, 3:], np.broadcast_to(layer.output_dense.bias, (2, 2, 4))
    )


def test_soft_cap_and_second_derivatives():
    query, key, value = examples(
        Case("", {}, [(1, 2, 1, 2), (1, 3, 1, 2), (1, 3, 1, 2)]), "float64"
    )
    capped = partial(ops.dot_product_attention, scale=2.0, attn_logits_soft_cap=0.5)
    weights = softmax(0.5 * np.tanh(4 * query[0, :, 0] @ key[0, :, 0].T), -1)
    assert_allclose(capped(query, key, value)[0, :, 0], weights @ value[0, :, 0])
    assert_gradients_match_finite_differences(partial(capped, is_causal=True), query, key, value)


X = np.ones(QUERY, "float32")


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: layers.MultiHeadAttention(2, 2)(X, X, attention_mask=QUERY_MASK), "lines up"),
        (lambda: layers.MultiHeadAttention(2, 2)(X, X, X[:, :1]), "Each value needs a key"),
        (lambda: layers.MultiHeadAttention(2, 2)(X[0], X[0]), "batch, steps, features"),
        (lambda: layers.MultiHeadAttention(2, 2, attention_axes=-1)(X, X), "not the last"),
        (lambda: layers.MultiHeadAttention(2, 2)(X[None], X[None], **CAUSAL), "one axis of steps"),
        (lambda: built(kerasish, heads())(X, X[..., :1]), "size 4"),
        (lambda: layers.GroupQueryAttention(2, 3, 2), "a multiple"),
        (lambda: layers.Attention()(X), "as a list"),
        (lambda: layers.Attention()([X, X[..., :1]]), "features of the query"),
        (lambda: layers.EinsumDense("ab,bc", 2)(X), "expected one like"),
        (lambda: layers.EinsumDense("abc,cd->abd", 2)(X), "each letter a size"),
        (lambda: layers.EinsumDense("abc,cd->abd", (7, 2))(X), "'b' the same size"),
        (lambda: layers.EinsumDense("abc,cd->abd", (3, None))(X), "'d' a size"),
        (lambda: layers.EinsumDense("abc,cd->abd", (3, 2), bias_axes="c")(X), "bias_axes"),
        (lambda: ops.dot_product_attention(X, X, X), "batch, steps, heads, features"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
