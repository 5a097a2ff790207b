"""An object to its config and back, in Keras's format, and names to objects."""

import base64
import gc
import importlib
import inspect
import marshal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, Self

import numpy as np

from kerasish.core import DType, Tensor, convert
from kerasish.core.errors import suggest

# The only modules in which a config's names are looked up. A config never causes any other import.
_FAMILIES = (
    *("activations", "constraints", "initializers", "layers", "losses", "metrics", "models"),
    *("optimizers", "optimizers.schedules", "regularizers", "ops"),
)
_UNUSUAL_MODULES = {"Sequential": "keras", "Functional": "keras.src.models.functional"}
_KERASES = "keras", "tf_keras"
_registered: dict[str, Any] = {}
_scoped: ContextVar[Mapping[str, Any]] = ContextVar("custom_objects")
_shared: ContextVar[dict[Any, Any] | None] = ContextVar("shared_objects", default=None)


class UnknownName(ValueError):
    """A config names a class or function that is not defined, or is defined twice."""


class FunctionEntry(dict[str, Any]):
    """A function's entry in a config. Until it becomes JSON, it still knows the function."""

    function: Any


def is_ours(thing: Any) -> bool:
    """Whether a class or function is part of kerasish."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "kerasish"


@cache
def parameters(cls: type) -> tuple[str, ...]:
    """The names that `cls(...)` takes, following `**kwargs` up through our own base classes."""
    names: list[str] = []
    for base in cls.__mro__[:-1]:
        if "__init__" in vars(base) and (not names or is_ours(base)):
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
    # Whether an object that a config holds twice must come back as one, as a shared layer must.
    _keeps_identity = False
    _constructed_with: tuple[tuple[Any, ...], dict[str, Any]]
    _unguarded = frozenset({"_constructed_with"})

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        if not is_ours(cls):
            object.__setattr__(self, "_constructed_with", (args, kwargs))
        return self

    def _config_value(self, name: str) -> Any:
        """The config's entry for one constructor argument of our own."""
        return serialize_argument(getattr(self, name))

    def get_config(self) -> dict[str, Any]:
        """The arguments from which `from_config` makes an object like this one."""
        cls = type(self)
        ours = next(base for base in cls.__mro__ if is_ours(base))
        names = [name for name in parameters(ours) if name not in self._not_in_config]
        # A user's own `get_config` adds their arguments to ours.
        if cls.__init__ is ours.__init__ or not is_ours(cls.get_config):  # type: ignore[misc]
            return self._own_config(names)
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

    def _own_config(self, names: list[str]) -> dict[str, Any]:
        return {name: self._config_value(name) for name in names}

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
    if not is_ours(thing):
        return "builtins" if inspect.isroutine(thing) else thing.__module__
    if thing.__name__ in _UNUSUAL_MODULES:
        return _UNUSUAL_MODULES[thing.__name__]
    path = thing.__module__.removeprefix("kerasish.")
    homes = [family for family in _FAMILIES if path.startswith(family)] or ["ops"]
    return f"keras.{homes[-1]}"


def _defaults(function: Any) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(function).parameters.items()}


def serialize_argument(value: Any) -> Any:
    """Like `serialize`, but an activation of ours is just its name, as in Keras's configs."""
    if inspect.isfunction(value) and is_ours(value):
        named = getattr(_family("activations"), value.__name__, None)
        # `ops.gelu`, for one, has another default than the activation of that name.
        if named is value or (
            named and _defaults(named) | _defaults(value) == _defaults(value) | _defaults(named)
        ):
            return value.__name__
    return serialize(value)


@contextmanager
def sharing() -> Iterator[dict[Any, Any]]:
    """Within this block, and the outermost one around it, a layer that recurs is one object."""
    known = _shared.get()
    token = _shared.set(known := {} if known is None else known)
    try:
        yield known
    finally:
        _shared.reset(token)


def is_entry(value: Any) -> bool:
    """Whether `value` is a dict that describes one object."""
    return isinstance(value, dict) and "class_name" in value and "config" in value


def serialize(obj: Any) -> Any:
    """`obj` as JSON data: classes by name and config, functions by name."""
    if obj is None or isinstance(obj, (str, int, float)):
        return obj.name if isinstance(obj, DType) else obj
    if isinstance(obj, np.generic):
        return obj.item()
    if isinstance(obj, (list, tuple)):
        items = [serialize(item) for item in obj]
        return tuple(items) if isinstance(obj, tuple) else items
    if isinstance(obj, dict):
        return obj if is_entry(obj) else {key: serialize(value) for key, value in obj.items()}
    if isinstance(obj, (np.ndarray, Tensor)):
        kind = "__numpy__" if isinstance(obj, np.ndarray) else "__tensor__"
        return {"class_name": kind, "config": {"value": obj.tolist(), "dtype": obj.dtype.name}}
    if isinstance(obj, slice):
        bounds = {"start": obj.start, "stop": obj.stop, "step": obj.step}
        return {"class_name": "__slice__", "config": serialize(bounds)}
    if obj is ...:
        return {"class_name": "__ellipsis__", "config": {}}
    if isinstance(obj, bytes):
        return {"class_name": "__bytes__", "config": {"value": obj.decode()}}
    if isinstance(obj, type) and issubclass(obj, np.generic):
        return np.dtype(obj).name
    if callable(obj) and (isinstance(obj, type) or not hasattr(obj, "get_config")):
        return _function_entry(obj)
    if not hasattr(obj, "get_config"):
        raise TypeError(
            f"Cannot put {obj!r:.100} in a config. Give {type(obj).__name__} a `get_config` "
            "method, or pass plain numbers, strings, lists and dicts in its place."
        )
    with sharing() as known:
        entry = _entry(type(obj), type(obj).__name__, serialize(obj.get_config()))
        if hasattr(obj, "get_build_config") and (shapes := obj.get_build_config()):
            entry["build_config"] = serialize(shapes)
        if getattr(obj, "_keeps_identity", False):
            # The object is kept too, so that no other one can get its id meanwhile.
            number, first, _ = known.setdefault(("written", id(obj)), (len(known), entry, obj))
            if first is not entry:
                first["shared_object_id"] = entry["shared_object_id"] = number
    return entry


