"""Ops in a Functional model's config: Keras's operations, and primitives that it has none for."""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cache
from string import ascii_lowercase
from typing import Any

from kerasish import activations, ops, tree
from kerasish.core import Spec, Symbolic, convert
from kerasish.core.dtypes import BOOL
from kerasish.core.primitives import elementwise, reductions, views
from kerasish.core.primitives.contraction import Contract
from kerasish.core.shapes import Dims, is_static
from kerasish.core.stored import apply_stored
from kerasish.layers.keras_tensor import RecordedCall, is_keras_tensor, record_call
from kerasish.layers.rehearsal import by_tracing
from kerasish.serialization import deserialize, is_ours

# The module of the entries that only kerasish can read.
OURS = "kerasish"
_SPECIAL: dict[str, Callable[..., Any]] = {
    "GetItem": lambda x, key: operator.getitem(x, tuple(key) if type(key) is list else key),
    "Einsum": lambda *operands, subscripts: ops.einsum(subscripts, *operands),
}
_OUR_OWN: dict[str, Callable[..., Any]] = {
    "Primitive": lambda *operands, kind, parameters: apply_stored(kind, parameters, operands),
    "Mask": lambda x: x._keras_mask,
    "Weight": convert,
}


def is_operation(entry: dict[str, Any]) -> bool:
    """Whether one of the "layers" of a config is an op."""
    return str(entry.get("module")).startswith(("keras.src.ops", "keras.src.activations", OURS))


@cache
def _function(module: str, class_name: str) -> Callable[..., Any]:
    family = activations if "activations" in module else ops
    known = (
        _OUR_OWN
        if module == OURS
        else _SPECIAL
        | {
            name.replace("_", ""): function
            for name, function in vars(family).items()
            if inspect.isfunction(function) and is_ours(function) and name[0] != "_"
        }
    )
    if found := known.get(class_name) or known.get(class_name.lower()):
        return found
    raise NotImplementedError(f"The model uses the op {class_name!r}, which kerasish lacks.")


class StoredOperation:
    """An op from a config. It stays one call in the graph, so it is saved again as it came."""

    def __init__(self, entry: dict[str, Any]) -> None:
        self.entry = {key: entry.get(key) for key in ("module", "class_name", "config")}
        self.name = entry["name"]
        self.options = deserialize({k: v for k, v in entry["config"].items() if k != "name"})

    @property
    def _recorded_calls(self) -> list[RecordedCall]:
        return []  # Nobody asks an op for its `output`.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = _function(self.entry["module"], self.entry["class_name"])
        if any(map(is_keras_tensor, tree.flatten([args, kwargs]))):
            return self.record(*args, **kwargs)
        return function(*args, **self.options | kwargs)

    def record(self, *args: Any, **kwargs: Any) -> Any:
        """Adds a call to the graph, even one that has only sizes as its arguments."""
        return record_call(self, args, kwargs, by_tracing(self, (args, kwargs)))


_MODULES = {"Cast": "core", "StopGradient": "core"}
_MODULES |= dict.fromkeys(["Erf", "Erfc", "Gammainc", "Lgamma"], "math")
_MODULES |= dict.fromkeys(["Relu", "Sigmoid", "Softmax"], "nn")
_FOLDS = {"add": "Sum", "multiply": "Prod", "maximum": "Max", "minimum": "Min"}


def _key_of_slice(rule: views.Slice, sizes: Dims) -> list[slice] | None:
    key = []
    for count, start, step, size in zip(rule.dims, rule.starts, rule.steps, sizes, strict=True):
        stop = start + (count - 1) * step + (1 if step > 0 else -1)
        # A bound on an axis of unknown size may still be a known distance from its end.
        start, stop = (
            n if is_static((n,)) else None if n == size else n - size for n in (start, stop)
        )
        if not is_static((start, stop)) or count == 0:
            return None
        key.append(slice(start, None if step < 0 and stop == -1 else stop, step))
    return key


def _key_of_reshape(old: Dims, new: Dims) -> list[Any] | None:
    """The index that does the same, if only axes of size 1 come and go."""
    if [size for size in old if size != 1] != [size for size in new if size != 1]:
        return None
    key: list[Any] = []
    while old or new:
        if old[:1] == new[:1]:
            key, old, new = [*key, slice(None)], old[1:], new[1:]
        elif old[:1] == (1,):
            key, old = [*key, 0], old[1:]
        else:
            key, new = [*key, None], new[1:]
    return key


def _equivalent(rule: Any, x: Spec, operands: list[Any]) -> tuple[str, Any, list[Any]] | None:
    match rule:
        case elementwise.Elementwise(name) if hasattr(ops, name):
            name = name.replace("bitwise", "logical") if x.dtype is BOOL else name
            words = name.replace("identity", "copy").split("_")
            return "".join(map(str.capitalize, words)), {}, operands
        case elementwise.Cast(dtype):
            return "Cast", {"dtype": dtype.name}, operands
        case views.Reshape(dims) if key := _key_of_reshape(x.dims, dims):
            return "GetItem", {}, [*operands, key]
        case views.Reshape(dims) if sum(isinstance(size, Symbolic) for size in dims) < 2:
            return "Reshape", {"newshape": [n if is_static((n,)) else -1 for n in dims]}, operands
        case views.Slice() if key := _key_of_slice(rule, x.dims):
            return "GetItem", {}, [*operands, key]
        case views.Pad(dims, starts, steps) if set(steps) == {1}:
            widths = [[s, n - s - m] for n, s, m in zip(dims, starts, x.dims, strict=True)]
            if is_static(tuple(tree.flatten(widths))):
                return "Pad", {"pad_width": widths, "mode": "constant"}, operands
        case views.Transpose(axes):
            return "Transpose", {"axes": axes}, operands
        case views.Broadcast(dims) if is_static(dims):
            return "BroadcastTo", {"shape": dims}, operands
        case views.Concatenate(axis):
            return "Concatenate", {"axis": axis}, [operands]
        # Keras widens the sums of narrow integers.
        case reductions.Reduce(combine, axes) if x.dtype.kind == "f" or x.dtype.bits >= 32:
            return _FOLDS[combine.name], {"axis": axes, "keepdims": True}, operands
        case reductions.ArgExtreme(combine, axis):
            return f"Arg{combine.name[:3]}", {"axis": axis, "keepdims": True}, operands
        case reductions.CumulativeSum(axis, False):
            return "Cumsum", {"axis": axis, "dtype": x.dtype.name}, operands
        case reductions.ArgSort(axis):
            return "Argsort", {"axis": axis}, operands
        case reductions.Softmax((axis,)):
            return "Softmax", {"axis": axis}, operands
        case Contract(lhs, rhs, out):
            # Keras takes only small letters.
            small = dict(zip(dict.fromkeys(map(ord, lhs + rhs)), ascii_lowercase, strict=False))
            return "Einsum", {"subscripts": f"{lhs},{rhs}->{out}".translate(small)}, operands
    return None


def keras_operation(
    rule: Any, specs: Sequence[Spec], operands: list[Any]
) -> tuple[dict[str, Any], list[Any]] | None:
    """The entry and the arguments of Keras's operation that does what a primitive does, if any."""
    if not specs or (found := _equivalent(rule, specs[0], operands)) is None:
        return None
    name, config, args = found
    module = f"keras.src.ops.{_MODULES.get(name, 'numpy')}"
    return {"module": module, "class_name": name, "config": config}, args
