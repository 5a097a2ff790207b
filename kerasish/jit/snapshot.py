"""Everything that a function may read, as it is now: the guard of a trace.

The walk starts at the function. It follows every attribute of our own objects and of users'
subclasses of them, and from users' code the globals, closure cells and attributes that the code
names, through helpers and containers.
"""

import dis
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache, partial
from operator import getitem, is_
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from kerasish.core import DType, Tensor
from kerasish.core.settings import settings

# Their code reads nothing of the user's that it is not handed.
_LIBRARIES = {"kerasish", "numpy", "scipy", "pandas", "matplotlib", *sys.stdlib_module_names}
_IMMUTABLE = {type(None), bool, int, float, str, bytes, range, Tensor, DType}
# Methods that Python or we call without the user's code naming them, and those that never run.
_CALLED_UNNAMED = {"call", "__call__", "__getitem__", "__getattr__", "__iter__"}
_NOT_CALLED = {"__init__", "build", "get_config", "from_config", "fit", "compile", "summary"}
# Of a longer array or container, only the length and about this many elements are watched.
MOST_WATCHED = 1 << 16
_MISSING = object()


def is_library(module: Any) -> bool:
    """Whether the module of this name is ours, Python's or one of the usual libraries."""
    return str(module).partition(".")[0] in _LIBRARIES


@lru_cache(maxsize=4096)
def _names(code: CodeType) -> tuple[set[str], set[str], set[str]]:
    """The globals, attributes and modules that `code` names. A string may be for `getattr`."""
    found: tuple[set[str], set[str], set[str]] = set(), set(), set()
    for instruction in dis.get_instructions(code):
        name, operation = instruction.argval, instruction.opname
        if isinstance(name, CodeType):
            for own, inner in zip(found, _names(name), strict=True):
                own |= inner
        elif operation.endswith(("_GLOBAL", "_NAME")):
            found[2 if operation == "IMPORT_NAME" else 0].add(name)
        elif isinstance(name, str) and operation.endswith(("_ATTR", "_METHOD", "_CONST", "_FROM")):
            found[1].add(name)
    return found


@cache
def _unguarded(cls: type) -> frozenset[str]:
    return frozenset().union(*[vars(base).get("_unguarded", ()) for base in cls.__mro__])


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("kerasish.")


class Change(NamedTuple):
    """Something that is no longer as it was: the `name` under which it was reached from `owner`."""

    owner: object
    name: str
    undo: Callable[[], object]


class _Watch(NamedTuple):
    """State that is not a slot of a container: `read()` is compared with `value`."""

    read: Callable[[], Any]
    value: Any
    change: Change


