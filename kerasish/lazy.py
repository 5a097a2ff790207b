"""A package's public names: loaded on first use, and yet seen by `help` and by editors.

Pyright hides what a typed package imports unless it has an `__all__`, and trusts one that it cannot
evaluate. So each `if TYPE_CHECKING:` block of names ends with `__all__ = dir()`.
"""

import importlib
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from kerasish.left_out import absent_from

_Names = TypeVar("_Names")
_IMPORT = re.compile(r"^    from (\S+) import (\([^)]*\)|.*)", re.MULTILINE)


def load_on_first_use(
    package: str, path: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """`__getattr__`, `__dir__` and `__all__` for the names that `path` imports for type checkers.

    Reading them from the file's `if TYPE_CHECKING:` block means that each name is listed once.
    """
    with open(path, encoding="utf-8") as file:
        imports = _IMPORT.findall(file.read())
    homes = {name: module for module, names in imports for name in re.findall(r"\w+", names)}
    starred = [module for module, names in imports if names.startswith("*")]

    def find(name: str | None = None) -> None:
        """Adds the names of modules that are imported with `*`, until `name` is among them."""
        for module in starred:
            if name not in homes:
                for found in _public_names(importlib.import_module(module)):
                    homes.setdefault(found, module)

    def load(name: str) -> Any:
        if not name.startswith("_"):
            find(name)
        if name not in homes:
            return absent_from(package)(name)
        if homes[name] == package:
            return importlib.import_module(f"{package}.{name}")
        value = getattr(importlib.import_module(homes[name]), name)
        setattr(sys.modules[package], name, value)
        return value

    def listed() -> list[str]:
        find()
        return sorted(homes)

    return load, listed, sorted(homes)


def _public_names(module: Any) -> list[str]:
    return getattr(module, "__all__", None) or [name for name in vars(module) if name[0] != "_"]


def offered(names: dict[str, Any], *modules: str, without: str = "") -> list[str]:
    """`__all__` for a module's `globals()`: these `modules`, and our own functions and classes.

    `help` lists an imported name only if it is in `__all__`.
    """
    ours = [
        name
        for name, thing in names.items()
        if name[0] != "_" and getattr(thing, "__module__", "").startswith("kerasish.")
    ]
    return sorted({*ours, *modules} - {"namespace", "offered", *without.split()})


def namespace(cls: type[_Names]) -> type[_Names]:
    """A class's body as a module, for a family of names that is too small for a file of its own."""
    module: Any = ModuleType(f"{cls.__module__}.{cls.__name__}", cls.__doc__)
    names = {name: getattr(cls, name) for name in vars(cls) if name[0] != "_"}
    vars(module).update(names, __all__=list(names))
    return module
