"""Finds the op, and the user's line, at which a loss loses its gradient."""

from typing import Any

from kerasish import tree
from kerasish.core import GradientTape, Tensor
from kerasish.core.errors import users_line
from kerasish.core.primitives.elementwise import MAXIMUM, STOP_GRADIENT, Cast, Elementwise
from kerasish.core.primitives.reductions import ArgExtreme


def _name_of(rule: Any) -> str:
    if isinstance(rule, ArgExtreme):
        return "`argmax`" if rule.combine is MAXIMUM else "`argmin`"
    if isinstance(rule, Cast):
        return f"a cast to {rule.dtype.name}"
    if isinstance(rule, Elementwise):
        return "a comparison" if rule.result else f"`{rule.name}`"
    return f"`{type(rule).__name__.lower()}`"


class Slopes(GradientTape):
    """A tape that tracks only what has a slope, and remembers where the rest lost it."""

    def __init__(self, watch_accessed_variables: bool = True) -> None:
        super().__init__(watch_accessed_variables=watch_accessed_variables)
        self._causes: dict[Tensor, str] = {}
        self._escape: str | None = None

    def record(self, rule: Any, operands: tuple[Tensor, ...], outs: tuple[Tensor, ...]) -> None:
        if rule is STOP_GRADIENT:  # That is meant.
            return
        if self._tracked.isdisjoint(operands):
            if cause := next(filter(None, map(self._causes.get, operands)), None):
                self._causes.update(dict.fromkeys(outs, cause))
            return
        for out in outs:
            if out.dtype.kind == "f" and getattr(rule, "partials", True):
                self._tracked.add(out)
            else:
                self._causes[out] = f"{_name_of(rule)} ({users_line()})"

    def note_escape(self, tensor: Tensor) -> None:
        if self.is_tracking(tensor):
            self._escape = f"NumPy ({users_line()})"

    def require(self, loss: Any, what: str) -> None:
        """Raises if `loss` depends on `what` was watched, but only in ways that have no slope."""
        parts = tree.flatten(loss)
        if self._tracked.isdisjoint(parts) and (
            cause := next(filter(None, map(self._causes.get, parts)), self._escape)
        ):
            raise ValueError(
                f"The loss reaches {what} only through {cause}, which has no gradient, so it "
                "cannot train the model. Compute the loss with smooth `ops` functions, such as a "
                "cross-entropy, and keep this one as a metric."
            )
