"""Variables whose values live in sessions, their initializers, and sharing them by name."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from kerasish import core, initializers, random, tf
from kerasish.core import as_dtype, convert
from kerasish.core.context import context, recording_into
from kerasish.core.tensor_shape import TensorShape
from kerasish.tf.compat.v1.graphs import (
    GraphKeys,
    Operation,
    Recorder,
    get_default_graph,
    recording_graph,
)
from kerasish.tf.spelling import op

AUTO_REUSE = "auto_reuse"
_BY_NAME = "<variables by name>"


class _AnyVariable(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, core.Variable)


class Variable(metaclass=_AnyVariable):
    """In graph mode, a variable that has no value until a session runs its `initializer`."""

    def __new__(
        cls,
        initial_value: Any,
        trainable: bool | None = None,
        collections: Any = None,
        *,
        name: str | None = None,
        dtype: Any = None,
        constraint: Any = None,
        use_resource: bool | None = None,
    ) -> Any:
        trace, trainable = context.trace, trainable is None or trainable
        if type(trace) is not Recorder:
            return tf.Variable(
                initial_value, trainable, name=name, dtype=dtype, constraint=constraint
            )
        value = initial_value() if callable(initial_value) else initial_value
        first = tf.convert_to_tensor(value, dtype)
        with recording_into(None):
            variable = tf.Variable(trace.value_of(first), trainable, constraint=constraint)
        trace.owner.own(variable, first, name or "Variable", collections)
        return variable


def variables_initializer(var_list: Sequence[Any], name: str = "init") -> Operation:
    """The operation that gives these variables their first values. Keras weights keep theirs."""
    graph = recording_graph("variables_initializer")
    with graph.control_dependencies(x.initializer for x in var_list if x in graph.initializers):
        return graph.add("NoOp", name, lambda _: [])


def _listing(key: str) -> Any:
    def listed(scope: str | None = None) -> list[Any]:
        return get_default_graph().get_collection(key, scope)

    listed.__doc__ = f"The collection {key!r}, or its part in `scope`."
    return listed


global_variables = all_variables = _listing(GraphKeys.GLOBAL_VARIABLES)
trainable_variables = _listing(GraphKeys.TRAINABLE_VARIABLES)
local_variables = _listing(GraphKeys.LOCAL_VARIABLES)


def global_variables_initializer() -> Operation:
    """The operation that initializes the global variables that have been made so far."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    """The operation that initializes the local variables that have been made so far."""
    return variables_initializer(local_variables())


initialize_all_variables = global_variables_initializer


@dataclass
class VariableScope:
    """The prefix of `get_variable`'s names, whether it reuses, and its defaults."""

    name: str = ""
    reuse: Any = False
    initializer: Any = None
    regularizer: Any = None
    dtype: Any = "float32"
    original_name_scope: str = ""
    # The scopes that were opened in this one since it was entered, which default names avoid.
    opened: set[str] = field(default_factory=set)

    def reuse_variables(self) -> None:
        self.reuse = True

    def path(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name

    def trainable_variables(self) -> list[Any]:
        return trainable_variables(self.path(""))

    def global_variables(self) -> list[Any]:
        return global_variables(self.path(""))


def get_variable_scope() -> VariableScope:
    """The current variable scope."""
    graph = get_default_graph()
    graph.variable_scope = graph.variable_scope or VariableScope()
    return graph.variable_scope


@contextmanager
def variable_scope(
    name_or_scope: Any,
    default_name: str | None = None,
    values: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    *,
    reuse: Any = None,
    dtype: Any = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    """Opens a scope inside the current one, or enters an earlier one. `reuse` is inherited."""
    graph, outer = get_default_graph(), get_variable_scope()
    if isinstance(name_or_scope, VariableScope):
        base, name = name_or_scope, name_or_scope.name
    else:
        if (own_name := name_or_scope) is None:
            if default_name is None:
                raise TypeError("`variable_scope` needs a name, or a `default_name`.")
            numbered = (f"{default_name}_{n}" if n else default_name for n in count())
            own_name = next(each for each in numbered if each not in outer.opened)
        outer.opened.add(own_name)
        base, name = outer, outer.path(own_name)
    given = {"reuse": reuse, "initializer": initializer, "regularizer": regularizer, "dtype": dtype}
    changes = {key: x for key, x in given.items() if x is not None and x is not False}
    scope = graph.variable_scope = replace(base, name=name, opened=set(), **changes)
    label = name.rpartition("/")[2] if base is not outer else name.removeprefix(outer.path(""))
    try:
        with graph.name_scope(label) if label and auxiliary_name_scope else nullcontext():
            if base is outer:
                scope.original_name_scope = graph.scope
            yield scope
    finally:
        graph.variable_scope = outer


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    *,
    constraint: Any = None,
    use_resource: bool | None = None,
) -> Any:
    """The variable of this name in the current scope: a new one, or if it reuses, the old one."""
    graph, scope = get_default_graph(), get_variable_scope()
    path, made = scope.path(name), dict(graph.get_collection_ref(_BY_NAME))
    if path in made:
        variable = made[path]
        if not scope.reuse:
            raise ValueError(
                f"Variable {path} already exists, disallowed. To share it, give `variable_scope` "
                "reuse=True or reuse=tf.AUTO_REUSE; to start again, call `reset_default_graph()`."
            )
        if not TensorShape(shape).is_compatible_with(variable.shape) or (
            dtype is not None and as_dtype(dtype) is not variable.dtype
        ):
            raise ValueError(
                f"Trying to share variable {path}, but asked for shape {shape} and dtype {dtype}, "
                f"and found {variable.shape} and {variable.dtype}."
            )
        return variable
    if scope.reuse is True:
        raise ValueError(
            f"Variable {path} does not exist, or was not created with tf.get_variable(). Make it "
            "first, or give `variable_scope` reuse=tf.AUTO_REUSE."
        )
    with graph.name_scope(f"{path}/Initializer/"), graph.control_dependencies(None):
        first = _first_value(path, shape, dtype, initializer, scope)
    with graph.name_scope(None):
        variable = Variable(first, trainable, collections, name=path, constraint=constraint)
    graph.add_to_collection(_BY_NAME, (path, variable))
    if (penalty := regularizer or scope.regularizer) and (loss := penalty(variable)) is not None:
        graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable


def _first_value(path: str, shape: Any, dtype: Any, initializer: Any, scope: VariableScope) -> Any:
    make = scope.initializer if initializer is None else initializer
    if make is not None and not callable(make):
        if shape is not None:
            raise ValueError(f"The initializer of {path} is a constant, so give it no `shape`.")
        return convert(make, dtype)
    sizes, dtype = TensorShape(shape), as_dtype(dtype or scope.dtype)
    if not sizes.is_fully_defined():
        raise ValueError(f"Shape of a new variable ({path}) must be fully defined, not {sizes}.")
    make = initializers.get(make or ("glorot_uniform" if dtype.kind == "f" else "zeros"))
    if isinstance(make, initializers.Initializer) and getattr(make, "seed", 0) is None:
        make = copy.copy(make)
        vars(make)["seed"] = random.global_generator  # It draws when a session initializes.
    return op(lambda: convert(make(tuple(sizes), dtype=dtype)), "value")()
