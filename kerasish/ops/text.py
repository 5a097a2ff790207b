"""Applies Python's functions of bytes to the elements of tensors, eagerly or in a graph."""

import re
import string
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from kerasish.core import DType, Spec, Tensor, convert
from kerasish.core.arithmetic import concatenate
from kerasish.core.dtypes import STRING
from kerasish.core.primitive import Primitive
from kerasish.core.shapes import Dims, broadcast_dims


@dataclass(frozen=True)
class EachElement(Primitive):
    """`function(*elements, *options)` for the matching elements of broadcast operands."""

    function: Callable[..., Any]
    dtype: DType = STRING
    options: tuple[Any, ...] = ()
    # The shape of one element's result. Executors know such a primitive by this attribute.
    row: Dims = ()

    def infer(self, *operands: Spec) -> Spec:
        return Spec(broadcast_dims(*[x.dims for x in operands]) + self.row, self.dtype)

    def compute(self, *operands: np.ndarray) -> np.ndarray:
        spread = np.broadcast_arrays(*operands) if len(operands) > 1 else operands
        rows = zip(*[x.ravel().tolist() for x in spread], strict=True)
        results = [self.function(*row, *self.options) for row in rows]
        return np.array(results, self.dtype.numpy).reshape(spread[0].shape)

    def gradient(self, *_: Any) -> None:
        return None


@dataclass(frozen=True)
class AllElements(EachElement):
    """Like `EachElement`, with one call of `function(*arrays, *options)` on flat arrays.

    It returns a row of shape `row` for each element, which depends on no other element. A symbol
    in `row` stands for a size that the data decides.
    """

    def compute(self, *operands: np.ndarray) -> np.ndarray:
        spread = np.broadcast_arrays(*operands) if len(operands) > 1 else operands
        rows = self.function(*[x.ravel() for x in spread], *self.options)
        return np.asarray(rows, self.dtype.numpy).reshape(spread[0].shape + rows.shape[1:])

    def __call__(self, *operands: Tensor) -> Tensor:
        if any(x.array is None for x in operands):
            return super().__call__(*operands)
        # The function may apply primitives itself, which NumPy rules cannot do.
        return Tensor(self.compute(*[x.concrete() for x in operands]))


def as_text(value: Any) -> Tensor:
    """`value` as a tensor of strings. Numbers raise."""
    return convert(value, STRING)


def _joined(*parts: bytes) -> bytes:
    return parts[-1].join(parts[:-1])


def joined(parts: Iterable[Any], separator: Any) -> Tensor:
    """The matching strings of several tensors, joined."""
    return EachElement(_joined)(*map(as_text, parts), as_text(separator))


def word_runs(x: Tensor, widths: Iterable[int], separator: Any) -> Tensor:
    """Each run of strings on the last axis, joined, for each of these widths in turn."""
    runs = [
        [x[..., start : start + max(x.dims[-1] - width + 1, 0)] for start in range(width)]
        for width in widths
    ]
    return concatenate([joined(parts, separator) for parts in runs], x.ndim - 1)


def decoded(text: str | bytes) -> str:
    """UTF-8 as characters. `encoded` brings back even the bytes that are none."""
    return text if isinstance(text, str) else text.decode(errors="surrogateescape")


def encoded(text: str | bytes) -> bytes:
    """The inverse of `decoded`."""
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text


_POSIX_CLASSES = {
    "alpha": "a-zA-Z", "alnum": "a-zA-Z0-9", "digit": r"\d", "lower": "a-z", "upper": "A-Z",
    "space": r"\s", "blank": r" \t", "word": r"\w", "xdigit": "0-9a-fA-F", "ascii": r"\0-\x7f",
    "print": " -~", "graph": "!-~", "cntrl": r"\0-\x1f\x7f", "punct": re.escape(string.punctuation),
}  # fmt: skip


def _in_set(match: re.Match[str]) -> str:
    return _POSIX_CLASSES[match[1]] if match[1] else "\\" * (len(match[0]) == 1) + match[0]


@lru_cache(maxsize=256)
def regular_expression(pattern: str | bytes) -> re.Pattern[str]:
    """A pattern in RE2's syntax, as Python's `re` reads it."""
    source = decoded(pattern)
    by_lines = re.match(r"\(\?\w*m", source)

    def translate(match: re.Match[str]) -> str:
        if match[1]:  # Python keeps these characters for nested sets.
            return "[" + re.sub(r"\[:(\w+):\]|\\.|[\[&~|]", _in_set, match[1]) + "]"
        return r"\Z" if match[0] == r"\z" or (match[0] == "$" and not by_lines) else match[0]

    try:
        parts = r"\\.|\$|\[(\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*)\]"
        return re.compile(re.sub(parts, translate, source), re.ASCII)
    except (re.error, KeyError) as error:
        raise ValueError(
            f"The pattern {source!r} cannot be read: {error}. Unicode classes, such as \\p{{L}}, "
            "are not supported; list the characters instead."
        ) from None


def replace_matches(text: bytes, pattern: str | bytes, rewrite: str | bytes, every: bool) -> bytes:
    r"""`text` with the first or `every` match rewritten; `\0` to `\9` stand for its groups."""
    template, end = decoded(rewrite).replace("\\0", r"\g<0>"), -1

    def rewritten(match: re.Match[str]) -> str:
        nonlocal end
        is_leftover, end = match.end() == end, match.end()  # RE2 has no empty match after a match.
        return "" if is_leftover else match.expand(template) if "\\" in template else template

    return encoded(regular_expression(pattern).sub(rewritten, decoded(text), 0 if every else 1))
