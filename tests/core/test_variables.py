"""Variables change; the values that were read from them, or given to them, never do."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

from kerasish import GradientTape, Variable, ops
from kerasish.core.errors import InvalidValue, NotConcrete
from tests.support.checking import run_compiled


def test_a_value_that_was_read_survives_updates(executor):
    x = Variable([1.0, 2.0])
    seen = [x.value, x[::-1], x.numpy()]
    x.assign_add(1)
    for _ in range(2):
        seen += [x.value, *run_compiled(lambda: [x.value, x.assign(x * 2)][:1])]
    assert [value.tolist() for value in seen] == [
        [1, 2],
        [2, 1],
        [1, 2],
        *[[2, 3]] * 2,
        *[[4, 6]] * 2,
    ]
    assert x.tolist() == [8, 12]


def test_numpy_arrays_are_never_aliased(executor):
    arrays = [np.ones(2, "float32") for _ in range(3)]
    made, assigned, compiled = Variable(arrays[0]), Variable([0.0, 0]), Variable([0.0, 0])
    assigned.assign(arrays[1])
    (returned,) = run_compiled(compiled.assign, arrays[2])
    for array in *arrays, made.numpy(), np.asarray(assigned), returned:
        if array.flags.writeable:
            array[0] = 9
    assert [x.tolist() for x in (made, assigned, compiled)] == [[1, 1]] * 3


def test_variables_that_were_assigned_to_each_other_stay_apart(executor):
    a, b = Variable([1.0]), Variable([2.0])
    twin = Variable(a)

    def swap():
        old = a.value
        return a.assign(b), b.assign(old)

    run_compiled(swap)
    assert [x.item() for x in (a, b, twin)] == [2, 1, 1]


def test_a_failed_check_leaves_variables_alone(executor):
    x = Variable([1.0, 2.0])
    with pytest.raises(InvalidValue):
        run_compiled(lambda index: x.assign_add(1)[index], np.int32(2))
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_whole_and_independent(clone, executor):
    x = Variable(np.ones(2), name="gain")
    run_compiled(lambda: x.assign_add(1))
    twin, again = clone([x, x])
    x.assign_sub(2)
    with GradientTape() as tape:
        y = twin * twin
    assert twin is again
    assert (twin.name, twin.dtype, tape.gradient(y, twin).tolist()) == ("gain", "float64", [4, 4])
    assert clone(x.value).tolist() == [0, 0]


def test_construction_and_assignment_are_checked():
    x = Variable(ops.ones, shape=(2,), dtype="int8", name="count")
    assert (x.assign([2.0, 3.0]).dtype, x.tolist()) == ("int8", [2, 3])
    for call, message in [
        (lambda: x.assign(1), r"'count' has shape \(2,\), but received .* \(\)"),
        (lambda: x.assign_add(np.ones((2, 1))), r"\(2, 2\)"),
        (lambda: Variable([1.0], shape=(2,)), "has shape"),
        (lambda: Variable(ops.ones), "needs a `shape`"),
        (lambda: Variable(ops.ones, shape=(None, 2)), "every size"),
        (lambda: Variable(1.0, name="a/b"), "no '/'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert x.tolist() == [2, 3]


def test_a_tensor_that_outlives_its_trace_says_so():
    x, kept = Variable(1.0), []
    run_compiled(lambda: kept.append(x * 2) or x.value)
    with pytest.raises(NotConcrete, match="earlier compilation"):
        kept[0] + 1


def test_a_variable_is_freed_without_the_collector():
    x = Variable(1.0)
    value, reference = x.value, weakref.ref(x)
    gc.disable()
    del x
    is_freed = reference() is None
    gc.enable()
    assert (is_freed, float(value)) == (True, 1)