def _function_entry(function: Any) -> FunctionEntry:
    if getattr(function, "__name__", "<lambda>") != "<lambda>":
        entry = FunctionEntry(_entry(function, "function", get_registered_name(function)))
        if (
            is_ours(function)
            and built_in(entry["module"], function.__name__, False) is not function
        ):
            entry.update(module="builtins", registered_name=function.__name__)
    else:
        entry = FunctionEntry(class_name="__lambda__", config=_bytecode(function))
    entry.function = function
    return entry


def _bytecode(function: Any) -> dict[str, Any]:
    """What Keras makes a `lambda` from when told `safe_mode=False`. We never read it."""
    if not inspect.isfunction(function):
        return {}
    defaults = function.__defaults__
    closure = function.__closure__ and [cell.cell_contents for cell in function.__closure__]
    if not all(type(x) in (bool, int, float) for x in (*(defaults or ()), *(closure or ()))):
        return {}
    code = base64.b64encode(marshal.dumps(function.__code__.replace(co_filename="<lambda>")))
    return {"code": code.decode(), "defaults": defaults, "closure": closure}


def _entry(thing: Any, class_name: str, config: Any) -> dict[str, Any]:
    return {
        "module": _public_module(thing),
        "class_name": class_name,
        "config": config,
        "registered_name": None if is_ours(thing) else get_registered_name(thing),
    }


# How the entries that stand for plain values are read, from their "config".
VALUES: dict[str, Callable[[Any], Any]] = {
    "__tensor__": lambda inner: convert(inner["value"], inner["dtype"]),
    "__numpy__": lambda inner: np.array(convert(inner["value"], inner["dtype"])),
    "__tuple__": lambda inner: tuple(deserialize(inner["value"] if type(inner) is dict else inner)),
    "__slice__": lambda inner: slice(*deserialize([inner[k] for k in ("start", "stop", "step")])),
    "__ellipsis__": lambda inner: ...,
    "__bytes__": lambda inner: inner["value"].encode(),
    **dict.fromkeys(["DTypePolicy", "FloatDTypePolicy", "Policy"], lambda inner: inner["name"]),
}


def deserialize(
    config: Any, custom_objects: Mapping[str, Any] | None = None, safe_mode: bool = True
) -> Any:
    """The object that `serialize` described. See `find` for where names come from.

    `safe_mode=False` would allow the code in a config to run, which it never does here.
    """
    if custom_objects:
        with custom_object_scope(custom_objects):
            return deserialize(config)
    if isinstance(config, (list, tuple)):
        items = [deserialize(item) for item in config]
        return tuple(items) if isinstance(config, tuple) else items
    if not isinstance(config, dict):
        return config
    if not is_entry(config):
        return {key: deserialize(value) for key, value in config.items()}
    name, inner = config["class_name"], config["config"]
    if name in VALUES:
        return VALUES[name](inner)
    if name in ("function", "__lambda__"):
        return find(config)
    with sharing() as known:
        key = "read", config.get("shared_object_id")
        if key in known:
            return known[key]
        cls = find(config)
        obj = cls.from_config(inner) if hasattr(cls, "from_config") else cls(**inner)
        if config.get("build_config") and not obj.built:
            obj.build_from_config(deserialize(config["build_config"]))
        if "shared_object_id" in config:
            known[key] = obj
    return obj


def built_in(module: Any, name: str, is_class: bool) -> Any:
    """Our class or function of this name, preferably from the family of `module`, or `None`."""
    home = str(module).partition(".")[2].removeprefix("src.")
    families = _FAMILIES if is_class else ("activations", "losses", "metrics", "ops")
    for family in sorted(families, key=lambda f: -len(f) * home.startswith(f)):
        found = getattr(_family(family), name, None)
        if is_ours(found) and (hasattr(found, "from_config") if is_class else callable(found)):
            return found
    return None


def _users_classes(name: str) -> list[type]:
    found: dict[type, None] = {}
    pending: list[Any] = [Configurable]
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
        name = identifier.get("class_name", "")
        if name in known and not (identifier.get("registered_name") or get_registered_object(name)):
            return known[name].from_config(identifier.get("config", {}))
        return deserialize(identifier)
    if isinstance(identifier, str):
        found = get_registered_object(identifier) or known.get(identifier)
        if found is None:
            raise UnknownName(f"Unknown {family} {identifier!r}. {suggest(identifier, known)}")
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


# Keras's names.
CustomObjectScope = custom_object_scope
serialize_keras_object, deserialize_keras_object = serialize, deserialize
