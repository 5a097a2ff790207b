"""Turns data as users hold it into NumPy arrays with equal numbers of rows."""

from typing import Any

import numpy as np

from kerasish import tree
from kerasish.core.tensor import Operand
from kerasish.training.outputs import symbolic
from kerasish.training.packing import pack_x_y_sample_weight


def as_tables(model: Any, x: Any, y: Any, sample_weight: Any) -> tuple[Any, list[np.ndarray]]:
    """The data packed as a step receives it, and its arrays, which are copied only if need be."""
    found: list[np.ndarray] = []
    return _packed(model, x, y, sample_weight, found, is_batch=False), found


def as_batch(model: Any, x: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """One batch, packed as a step receives it."""
    return _packed(model, x, y, sample_weight, [], is_batch=True)


def _packed(
    model: Any, x: Any, y: Any, sample_weight: Any, found: list[np.ndarray], is_batch: bool
) -> Any:
    x = _as_arrays(x, "x", found, model, "inputs")
    if not found:
        raise ValueError(f"Received x={x!r}, but expected arrays, a generator or a PyDataset.")
    if y is not None:
        y = _as_arrays(y, "y", found, model, "outputs")
    if sample_weight is not None:
        sample_weight = _as_arrays(sample_weight, "sample_weight", found, model, "outputs")
    rows = len(found[0])
    for array in found:
        if len(array) != rows and not (is_batch and _counts_several_things(x)):
            raise ValueError(_describe_lengths(x=x, y=y, sample_weight=sample_weight))
    if not rows:
        raise ValueError(f"Received x of shape {found[0].shape}, but expected at least one row.")
    return pack_x_y_sample_weight(x, y, sample_weight)


def _counts_several_things(x: Any) -> bool:
    """Whether inputs differ in length, as a graph's nodes and edges do, and cannot broadcast."""
    lengths = {len(array) for array in tree.flatten(x) if array is not None}
    return len(lengths) > 1 and 1 not in lengths


def _as_arrays(value: Any, name: str, found: list[np.ndarray], model: Any, side: str) -> Any:
    """`value` with an array for each of its tables, which also join `found` in `tree`'s order."""
    if type(value) is not np.ndarray or not _is_plain(value):
        if value is None:
            return None
        if tree.is_nested(value) and not _is_table(value, model, side):
            keys = sorted(value) if isinstance(value, dict) else range(len(value))
            parts = [_as_arrays(value[key], f"{name}[{key!r}]", found, None, side) for key in keys]
            if isinstance(value, dict):
                return dict(zip(keys, parts, strict=True))
            return parts if isinstance(value, list) else getattr(value, "_make", tuple)(parts)
        value = _as_array(value, name)
    found.append(value)
    return value


def _is_plain(array: np.ndarray) -> bool:
    dtype = array.dtype
    return dtype.kind in "biuf" and dtype.isnative and array.ndim > 0 and array.flags.c_contiguous


def _is_table(value: Any, model: Any, side: str) -> bool:
    """Whether a list holds the rows of one array, rather than one array for each input."""
    if isinstance(value, dict) or not value:
        return not isinstance(value, dict)
    first, expected = value[0], symbolic(model, side)
    if shape := getattr(first, "shape", None):
        return len(expected) == 1 < len(value) and shape == expected[0].shape[1:]
    if any(getattr(item, "shape", None) or isinstance(item, dict) for item in value[:100]):
        return False
    if not isinstance(first, (list, tuple)):
        return True
    if len(expected) > 1 and len(value) == len(expected):
        return False
    # Rows of numbers, unless the lists only group arrays.
    return not any(getattr(leaf, "shape", None) for leaf in tree.flatten(first))


def _as_array(value: Any, name: str) -> np.ndarray:
    if hasattr(value, "toarray"):
        raise NotImplementedError(f"Sparse matrices are not supported. Pass `{name}.toarray()`.")
    if hasattr(value, "on_epoch_end"):  # NumPy would read all of a PyDataset, as a sequence.
        raise TypeError(f"Received a PyDataset as {name}, but expected arrays, as in one batch.")
    try:
        array = value.concrete() if isinstance(value, Operand) else np.asarray(value)
    except ValueError:
        raise ValueError(_describe_ragged(value, name)) from None
    if array.ndim == 0:
        raise TypeError(
            f"Received {name}={value!r:.100}, but expected an array with one row for each sample."
        )
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        array = _as_numbers(array, name, getattr(value, "columns", None))
    if type(value).__name__ == "Series" and not name.startswith("sample_weight"):
        array = array[:, None]  # A column, as in Keras.
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def _as_numbers(array: np.ndarray, name: str, columns: Any) -> np.ndarray:
    """An array of objects, such as a DataFrame of mixed columns, as one of numbers."""
    cells = array.tolist()
    try:
        numbers = np.array(cells)
    except ValueError:
        raise ValueError(_describe_ragged(cells, name)) from None
    if numbers.dtype.kind in "biuf" and array.dtype == object:
        return numbers
    real = (int, float, np.integer, np.floating, np.bool_)
    cells = np.ndenumerate(np.array(cells, object) if array.dtype == object else array)
    (row, *rest), cell = next(
        (pair for pair in cells if not isinstance(pair[1], real)), ((0,), array.flat[0])
    )
    column = f", column {rest[0] if columns is None else columns[rest[0]]!r}" if rest else ""
    raise TypeError(
        f"{name} holds {str(cell)!r:.100} (row {row}{column}), but expected real numbers. Encode "
        "text and categories as numbers, and fill in or drop missing values."
    )


def _describe_ragged(rows: Any, name: str) -> str:
    shapes = [np.array(row, object).shape for row in rows]
    odd = next((row for row, shape in enumerate(shapes) if shape != shapes[0]), None)
    where = f": row 0 has shape {shapes[0]}, and row {odd} has {shapes[odd]}" if odd else ""
    return f"The rows of {name} differ in shape{where}. Pad or cut them to one shape."


def _describe_lengths(**parts: Any) -> str:
    lengths = [
        f"{name}{''.join(f'[{key!r}]' for key in path)} has {len(array)}"
        for name, part in parts.items()
        for path, array in tree.flatten_with_path(part)
        if array is not None
    ]
    return (
        f"The data's numbers of rows differ: {', '.join(lengths[:10])}. Give every array one row "
        "for each sample. (A list of arrays means one array for each input or output; join the "
        "rows of one array with `np.array`.)"
    )
