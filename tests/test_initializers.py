import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from kerasish import initializers, random
from tests.support.parity import assert_configs_interchange, assert_same_signature, public_names

FIXED = [
    ("Zeros", {}, (2, 3)),
    ("Ones", {}, ()),
    ("Constant", {"value": 0.3}, (2, 3)),
    ("Constant", {"value": np.array([1.0, 2.0, 3.0])}, (2, 3)),
    ("Identity", {"gain": 2.0}, (2, 3)),
    ("STFT", {}, (6, 1, 5)),
    ("STFT", {"side": "imag", "window": "hamming", "periodic": True}, (6, 1, 5)),
    ("STFT", {"window": "blackman", "scaling": "spectrum"}, (6, 1, 5)),
    ("STFT", {"window": "bartlett", "scaling": None, "periodic": True}, (6, 1, 5)),
    ("STFT", {"window": None}, (6, 1, 5)),
    ("STFT", {"window": [1.0, 2, 3, 3, 2, 1]}, (6, 1, 5)),
]
SHAPE = (3, 40, 100)
RANDOM = [
    ("RandomNormal", {"mean": 1.0, "stddev": 2.0}),
    ("RandomUniform", {"minval": -1.0, "maxval": 3.0}),
    ("TruncatedNormal", {"mean": 1.0, "stddev": 2.0}),
    ("VarianceScaling", {"scale": 3.0, "mode": "fan_out", "distribution": "untruncated_normal"}),
    ("VarianceScaling", {"distribution": "normal"}),
    ("HeUniform", {"input_axes": [0], "output_axes": [1, 2]}),
    *[(a + b, {}) for a in ("Glorot", "He", "Lecun") for b in ("Normal", "Uniform")],
]


@pytest.mark.parametrize("name", public_names(keras.initializers))
def test_every_name_of_keras_has_its_signature(name):
    ours, theirs = getattr(initializers, name), getattr(keras.initializers, name)
    assert ours.__name__ == theirs.__name__
    if "__init__" in vars(theirs) or not isinstance(theirs, type):
        assert_same_signature(*(x.__init__ if isinstance(x, type) else x for x in (ours, theirs)))


@pytest.mark.parametrize(("name", "options", "shape"), FIXED)
def test_fixed_values_match_keras(name, options, shape):
    ours, theirs = (getattr(m, name)(**options) for m in (initializers, keras.initializers))
    assert_allclose(ours(shape).numpy(), np.array(theirs(shape)), atol=1e-5, strict=True)
    assert ours(shape, dtype="float64").dtype == "float64"
    assert_configs_interchange(ours, theirs, initializers, keras.initializers)


@pytest.mark.parametrize(("name", "options"), RANDOM)
def test_random_values_have_the_distribution_of_keras(name, options):
    ours, theirs = (getattr(m, name)(**options, seed=1) for m in (initializers, keras.initializers))
    found, expected = ours(SHAPE).numpy(), np.array(theirs(SHAPE))
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert stats.ks_2samp(found.ravel(), expected.ravel()).pvalue > 1e-3
    assert_allclose(found.std(), expected.std(), rtol=0.03)
    assert_configs_interchange(ours, theirs, initializers, keras.initializers)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (2, 2, 4)])
def test_orthogonal_is_orthogonal(shape):
    matrix = initializers.Orthogonal(2.0, seed=0)(shape).numpy().reshape(-1, shape[-1])
    assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


def test_orthogonal_favours_no_sign():
    corners = [initializers.Orthogonal(seed=seed)((2, 2)).numpy()[0, 0] for seed in range(200)]
    assert abs(np.mean(corners)) < 0.2


@pytest.mark.parametrize("kind", ["RandomNormal", "GlorotUniform", "Orthogonal"])
def test_only_an_integer_seed_repeats(kind):
    make = getattr(initializers, kind)
    assert_array_equal(make(seed=3)((4, 4)), make(seed=3).clone()((4, 4)))
    for initializer in make(), make(seed=random.SeedGenerator(3)):
        assert not np.array_equal(initializer((4, 4)), initializer((4, 4)))


@pytest.mark.parametrize("name", ["zeros", "one", "uniform", "normal", "he_normal", "Orthogonal"])
def test_names_resolve_as_in_keras(name):
    assert type(initializers.get(name)).__name__ == type(keras.initializers.get(name)).__name__


def test_a_users_initializer_needs_no_config():
    class Filled(initializers.Initializer):
        def __init__(self, level):
            self.level = level

        def __call__(self, shape, dtype=None):
            return np.full(shape, self.level)

    assert (
        initializers.deserialize(initializers.serialize(Filled(7)), {"Filled": Filled}).level == 7
    )


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: initializers.get("glorot_unifrom"), "Did you mean 'glorot_uniform'"),
        (lambda: initializers.VarianceScaling(mode="fanin"), "Did you mean 'fan_in'"),
        (lambda: initializers.VarianceScaling(scale=0), "positive"),
        (lambda: initializers.HeNormal(input_axes=[0]), "Give both"),
        (lambda: initializers.Identity()((2, 2, 2)), "matrices"),
        (lambda: initializers.Orthogonal()((2,)), "two or more axes"),
        (lambda: initializers.STFT(window=[1, 2])((3, 1, 3)), "frames of 3"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()
