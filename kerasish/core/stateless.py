"""Runs code on given values of variables, and keeps its assignments apart."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from kerasish.core.context import context
from kerasish.core.conversion import convert
from kerasish.core.graph import Node
from kerasish.core.primitives.elementwise import IDENTITY
from kerasish.core.tensor import Tensor
from kerasish.core.tracing import Trace
from kerasish.core.variable import Variable


class StatelessScope(Trace):
    """A `with` block that changes no variable. `state_mapping` is pairs `(variable, value)`.

    Those variables are read as those values, which a tape can watch. `get_current_value` gives
    what has been assigned, and with `collect_losses`, `losses` has what layers added. Variables
    that are made in the block get their first values at once, whatever `initialize_variables` is.
    """

    is_stateless = True
    status: Any

    def __init__(
        self,
        state_mapping: Iterable[tuple[Variable, Any]] | None = None,
        collect_losses: bool = False,
        initialize_variables: bool = True,
    ) -> None:
        super().__init__()
        self.collect_losses, self.initialize_variables = collect_losses, initialize_variables
        self.losses: list[Tensor] = []
        for pair in state_mapping or ():
            self.add_update(pair)

    def add_update(self, update: tuple[Variable, Any]) -> None:
        """Gives a variable a value for the rest of the block."""
        variable, value = update
        if not isinstance(variable, Variable):
            raise ValueError(f"Expected pairs (variable, value), but received {update!r:.100}.")
        self.write(variable, variable._checked(convert(value, variable.dtype)))

    def add_loss(self, loss: Any) -> None:
        """Hears of a loss that a layer has added."""
        if self.collect_losses:
            self.losses.append(convert(loss))

    def get_current_value(self, variable: Variable) -> Tensor | None:
        """The value that `variable` was given or assigned in the block, if any."""
        return self.current.get(variable)

    def __enter__(self) -> Self:
        # In all but variables, this stands for whatever is under way.
        self._outer = outer = context.trace
        self.status, self.is_eager = outer and outer.status, not outer or outer.is_eager
        if outer:
            self.is_body, self.effects = outer.is_body, outer.effects
        context.trace = self
        return self

    def __exit__(self, *exception: object) -> None:
        context.trace = self._outer

    def replaces(self, variable: Variable) -> bool:
        return variable in self.current or bool(self._outer and self._outer.replaces(variable))

    def read(self, variable: Variable) -> Tensor:
        if variable in self.current:
            return IDENTITY(self.current[variable])  # The reader marks it as the variable's.
        return self._outer.read(variable) if self._outer else Tensor(variable.peek())

    def write(self, variable: Variable, value: Tensor) -> None:
        self.current[variable] = value

    def capture(self, tensor: Tensor) -> Node | None:
        return self._outer.capture(tensor) if self._outer else None

    def unroll(self, steps: float) -> None:
        if self._outer:
            self._outer.unroll(steps)


def run_stateless(
    function: Callable[[], Any], **groups: tuple[Sequence[Variable], Sequence[Any]]
) -> tuple[Any, list[list[Tensor]]]:
    """`function()` on each group of `(variables, values)`, and the groups' values afterwards."""
    for name, (variables, values) in groups.items():
        if len(variables) != len(values):
            raise ValueError(
                f"Received {len(values)} values as `{name}`, but expected {len(variables)}: one "
                "for each of those variables, in their order."
            )
    pairs = [pair for group in groups.values() for pair in zip(*group, strict=True)]
    with StatelessScope(pairs) as scope:
        result = function()
    return result, [[scope.current[v] for v in variables] for variables, _ in groups.values()]
