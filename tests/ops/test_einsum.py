"""`einsum` against NumPy's, on chosen and on random equations."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kerasish import ops
from kerasish.core import convert
from kerasish.core.graph import ancestors
from kerasish.core.primitives.contraction import Contract
from kerasish.layers import KerasTensor
from tests.support.checking import assert_gradients_match_finite_differences, run_compiled

CHOSEN = {
    "ij,jk": [(2, 3), (3, 2)],
    "bA": [(2, 3)],
    "ii": [(3, 3)],
    "iji->ji": [(2, 3, 2)],
    " ,i -> i": [(), (3,)],
    "i,j->ji": [(2,), (3,)],
    "ij,jk->ik": [(2, 1), (3, 2)],
    "ija,jkb->ki": [(2, 3, 2), (3, 1, 2)],
    "...ij,...jk->i...k": [(2, 1, 2, 2), (3, 2, 1)],
    "i...i,j": [(2, 3, 2), (2,)],
    "bi,ij,bj->b": [(2, 3), (3, 2), (2, 2)],
    "i,i,i->i": [(2,), (1,), (2,)],
    "ik,kj->ij": [(2, 0), (0, 3)],
}


def random_case(seed):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("abcdE", rng.integers(1, 4, 5).tolist(), strict=True))
    stack, terms, shapes = rng.integers(1, 4, 2).tolist(), [], []
    for _ in range(rng.integers(1, 8) if seed % 3 == 0 else 2):
        own = {letter: 1 if rng.random() < 0.15 else size for letter, size in sizes.items()}
        term = rng.choice(list(sizes), rng.integers(0, 4)).tolist()
        shape = [own[letter] for letter in term]
        if rng.random() < 0.3:
            at = rng.integers(len(term) + 1)
            term.insert(at, "...")
            shape[at:at] = [1 if rng.random() < 0.3 else n for n in stack[rng.integers(3) :]]
        terms.append("".join(term))
        shapes.append(shape)
    equation = ",".join(terms)
    if rng.random() < 0.7:
        out = [letter for letter in sizes if letter in equation and rng.random() < 0.5]
        equation += "->" + "".join(rng.permutation([*out, "..."]))
    return equation, [np.asarray(rng.normal(size=shape)) for shape in shapes]


def chosen(equation):
    rng = np.random.default_rng(0)
    return [np.asarray(rng.normal(size=shape)) for shape in CHOSEN[equation]]


def test_random_equations_match_numpy():
    for equation, arrays in map(random_case, range(600)):
        found = ops.einsum(equation, *arrays).numpy()
        assert_allclose(found, np.einsum(equation, *arrays), 1e-9, strict=True, err_msg=equation)


def test_compiled_equations_match_numpy(executor):
    cases = [*[(equation, chosen(equation)) for equation in CHOSEN], *map(random_case, range(15))]
    for equation, arrays in cases:
        (found,) = run_compiled(partial(ops.einsum, equation), *arrays)
        assert_allclose(found, np.einsum(equation, *arrays), 1e-9, strict=True, err_msg=equation)


@pytest.mark.parametrize("equation", CHOSEN)
def test_gradients_match_finite_differences(equation):
    assert_gradients_match_finite_differences(partial(ops.einsum, equation), *chosen(equation))


@pytest.mark.parametrize("equation", ["ii", "bi,ij,bj->b", "i...i,j"])
def test_sizes_may_be_symbolic(equation, executor):
    arrays = chosen(equation)
    (found,) = run_compiled(partial(ops.einsum, equation), *arrays, symbolic_batch=True)
    assert_allclose(found, np.einsum(equation, *arrays))


@pytest.mark.parametrize("dtype", ["int32", "bool"])
def test_other_dtypes_are_kept(dtype, executor):
    x = (np.arange(6).reshape(2, 3) % 4).astype(dtype)
    for equation in "ij,kj->ik", "ij,kl->k":
        (found,) = run_compiled(partial(ops.einsum, equation), x, x)
        assert_array_equal(found, np.einsum(equation, x, x), strict=True)
    assert ops.einsum("ij,j", convert(x), [0.5, 1, 2]).dtype == "float32"


def products(equation, *shapes):
    out = ops.einsum(equation, *map(KerasTensor, shapes))
    return [node for node in ancestors([out.node]) if node.inputs]


def test_two_operands_need_one_contraction_and_no_transpose():
    (node,) = products("bqhd,bkhd->hbkq", (None, 2, 3, 4), (None, 5, 3, 4))
    assert isinstance(node.primitive, Contract)


def test_a_chain_is_multiplied_in_the_cheap_order():
    nodes = products("ij,jk,kl,l->i", (50, 50), (50, 50), (50, 50), (50,))
    assert [node.spec.dims for node in nodes] == [(50,)] * 3


@pytest.mark.parametrize(
    "equation, message",
    [
        ("ij->i", "for 2 operands"),
        ("i..j,jk", "at most one"),
        ("ijk,jk", "one letter for each axis"),
        ("ij,jk->iz", "at least one operand"),
        ("ij,jk->ii", "once"),
        ("ij,ik", "'i' has both size 2 and size 3"),
        ("ii,jk", "'i' has both size 2 and size 3"),
        ("...,...", "'...' has both"),
        ("...j,jk->k", 'Add "..."'),
    ],
)
def test_bad_equations_are_explained(equation, message):
    with pytest.raises(ValueError, match=message):
        ops.einsum(equation, np.ones((2, 3)), np.ones((3, 4)))
