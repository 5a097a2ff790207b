"""Sessions: each holds values for a graph's variables, and compiles what it is asked to run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from kerasish import random, tree
from kerasish.core import GradientTape, Spec, Tensor, Variable, convert
from kerasish.core.context import context, recording_into
from kerasish.core.dtypes import UINT32
from kerasish.core.errors import NotConcrete
from kerasish.core.graph import Argument, Node
from kerasish.core.primitives.elementwise import IDENTITY, Cast, Elementwise
from kerasish.core.shapes import bind, can_match
from kerasish.core.tracing import Trace, placeholder
from kerasish.executors.reference import ReferenceExecutable
from kerasish.jit.choice import compile_graph
from kerasish.tf import errors
from kerasish.tf.compat.v1.graphs import Graph, Operation, defaults, get_default_graph, is_seed

_UNKNOWN_RANK = (
    "A Keras layer or op, a loop or a branch was given a tensor of unknown rank. "
    "Give its placeholder a `shape`, with None for unknown sizes."
)
_MOST_PLANS = 256


class Run(Trace):
    """One pass through some operations, as a trace or, if `is_eager`, on the session's values."""

    def __init__(self, session: Session, is_eager: bool) -> None:
        super().__init__()
        self.session, self.is_eager = session, is_eager
        self.fed: dict[Variable, Tensor] = {}
        self.sizes: dict[Any, Any] = {}
        self.tape = GradientTape(persistent=True)
        # The variables whose earlier values are used, and those that get new ones.
        self.needs: list[Variable] = []
        self.written: dict[Variable, None] = {}

    def read(self, variable: Variable) -> Tensor:
        if variable in self.fed:
            return self.fed[variable]
        if variable not in self.current:
            self.needs.append(variable)
            if self.is_eager:
                self.session.check_initialized([variable])
                with recording_into(None):
                    self.current[variable] = Tensor(self.session.own(variable).concrete())
        return super().read(variable)

    def write(self, variable: Variable, value: Tensor) -> None:
        self.written[variable] = None
        if self.is_eager:
            self.current[variable] = Tensor(value.concrete())
        else:
            super().read(variable)
            super().write(variable, value)

    def value(self, variable: Variable) -> Tensor:
        """What a read gives. A random op that no call stands for also moves its generator on."""
        value = variable.read()
        if is_seed(variable):
            variable.assign(value + convert([0, 0x9E3779B9], UINT32))
        return value

    def apply(self, node: Node, values: Sequence[Any]) -> list[Any]:
        """The result of a node that no call stands for."""
        ranks_differ = any(
            isinstance(value, Tensor) and value.ndim != len(x.spec.dims)
            for x, value in zip(node.inputs, values, strict=True)
        )
        if isinstance(node.primitive, Argument) or (
            ranks_differ and not isinstance(node.primitive, (Elementwise, Cast))
        ):
            raise ValueError(_UNKNOWN_RANK)
        return [node.primitive.specialized(self.sizes)(*values)]

    def perform(self, plan: Plan, fed: Sequence[Tensor]) -> list[Tensor]:
        """The values of `plan.ends` for those of `plan.starts`."""
        values: dict[Any, Any] = {}

        def keep(tensor: Tensor, value: Any) -> None:
            if tensor.node in plan.watched:
                # A tensor of its own, since an op may have passed its input on.
                self.tape.watch(value := IDENTITY(value))
            if isinstance(value, Tensor):
                if value.ndim and getattr(tensor.dims, "is_believed", False):
                    raise ValueError(_UNKNOWN_RANK)
                bind(tensor.dims, value.dims, self.sizes)
            values[tensor.node] = value

        with self.tape if plan.watched else nullcontext():
            self.tape.watch([x for x in plan.watched if isinstance(x, Variable)])
            for start, value in zip(plan.starts, fed, strict=True):
                if isinstance(start, Variable):
                    self.fed[start] = value
                else:
                    keep(start, value)
            for operation in plan.operations:
                step: Any = operation.step
                try:
                    results = step(self, *[values[x.node] for x in operation.inputs])
                except ValueError as error:
                    error.add_note(f"It happened in the op {operation.name or operation.type!r}.")
                    raise
                for tensor, value in zip(operation.outputs, results, strict=True):
                    if tensor.node not in values:
                        keep(tensor, value)
        return [x.read() if isinstance(x, Variable) else values.get(x.node, x) for x in plan.ends]


