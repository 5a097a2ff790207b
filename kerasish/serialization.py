"""An object to its config and back, in Keras's format, and names to objects."""

import importlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, Self

import numpy as np

from kerasish.core import Tensor, convert
from kerasish.core.errors import suggest

# The only modules in which a config's names are looked up. A config never causes any other import.
_FAMILIES = (
    *("activations", "constraints", "initializers", "layers", "losses", "metrics", "models"),
    *("optimizers", "optimizers.schedules", "regularizers", "ops"),
)
_registered: dict[str, Any] = {}
_scoped: ContextVar[Mapping[str, Any]] = ContextVar("custom_objects")


def _is_ours(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "kerasish"


@cache
def _parameters(cls: type) -> tuple[str, ...]:
    """The names that `cls(...)` takes, following `**kwargs` up through our own base classes."""
    names: list[str] = []
    for base in cls.__mro__[:-1]:
        if "__init__" in vars(base) and (not names or _is_ours(base)):
            own = inspect.signature(vars(base)["__init__"]).parameters.values()
            names += [p.name for p in own if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
            if all(p.kind is not p.VAR_KEYWORD for p in own):
                break
    return tuple(name for name in dict.fromkeys(names) if name != "self")


class Configurable:
    """An object that can be made again from its config, which nobody has to write.

    Our own classes keep each constructor argument in an attribute of the same name, and their
    config is read from those. A user's class gets the arguments that it was constructed with.
    """

    # Constructor arguments that are left out of the config.
    _not_in_config: tuple[str, ...] = ()
    _constructed_with: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        if not _is_ours(cls):
            object.__setattr__(self, "_constructed_with", (args, kwargs))
        return self

    def _config_value(self, name: str) -> Any:
        """The config's entry for one constructor argument of our own."""
        return serialize_argument(getattr(self, name))

    def get_config(self) -> dict[str, Any]:
        """The arguments from which `from_config` makes an object like this one."""
        cls = type(self)
        ours = next(base for base in cls.__mro__ if _is_ours(base))
        names = [name for name in _parameters(ours) if name not in self._not_in_config]
        # A user's own `get_config` adds their arguments to ours.
        if cls.__init__ is ours.__init__ or not _is_ours(cls.get_config):  # type: ignore[misc]
            return {name: self._config_value(name) for name in names}
        args, kwargs = self._constructed_with
        signature = inspect.signature(cls.__init__)
        given = signature.bind(self, *args, **kwargs).arguments
        config = {name: self._config_value(name) for name in self._live_arguments(cls, names)}
        for name, value in list(given.items())[1:]:
            kind = signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_POSITIONAL:
                raise NotImplementedError(
                    f"{cls.__name__} was given `*{name}`, which a config cannot name. Pass those "
                    "arguments by keyword, or write a `get_config` method."
                )
            entries = value if kind is inspect.Parameter.VAR_KEYWORD else {name: value}
            config = {key: serialize(entry) for key, entry in entries.items()} | config
        return config

    def _live_arguments(self, cls: type, names: list[str]) -> list[str]:
        """Those of our arguments that a user's class passes on, and that are read when asked."""
        return []

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """A new object from the result of `get_config`."""
        return cls(**{name: deserialize(value) for name, value in config.items()})


def _family(name: str) -> Any:
    return importlib.import_module(f"kerasish.{name}")


def _public_module(thing: Any) -> str:
    if not _is_ours(thing):
        return "builtins" if inspect.isroutine(thing) else thing.__module__
    path = thing.__module__.removeprefix("kerasish.")
    homes = [family for family in _FAMILIES if path.startswith(family)] or ["ops"]
    return f"keras.{homes[-1]}"


def serialize_argument(value: Any) -> Any:
    """Like `serialize`, but an activation of ours is just its name, as in Keras's configs."""
    if inspect.isfunction(value) and _is_ours(value):
        return value.__name__
    return serialize(value)


def serialize(obj: Any) -> Any:
    """`obj` as JSON data: classes by name and config, functions by name."""
    if obj is None or isinstance(obj, (str, int, float)):
        return str(obj) if isinstance(obj, str) else obj
    if isinstance(obj, np.generic):
        return obj.item()
    if isinstance(obj, (list, tuple)):
        items = [serialize(item) for item in obj]
        return tuple(items) if isinstance(obj, tuple) else items
    if isinstance(obj, dict):
        return {key: serialize(value) for key, value in obj.items()}
    if isinstance(obj, (np.ndarray, Tensor)):
        kind = "__numpy__" if isinstance(obj, np.ndarray) else "__tensor__"
        return {"class_name": kind, "config": {"value": obj.tolist(), "dtype": str(obj.dtype)}}
    if inspect.isroutine(obj):
        thing, class_name, config = obj, "function", get_registered_name(obj)
    elif hasattr(obj, "get_config"):
        thing, class_name, config = type(obj), type(obj).__name__, serialize(obj.get_config())
    else:
        raise TypeError(
            f"Cannot put {obj!r:.100} in a config. Give {type(obj).__name__} a `get_config` "
            "method, or pass plain numbers, strings, lists and dicts in its place."
        )
    return {
        "module": _public_module(thing),
        "class_name": class_name,
        "config": config,
        "registered_name": None if _is_ours(thing) else get_registered_name(thing),
    }


def deserialize(config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    """The object that `serialize` described. Users' names come from `custom_objects`."""
    if custom_objects:
        with custom_object_scope(custom_objects):
            return deserialize(config)
    if isinstance(config, (list, tuple)):
        items = [deserialize(item) for item in config]
        return tuple(items) if isinstance(config, tuple) else items
    if not isinstance(config, dict):
        return config
    if "class_name" not in config or "config" not in config:
        return {key: deserialize(value) for key, value in config.items()}
    name, inner = config["class_name"], config["config"]
    if name in ("__numpy__", "__tensor__"):
        tensor = convert(inner["value"], inner["dtype"])
        return np.array(tensor) if name == "__numpy__" else tensor
    if name == "__tuple__":
        return tuple(deserialize(inner["value"] if isinstance(inner, dict) else inner))
    if name == "function":
        return _find(config.get("module"), inner, inner)
    cls = _find(config.get("module"), name, config.get("registered_name"))
    return cls.from_config(inner) if hasattr(cls, "from_config") else cls(**inner)


def _find(module: str | None, name: str, registered_name: str | None) -> Any:
    for key in registered_name, name:
        if (found := get_registered_object(key)) is not None:
            return found
    home = str(module).removeprefix("keras.").removeprefix("src.")
    for family in sorted(_FAMILIES, key=lambda f: -len(f) * home.startswith(f)):
        found = getattr(_family(family), name, None)
        if _is_ours(found) and callable(found):
            return found
    raise ValueError(
        f"The config names {name!r}, which is unknown. Pass it in `custom_objects`, or decorate "
        "it with `@register_keras_serializable()`."
    )


def subclasses_in(namespace: Mapping[str, Any], *bases: type) -> dict[str, Any]:
    """The public names of the subclasses of `bases` in a module's namespace, for `resolve`."""
    return {
        name: thing
        for name, thing in namespace.items()
        if isinstance(thing, type) and issubclass(thing, bases)
        if thing not in bases and not name.startswith("_")
    }


def resolve(identifier: Any, family: str, known: Mapping[str, Any]) -> Any:
    """What each family's `get` does: a name, config, class or callable to a callable.

    `known` maps our names to functions and classes. A class is called with no arguments.
    """
    if isinstance(identifier, dict):
        name = identifier.get("class_name")
        if name in known and get_registered_object(name) is None:
            return known[name].from_config(identifier.get("config", {}))
        return deserialize(identifier)
    if isinstance(identifier, str):
        found = get_registered_object(identifier) or known.get(identifier)
        if found is None:
            raise ValueError(f"Unknown {family} {identifier!r}. {suggest(identifier, known)}")
        identifier = found
    if not callable(identifier):
        raise TypeError(
            f"Received {identifier!r:.100} as {family}, but expected a name, a config or an object."
        )
    return identifier() if isinstance(identifier, type) else identifier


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


def get_registered_object(name: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    """The user's class or function of this name, or `None`."""
    return {**_registered, **_scoped.get({}), **(custom_objects or {})}.get(name)


@contextmanager
def custom_object_scope(custom_objects: Mapping[str, Any] | None) -> Iterator[None]:
    """Makes these names known to every config that is read inside the `with` block."""
    token = _scoped.set({**_scoped.get({}), **(custom_objects or {})})
    try:
        yield
    finally:
        _scoped.reset(token)
