"""Seeded random graphs mean the same on every target, and after simplification."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kerasish import ops
from kerasish.core import Spec, convert
from kerasish.core.rewrites import simplify
from kerasish.core.tracing import trace
from kerasish.executors.native.plan import HostStep
from kerasish.executors.native.target import host
from kerasish.executors.reference import ReferenceExecutable
from tests.executors import fuzzing
from tests.executors.guards import GuardedExecutable
from tests.executors.random_graphs import RandomProgram, assert_executors_agree, run_twice
from tests.executors.running import TARGETS, assert_same_bits

GRAPHS_PER_TARGET = 60


@pytest.mark.parametrize(("number", "name"), list(enumerate(TARGETS)))
def test_native_code_agrees_with_numpy_and_threads_change_no_bit(number, name, tiny_chunks):
    for seed in range(number * GRAPHS_PER_TARGET, (number + 1) * GRAPHS_PER_TARGET):
        results = [assert_executors_agree(seed, replace(TARGETS[name], threads=n)) for n in (1, 2)]
        for alone, shared in zip(*results, strict=True):
            assert_same_bits(shared, alone)


@pytest.mark.parametrize("start", [0, 50])
def test_harsh_graphs_agree_with_numpy_between_guard_bytes(start):
    for seed in range(start, start + 50):
        fuzzing.check(seed)


def test_the_guards_see_a_stray_write():
    x = np.ones((5, 3), "float32")
    graph, _ = trace(lambda x: [ops.argsort(x @ x.T) + 1], [convert(x).spec])
    native = GuardedExecutable(graph, host(), apart=True)
    calls = native.runner.plan.calls
    (sort,) = [word for call in calls for word in call.words if type(word) is HostStep]
    sort._specs[-1], sort._compute = Spec((26,), sort._specs[-1].dtype), lambda x: 7
    with pytest.raises(AssertionError, match="past a buffer"):
        native.run([x], [])


def test_the_graphs_have_odd_and_empty_sizes():
    graphs = [RandomProgram(seed).trace()[0] for seed in range(4 * GRAPHS_PER_TARGET)]
    assert {0, 1, 7, 17, 33} <= {size for g in graphs for n in g.nodes for size in n.spec.dims}


@pytest.mark.parametrize("start", [1000, 1100, 1200])
def test_simplifying_is_exact_and_final(start):
    for seed in range(start, start + 100):
        program = RandomProgram(seed)
        graph, variables = program.trace()
        simple = simplify(graph)
        results = [
            run_twice(ReferenceExecutable(each), program.arguments, variables)
            for each in (graph, simple)
        ]
        for expected, found in zip(*results, strict=True):
            # NumPy's own sums and functions round by the layout in memory.
            assert_allclose(found, expected, 4 * np.finfo("float32").eps, strict=True)
        assert len(simplify(simple).nodes) == len(simple.nodes), f"{seed=}\n{simple}"
