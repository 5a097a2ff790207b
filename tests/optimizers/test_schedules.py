import jax
import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from kerasish import Variable, ops
from kerasish.optimizers import SGD, schedules
from tests.support.checking import run_compiled
from tests.support.parity import assert_configs_interchange, assert_same_signature, public_names

STEPS = np.arange(40, dtype="int32")
CASES = [
    ("ExponentialDecay", (0.1, 7, 0.5)),
    ("ExponentialDecay", (1.0, 8, 0.5, True)),
    ("InverseTimeDecay", (0.1, 7, 0.5)),
    ("InverseTimeDecay", (0.1, 8, 0.5, True)),
    ("PiecewiseConstantDecay", ([3, 10], [1.0, 0.5, 0.1])),
    ("PolynomialDecay", (0.1, 16, 0.01, 0.5)),
    ("PolynomialDecay", (0.1, 8, 0.01, 2.0, True)),
    ("CosineDecay", (0.1, 20, 0.2)),
    ("CosineDecay", (0.01, 20, 0.2, "warm", 0.5, 5)),
    ("CosineDecayRestarts", (0.1, 4.3, 2.0, 0.8, 0.1)),
    ("CosineDecayRestarts", (0.1, 8, 1.0, 0.5)),
]


@pytest.mark.parametrize("name", public_names(keras.optimizers.schedules))
def test_every_name_of_keras_has_its_signature(name):
    pair = getattr(schedules, name), getattr(keras.optimizers.schedules, name)
    assert_same_signature(*(x.__init__ if isinstance(x, type) else x for x in pair))


@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_rates_and_config_match_keras(name, arguments):
    ours, theirs = (getattr(m, name)(*arguments) for m in (schedules, keras.optimizers.schedules))
    found = np.array([ours(int(step)).numpy() for step in STEPS])
    assert_allclose(found, np.array(jax.jit(jax.vmap(theirs))(STEPS)), 1e-5, 1e-7, strict=True)
    assert_configs_interchange(ours, theirs, schedules, keras.optimizers.schedules)


@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_compiled_matches_eager(name, arguments, executor):
    schedule = getattr(schedules, name)(*arguments)
    assert_allclose(run_compiled(schedule, STEPS)[0], schedule(STEPS), 1e-5, 1e-7)


def test_restarts_fall_on_their_exact_steps():
    starts = [10 * (3**n - 1) // 2 for n in range(12)]
    assert_allclose(schedules.CosineDecayRestarts(1.0, 10, t_mul=3.0)(np.array(starts)), 1)


def test_a_users_schedule_drives_an_optimizer_and_round_trips():
    class Ramp(schedules.LearningRateSchedule):
        def __init__(self, slope):
            self.slope = slope

        def __call__(self, step):
            return self.slope * ops.cast(step, "float32")

    config = schedules.serialize(Ramp(2.0))
    optimizer, weight = SGD(schedules.deserialize(config, {"Ramp": Ramp})), Variable(0.0)
    for _ in range(3):
        optimizer.apply([1.0], [weight])
    assert (float(weight), float(optimizer.learning_rate)) == (-6, 6)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: schedules.ExponentialDecay(0.1, 0, 0.5), "decay_steps=0"),
        (lambda: schedules.PiecewiseConstantDecay([1], [0.1]), "one more value"),
        (lambda: schedules.PiecewiseConstantDecay([5, 1], [1, 2, 3]), "rising order"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()
