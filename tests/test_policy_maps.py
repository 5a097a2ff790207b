"""Policies by path, and policies outside layers."""

import keras as reference
import numpy as np
import pytest

import kerasish as keras
from kerasish import dtype_policies, layers


def block_in(library):
    class Block(library.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.parts = [library.layers.Dense(2, dtype=self.dtype_policy, name=n) for n in "abc"]

        def call(self, x):
            return [part(x) for part in self.parts]

    policies = library.dtype_policies.DTypePolicyMap("float32")
    policies["top/a"], policies[".*/[bB]"] = "mixed_float16", "bfloat16"
    return Block(dtype=policies, name="top")


def test_sublayers_take_the_policies_of_their_paths_as_in_keras():
    found = []
    for library in keras, reference:
        block = block_in(library)
        block(x := np.ones((1, 2), "float32"))
        dtypes = [library.backend.standardize_dtype(y.dtype) for y in [*block(x), *block.weights]]
        config = library.dtype_policies.serialize(block.dtype_policy)
        found.append((dtypes, dict(dtype_policies.deserialize(config))))
    assert found[0] == found[1]


def test_a_model_with_a_policy_map_trains_and_reloads(tmp_path, executor):
    policies = dtype_policies.DTypePolicyMap(policy_map={".*wide": "float64"})
    stack = [layers.Dense(2, dtype=policies, name=name) for name in ("plain", "wide")]
    model, x = keras.Sequential([keras.Input((2,)), *stack]), np.eye(2)
    model.compile("sgd", "mse")
    model.fit(x, x, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert [layer.kernel.dtype for layer in loaded.layers] == ["float32", "float64"]
    np.testing.assert_array_equal(loaded(x), model(x), strict=True)


def test_a_policy_map_refuses_what_is_ambiguous():
    policies = dtype_policies.DTypePolicyMap(None, {"a.*": "float16", ".*z": "float64"})
    with pytest.raises(ValueError, match="matches all of"):
        policies["az"]
    with pytest.raises(ValueError, match="already"):
        policies["a.*"] = "float32"


def test_losses_and_metrics_take_the_name_of_a_mixed_policy():
    assert keras.losses.Huber(dtype="mixed_float16").dtype == "float16"
    assert keras.metrics.Mean(dtype="mixed_bfloat16")([1, 2]).dtype == "bfloat16"


def test_convert_input_casts_only_floats():
    convert = keras.DTypePolicy("mixed_float16").convert_input
    cases = (np.float32([1]), True), (np.float32([1]), False), (np.int32([1]), True)
    assert [convert(*case, "float16").dtype for case in cases] == ["float16", "float32", "int32"]
    assert convert(None, True, "float16") is None
