"""Turns one table, of any library, layout or number type, into an array of real numbers."""

from collections.abc import Callable
from numbers import Number, Real
from typing import Any

import numpy as np

from kerasish.core import convert
from kerasish.core.tensor import Operand
from kerasish.layers.inputs import is_texts

# No power of two, whose multiples would all compete for one set of the cache.
_BLOCK_ROWS = 240


class LazyRows:
    """A table of which only the rows that are asked for become a plain array.

    It is a SciPy sparse matrix, or a file's array in a layout that executors cannot read.
    """

    def __init__(self, table: Any, name: str) -> None:
        self._table, self._name = table.tocsr() if hasattr(table, "tocsr") else table, name
        self.shape, self.ndim, self.dtype = table.shape, table.ndim, self[:1].dtype

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: Any) -> np.ndarray:
        chosen = self._table[rows]
        return as_array(chosen.toarray() if hasattr(chosen, "toarray") else chosen, self._name)


def should_stay_lazy(value: Any) -> bool:
    """Whether a plain copy of all of `value` might not fit in memory."""
    is_mapped = isinstance(value, np.memmap) and value.ndim > 1 and value.dtype.kind in "biuf"
    return hasattr(value, "tocsr") or (is_mapped and not is_plain(value))


def is_plain(array: np.ndarray) -> bool:
    """Whether executors can read the rows of `array` where they lie."""
    dtype, flags = array.dtype, array.flags
    is_number = dtype.kind in "biuf" and dtype.isnative and dtype.itemsize <= 8
    return is_number and array.ndim > 0 and flags.c_contiguous and flags.aligned


def as_array(value: Any, name: str, allows_text: Callable[[], bool] | None = None) -> np.ndarray:
    """`value` as a plain array, which is a copy only if need be. Errors call it `name`."""
    if hasattr(value, "on_epoch_end"):  # NumPy would read all of a PyDataset, as a sequence.
        raise TypeError(f"Received a PyDataset as {name}, but expected arrays, as in one batch.")
    if hasattr(value, "requires_grad"):  # PyTorch gives NumPy neither these nor its bfloat16.
        value = value.detach().float() if "bfloat" in str(value.dtype) else value.detach()
    if allows_text and (texts := _as_texts(value)) is not None and allows_text():
        array = texts if set(map(type, texts.flat)) == {bytes} else _encoded(texts, name)
    elif columns := _mixed_columns(value):
        array = np.stack([_column(cells, name, label) for label, cells in columns], axis=1)
    else:
        array = _numbers(value, name, getattr(value, "columns", None))
    if type(value).__name__ == "Series" and array.ndim == 1 and name[:13] != "sample_weight":
        array = array[:, None]  # A column, as in Keras.
    dtype = array.dtype.newbyteorder("=") if array.dtype.itemsize <= 8 else np.float64
    if array.ndim == 2 and len(array) > 4 * _BLOCK_ROWS and np.isfortran(array):
        return _by_rows(array, dtype)
    return np.require(array, dtype, ["C", "A", "E"])


def _by_rows(columns: np.ndarray, dtype: Any) -> np.ndarray:
    """A frame's values in C order. NumPy alone would miss the cache at each element."""
    out = np.empty(columns.shape, dtype)
    for start in range(0, len(out), _BLOCK_ROWS):
        out[start : start + _BLOCK_ROWS] = columns[start : start + _BLOCK_ROWS].copy("F")
    return out


def _as_texts(value: Any) -> np.ndarray | None:
    """`value` as an array of objects, if it holds strings."""
    if isinstance(value, (list, tuple)):
        return np.asarray(value, object) if is_texts(value) else None
    if type(value).__name__ == "DataFrame" and _mixed_columns(value):
        return None
    array = value.concrete() if isinstance(value, Operand) else np.asarray(value)
    if array.ndim and array.dtype.kind in "OSUT" and any(map(is_texts, array.flat[:100])):
        return array.astype(object, copy=False)
    return None


