"""The names under which classes and functions are written, and how they are found again."""

import gc
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# The only modules in which a config's names are looked up. A config never causes any other import.
_FAMILIES = (
    *("activations", "constraints", "initializers", "layers", "losses", "metrics", "models"),
    *("optimizers", "optimizers.schedules", "regularizers", "ops", "utils"),
)
_UNUSUAL_MODULES = {
    "Sequential": "keras",
    "DTypePolicy": "keras",
    "Functional": "keras.src.models.functional",
}
# Keras's FeatureSpace has private twins of these layers.
_TWINS = {"TFDIdentity": "Identity", "TFDConcat": "Concatenate"}
_KERASES = "keras", "tf_keras"
_registered: dict[str, Any] = {}
_scoped: ContextVar[Mapping[str, Any]] = ContextVar("custom_objects")


class UnknownName(ValueError):
    """A config names a class or function that is not defined, or is defined twice."""


class FunctionEntry(dict[str, Any]):
    """A function's entry in a config. Until it becomes JSON, it still knows the function."""

    function: Any


class Findable:
    """A config may name any subclass of this that the program has defined."""


def is_ours(thing: Any) -> bool:
    """Whether a class or function is part of kerasish."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "kerasish"


def family_module(name: str) -> Any:
    """Our module of one family, such as "layers"."""
    return importlib.import_module(f"kerasish.{name}")


def public_module(thing: Any) -> str:
    """The module that a config gives for a class or function: Keras's, for one of ours."""
    if not is_ours(thing):
        return "builtins" if inspect.isroutine(thing) else thing.__module__
    if thing.__name__ in _UNUSUAL_MODULES:
        return _UNUSUAL_MODULES[thing.__name__]
    path = thing.__module__.removeprefix("kerasish.")
    homes = [family for family in _FAMILIES if path.startswith(family)] or ["ops"]
    return f"keras.{homes[-1]}"


def built_in(module: Any, name: str, is_class: bool) -> Any:
    """Our class or function of this name, preferably from the family of `module`, or `None`."""
    home = str(module).partition(".")[2].removeprefix("src.")
    families = _FAMILIES if is_class else ("activations", "losses", "metrics", "ops")
    for family in sorted(families, key=lambda f: -len(f) * home.startswith(f)):
        found = getattr(family_module(family), _TWINS.get(name, name), None)
        if is_ours(found) and (hasattr(found, "from_config") if is_class else callable(found)):
            return found
    return None


def _users_classes(name: str) -> list[type]:
    found: dict[type, None] = {}
    pending: list[Any] = [Findable]
    while pending:
        subclasses = [cls for cls in pending.pop().__subclasses__() if cls not in found]
        found |= dict.fromkeys(subclasses)
        pending += subclasses
    return [cls for cls in found if cls.__name__ == name and not is_ours(cls)]


def _defined_class(module: Any, name: str) -> type | None:
    """The user's class of this name. Of several, it takes the current one in `module`."""
    if len(_users_classes(name)) > 1:
        gc.collect()  # A class that nothing refers to any more lingers until then.
    found = _users_classes(name)
    # A notebook's cell that ran twice leaves an older class, which its module no longer names.
    named = {cls.__module__: vars(sys.modules.get(cls.__module__, sys)).get(name) for cls in found}
    found = [
        cls
        for cls in found
        if cls.__qualname__ != name or (now := named[cls.__module__]) is cls or now not in found
    ]
    found = [cls for cls in found if cls.__module__ == module] or found
    if len(found) > 1:
        homes = ", ".join(sorted(f"{cls.__module__}.{cls.__qualname__}" for cls in found))
        raise UnknownName(
            f"The class {name!r} is defined more than once ({homes}). Choose one in "
            "`custom_objects`."
        )
    return found[0] if found else None


def find(entry: dict[str, Any]) -> Any:
    """The class or function that an entry names. Nothing is imported for it.

    `custom_objects` and registered names come first, then our own, and then the subclasses of
    ours that the program has defined. Functions are not searched for, since a file could then
    call any.
    """
    kind, module, registered = (
        entry["class_name"],
        entry.get("module"),
        entry.get("registered_name"),
    )
    is_class = kind not in ("function", "__lambda__")
    name = kind if is_class else entry["config"] if kind == "function" else "<lambda>"
    short = name.rpartition(">")[2] or name
    for key in registered, name, short:
        if (found := get_registered_object(key)) is not None:
            return found
    if isinstance(entry, FunctionEntry):
        return entry.function
    # A user's `Attention` that is missing must not turn into ours.
    is_users = (
        registered not in (None, "function") and str(module).partition(".")[0] not in _KERASES
    )
    found = None if is_users or short != name else built_in(module, name, is_class)
    if found := found or (is_class and _defined_class(module, short)):
        return found
    if is_class:
        raise UnknownName(
            f"The class {short!r} is unknown. Define or import it first, or pass it in "
            "`custom_objects`."
        )
    raise UnknownName(
        f"The function {short!r} is unknown. Pass it as `custom_objects={{{short!r}: function}}`."
    )


def register_keras_serializable(
    package: str = "Custom", name: str | None = None
) -> Callable[[Any], Any]:
    """A decorator that lets configs find a class or function without `custom_objects`."""

    def register(thing: Any) -> Any:
        _registered[f"{package}>{name or thing.__name__}"] = thing
        return thing

    return register


def get_custom_objects() -> dict[str, Any]:
    """The live table of registered names."""
    return _registered


def get_registered_name(obj: Any) -> str:
    """The name under which a class or function was registered, or else its own."""
    return next((name for name, thing in _registered.items() if thing is obj), obj.__name__)


def get_registered_object(
    name: Any,
    custom_objects: Mapping[str, Any] | None = None,
    module_objects: Mapping[str, Any] | None = None,
) -> Any:
    """The user's class or function of this name, or `None`."""
    tables = custom_objects, _scoped.get({}), _registered, module_objects
    return next((table[name] for table in tables if table and name in table), None)


@contextmanager
def custom_object_scope(custom_objects: Mapping[str, Any] | None) -> Iterator[None]:
    """Makes these names known to every config that is read inside the `with` block."""
    token = _scoped.set({**_scoped.get({}), **(custom_objects or {})})
    try:
        yield
    finally:
        _scoped.reset(token)
