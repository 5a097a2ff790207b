"""TensorFlow 1's graph: our own symbolic nodes, with the calls that made them noted beside them.

A session makes those calls again for the shapes that it is fed, in an ordinary trace. Nodes that
came from no noted call, such as a Keras layer's, are applied again one by one.
"""

from __future__ import annotations

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from kerasish.core import Spec, Tensor, Variable
from kerasish.core.arithmetic import full
from kerasish.core.context import context, recording_into
from kerasish.core.dtypes import BOOL
from kerasish.core.graph import Argument, Node
from kerasish.core.shapes import is_static
from kerasish.core.tracing import Trace, node_of, placeholder
from kerasish.layers.call_stack import thread as layer_calls
from kerasish.naming import snake_case
from kerasish.tf.compat.v1.unranked import Unranked

# What an operation does in a run: `(run, *values of its inputs)` to a list of its outputs.
Step = Callable[..., Sequence[Tensor]]


class GraphKeys:
    """The names of the standard collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    TRAINABLE_VARIABLES, LOCAL_VARIABLES = "trainable_variables", "local_variables"
    REGULARIZATION_LOSSES, LOSSES, WEIGHTS = "regularization_losses", "losses", "weights"
    SUMMARIES, UPDATE_OPS, GLOBAL_STEP = "summaries", "update_ops", "global_step"
    MOVING_AVERAGE_VARIABLES, TRAIN_OP = "moving_average_variables", "train_op"


def is_seed(variable: Variable) -> bool:
    """Whether `variable` is the state of a SeedGenerator."""
    return variable.name == "seed_generator_state"


def moment() -> int:
    """A number that sorts after every node so far, and before every later one."""
    return Node(Argument(Spec((), BOOL))).order


class Operation:
    """One step of a graph. A placeholder has no `step`."""

    name = ""
    # The variable that it reads, if that is all that it does.
    variable: Variable | None = None
    # The nodes and variables whose gradients it computes.
    differentiates: Sequence[Any] = ()

    def __init__(
        self,
        graph: Graph,
        kind: str,
        step: Step | None,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        order: int | None = None,
    ) -> None:
        self.graph, self.type, self.step = graph, kind, step
        self.inputs, self.outputs = list(inputs), list(outputs)
        self.control_inputs: list[Operation] = []
        self.order = moment() if order is None else order
        for index, tensor in enumerate(outputs):
            graph.producers[tensor.node] = self, index

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        """Runs it in `session`, or in the default one."""
        (session or default_session()).run(self, feed_dict)

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self.outputs)

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


class Recorder(Trace):
    """The trace that is open in graph mode. Reads and writes of variables become operations."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.owner = graph
        # False inside a noted call, which will read and write for itself when it is made again.
        self.is_graph_mode = True
        self.writes: list[Operation] = []

    def note(self, function: Any, name: Any, args: Any, kwargs: Any, kind: Any = None) -> Any:
        kind = kind or function.__name__
        return _recording().record(self.owner, function, kind, name, (args, kwargs))

    def read(self, variable: Variable) -> Tensor:
        graph, out = self.owner, placeholder(variable.spec)
        operation = Operation(graph, "Read", lambda run: [run.value(variable)], (), [out])
        operation.control_inputs, operation.variable = list(graph.controls), variable
        if variable in graph.initializers:
            operation.name = f"{variable.name.removesuffix(':0')}/read"
        elif not is_seed(variable):
            # A Keras weight keeps its own value, which `get_weights` and `save` can ask for.
            vars(out)["concrete"] = lambda: _own_value(variable)
            graph.share(variable)
        return out

    def write(self, variable: Variable, value: Tensor) -> Tensor | None:
        graph = self.owner
        if not self.is_graph_mode or (is_seed(variable) and value.node):
            return None
        if variable not in graph.initializers and value.node is None:
            variable.store(value.concrete())
            return None
        out = placeholder(variable.spec)
        operation = graph.add("Assign", None, lambda _, x: [variable.assign(x)], [value], [out])
        self.writes.append(operation)
        if layer_calls.stack.layers:
            graph.add_to_collection(GraphKeys.UPDATE_OPS, operation)
        return out

    def value_of(self, tensor: Tensor) -> Any:
        """A blank, since each session gets the real first value from the initializer."""
        if not is_static(tensor.dims):
            raise ValueError(f"A variable needs every size, but its first value is {tensor}.")
        return full(tensor.dims, b"" if tensor.dtype.kind == "s" else 0, tensor.dtype).concrete()

    def declare(self, variable: Variable, first: Tensor) -> None:
        self.owner.own(variable, first, variable.path)


def _own_value(variable: Variable) -> Any:
    with recording_into(None):
        return variable.concrete()


