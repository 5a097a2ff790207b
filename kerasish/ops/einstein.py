"""Einstein summation, as contractions of two operands at a time."""

import re
import string
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from kerasish.core import Size, Tensor
from kerasish.core.arithmetic import reduce, reshape, transpose
from kerasish.core.conversion import promote
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.elementwise import ADD
from kerasish.core.primitives.gather import Gather
from kerasish.core.shapes import Dims, can_match, common_size
from kerasish.ops.creation import positions

__all__ = ["einsum"]

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
# Only the order of the products depends on this guess.
_TYPICAL_UNKNOWN_SIZE = 32

# A function, and the positions of its operands in a list that each step's result then joins.
_Step = tuple[Callable[..., Tensor], tuple[int, ...]]


def einsum(subscripts: str, *operands: Any, **kwargs: Any) -> Tensor:
    """Sums products as NumPy's `einsum` does: `"ij,jk->ik"` is the matrix product.

    `...` stands for any further axes, axes of size 1 broadcast, and a letter that repeats within
    an operand takes its diagonal. Without `->`, the result has the letters that occur once, in
    alphabetical order. The operands are always multiplied in a cheap order, as with `optimize`.
    """
    if kwargs.keys() - {"optimize"}:
        raise NotImplementedError(f"einsum supports no option but `optimize`; received {kwargs}.")
    if not isinstance(subscripts, str) or not operands:
        raise TypeError('einsum expects a string and then tensors, as in `einsum("ij,j", a, b)`.')
    values = promote(*operands)
    for function, reads in _plan(subscripts, tuple([x.dims for x in values])):
        values.append(function(*[values[position] for position in reads]))
    return values[-1]


def _spell_out(subscripts: str, shapes: Sequence[Dims]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with unused ones in the place of `...`."""
    left, arrow, out = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes) or not all(map(_TERM.fullmatch, [*terms, out])):
        raise ValueError(
            f"Received the equation {subscripts!r} for {len(shapes)} operands. Expected letters "
            'and at most one "..." for each operand and for the result, as in "...ij,jk->...ik".'
        )
    extras = []
    for term, dims in zip(terms, shapes, strict=True):
        extras.append(len(dims) - len(term.replace("...", "")))
        if extras[-1] < 0 or (extras[-1] and "..." not in term):
            raise ValueError(
                f"In the equation {subscripts!r}, {term!r} stands for an operand of shape {dims}. "
                "Give it one letter for each axis."
            )
    spare = "".join(c for c in string.ascii_letters if c not in subscripts)[: max(extras)]
    if len(spare) < max(extras):
        raise ValueError(f"The equation {subscripts!r} has more axes than the 52 letters.")
    if not arrow:
        out = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    elif spare and "..." not in out:
        raise ValueError(f'The equation {subscripts!r} leaves out axes. Add "..." to its result.')
    terms = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, extras, strict=True)]
    out = out.replace("...", spare)
    if len(set(out)) < len(out) or not set(out) <= set("".join(terms)):
        raise ValueError(
            f"In the equation {subscripts!r}, each letter of the result must occur there once, "
            "and in at least one operand."
        )
    return terms, out


def _sizes(subscripts: str, terms: list[str], shapes: Sequence[Dims]) -> dict[str, Size]:
    sizes: dict[str, Size] = {}
    for term, dims in zip(terms, shapes, strict=True):
        for letter, size in zip(term, dims, strict=True):
            known = sizes.get(letter, 1)
            is_square = can_match(size, dims[term.index(letter)])
            if not is_square or not (1 in (known, size) or can_match(known, size)):
                raise ValueError(
                    f"The equation {subscripts!r} does not fit the shapes {list(shapes)}: "
                    f"{letter if letter in subscripts else '...'!r} has both size {known} and "
                    f"size {size}."
                )
            sizes[letter] = size if known == 1 else known if size == 1 else common_size(known, size)
    return sizes


@lru_cache(maxsize=512)
def _plan(subscripts: str, shapes: tuple[Dims, ...]) -> list[_Step]:
    terms, out = _spell_out(subscripts, shapes)
    sizes = _sizes(subscripts, terms, shapes)
    steps: list[_Step] = []

    def step(function: Callable[..., Tensor], *reads: int) -> int:
        steps.append((function, reads))
        return len(shapes) + len(steps) - 1

    # An axis of size 1 that broadcasts is as good as absent.
    spanned = [
        "".join(c for c, size in zip(term, dims, strict=True) if size != 1 or sizes[c] == 1)
        for term, dims in zip(terms, shapes, strict=True)
    ]
    pending: list[tuple[int, str]] = []
    for position, term in enumerate(terms):
        needed = out + "".join(spanned[:position] + spanned[position + 1 :])
        kept = "".join(c for c in dict.fromkeys(spanned[position]) if c in needed)
        tidied = position if kept == term else step(partial(_reduce_to, term, kept), position)
        pending.append((tidied, kept))
    for group in _cheap_order([term for _, term in pending], out, sizes):
        (position, lhs), *others = [pending[n] for n in group]
        pending = [entry for n, entry in enumerate(pending) if n not in group]
        while others:
            other, rhs = others.pop(0)
            later = [term for _, term in pending + others]
            needed = out + "".join(later)
            result = "".join(c for c in dict.fromkeys(lhs + rhs) if c in needed) if later else out
            # Without a sum it is a plain product, which fuses with its neighbours.
            product = Contract if set(lhs + rhs) - set(result) else _multiplication
            position, lhs = step(product(lhs, rhs, result), position, other), result
        pending.append((position, lhs))
    ((position, term),) = pending
    if term != out:
        step(partial(_aligned, term, out), position)
    return steps


def _cheap_order(terms: list[str], out: str, sizes: dict[str, Size]) -> list[tuple[int, ...]]:
    """Which operands to replace by their product, which then comes last, until one is left."""
    if len(terms) <= 2:
        return [tuple(range(len(terms)))]
    guessed = {c: max(n, 1) if type(n) is int else _TYPICAL_UNKNOWN_SIZE for c, n in sizes.items()}
    examples = [np.broadcast_to(0, [guessed[c] for c in term]) for term in terms]
    # NumPy's own memory limit would make it leave several operands to one slow loop.
    search = ("optimal" if len(terms) <= 5 else "greedy", 2**62)
    return np.einsum_path(f"{','.join(terms)}->{out}", *examples, optimize=search)[0][1:]


def _reduce_to(term: str, kept: str, x: Tensor) -> Tensor:
    """The diagonal for each letter that repeats, summed over the letters that are not `kept`."""
    distinct = "".join(dict.fromkeys(term))
    if distinct != term:
        places = [positions(x.dims[term.index(c)], distinct.index(c), len(distinct)) for c in term]
        x = Gather()(x, *places)
    summed = [axis for axis, c in enumerate(distinct) if c not in kept and x.dims[axis] != 1]
    dims = [x.dims[distinct.index(c)] for c in kept]
    return reshape(reduce(ADD, x, summed, keepdims=True), dims)


def _aligned(term: str, out: str, x: Tensor) -> Tensor:
    """`x` with the axes of `out`, of size 1 for the letters that it lacks."""
    dims = [x.dims[term.index(c)] if c in term else 1 for c in out]
    return reshape(transpose(x, [term.index(c) for c in out if c in term]), dims)


def _multiplication(lhs: str, rhs: str, out: str) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, y: _aligned(lhs, out, x) * _aligned(rhs, out, y)
