"""TensorFlow 1's optimizers, as settings of ours, and its `Saver`."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kerasish import optimizers, tf, tree
from kerasish.core import Tensor, Variable, convert
from kerasish.core.arguments import positive
from kerasish.core.context import recording_into
from kerasish.optimizers import schedules
from kerasish.tf import checkpoint_files as files
from kerasish.tf.compat.v1 import logging, operations, variables
from kerasish.tf.compat.v1.graphs import (
    GraphKeys,
    Operation,
    get_default_graph,
    in_graph_mode,
    recording_graph,
)
from kerasish.tf.spelling import op

checkpoint_exists = files.exists


def __getattr__(name: str) -> Any:
    if name.endswith("Optimizer"):  # `tf.train` would send the program here.
        raise AttributeError(f"`tf.compat.v1.train` has no {name!r}. Use `AdamOptimizer`.")
    return getattr(tf.train, name)


class _Momentum(optimizers.SGD):
    """Keeps a sum of gradients, not of steps, so a new rate applies to all of it at once."""

    def update(self, weight: Tensor, grad: Tensor, old: Any, rate: Tensor) -> Any:
        move, new = super().update(convert(0, grad.dtype), grad, old, convert(1, grad.dtype))
        return weight + rate * move, new


class _RMSprop(optimizers.RMSprop):
    def initial_slot(self, name: str, weight: Variable) -> Any:
        return "ones" if name == "velocity" else "zeros"


class Optimizer:
    """Makes the operations that train. `learning_rate` is a number, a tensor or a function.

    `use_locking` changes nothing, since runs never interleave their updates.
    """

    def __init__(self, make: Any, learning_rate: Any, name: str, **settings: Any) -> None:
        self._learning_rate, self._name = learning_rate, name
        self._rate: Any = None  # Its value in the step that is being taken.
        with recording_into(None):
            self._rule = make(lambda: self._rate, **settings)

    def get_name(self) -> str:
        return self._name

    def variables(self) -> list[Variable]:
        """The variables of the graph that hold its state."""
        return [x for x in self._rule.variables if x in get_default_graph().initializers]

    def minimize(
        self, loss: Any, global_step: Any = None, var_list: Any = None, *, name: str | None = None
    ) -> Any:
        """The operation that takes a step down `loss`, and adds 1 to `global_step`."""
        return self.apply_gradients(self.compute_gradients(loss, var_list), global_step, name)

    def compute_gradients(self, loss: Any, var_list: Any = None) -> list[tuple[Any, Variable]]:
        """Pairs `(gradient, variable)`, by default for every trainable variable."""
        if callable(loss) and tf.executing_eagerly():
            with tf.GradientTape() as tape:
                value = loss()
            weights = tree.flatten(tape.watched_variables() if var_list is None else var_list)
            return list(zip(tape.gradient(value, weights), weights, strict=True))
        value = loss() if callable(loss) else loss
        weights = variables.trainable_variables() if var_list is None else tree.flatten(var_list)
        if not weights:
            raise ValueError("No variables to optimize. Make them before calling `minimize`.")
        return list(zip(operations.gradients(value, weights), weights, strict=True))

    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> Operation | None:
        """The operation that takes one step. Outside a graph, it takes the step at once."""
        pairs = list(grads_and_vars)
        weights = [weight for grad, weight in pairs if grad is not None]
        if not weights:
            raise ValueError(
                f"No gradients provided for any variable: {[w.name for _, w in pairs]}. Compute "
                "the loss from them with ops that have a slope (not `argmax` or integer casts)."
            )
        rate = self._learning_rate() if callable(self._learning_rate) else self._learning_rate
        if not isinstance(rate, Tensor):
            rate = convert(rate, "float64" if weights[0].dtype == "float64" else "float32")
        inputs = [rate, *[convert(grad) for grad, _ in pairs if grad is not None]]

        def step(_: Any, rate: Tensor, *grads: Tensor) -> list[Tensor]:
            self._rate = rate
            self._rule.apply(grads, weights)
            if global_step is not None:
                global_step.assign_add(1)
            return []

        if not in_graph_mode():
            step(None, *inputs)
            return None
        self._add_slots(weights)
        return get_default_graph().add("ApplyGradients", name or self._name, step, inputs)

    def _add_slots(self, weights: list[Variable]) -> None:
        graph, rule = get_default_graph(), self._rule
        with recording_into(None):
            rule.build(weights)
            named = {
                table[weight]: f"{weight.path}/{self._name}"
                for weight in weights
                for table in rule._slots.values()
            }
            if isinstance(rule, optimizers.Adam):  # No other depends on its count of steps.
                named[rule.variables[0]] = f"{self._name}_steps"
            firsts = {x: Tensor(x.concrete()) for x in named if x not in graph.initializers}
        with graph.name_scope(None):
            for slot, first in firsts.items():
                graph.own(slot, first, named[slot])


class GradientDescentOptimizer(Optimizer):
    """Plain gradient descent."""

    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(optimizers.SGD, learning_rate, name)


class MomentumOptimizer(Optimizer):
    """Steps against a sum of gradients that keeps the share `momentum` of itself."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: float,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(_Momentum, learning_rate, name, momentum=momentum, nesterov=use_nesterov)


