"""`keras.dtype_policies`: the dtype in which a layer keeps weights, and that of its arithmetic."""

import re
from collections import UserDict
from collections.abc import Mapping
from typing import Any, Self

from kerasish.core import convert
from kerasish.core.dtypes import DType, as_dtype
from kerasish.core.errors import suggest
from kerasish.core.settings import settings
from kerasish.left_out import absent_from

__getattr__ = absent_from(__name__)
_MIXED = {"mixed_float16": "float16", "mixed_bfloat16": "bfloat16"}


class DTypePolicy:
    """A dtype for both jobs, or "mixed_float16" or "mixed_bfloat16", whose weights are float32.

    Without a `name`, it is the global policy's.
    """

    quantization_mode = None
    # A policy never changes, so compiled code need only know which one it is.
    _unguarded = frozenset({"name", "compute_dtype", "variable_dtype"})

    def __init__(self, name: str | None = None) -> None:
        name = (settings.dtype_policy or settings.floatx) if name is None else name
        if not isinstance(name, str):
            raise TypeError(f"Received {name=}, but expected a name such as 'mixed_float16'.")
        if "_from_" in name:
            raise NotImplementedError(f"The policy {name!r} needs quantization, which is left out.")
        if name.startswith("mixed") and name not in _MIXED:
            raise ValueError(f"Unknown dtype policy {name!r}. {suggest(name, _MIXED)}")
        self.compute_dtype = as_dtype(_MIXED.get(name, name)).name
        self.variable_dtype = "float32" if name in _MIXED else self.compute_dtype
        self.name = name if name in _MIXED else self.compute_dtype

    def convert_input(self, x: Any, autocast: bool, dtype: Any) -> Any:
        """An array as a tensor, which with `autocast` gets `dtype` if it holds floats."""
        if not hasattr(x, "__array__"):
            return x
        x = convert(x)
        return convert(x, dtype) if autocast and x.dtype.kind == "f" else x

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DTypePolicy) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f'<DTypePolicy "{self.name}">'


class DTypePolicyMap(UserDict[str, DTypePolicy], DTypePolicy):
    """As a layer's `dtype`: the policy for each layer's `path`, or for a pattern that matches it.

    A layer looks its path up when it is first built or called. Others get `default_policy`.
    """

    def __init__(self, default_policy: Any = None, policy_map: Any = None) -> None:
        self._default, self.default_policy = default_policy, get(default_policy)
        if isinstance(self.default_policy, DTypePolicyMap):
            raise ValueError("`default_policy` must be one policy, not another DTypePolicyMap.")
        DTypePolicy.__init__(self, self.default_policy.name)
        self.name = f"map_{self.name}"
        super().__init__(policy_map)

    def __setitem__(self, key: str, policy: Any) -> None:
        if key in self.data:
            raise ValueError(f"The map has a policy for {key!r} already. Delete that one first.")
        self.data[key] = get(policy)

    def __missing__(self, path: str) -> DTypePolicy:
        found = [pattern for pattern in self.data if re.fullmatch(pattern, path)]
        if len(found) > 1:
            raise ValueError(f"The path {path!r} matches all of {found}. Let only one match it.")
        return self.data[found[0]] if found else self.default_policy

    def get_config(self) -> dict[str, Any]:
        return {
            "default_policy": None if self._default is None else self.default_policy.name,
            "policy_map": {key: serialize(policy) for key, policy in self.items()},
        }


def get(identifier: Any) -> DTypePolicy:
    """The policy for a name, a dtype or a config. `None` gives the global one."""
    if isinstance(identifier, DTypePolicy):
        return identifier
    if isinstance(identifier, dict):
        return deserialize(identifier)
    is_name = identifier is None or isinstance(identifier, str)
    return DTypePolicy(identifier if is_name else as_dtype(identifier))


def compute_dtype_of(dtype: Any) -> DType:
    """A dtype, or that in which a policy computes. `None` is `floatx()`, whatever the policy."""
    return as_dtype(None if dtype is None else get(dtype).compute_dtype)


def serialize(dtype_policy: DTypePolicy) -> dict[str, Any]:
    """The policy as JSON data."""
    entry = {"module": "keras", "class_name": "DTypePolicy"}
    if isinstance(dtype_policy, DTypePolicyMap):
        entry = {"module": "keras.dtype_policies", "class_name": "DTypePolicyMap"}
    return entry | {"config": dtype_policy.get_config(), "registered_name": None}


def deserialize(config: Any, custom_objects: Mapping[str, Any] | None = None) -> DTypePolicy:
    """The policy that `serialize` described."""
    kind = config["class_name"]
    if kind in (custom_objects or {}):
        return (custom_objects or {})[kind].from_config(config["config"])
    if kind == "DTypePolicyMap":
        return DTypePolicyMap.from_config(config["config"])
    if kind not in ("DTypePolicy", "FloatDTypePolicy", "Policy"):
        raise NotImplementedError(f"The policy {kind} needs quantization, which is left out.")
    return DTypePolicy(config["config"]["name"])


def dtype_policy() -> DTypePolicy:
    """The policy of layers that are given no `dtype`. Until one is set, it follows `floatx()`."""
    return DTypePolicy()


def set_dtype_policy(policy: Any) -> None:
    """Sets the policy of the layers that are made from now on. `None` goes back to `floatx()`."""
    settings.dtype_policy = None if policy is None else get(policy).name


# Keras's other names.
FloatDTypePolicy = Policy = DTypePolicy
global_policy, set_global_policy = dtype_policy, set_dtype_policy