def _needed(graph: Graph, fetches: Sequence[Any], starts: Sequence[Any]) -> list[Operation]:
    """The operations that must run for `fetches` when `starts` are fed."""
    fed = {x.node for x in starts if isinstance(x, Tensor)}
    last = [x for x in fetches if not isinstance(x, Variable) and getattr(x, "node", 0) not in fed]
    return [
        operation
        for operation in graph.behind(graph.operations_of(last), fed)
        if not (operation.outputs and all(x.node in fed for x in operation.outputs))
    ]


class Plan:
    """What computes `ends` and runs `targets`, from values of fixed shapes for `starts`."""

    def __init__(self, session: Session, fetches: Any, starts: Any, specs: list[Spec]) -> None:
        self.fetches, self.starts = fetches, starts
        self.ends = [x for x in fetches if not isinstance(x, Operation)]
        self.operations = _needed(session.graph, fetches, starts)
        for operation in self.operations:
            if operation.step is None:
                raise ValueError(
                    f"You must feed a value for placeholder tensor {operation.name!r}, which is "
                    f"{operation.outputs[0]}. Add it to `feed_dict`.",
                )
        self.watched = {x for operation in self.operations for x in operation.differentiates}
        run, self.executable = Run(session, is_eager=False), None
        try:
            with recording_into(run):
                arguments = list(map(placeholder, specs))
                traced = run.graph(arguments, run.perform(self, arguments))
        except NotConcrete:
            return  # Some size depends on data, so each run is eager.
        finally:
            run.status.is_open = False
        self.needs, self.written = run.needs, run.written
        self.variables = list(map(session.own, run.state))
        # What depends on nothing, such as an initializer, is seldom run twice.
        is_set_up = not specs and all(map(is_seed, run.needs))
        self.executable = (ReferenceExecutable if is_set_up else compile_graph)(traced)

    def run(self, session: Session, arrays: list[np.ndarray]) -> list[np.ndarray]:
        if self.executable:
            session.check_initialized(self.needs)
            self.needs = []  # A variable never loses its value.
            results = self.executable.run(arrays, self.variables)
            session.initialized.update(self.written)
            self.written = {}
            return results
        run = Run(session, is_eager=True)
        with recording_into(run):
            results = list(map(np.array, run.perform(self, list(map(convert, arrays)))))
        for variable in run.written:
            session.store(variable, run.current[variable].concrete())
        return results


def ConfigProto(**options: Any) -> Any:
    """Options that choose among devices and their threads, of which there is only the CPU's set."""
    return SimpleNamespace(**{"gpu_options": SimpleNamespace(), **options})


