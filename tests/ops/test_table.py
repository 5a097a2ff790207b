"""Each op against its reference: eager, compiled, with a symbolic batch, and its gradients."""

import inspect
from functools import cache, partial

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kerasish
from kerasish import ops, tree
from kerasish.core.settings import settings
from tests.ops.cases import CASES
from tests.ops.more_cases import MORE
from tests.support.checking import assert_gradients_match_finite_differences, run_compiled

# A file holds a loop only inside a layer. The scans need one for an axis of unknown size.
WITH_LOOPS = "ctc_loss", "associative_scan", "cumprod[(7,2)](0,)"


@cache
def expected(name):
    return CASES[name].expected(*CASES[name].inputs("float32"))


def assert_matches(name, found):
    for ours, theirs in zip(found, expected(name), strict=True):
        ours = np.asarray(ours)
        assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind)
        assert_allclose(ours, theirs, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize("name", CASES)
def test_eager(name):
    inputs = map(ops.convert_to_tensor, CASES[name].inputs("float32"))
    found = tree.flatten(CASES[name].call(ops, *inputs))
    assert_matches(name, found)
    assert {out.dtype for out in found} <= {"float32", "int32", "bool"} or name == "linspace"


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.compiles])
def test_compiled(name, executor):
    case = CASES[name]
    assert_matches(name, run_compiled(partial(case.call, ops), *case.inputs("float32")))


@pytest.mark.parametrize(
    "name", [n for n, case in CASES.items() if case.compiles and case.symbolic]
)
def test_symbolic_batch_gives_the_same_values_and_gradients(name, monkeypatch):
    monkeypatch.setattr(settings, "executor", "reference")  # Executors never see the symbols.

    def with_gradients(*inputs):
        with kerasish.GradientTape() as tape:
            tape.watch(inputs)
            outs = tree.flatten(CASES[name].call(ops, *inputs))
            squares = [out * out for out in outs]
        return outs + tape.gradient(squares, list(inputs), unconnected_gradients="zero")

    inputs = CASES[name].inputs()
    found = run_compiled(with_gradients, *inputs, symbolic_batch=True)
    for ours, eager in zip(found, with_gradients(*map(ops.array, inputs)), strict=True):
        assert_allclose(ours, np.asarray(eager), rtol=1e-9, atol=1e-12, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_gradients(name):
    def floats(*inputs):
        return [ops.cast(out, "float64") for out in tree.flatten(CASES[name].call(ops, *inputs))]

    assert_gradients_match_finite_differences(floats, *CASES[name].inputs())


@pytest.mark.parametrize("path", ["ops", "ops.numpy", "ops.nn", "random", "tree", "activations"])
def test_signatures_are_those_of_keras(path):
    def outline(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.default) for p in parameters if p.name not in ("kwargs", "num_tokens")]

    ours, theirs = kerasish, keras
    for part in path.split("."):
        ours, theirs = getattr(ours, part), getattr(theirs, part)
    names = [n for n in dir(theirs) if n[0] != "_" and callable(getattr(ours, n, None))]
    assert len(names) > 5
    assert [n for n in names if outline(getattr(ours, n)) != outline(getattr(theirs, n))] == []
    if path.startswith("ops"):
        assert [n for n in dir(ours) if callable(getattr(ours, n)) and n not in names] == []


@pytest.mark.filterwarnings("ignore::kerasish.core.errors.Notice")  # Keras lacks our primitives.
@pytest.mark.parametrize("name", [name for name in MORE if name not in WITH_LOOPS])
def test_functional_models_save_it(name, tmp_path):
    case = CASES[name]
    shapes = [(None, *shape[1:]) if case.symbolic else shape for shape in case.shapes]
    inputs = [kerasish.Input(batch_shape=shape) for shape in shapes]
    model = kerasish.Model(inputs, tree.flatten(case.call(ops, *inputs)))
    model.save(tmp_path / "model.keras")
    loaded = kerasish.saving.load_model(tmp_path / "model.keras")
    assert_matches(name, tree.flatten(loaded(case.inputs("float32"))))
