"""Notices a user's loss, metric or step that pairs every target with every prediction."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from kerasish import tree
from kerasish.core import GradientTape, Tensor
from kerasish.core.errors import notify, users_line
from kerasish.core.primitives.elementwise import Elementwise
from kerasish.serialization import is_ours


def _counts(x: Tensor) -> bool:
    """Whether `x` numbers the classes, of which there may be as many as rows."""
    return x.ndim == 1 and x.node is None and x.tolist() == list(range(x.size))


class _Pairings(GradientTape):
    """Follows what is made from the targets alone, until it meets something else."""

    def __init__(self, targets: list[Tensor]) -> None:
        super().__init__(watch_accessed_variables=False)
        self._targets = set(targets)

    def record(self, rule: Any, operands: tuple[Tensor, ...], outs: tuple[Tensor, ...]) -> None:
        if self._targets.isdisjoint(operands):
            return
        others = [x for x in operands if x.dims and x not in self._targets]
        if not others:
            self._targets.update(outs)
        elif isinstance(rule, Elementwise) and len(operands) == 2 and not _counts(others[0]):
            flat, column = sorted((x.dims for x in operands), key=len)
            if len(flat) == 1 and column == (*flat, 1) and flat != (1,):
                notify(
                    f"A flat tensor meets a column ({users_line()}), so shapes (N,) and (N, 1) "
                    "broadcast to (N, N), which pairs each target with every prediction. Give "
                    "both one shape, as `ops.reshape(y_true, ops.shape(y_pred))` does."
                )


def watching_pairings(model: Any, method: str, data: Any) -> AbstractContextManager[Any]:
    """What to run a step in. It watches only if the user's own code will see narrow targets."""
    parts = tree.flatten(data[1]) if isinstance(data, tuple) and len(data) > 1 else ()
    targets = [y for y in parts if y is not None and y.dims[1:] in ((), (1,))]
    code = [getattr(model, name) for name in (method, "compute_loss", "compute_metrics")]
    code += filter(callable, tree.flatten(getattr(model, "_compiled_with", None)))
    return _Pairings(targets) if targets and not all(map(is_ours, code)) else nullcontext()