class Session:
    """Runs parts of a graph. Its `with` block makes it the default session, and then closes it."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        if target:
            raise NotImplementedError(f"A session runs in this process, not at {target!r}.")
        self.graph = self.graph_def = graph or get_default_graph()
        self.initialized: set[Variable] = set()
        self._own: dict[Variable, Variable] = {}
        self._plans: dict[Any, Plan] = {}
        self._suppliers: dict[Any, Any] = {}
        self._entered, self._closed = ExitStack(), False

    def own(self, variable: Variable) -> Variable:
        """The variable that holds this session's value of `variable`. Keras weights hold theirs."""
        if variable not in self._own:
            with recording_into(None):
                if variable is random.global_generator.state:
                    self._own[variable] = random.SeedGenerator(self.graph.seed, "session").state
                elif variable in self.graph.initializers or is_seed(variable):
                    self._own[variable] = Variable(variable.read(), trainable=False, name="own")
        return self._own.get(variable, variable)

    def store(self, variable: Variable, array: np.ndarray) -> None:
        """Gives `variable` this value in the session."""
        self.own(variable).store(array)
        self.initialized.add(variable)

    def check_initialized(self, variables: Sequence[Variable]) -> None:
        for variable in variables:
            if variable in self.graph.initializers and variable not in self.initialized:
                raise errors.FailedPreconditionError(
                    None,
                    None,
                    f"Attempting to use uninitialized value {variable.name.removesuffix(':0')}. "
                    "Run a `tf.global_variables_initializer()` that was made after the variable "
                    "(and after `minimize`), or restore a checkpoint.",
                )

    def run(self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> Any:
        """The values of `fetches`, in their structure, with `None` for operations.

        Any tensor or variable of the graph can be fed. Names stand for what they name.
        """
        if self._closed:
            raise RuntimeError("Attempted to use a closed Session. Run inside its `with` block.")
        if context.trace:
            with recording_into(None):
                return self.run(fetches, feed_dict)
        leaves = list(map(self._element, tree.flatten(fetches)))
        wanted = [part for leaf in leaves for part in getattr(leaf, "parts", [leaf])]
        feeds = [pair for key, x in (feed_dict or {}).items() for pair in self._feeds(key, x)]
        if self.graph.suppliers:
            feeds += self._supplied(wanted, [start for start, _ in feeds])
        arrays = [array for _, array in feeds]
        # By identity, since `==` compares elements. The plan keeps these objects alive.
        key = *map(id, wanted), *[(id(start), array.shape) for start, array in feeds]
        if key not in self._plans:
            self._add_plan(key, wanted, feeds)
        values = iter(self._plans[key].run(self, arrays))

        def result(leaf: Any) -> Any:
            if hasattr(leaf, "parts"):
                return leaf.finish(values)
            return None if isinstance(leaf, Operation) else next(values)[()]

        return tree.pack_sequence_as(fetches, map(result, leaves))

    def _supplied(self, wanted: list[Any], starts: list[Any]) -> Iterator[tuple[Any, np.ndarray]]:
        """The next element of each iterator that the fetches need."""
        if (key := (*map(id, wanted), None, *map(id, starts))) not in self._suppliers:
            needed = set(_needed(self.graph, wanted, starts))
            found = [x for x in self.graph.suppliers if any(vars(t)["op"] in needed for t in x[0])]
            self._suppliers[key] = found, wanted, starts
        for tensors, supply in self._suppliers[key][0]:
            yield from self._feeds(tensors, supply(self))

    def _add_plan(self, key: Any, wanted: list[Any], feeds: list[tuple[Any, np.ndarray]]) -> None:
        for start, array in feeds:
            self._check_feed(start, array)
        if any(isinstance(x, Variable) and x.name == "iteration" for x in wanted):
            raise NotImplementedError(
                "A Keras optimizer's step cannot be run by a session. Use one of "
                "`tf.compat.v1.train`, such as `AdamOptimizer`."
            )
        if len(self._plans) == _MOST_PLANS:
            del self._plans[next(iter(self._plans))]
        specs = [Spec(array.shape, start.dtype) for start, array in feeds]
        self._plans[key] = Plan(self, wanted, [start for start, _ in feeds], specs)

    def _element(self, key: Any) -> Any:
        if isinstance(key, str):
            graph = self.graph
            return graph.get_tensor_by_name(key) if ":" in key else graph.get_operation_by_name(key)
        if not isinstance(key, (Tensor, Variable, Operation)) and not hasattr(key, "parts"):
            raise TypeError(
                f"A session takes tensors, variables, operations and their names, but received "
                f"{key!r:.100}. Was a tensor's Python name reused for the result of an earlier run?"
            )
        return key

    def _feeds(self, key: Any, value: Any) -> Iterator[tuple[Any, np.ndarray]]:
        if isinstance(key, tuple):
            for pair in zip(key, value, strict=True):
                yield from self._feeds(*pair)
            return
        start = self._element(key)
        if value is None or isinstance(value, Variable) or getattr(value, "node", None):
            raise TypeError(
                f"The value of a feed must be numbers or an array, but {start} received {value}. "
                "Run a tensor first, and feed its result."
            )
        if start.dtype.kind == "s":
            yield start, convert(value, start.dtype).concrete()
        else:
            yield start, np.asarray(value, start.dtype.numpy, order="C")

    def _check_feed(self, start: Any, array: np.ndarray) -> None:
        node = getattr(start, "node", start)
        if isinstance(start, Tensor):
            if node is None:
                raise ValueError(
                    f"{start} cannot be fed, since ops on it were computed at once. Make it with "
                    "`tf.compat.v1.placeholder_with_default` or `tf.compat.v1.constant`."
                )
            self.graph.producer(start)
        fits = array.ndim == start.ndim and all(map(can_match, array.shape, start.dims))
        if not fits and node not in self.graph.vague:
            raise ValueError(
                f"Cannot feed value of shape {array.shape} for Tensor "
                f"{getattr(start, 'name', '')}, which has shape {start.shape}. Reshape the value."
            )

    @contextmanager
    def as_default(self) -> Iterator[Self]:
        """Within this block, `eval` and `run` methods use this session. It stays open."""
        defaults.sessions.append(self)
        try:
            yield self
        finally:
            defaults.sessions.remove(self)

    def __enter__(self) -> Self:
        self._entered.enter_context(self.graph.as_default())
        return self._entered.enter_context(self.as_default())

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the variables' values."""
        self._entered.close()
        self._closed, self._own, self._plans = True, {}, {}


class InteractiveSession(Session):
    """A session that is the default one until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        if graph:
            self._entered.enter_context(graph.as_default())
        self._entered.enter_context(self.as_default())
