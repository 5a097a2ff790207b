"""`tf.print`, which also prints from compiled code, each time that it runs."""

import pprint
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasish import tree
from kerasish.core import Spec, Symbolic, Tensor, convert
from kerasish.core.dtypes import FLOAT64
from kerasish.core.primitives.host import HostCall
from kerasish.core.tensor import Operand

# A tensor's number stands between two of these in a text, until it has values.
_HOLE = "\0"


def _element(value: Any, is_quoted: bool) -> str:
    if isinstance(value, bytes):
        text = value.decode(errors="backslashreplace")
        return f'"{text}"' if is_quoted else text
    if value.dtype.kind in "biu":
        return str(int(value))
    few, enough = (15, 17) if value.dtype == np.float64 else (6, 9)
    short = f"{float(value):.{few}g}"
    return short if value.dtype.type(short) == value else f"{float(value):.{enough}g}"


def formatted(array: np.ndarray, summarize: int = 3, is_quoted: bool = False) -> str:
    """The values, with only `summarize` of them at each end of an axis unless that is -1."""

    def nested(part: Any, depth: int) -> str:
        if depth == array.ndim:
            return _element(part, is_quoted or depth > 0)
        is_cut = 0 <= summarize < len(part) / 2
        shown = [*part[:summarize], ..., *part[len(part) - summarize :]] if is_cut else part
        gap = "\n" * (array.ndim - depth - 1) + " " * (depth + 1) if depth + 1 < array.ndim else " "
        return f"[{gap.join('...' if x is ... else nested(x, depth + 1) for x in shown)}]"

    return nested(array[()], 0)


def filled(texts: Sequence[str], values: Sequence[str]) -> str:
    """The texts, with one of `values` between each two."""
    return "".join(map(str.__add__, texts, [*values, ""]))


class _Hole(int):
    def __repr__(self) -> str:
        return f"{_HOLE}{int(self)}{_HOLE}"


@dataclass(frozen=True)
class _Printer:
    texts: tuple[str, ...]
    summarize: int
    stream: Any

    def __call__(self, *arrays: np.ndarray) -> None:
        line = filled(self.texts, [formatted(array, self.summarize) for array in arrays])
        if self.stream in ("stdout", "stderr"):
            getattr(sys, self.stream).write(line)
        elif isinstance(self.stream, str):
            with open(self.stream.removeprefix("file://"), "a", encoding="utf-8") as file:
                file.write(line)
        else:
            self.stream.write(line)


def print(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int | None = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> None:
    """Prints tensors and other values, to standard error or else a stream or a "file://" path."""
    tensors: list[Tensor] = []

    def hole(leaf: Any) -> Any:
        if not isinstance(leaf, (Operand, Symbolic)):
            return leaf
        tensors.append(convert(leaf))
        return _Hole(len(tensors) - 1)

    def text(value: Any) -> str:
        if isinstance(value, str):
            return str(value).replace(_HOLE, "")
        return pprint.pformat(tree.map_structure(hole, value), width=sys.maxsize)

    stream = {None: "stderr", sys.stderr: "stderr", sys.stdout: "stdout"}.get(output_stream)
    if isinstance(output_stream, str) and not output_stream.startswith("file://"):
        raise ValueError(f'Received output_stream={output_stream!r}; a path starts with "file://".')
    parts = (sep.join(map(text, inputs)) + end).split(_HOLE)
    show = _Printer(
        tuple(parts[::2]), 3 if summarize is None else summarize, stream or output_stream
    )
    HostCall(show)(*[tensors[int(number)] for number in parts[1::2]])


def timestamp(name: str | None = None) -> Tensor:
    """The seconds since 1970, at the moment when the op runs."""
    return HostCall(time.time, Spec((), FLOAT64))()
