"""The base class of metrics: state that batches add to."""

from functools import partial
from typing import Any

import numpy as np

from kerasish import initializers, keras2, naming, serialization
from kerasish.core import Tensor, Variable
from kerasish.core.context import context, initializing
from kerasish.core.dtypes import FLOAT64
from kerasish.core.stateless import run_stateless
from kerasish.dtype_policies import compute_dtype_of


def _leaves(value: Any) -> Any:
    # Not `tree.flatten`, which cannot sort keys of mixed types.
    if not isinstance(value, (list, tuple, dict)):
        return (value,)
    items = value.values() if isinstance(value, dict) else value
    return [leaf for item in items for leaf in _leaves(item)]


class Metric(keras2.Resettable, serialization.Configurable):
    """A result that builds up over batches.

    A subclass makes its state with `add_variable`, and writes `update_state` and `result`.
    Metrics and variables that it keeps in attributes, lists and dicts are part of its state.
    """

    _unguarded = frozenset({"_first_values"})

    def __init__(self, dtype: Any = None, name: str | None = None) -> None:
        self.name = name or naming.unique_name(type(self).__name__)
        self.dtype = compute_dtype_of(dtype)
        self._first_values: dict[Variable, np.ndarray] = {}

    def add_variable(
        self,
        shape: Any,
        initializer: Any,
        dtype: Any = None,
        aggregation: str = "sum",
        name: str | None = None,
    ) -> Variable:
        """A new variable of this metric, which `reset_state` returns to its first value."""
        if "_first_values" not in vars(self):
            raise RuntimeError(f"Call `super().__init__()` first in {type(self).__name__}.")
        with initializing(self):
            make = initializers.get("zeros" if initializer is None else initializer)
            variable = Variable(
                make, shape, dtype or self.dtype, False, aggregation=aggregation, name=name
            )
            variable.path = f"{self.name}/{variable.name}"
            self._first_values[variable] = variable.concrete()
        return variable

    @keras2.name_first
    def add_weight(
        self, shape: Any = (), initializer: Any = None, dtype: Any = None, name: str | None = None
    ) -> Variable:
        """`add_variable`, for a scalar zero unless told otherwise."""
        return self.add_variable(shape, initializer, dtype, name=name)

    def _add_total(self, name: str, shape: Any = ()) -> Variable:
        # In float32 a count stalls at 2**24, and a sum drifts long before that.
        return self.add_variable(shape, "zeros", FLOAT64, name=name)

    def _held(self) -> list[Any]:
        """The metrics and variables in attributes that `add_variable` did not make."""
        if type(self).__module__.startswith(__package__):
            return []  # Ours hold none, and they are reset at every epoch.
        own = self._first_values
        return [
            item
            for value in vars(self).values()
            if isinstance(value, (Metric, Variable, list, tuple, dict)) and value is not own
            for item in _leaves(value)
            if isinstance(item, Metric) or (isinstance(item, Variable) and item not in own)
        ]

    @property
    def variables(self) -> list[Variable]:
        """All of the state, that of nested metrics included."""
        found = list(self._first_values)
        for item in self._held():
            found += item.variables if isinstance(item, Metric) else [item]
        return list(dict.fromkeys(found))

    def reset_state(self) -> None:
        """Forgets every batch."""
        for variable, first in self._first_values.items():
            if context.trace:
                variable.assign(first)
            else:
                variable.store(first)
        for item in self._held():
            if isinstance(item, Metric):
                item.reset_state()
            else:
                item.assign(np.zeros(item.dims))

    def update_state(self, *args: Any, **kwargs: Any) -> Any:
        """Adds one batch to the state."""
        raise NotImplementedError(f"{type(self).__name__} needs an `update_state` method.")

    def result(self) -> Tensor:
        """The metric's value over the batches so far."""
        raise NotImplementedError(f"{type(self).__name__} needs a `result` method.")

    def stateless_update_state(self, metric_variables: Any, *args: Any, **kwargs: Any) -> Any:
        """`update_state` on these values of `variables`. Returns the new values."""
        update = partial(self.update_state, *args, **kwargs)
        return run_stateless(update, metric_variables=(self.variables, metric_variables))[1][0]

    def stateless_result(self, metric_variables: Any) -> Tensor:
        """`result` for these values of `variables`."""
        return run_stateless(self.result, metric_variables=(self.variables, metric_variables))[0]

    def stateless_reset_state(self) -> list[Tensor]:
        """The values that `reset_state` would give to `variables`."""
        return run_stateless(self.reset_state, variables=(self.variables, self.variables))[1][0]

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        """`update_state`, and then `result`."""
        self.update_state(*args, **kwargs)
        return self.result()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name}>"
