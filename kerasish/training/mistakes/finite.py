"""Stops training at a loss that is NaN or infinite, with finite weights and the likely cause."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kerasish import tree
from kerasish.core import Variable, convert
from kerasish.core.context import context
from kerasish.core.errors import InvalidValue
from kerasish.core.primitives.checks import check

_FIX = (
    "Lower the learning rate or set `clipnorm`, scale the inputs, and look in the model and the "
    "loss for a log, root or division at 0."
)
_BAD_GRADIENT = (
    "A step with a finite loss had a NaN or infinite update, as `sqrt` gives at 0, or a `where` "
    "that hides a NaN only after computing with it."
)
# A copy of the variables costs as much as some dozens of the quickest steps.
_STEPS_BETWEEN_COPIES = 5000


def check_loss(loss: Any, name: str = "loss") -> None:
    """Raises unless `loss` is finite. In compiled code, that comes before any assignment."""
    loss = convert(loss)
    if loss.dtype.kind == "f" and not (loss.node is None and np.isfinite(loss.concrete()).all()):
        name = name.replace("{", "{{").replace("}", "}}")
        check(loss, abs(loss) < math.inf, f"The {name} is {{value}}", _FIX)


def failed_loss(error: InvalidValue) -> dict[str, float]:
    """The log of the loss that `check_loss` refused. It is empty for any other error."""
    name, _, value = error.problem.removeprefix("The ").rpartition(" is ")
    return {name: float(value)} if error.fix == _FIX else {}


@contextmanager
def undone_on_failure() -> Iterator[None]:
    """Makes eager steps like compiled ones: if a check fails, no variable has changed."""
    outer, journal = context.journal, dict[Variable, np.ndarray]()
    context.journal = journal
    try:
        yield
    except InvalidValue:
        for variable, value in journal.items():
            variable.store(value)
        raise
    finally:
        context.journal = outer
        if outer is not None and not journal.keys() <= outer.keys():
            outer.update(journal | outer)


def bad_cell(batch: Any, rows: Any) -> str | None:
    """The first value in a batch that is not finite. `rows` are its rows in the whole data."""
    parts = batch if isinstance(batch, tuple) else (batch,)
    for name, part in zip(("x", "y", "sample_weight"), parts, strict=False):
        for path, array in tree.flatten_with_path(part):
            if not isinstance(array, np.ndarray) or array.dtype.kind != "f":
                continue
            if len(bad := np.argwhere(~np.isfinite(array))):
                row, *rest = map(int, bad[0])
                place = f"row {rows[row]}" if len(rows) else f"row {row} of that batch"
                if rest:
                    place += f", column {rest[0]}" if len(rest) == 1 else f", position {rest}"
                keys = "".join(f"[{key!r}]" for key in path)
                return f"{name}{keys} holds {array[tuple(bad[0])]} ({place})"
    return None


def explained(
    error: InvalidValue, when: str, batch: Any, rows: Any = (), weights: Any = ()
) -> ValueError:
    """The error for users, from that of `check_loss` in a step on `batch` with these `weights`."""
    for weight in weights:
        if weight.trainable and weight.dtype.kind == "f" and np.isnan(weight.peek()).any():
            return ValueError(f"{error.problem}{when}: {weight.path!r} holds nan. {_BAD_GRADIENT}")
    cell = bad_cell(batch, rows)
    fix = f"{cell}: fill in or drop such values." if cell else _FIX
    return ValueError(f"{error.problem}{when}, so that step was not taken. {fix}")


class Fallback:
    """Earlier values of a model's variables, for when a step with a finite loss spoils them."""

    def __init__(self, model: Any) -> None:
        self._model, self._due = model, 0
        self._values: dict[Variable, np.ndarray] = {}
        # Those of the compiled step, if there is one. To search the model takes longer.
        self.variables: list[Variable] | None = None

    def keep(self, epoch: int, steps: int) -> None:
        """Called at the start of each epoch, with the number of steps that `fit` has taken."""
        if steps >= self._due:
            self.require_finite(f"before epoch {epoch + 1}")
            model, self._epoch = self._model, epoch
            variables = self.variables or [
                *model.weights,
                *getattr(model.optimizer, "variables", ()),
            ]
            self._values = {variable: variable.peek() for variable in variables}
            self._due = steps + _STEPS_BETWEEN_COPIES

    def recover(self) -> str | None:
        """If a weight is no longer finite, goes back to the kept values, and says so."""
        for weight, old in self._values.items():
            is_watched = weight.trainable and weight.dtype.kind == "f"
            if is_watched and not np.isfinite(weight.peek()).all() and np.isfinite(old).all():
                for variable, value in self._values.items():
                    variable.store(value)
                return (
                    f"The weight {weight.path!r} is not finite, so all are back to those at the "
                    f"start of epoch {self._epoch + 1}. {_BAD_GRADIENT}"
                )
        return None

    def require_finite(self, when: str) -> None:
        """Raises, after going back, if a weight is no longer finite."""
        if story := self.recover():
            raise ValueError(f"Training failed {when}. {story} {_FIX}")