class Snapshot:
    """What `function` can reach. `functions` are the user's own among it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.functions: list[FunctionType] = []
        # Slots, as parallel lists so that checking them is one pass in C.
        self._holders: list[Any] = []
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._places: list[tuple[object, str]] = []
        # Lists and dicts whose length matters: each with a copy, and the keys that may come and go.
        self._sized: list[Any] = []
        self._lengths: list[int] = []
        self._copies: list[tuple[Any, frozenset[str], object, str]] = []
        self._watches: list[_Watch] = []
        self._generators: list[_Watch] = []
        self._attributes: set[str] = set(_CALLED_UNNAMED)
        self._namespaces: list[tuple[Mapping[str, Any], object, set[str]]] = []
        self._pending: list[tuple[Any, object, str]] = [(function, None, ""), (settings, None, "")]
        self._walk()

    def holds(self) -> bool:
        """Whether everything is still as it was. It takes about 20 ns a slot."""
        try:
            if not all(map(is_, map(getitem, self._holders, self._keys), self._values)):
                return False
        except LookupError:
            return False
        if list(map(len, self._sized)) != self._lengths:
            if any(self._resized()):
                return False
            self._lengths = list(map(len, self._sized))
        return all(watch.read() == watch.value for watch in self._watches)

    def changes(self) -> list[Change]:
        """All that differs, random generators that have been drawn from included."""
        found = list(self._resized())
        slots = zip(self._holders, self._keys, self._values, self._places, strict=True)
        for holder, key, value, place in slots:
            is_present = key in holder if isinstance(holder, Mapping) else key < len(holder)
            if not is_present or holder[key] is not value:
                store = partial(setattr, place[0]) if isinstance(place[0], type) else None
                found.append(Change(*place, partial(store or holder.__setitem__, key, value)))
        watches = self._watches + self._generators
        return found + [watch.change for watch in watches if watch.read() != watch.value]

    def _resized(self) -> Iterator[Change]:
        for holder, (copy, ignored, owner, name) in zip(self._sized, self._copies, strict=True):
            if isinstance(holder, dict):
                for key in holder.keys() - copy.keys() - ignored:
                    yield Change(owner, name or key, partial(holder.pop, key, None))
            elif len(holder) != len(copy):
                yield Change(owner, name, partial(_refill, holder, copy))

    def _walk(self) -> None:
        seen: dict[int, object] = {}
        generators = [random._inst]  # type: ignore[attr-defined]
        if "numpy.random" in sys.modules:
            generators.append(np.random.mtrand._rand)
        self._pending += [(generator, None, "random") for generator in generators]
        while self._pending:
            while self._pending:
                thing, owner, name = self._pending.pop()
                if type(thing) not in _IMMUTABLE and id(thing) not in seen:
                    seen[id(thing)] = thing
                    self._visit(thing, owner, name)
            # Functions found since may have named more attributes.
            for namespace, owner, done in self._namespaces:
                for name in (self._attributes & namespace.keys()) - done:
                    done.add(name)
                    self._slot(namespace, name, owner, name)

    def _slot(self, holder: Any, key: Any, owner: object, name: str) -> None:
        self._holders.append(holder)
        self._keys.append(key)
        self._values.append(holder[key])
        self._places.append((owner, name))
        self._pending.append((holder[key], owner, name))

    def _size(self, holder: Any, ignored: frozenset[str], owner: object, name: str) -> None:
        self._sized.append(holder)
        self._lengths.append(len(holder))
        copy = dict(holder) if isinstance(holder, dict) else list(holder)
        self._copies.append((copy, ignored, owner, name))

    def _watch(self, read: Callable[[], Any], change: Change) -> None:
        self._watches.append(_Watch(read, read(), change))

    def _visit(self, thing: Any, owner: object, name: str) -> None:
        inner: Any = ()
        if isinstance(thing, (list, deque, dict)):
            self._size(thing, frozenset(), owner, name)
            keys = list(thing) if isinstance(thing, dict) else range(len(thing))
            for key in keys[:: 1 + len(keys) // MOST_WATCHED]:
                self._slot(thing, key, owner, name)
        elif isinstance(thing, (tuple, frozenset)):
            inner = thing
        elif isinstance(thing, set):
            inner = set(thing)
            self._watch(thing.copy, Change(owner, name, partial(_refill, thing, inner)))
        elif isinstance(thing, np.ndarray):
            sample = slice(None, None, 1 + thing.size // MOST_WATCHED)
            undo = partial(thing.flat.__setitem__, sample, thing.flat[sample])
            read = thing.tobytes if sample.step == 1 else lambda: thing.flat[sample].tobytes()
            self._watch(read, Change(owner, name, undo))
        elif isinstance(thing, CellType):
            inner = [value := _contents(thing)]
            undo = partial(setattr, thing, "cell_contents", value)
            self._watch(lambda: _contents(thing) is value, Change(owner, name, undo))
        elif isinstance(thing, FunctionType):
            self._visit_function(thing)
        elif isinstance(thing, MethodType):
            inner = thing.__self__, thing.__func__
        elif isinstance(thing, partial):
            inner = thing.func, thing.args, *thing.keywords.values()
        elif isinstance(thing, (property, staticmethod, classmethod)):
            inner = [thing.fget if isinstance(thing, property) else thing.__func__]
        elif isinstance(thing, (ModuleType, type)):
            self._visit_namespace(thing)
        elif state := _generator_state(thing):
            read, write = state
            self._generators.append(_Watch(read, read(), Change(None, name, write)))
        else:
            self._visit_instance(thing)
        self._pending += [(item, owner, name) for item in inner]

    def _visit_function(self, function: FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        cells = zip(function.__closure__ or (), code.co_freevars, strict=True)
        if is_library(scope.get("__name__")):
            # Such as a decorator's wrapper, which may hold the user's function.
            self._pending += [(_contents(cell), None, name) for cell, name in cells]
            return
        self.functions.append(function)
        names, attributes, modules = _names(code)
        self._attributes |= attributes
        for name in names & scope.keys():
            self._slot(scope, name, None, name)
        defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
        self._pending += [
            (thing, None, "") for thing in (*defaults, *map(sys.modules.get, modules))
        ]
        self._pending += [(cell, None, name) for cell, name in cells if name != "__class__"]
        self._namespaces.append((vars(function), function, set()))

    def _visit_namespace(self, thing: ModuleType | type) -> None:
        if isinstance(thing, ModuleType):
            if not is_library(thing.__name__):
                self._namespaces.append((vars(thing), thing, set()))
        elif not is_library(thing.__module__):
            ours = {name for base in thing.__mro__ if _is_ours(base) for name in vars(base)}
            overrides = {name for name in ours & vars(thing).keys() if not name.startswith("__")}
            for name in overrides - _NOT_CALLED:
                self._slot(vars(thing), name, thing, name)
            self._namespaces.append((vars(thing), thing, overrides | _NOT_CALLED - {"build"}))
            self._pending += [(base, None, "") for base in thing.__bases__]

    def _visit_instance(self, thing: Any) -> None:
        cls, attributes = type(thing), getattr(thing, "__dict__", None)
        self._pending.append((cls, None, ""))
        if not is_library(cls.__module__):
            for name in [n for base in cls.__mro__ for n in vars(base).get("__slots__", ())]:
                self._visit_field(thing, name)
        if not isinstance(attributes, dict):
            return
        if any(map(_is_ours, cls.__mro__)):
            self._size(attributes, _unguarded(cls), thing, "")
            for name in attributes.keys() - _unguarded(cls):
                self._slot(attributes, name, thing, name)
        else:
            if not is_library(cls.__module__):
                self._size(attributes, frozenset(), thing, "")
            self._namespaces.append((attributes, thing, set()))

    def _visit_field(self, thing: Any, name: str) -> None:
        value = getattr(thing, name, _MISSING)
        self._pending.append((value, thing, name))
        change = Change(thing, name, partial(setattr, thing, name, value))
        self._watch(lambda: getattr(thing, name, _MISSING) is value, change)


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has not been assigned yet.
        return _MISSING


def _refill(container: Any, items: Any) -> None:
    container.clear()
    (container.update if isinstance(container, set) else container.extend)(items)


def _generator_state(thing: Any) -> tuple[Callable[[], Any], Callable[[], Any]] | None:
    """How to read a random generator's state, and how to put it back as it is now."""
    if type(thing) is random.Random:
        return thing.getstate, partial(thing.setstate, thing.getstate())
    if not type(thing).__module__.startswith("numpy.random"):
        return None
    if isinstance(thing, np.random.RandomState):
        state = thing.get_state
        return lambda: pickle.dumps(state(legacy=False)), partial(
            thing.set_state, state(legacy=False)
        )
    if isinstance(thing, np.random.Generator):
        bits = thing.bit_generator
        return lambda: pickle.dumps(bits.state), partial(setattr, bits, "state", bits.state)
    return None
