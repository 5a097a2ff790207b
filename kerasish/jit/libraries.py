"""Tells the user's code, which guards follow, from that of libraries, which is far too much."""

import sys
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any

_KNOWN = {"kerasish", "numpy", "scipy", "pandas", "matplotlib", *sys.stdlib_module_names}


def is_library(module: Any) -> bool:
    """Whether the module of this name is ours, Python's, or installed and not built on ours."""
    package = str(module).partition(".")[0]
    return package in _KNOWN or _is_unrelated(package, len(sys.modules))


def is_third_party(module: Any) -> bool:
    """Whether it is a library that we know nothing about, such as one for configurations."""
    return str(module).partition(".")[0] not in _KNOWN and is_library(module)


@lru_cache(maxsize=256)
def _is_unrelated(package: str, loaded_modules: int) -> bool:
    """`loaded_modules` is there to expire the answer, which one more import may change."""
    path = str(getattr(sys.modules.get(package), "__file__", None))
    if package == "__main__" or not ("site-packages" in path or "dist-packages" in path):
        return False
    modules = [each for name, each in list(sys.modules.items()) if name.split(".")[0] == package]
    return not any(_is_ours(x) for each in modules for x in getattr(each, "__dict__", {}).values())


def _is_ours(thing: Any) -> bool:
    if issubclass(type(thing), ModuleType):
        return str(vars(thing).get("__name__")).startswith("kerasish")
    return issubclass(type(thing), (type, FunctionType)) and "kerasish." in str(thing.__module__)
