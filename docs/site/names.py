"""Finds kerasish's public names, for the API reference and for the tests of it."""

import ast
import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import kerasish

# These repeat the names of other modules. docs/sessions.md lists those of TensorFlow 1.
_REPEATS = {"keras", "v1", "v2", "tf.initializers", "tf.losses", "tf.metrics", "tf.optimizers"}
# What other parts of kerasish need from a public module, and users do not.
_INTERNAL = {"caffe_input", "centred_input", "checked_format", "flipped", "fresh_seed"}
_INTERNAL |= {"global_generator", "joined", "keys", "outline", "rate_dtype", "refuse_functional"}
_INTERNAL |= {"Analyzer", "search_lines", "seeded", "stream"}


def _borrowed(module: ModuleType) -> set[str]:
    """The names that a module imports for its own use, and not to offer them."""
    if not hasattr(module, "__file__"):
        return set()
    nodes = list(ast.walk(ast.parse(inspect.getsource(module))))
    imports = [x for x in nodes if isinstance(x, ast.alias) and x.asname != x.name]
    return {x.asname or x.name for x in imports} & {x.id for x in nodes if isinstance(x, ast.Name)}


def names_in(module: ModuleType) -> dict[str, Any]:
    """The functions, classes and modules that `module` offers."""
    names = set(getattr(module, "__all__", ()))
    # In `tf`'s families, `__all__` is only the share that `tf` itself has too.
    is_family = module.__name__.startswith("kerasish.tf.") and not hasattr(module, "__path__")
    if is_family or not names:
        names |= set(dir(module)) - _borrowed(module) - _INTERNAL
    found = {name: getattr(module, name) for name in sorted(names) if name[0] != "_"}
    return {name: x for name, x in found.items() if callable(x) or isinstance(x, ModuleType)}


def modules(
    module: ModuleType = kerasish, path: str = "kerasish"
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The path of each public module, with its `names_in`."""
    names = names_in(module)
    yield path, names
    for name, thing in names.items():
        inner = f"{path}.{name}"
        if isinstance(thing, ModuleType) and not inner.endswith(tuple(f".{x}" for x in _REPEATS)):
            yield from modules(thing, inner)