class Graph:
    """Operations, their names and collections. `seed` fixes what random ops draw in a session."""

    def __init__(self) -> None:
        self.recorder = Recorder(self)
        self.producers: dict[Any, tuple[Operation, int]] = {}
        # The variables of which each session has a value of its own.
        self.initializers: dict[Variable, Operation] = {}
        # Nodes with values that need no run, and those whose rank is only a guess.
        self.known: dict[Any, Tensor] = {}
        self.vague: set[Any] = set()
        # Placeholders that a session feeds by itself, with the function that gives their values.
        self.suppliers: list[tuple[tuple[Tensor, ...], Callable[[Any], Any]]] = []
        self.controls: list[Operation] = []
        self.scope = ""
        self.variable_scope: Any = None
        self.seed: int | None = None
        self.finalized = False
        self._operations: dict[str, Operation] = {}
        self._collections: dict[Any, list[Any]] = {}
        self._shared: set[Variable] = set()
        self._uses: Counter[str] = Counter()

    @contextmanager
    def as_default(self) -> Iterator[Graph]:
        """Within this block, ops are recorded in this graph."""
        _recording().install()
        defaults.graphs.append(self)
        try:
            with recording_into(self.recorder):
                yield self
        finally:
            defaults.graphs.pop()

    def unique_name(self, name: str) -> str:
        """`name` in the current scope, with a number if it is taken."""
        if name.endswith("/"):
            return name[:-1]
        stem = name = self.scope + name
        while self._uses[name.lower()]:
            name = f"{stem}_{self._uses[stem.lower()]}"
            self._uses[stem.lower()] += 1
        self._uses[name.lower()] += 1
        return name

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Prefixes the names of new ops. A name that ends in "/" enters that very scope."""
        outer, self.scope = self.scope, f"{self.unique_name(name)}/" if name else ""
        try:
            yield self.scope
        finally:
            self.scope = outer

    @contextmanager
    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> Iterator[None]:
        """Ops that are made in this block run after these, and make them run."""
        outer = self.controls
        self.controls = [] if control_inputs is None else outer + self.operations_of(control_inputs)
        try:
            yield
        finally:
            self.controls = outer

    def add(
        self,
        kind: str,
        name: str | None,
        step: Step | None,
        inputs: Sequence[Tensor] = (),
        outputs: Sequence[Tensor] = (),
    ) -> Operation:
        """A new operation, in the current scope and after the current control dependencies."""
        if self.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified. Make ops before that.")
        inputs = [x if x.node else self.constant(x) for x in inputs]
        for x in inputs:
            self.producer(x)
        operation = Operation(self, kind, step, inputs, outputs)
        operation.control_inputs = list(self.controls)
        operation.name = self.unique_name(name or kind)
        self._operations[operation.name] = operation
        for index, tensor in enumerate(outputs):
            vars(tensor).update(name=f"{operation.name}:{index}", op=operation, graph=self)
            if tensor.node in self.vague:  # There is only a guess to check a shape against.
                vars(tensor).update(set_shape=lambda shape: None, dims=tensor.dims or Unranked())
                cast(Node, tensor.node).spec = tensor.spec
        return operation

    def constant(self, value: Tensor) -> Tensor:
        """A symbolic tensor for one that has values."""
        out = Tensor.of(node_of(value))
        self.known[out.node] = value
        Operation(self, "Const", lambda _: [value], (), [out])
        return out

    def producer(self, tensor: Tensor) -> tuple[Operation, int]:
        """The operation that computes a symbolic tensor, and which of its outputs that is."""
        node: Any = tensor.node
        if node.trace is not self.recorder.status:
            raise ValueError(
                f"{tensor} is not an element of this graph. Make it inside the graph's "
                "`as_default()`, and after any `reset_default_graph()`."
            )
        if node not in self.producers:
            kind = getattr(node.primitive, "name", None) or type(node.primitive).__name__
            kind = snake_case(kind).title().replace("_", "")
            inputs = [Tensor.of(x) for x in node.inputs]
            Operation(
                self, kind, lambda run, *xs: run.apply(node, xs), inputs, [tensor], node.order
            )
        return self.producers[node]

    def operations_of(self, things: Iterable[Any]) -> list[Operation]:
        """The operations behind tensors, variables and operations. A constant has none."""
        found = [x.read() if isinstance(x, Variable) else x for x in things]
        return [
            x if isinstance(x, Operation) else self.producer(x)[0]
            for x in found
            if not isinstance(x, Tensor) or x.node
        ]

    def behind(self, ends: Iterable[Operation], fed: Any = ()) -> list[Operation]:
        """`ends` and all that they need, short of the nodes in `fed`, in the order of making."""
        found: set[Operation] = set()
        pending = list(ends)
        while pending:
            if (operation := pending.pop()) not in found:
                found.add(operation)
                pending += operation.control_inputs
                pending += [self.producer(x)[0] for x in operation.inputs if x.node not in fed]
        return sorted(found, key=lambda operation: operation.order)

    def own(self, variable: Variable, first: Tensor, name: str, collections: Any = None) -> None:
        """Makes `variable` one of the graph's, whose `initializer` gives it the value `first`."""

        def step(_: Any, value: Tensor) -> list[Tensor]:
            variable.assign(value)
            return []

        def load(value: Any, session: Any = None) -> None:
            initializer.run({initializer.inputs[0]: value}, session)

        with self.control_dependencies(None):
            node = self.add("VariableV2", name, lambda _: [])
            initializer = self.add("Assign", f"{node.name}/Assign/", step, [first])
        node.variable, self.initializers[variable] = variable, initializer
        variable.name, variable.path, first = f"{node.name}:0", node.name, initializer.inputs[0]
        vars(variable).update(op=node, graph=self, initializer=initializer, load=load)
        # A run goes in the order of making, so a later initializer finds the value assigned.
        vars(variable).update(initial_value=first, initialized_value=variable.read)
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else collections
        for key in dict.fromkeys([*keys, *[GraphKeys.TRAINABLE_VARIABLES] * variable.trainable]):
            self.add_to_collection(key, variable)

    def share(self, variable: Variable) -> None:
        """Lists a Keras weight among the variables, once a layer has used it."""
        if variable not in self._shared and (variable.trainable or layer_calls.stack.layers):
            self._shared.add(variable)
            self.add_to_collection(GraphKeys.GLOBAL_VARIABLES, variable)
            if variable.trainable:
                self.add_to_collection(GraphKeys.TRAINABLE_VARIABLES, variable)

    def get_operations(self) -> list[Operation]:
        """The ops, in the order in which they were made."""
        return list(self._operations.values())

    def get_operation_by_name(self, name: str) -> Operation:
        """The op with this name."""
        if name not in self._operations:
            raise KeyError(f"The graph has no operation {name!r}. See `get_operations()`.")
        return self._operations[name]

    def get_tensor_by_name(self, name: str) -> Any:
        """The tensor or variable that is named "<operation>:<index>"."""
        operation, _, index = name.rpartition(":")
        if not operation:
            raise ValueError(f"{name!r} names an operation. Its tensor is named '{name}:0'.")
        found = self.get_operation_by_name(operation)
        return found.outputs[int(index)] if found.variable is None else found.variable

    def get_collection_ref(self, name: Any) -> list[Any]:
        """The collection itself, not a copy."""
        return self._collections.setdefault(name, [])

    def add_to_collection(self, name: Any, value: Any) -> None:
        """Appends a value to the collection of this name."""
        self.get_collection_ref(name).append(value)

    def get_collection(self, key: Any, scope: str | None = None) -> list[Any]:
        """A copy of a collection, or of those in it whose names start with the pattern `scope`."""
        items = self._collections.get(key, [])
        return [x for x in items if not scope or re.match(scope, getattr(x, "name", ""))]

    def get_name_scope(self) -> str:
        """The prefix of the names that are given now."""
        return self.scope[:-1]

    def finalize(self) -> None:
        """Makes it an error to add operations."""
        self.finalized = True


