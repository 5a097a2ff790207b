"""`tf.Module`: an object that finds the variables in its attributes."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

from kerasish import naming, tree
from kerasish.core import Variable
from kerasish.tf.tensors import name_scope


class Module:
    """Owns the variables, modules and layers in its attributes, also inside lists and dicts."""

    def __init__(self, name: str | None = None) -> None:
        self._name = name or naming.snake_case(type(self).__name__)
        with name_scope(self._name) as path:
            self._scope_path = path

    @property
    def name(self) -> str:
        """The name that was given, or else that of the class."""
        return self._name

    @property
    def name_scope(self) -> name_scope:
        """The scope in which the module was made, and its own name."""
        return name_scope(self._scope_path)

    @staticmethod
    def with_name_scope(method: Callable[..., Any]) -> Callable[..., Any]:
        """A decorator that runs a method in the module's `name_scope`."""

        @wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped

    def _contents(self, seen: set[int]) -> Iterator[Any]:
        """Its own variables and modules by the order of their names, and then what those hold."""
        inner = []
        for leaf in tree.flatten(vars(self)):
            is_owner = isinstance(leaf, Module) or hasattr(type(leaf), "variables")
            if (is_owner or isinstance(leaf, Variable)) and id(leaf) not in seen:
                seen.add(id(leaf))
                inner += [leaf] * is_owner
                yield leaf
        for owner in inner:
            yield from owner._contents(seen) if isinstance(owner, Module) else owner.variables

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The variables that can be reached through attributes."""
        found = [x for x in self._contents({id(self)}) if isinstance(x, Variable)]
        return tuple(dict.fromkeys(found))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        """The `variables` that training changes."""
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        """The `variables` that training leaves alone."""
        return tuple(variable for variable in self.variables if not variable.trainable)

    @property
    def submodules(self) -> tuple["Module", ...]:
        """The modules that can be reached through attributes."""
        return tuple(x for x in self._contents({id(self)}) if isinstance(x, Module))
