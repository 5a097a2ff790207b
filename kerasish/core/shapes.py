"""Shapes, whose sizes are integers or arithmetic on symbols that users see as `None`."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from numbers import Integral
from typing import Any, NamedTuple, NoReturn, TypeAlias

from kerasish.core.dtypes import DType
from kerasish.core.errors import NotConcrete

Size: TypeAlias = Any  # An int or a Symbolic; `Any`, since both support the same arithmetic.
Dims: TypeAlias = tuple[Size, ...]
Shape: TypeAlias = tuple[int | None, ...]

# A factor is a symbol's number, or `(function, size, size)` for what a polynomial cannot say.
_Factor: TypeAlias = int | tuple[Callable[[Size, Size], Size], Size, Size]
_Terms: TypeAlias = dict[tuple[_Factor, ...], int]
_symbol_numbers = count()


def _terms(size: Size) -> _Terms:
    return size.terms if isinstance(size, Symbolic) else {(): int(size)}


def _collect(terms: Iterable[tuple[tuple[_Factor, ...], int]]) -> Size:
    totals: Counter[tuple[_Factor, ...]] = Counter()
    for factors, weight in terms:
        totals[tuple(sorted(factors, key=hash))] += weight
    kept = {factors: weight for factors, weight in totals.items() if weight}
    return Symbolic(kept) if any(kept) else kept.get((), 0)


def _on_sizes(
    rule: Callable[[Size, Size], Size] | None, on_tensors: Callable[[Any, Any], Any]
) -> tuple[Any, Any]:
    """An operator and its reflection: `rule` between sizes, tensor arithmetic with all else."""

    def forward(a: Size, b: Size) -> Any:
        if rule and all(isinstance(side, (int, Symbolic, Integral)) for side in (a, b)):
            return rule(a, b)
        return on_tensors(*(s.tensor() if isinstance(s, Symbolic) else s for s in (a, b)))

    return forward, lambda b, a: forward(a, b)


def _add(a: Size, b: Size) -> Size:
    return _collect([*_terms(a).items(), *_terms(b).items()])


def _multiply(a: Size, b: Size) -> Size:
    return _collect((f + g, v * w) for f, v in _terms(a).items() for g, w in _terms(b).items())


def _divide(a: Size, b: Size) -> Size:
    (divisor, scale), *others = _terms(b).items()
    terms = _terms(a).items()
    if not others and all(w % scale == 0 and Counter(f) >= Counter(divisor) for f, w in terms):
        return _collect(
            (tuple((Counter(f) - Counter(divisor)).elements()), w // scale) for f, w in terms
        )
    return Symbolic({((operator.floordiv, a, b),): 1})


class Symbolic:
    """A size that is not known yet: a polynomial in symbols, kept in one canonical form.

    `Symbolic()` is a new symbol. `==` is true only for sizes that are equal whatever the symbols.
    """

    # Makes `ndarray * size` call our reflected operator.
    __array_priority__ = 100

    def __init__(self, terms: _Terms | None = None) -> None:
        self.terms = terms or {(next(_symbol_numbers),): 1}

    __add__, __radd__ = _on_sizes(_add, operator.add)
    __sub__, __rsub__ = _on_sizes(lambda a, b: a + -b, operator.sub)
    __mul__, __rmul__ = _on_sizes(_multiply, operator.mul)
    __floordiv__, __rfloordiv__ = _on_sizes(_divide, operator.floordiv)
    __mod__, __rmod__ = _on_sizes(lambda a, b: a - a // b * b, operator.mod)
    __truediv__, __rtruediv__ = _on_sizes(None, operator.truediv)
    __pow__, __rpow__ = _on_sizes(None, operator.pow)
    __lt__, __gt__ = _on_sizes(None, operator.lt)
    __le__, __ge__ = _on_sizes(None, operator.le)

    def __neg__(self) -> Size:
        return self * -1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbolic) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __repr__(self) -> str:
        return "None"

    def __index__(self) -> NoReturn:
        raise NotConcrete(
            "Python needs this size as a number, but it is not known until the model is called. "
            "Give the size in `Input(shape)`, or use it only in `ops` functions."
        )

    __bool__ = __index__

    def tensor(self) -> Any:
        """This size as a scalar int32 tensor."""
        from kerasish.core.primitives.views import SizeValue

        return SizeValue(self)()


def smaller(a: Size, b: Size) -> Size:
    """`min`, for sizes that may be symbolic."""
    gap = a - b
    if isinstance(gap, Symbolic):
        return Symbolic({((smaller, a, b),): 1})
    return a if gap < 0 else b


def larger(a: Size, b: Size) -> Size:
    """`max`, for sizes that may be symbolic."""
    return a + b - smaller(a, b)


def from_start(index: Size, size: Size) -> Size:
    """A position on an axis of `size`, where a negative `index` counts from the end."""
    if not isinstance(index, Symbolic):
        return int(index) + (size if index < 0 else 0)
    if all(w > 0 and all(type(f) is int for f in factors) for factors, w in index.terms.items()):
        return index
    return Symbolic({((from_start, index, size),): 1})


def substitute(value: Any, sizes: Mapping[Symbolic, Size]) -> Any:
    """A size, or nested tuples of them, with the symbols in `sizes` replaced."""
    if type(value) is tuple:
        return tuple(substitute(item, sizes) for item in value)
    if not isinstance(value, Symbolic):
        return value

    def resolve(factor: _Factor) -> Size:
        if isinstance(factor, tuple):
            return factor[0](*substitute(factor[1:], sizes))
        symbol = Symbolic({(factor,): 1})
        return sizes.get(symbol, symbol)

    return sum(w * math.prod(map(resolve, factors)) for factors, w in value.terms.items())


def bind(recorded: Dims, actual: Dims, sizes: dict[Symbolic, Size]) -> None:
    """Notes in `sizes` what the symbols of a recorded shape stand for in an actual one."""
    for symbol, size in zip(recorded, actual, strict=False):
        if isinstance(symbol, Symbolic):
            sizes.setdefault(symbol, size)


def is_static(dims: Dims) -> bool:
    """Whether every size is an integer."""
    return Symbolic not in map(type, dims)


def check_sizes(dims: Dims) -> None:
    """Raises for a shape that no tensor can have, and that would derail index arithmetic."""
    known = [size for size in dims if not isinstance(size, Symbolic)]
    if any(size < 0 for size in known) or math.prod(size or 1 for size in known) > 2**48:
        raise ValueError(f"The shape {dims} has a negative size, or too many elements.")


def can_match(a: Size, b: Size) -> bool:
    """False if two sizes surely differ. Symbols are given the benefit until they are known."""
    return a == b or not is_static((a, b))


def dims_match(a: Dims, b: Dims) -> bool:
    """`can_match` for two whole shapes."""
    return a == b or (len(a) == len(b) and all(map(can_match, a, b)))


def common_size(a: Size, b: Size) -> Size:
    """The better known of two sizes that must be equal."""
    return b if isinstance(a, Symbolic) and not isinstance(b, Symbolic) else a


def broadcast_dims(*shapes: Dims) -> Dims:
    """The shape that NumPy's broadcasting gives."""
    longest = max(shapes, key=len)
    result = list(longest)
    for shape in shapes:
        if shape is longest:
            continue
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size == 1 or size == result[axis]:
                continue
            if result[axis] != 1 and not can_match(result[axis], size):
                sizes = " vs. ".join(f"[{','.join(map(str, each))}]" for each in shapes)
                raise ValueError(
                    f"Incompatible shapes: {sizes}. They cannot be broadcast together: "
                    "counting from the last axis, sizes must be equal or 1."
                )
            result[axis] = size if result[axis] == 1 else common_size(result[axis], size)
    return tuple(result)


def normalize_axis(axis: int, rank: int) -> int:
    """`axis` as an index from 0, for a tensor with `rank` axes."""
    if not -rank <= axis < rank:
        raise ValueError(f"Received axis {axis}, but the tensor has {rank} axes.")
    return int(axis) % rank


def normalize_axes(axes: int | Iterable[int] | None, rank: int) -> tuple[int, ...]:
    """One axis, several or all (`None`), as a sorted tuple of indices from 0."""
    if axes is None:
        return tuple(range(rank))
    if type(axes) is int:
        return (normalize_axis(axes, rank),)
    if not isinstance(axes, (list, tuple, range)):
        return (normalize_axis(operator.index(axes), rank),)  # type: ignore[arg-type]
    result = sorted([normalize_axis(axis, rank) for axis in axes])
    if len(set(result)) < len(result):
        raise ValueError(f"Received axes {axes}, which name an axis twice.")
    return tuple(result)


class Spec(NamedTuple):
    """All that is known of a tensor without its values."""

    dims: Dims
    dtype: DType

    @property
    def size(self) -> Size:
        """The number of elements."""
        return math.prod(self.dims)