class AdamOptimizer(Optimizer):
    """`optimizers.Adam`, with a smaller `epsilon`."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        settings = {"beta_1": beta1, "beta_2": beta2, "epsilon": epsilon}
        super().__init__(optimizers.Adam, learning_rate, name, **settings)


class RMSPropOptimizer(Optimizer):
    """`optimizers.RMSprop`, whose mean squares start at 1."""

    def __init__(
        self,
        learning_rate: Any,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        settings = {"rho": decay, "momentum": momentum, "epsilon": epsilon, "centered": centered}
        super().__init__(_RMSprop, learning_rate, name, **settings)


class AdagradOptimizer(Optimizer):
    """`optimizers.Adagrad`, with no epsilon."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        first = positive("initial_accumulator_value", initial_accumulator_value)
        settings = {"initial_accumulator_value": first, "epsilon": 0.0}
        super().__init__(optimizers.Adagrad, learning_rate, name, **settings)


class AdadeltaOptimizer(Optimizer):
    """`optimizers.Adadelta`, with a smaller `epsilon`."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: float = 0.95,
        epsilon: float = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(optimizers.Adadelta, learning_rate, name, rho=rho, epsilon=epsilon)


def get_global_step() -> Any:
    """The graph's count of steps, or `None`."""
    graph = get_default_graph()
    named = graph.get_collection(GraphKeys.GLOBAL_VARIABLES, "global_step:0")
    return next(iter(graph.get_collection(GraphKeys.GLOBAL_STEP) + named), None)


def get_or_create_global_step() -> Any:
    """The graph's count of steps, an int64 variable."""
    if get_global_step() is None:
        keys = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
        with recording_graph("get_or_create_global_step").name_scope(None):
            variables.Variable(0, False, keys, name="global_step", dtype="int64")
    return get_global_step()


def global_step(sess: Any, global_step_tensor: Any) -> int:
    """The value of a count of steps."""
    return int(sess.run(global_step_tensor))


def _decay(schedule: Any) -> Callable[..., Any]:
    def decayed(learning_rate: Any, global_step: Any, *args: Any, **kwargs: Any) -> Any:
        return schedule(learning_rate, *args, **kwargs)(global_step)

    decayed.__doc__ = f"`schedules.{schedule.__name__}` at `global_step`."
    return op(decayed, schedule.__name__)


exponential_decay, inverse_time_decay, polynomial_decay, cosine_decay = (
    _decay(getattr(schedules, f"{name}Decay"))
    for name in ("Exponential", "InverseTime", "Polynomial", "Cosine")
)
piecewise_constant = piecewise_constant_decay = op(
    lambda x, boundaries, values: schedules.PiecewiseConstantDecay(boundaries, values)(x),
    "PiecewiseConstant",
)


class Saver:
    """Saves and restores a session's values of `var_list`: a list, or a dict by name.

    The default is every global variable that has been made so far.
    """

    def __init__(self, var_list: Any = None, *, max_to_keep: int | None = 5) -> None:
        var_list = variables.global_variables() if var_list is None else var_list
        if not var_list:
            raise ValueError("No variables to save. Make the Saver after the variables.")
        is_named = isinstance(var_list, Mapping)
        self._variables = dict(var_list) if is_named else {x.path: x for x in var_list}
        if not is_named and len(self._variables) < len(set(var_list)):
            raise ValueError("Two of the variables have one name. Pass them as a dict by name.")
        self._limit = max_to_keep
        self.last_checkpoints: list[str] = []

    def save(
        self,
        sess: Any,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        *,
        write_meta_graph: bool = False,
    ) -> str:
        """Saves to `save_path`, with `-<global_step>` after it if given, and returns that path.

        Only the values are saved, whatever `write_meta_graph` says.
        """
        path = os.fspath(save_path)
        if global_step is not None:
            is_tensor = isinstance(global_step, (Tensor, Variable))
            path += f"-{int(sess.run(global_step) if is_tensor else global_step)}"
        sess.check_initialized(list(self._variables.values()))
        with recording_into(None):
            files.write(path, {name: sess.own(x) for name, x in self._variables.items()})
        self.last_checkpoints = files.keep(
            self.last_checkpoints, path, self._limit, latest_filename
        )
        return path

    def restore(self, sess: Any, save_path: Any) -> None:
        """Gives every variable its saved value, so that none needs initializing."""
        if save_path is None or not os.path.exists(f"{save_path}.index") | files.exists(save_path):
            raise ValueError(
                f"The passed save_path is not a valid checkpoint: {save_path}. Pass the path that "
                "`save` returned, or `tf.train.latest_checkpoint(folder)`."
            )
        logging.info("Restoring parameters from %s", save_path)
        saved = files.read(save_path)
        if missing := [name for name in self._variables if name not in saved]:
            raise FileNotFoundError(
                f"Key {missing[0]} not found in checkpoint, which has {list(saved)}. Build the "
                "graph as it was when saved, after `tf.reset_default_graph()`.",
            )
        values = {x: files.fitted(name, saved[name], x) for name, x in self._variables.items()}
        for variable, value in values.items():
            sess.store(variable, value)