def _encoded(texts: np.ndarray, name: str) -> np.ndarray:
    try:
        return convert(texts).concrete()
    except TypeError:
        row, *_ = next(i for i, x in np.ndenumerate(texts) if not isinstance(x, (str, bytes)))
        raise TypeError(
            f"{name} holds {texts[row]!r:.100} (row {row}), but expected strings. Fill in or drop "
            "missing values."
        ) from None


def _mixed_columns(value: Any) -> list[tuple[Any, Any]]:
    """The named columns of a frame or record array whose cells would otherwise all be objects."""
    if type(value).__name__ == "DataFrame" and len({str(kind) for kind in set(value.dtypes)}) > 1:
        is_polars = hasattr(value, "iter_columns")
        return [(c.name, c) for c in value.iter_columns()] if is_polars else list(value.items())
    labels = value.dtype.names if isinstance(value, np.ndarray) and value.ndim == 1 else None
    return [(label, value[label]) for label in labels or ()]


def _column(cells: Any, name: str, label: Any) -> np.ndarray:
    array = cells if isinstance(cells, np.ndarray) else np.asarray(cells)
    if array.ndim > 1:
        raise _not_a_number(array[0], name, (0, 0), [label])
    return _numbers(array[:, None], name, [label], is_flat=True)[:, 0]


def _numbers(value: Any, name: str, labels: Any, is_flat: bool = False) -> np.ndarray:
    """Cells that are lists become more axes, unless the table `is_flat`."""
    try:
        array = value.concrete() if isinstance(value, Operand) else np.asarray(value)
    except ValueError:
        raise _ragged(value, name) from None
    if array.ndim == 0:
        raise TypeError(
            f"Received {name}={value!r:.100}, but expected an array with one row for each sample."
        )
    if hasattr(value, "filled") and np.ma.is_masked(value):
        raise _not_a_number("a masked cell", name, np.argwhere(value.mask)[0], labels)
    if array.dtype.kind in "biuf" or array.dtype.name == "bfloat16":
        return array
    if array.dtype == object and not is_flat:
        value = array.tolist()
        try:
            array = np.array(value)
        except ValueError:
            raise _ragged(value, name) from None
        if array.dtype.kind in "biuf":
            return array
    # One text in a list makes NumPy turn all of its numbers into text.
    cells = np.array(value, object) if isinstance(value, (list, tuple)) else array
    for position, cell in np.ndenumerate(cells):
        if not _is_real(cell):
            raise _not_a_number(cell, name, position, labels)
    exact = np.array(cells.tolist())
    return exact if exact.dtype.kind in "biuf" else cells.astype(np.float64)


def _is_real(cell: Any) -> bool:
    # A Decimal is a Number but no Real, and NumPy's durations claim to be integers.
    is_decimal = isinstance(cell, Number) and hasattr(cell, "as_integer_ratio")
    return (is_decimal or isinstance(cell, (Real, np.bool_))) and type(cell) is not np.timedelta64


def _not_a_number(cell: Any, name: str, position: Any, labels: Any) -> TypeError:
    row, *rest = map(int, position)
    column = f", column {rest[0] if labels is None else list(labels)[rest[0]]!r}" if rest else ""
    return TypeError(
        f"{name} holds {str(cell)!r:.100} (row {row}{column}), but expected real numbers. Encode "
        "text and categories as numbers, and fill in or drop missing values."
    )


def _ragged(rows: Any, name: str) -> ValueError:
    return ValueError(
        f"The rows of {name} differ in shape{_misfit(rows, 'row')}. Pad or cut them to one shape."
    )


def _misfit(parts: Any, word: str) -> str:
    """Where the first of `parts` lies whose shape is not that of those before it."""
    for number, part in enumerate(parts):
        try:
            shape = np.shape(part)
        except ValueError:
            return f" within {word} {number}{_misfit(part, 'column')}"
        if shape != (first := np.shape(parts[0])):
            return f": {word} 0 has shape {first}, and {word} {number} has {shape}"
    return ""