class _Defaults(threading.local):
    # The graph of every thread that has entered none.
    graph = Graph()

    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.sessions: list[Any] = []


defaults = _Defaults()


def _recording() -> Any:
    from kerasish.tf.compat.v1 import recording  # It is built on this module.

    return recording


def get_default_graph() -> Graph:
    """The graph in which ops are recorded."""
    return defaults.graphs[-1] if defaults.graphs else defaults.graph


def reset_default_graph() -> None:
    """Replaces the default graph by an empty one."""
    if defaults.graphs:
        raise AssertionError("Leave every `with graph` and `with session` block before a reset.")
    _Defaults.graph = Graph()
    if in_graph_mode():
        disable_eager_execution()


def disable_eager_execution() -> None:
    """From now on, this thread's ops are recorded in the default graph, and a session runs them."""
    _recording().install()
    context.trace = get_default_graph().recorder


def enable_eager_execution() -> None:
    """From now on, ops run at once."""
    context.trace = None


def in_graph_mode() -> bool:
    """Whether ops are being recorded in a graph."""
    return type(context.trace) is Recorder


def recording_graph(needed_by: str) -> Graph:
    """The graph that is being recorded. Raises in eager execution."""
    if not isinstance(context.trace, Recorder):
        raise RuntimeError(
            f"`{needed_by}` is not compatible with eager execution, nor with the bodies of loops "
            "and branches. Call `tf.compat.v1.disable_eager_execution()` first, use "
            "`with tf.Graph().as_default():`, or run the script with `--tf1`."
        )
    return context.trace.owner


def get_default_session() -> Any:
    """The innermost session that was entered, or `None`."""
    return defaults.sessions[-1] if defaults.sessions else None


def default_session() -> Any:
    """The default session. Raises if there is none."""
    if not defaults.sessions:
        raise ValueError(
            "No default session is registered. Use `with tf.Session():`, or pass `session=`."
        )
    return defaults.sessions[-1]
