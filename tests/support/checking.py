"""Ways to run a function of tensors, and to judge its gradients."""

import numpy as np
from numpy.testing import assert_allclose

from kerasish import tree
from kerasish.core import GradientTape, Spec, Symbolic, convert
from kerasish.core.arithmetic import sum_to
from kerasish.core.graph import specialize
from kerasish.core.tracing import trace
from kerasish.jit.choice import compile_graph


def run_compiled(function, *arrays, symbolic_batch=False):
    """The leaves of `function(*arrays)`, traced and run on the current executor.

    With `symbolic_batch`, the first axis of each array is unknown while the function is traced.
    """
    specs = [convert(array).spec for array in arrays]
    if symbolic_batch:
        specs = [Spec((Symbolic(), *dims[1:]) if dims else (), dtype) for dims, dtype in specs]
    graph, variables = trace(lambda *tensors: tree.flatten(function(*tensors)), specs)
    graph = specialize(graph, [np.shape(array) for array in arrays])
    return compile_graph(graph).run([np.asarray(array) for array in arrays], variables)


def _projected(function, *arrays):
    """`function` with its result reduced to a scalar by fixed random weights."""
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=out.shape) for out in tree.flatten(function(*map(convert, arrays)))]

    def scalar(*tensors):
        pairs = zip(tree.flatten(function(*tensors)), weights, strict=True)
        return sum(sum_to(out * weight, ()) for out, weight in pairs)

    return scalar


def assert_gradients_match_finite_differences(function, *arrays, order=2, tolerance=1e-5):
    """Checks the tape's gradients of `function`, up to `order`, at these float64 arrays."""
    scalar = _projected(function, *arrays)

    def gradients(*tensors):
        with GradientTape() as tape:
            tape.watch(tensors)
            total = scalar(*tensors)
        return tape.gradient(total, list(tensors), unconnected_gradients="zero")

    step = 1e-6
    for position, found in enumerate(gradients(*map(convert, arrays))):
        expected = np.zeros(arrays[position].shape)
        for index in np.ndindex(expected.shape):
            for sign in 1, -1:
                moved = [np.array(array) for array in arrays]
                moved[position][index] += sign * step
                expected[index] += sign * float(scalar(*map(convert, moved))) / (2 * step)
        assert_allclose(found.numpy(), expected, rtol=tolerance, atol=tolerance, strict=True)
    if order > 1:
        assert_gradients_match_finite_differences(
            gradients, *arrays, order=order - 1, tolerance=tolerance
        )
