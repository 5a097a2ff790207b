"""Names the op, and the user's line, at which a gradient is lost."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from kerasish.core.detached import report_escape
from kerasish.core.primitives.elementwise import MAXIMUM, Cast, Elementwise
from kerasish.core.primitives.reductions import ArgExtreme
from kerasish.core.tensor import Tensor


class Cut(NamedTuple):
    """An op with no slope that read tracked `operands`. Its `rule` is `None` for NumPy."""

    rule: Any
    operands: Sequence[Tensor]
    line: str

    def __str__(self) -> str:
        return f"{_name_of(self.rule)} ({self.line})"

    def error(self, what: str) -> ValueError:
        """For a loss that has no other way to `what`."""
        return ValueError(
            f"The loss reaches {what} only through {self}, which has no gradient, so it cannot "
            "train the model. Compute the loss with smooth `ops` functions, such as a "
            "cross-entropy, and keep this one as a metric."
        )


Cuts = dict[Tensor, Cut]


def _name_of(rule: Any) -> str:
    if rule is None:
        return "NumPy"
    if isinstance(rule, ArgExtreme):
        return "`argmax`" if rule.combine is MAXIMUM else "`argmin`"
    if isinstance(rule, Cast):
        return f"a cast to {rule.dtype.name}"
    if isinstance(rule, Elementwise):
        return "a comparison" if rule.result else f"`{rule.name}`"
    return f"`{type(rule).__name__.lower()}`"


def _cuts_before(targets: Iterable[Tensor], entries: Sequence[Any], cuts: Cuts) -> list[Cut]:
    needed = dict.fromkeys(targets)
    for _, operands, outs in reversed(entries):
        if not needed.keys().isdisjoint(outs):
            needed.update(dict.fromkeys(operands))
    return [cuts[tensor] for tensor in needed if tensor in cuts]


def report_returns(targets: Iterable[Tensor], entries: Sequence[Any], cuts: Cuts) -> None:
    """Gives a notice for what has gone through NumPy on its way to `targets`."""
    for line in {cut.line for cut in _cuts_before(targets, entries, cuts) if cut.rule is None}:
        report_escape(line)


def cut_between(
    sources: Iterable[Tensor],
    targets: Iterable[Tensor],
    entries: Sequence[Any],
    cuts: Cuts,
    escape: Cut | None,
) -> Cut | None:
    """One of a tape's `cuts` on a way from `sources` to `targets`, or else its `escape`."""
    reached = set(sources)
    for _, operands, outs in entries:
        if not reached.isdisjoint(operands):
            reached.update(outs)
    found = [*_cuts_before(targets, entries, cuts), escape]
    return next((cut for cut in found if cut and not reached.isdisjoint(cut.operands)), None)
