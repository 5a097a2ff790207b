"""Traces a function only if its graph would mean the same as running it each time."""

import dis
import traceback
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from kerasish.core import Spec, Tensor, Variable
from kerasish.core.context import context
from kerasish.core.errors import NotConcrete
from kerasish.core.graph import Graph
from kerasish.core.tracing import trace
from kerasish.jit.snapshot import Change, Snapshot, is_library

# One trace may build layers, and two more must then agree.
_MOST_TRACES = 3


class Traced(NamedTuple):
    """A graph, its state, and the guard that says whether it is still right."""

    graph: Graph
    variables: list[Variable]
    guard: Snapshot


class Untraceable(Exception):
    """The function has to run eagerly. The message says why, and names the line.

    If `may_pass`, the cause may be a one-off, such as a cache that the first call fills.
    """

    def __init__(self, reason: str, may_pass: bool = False) -> None:
        super().__init__(reason)
        self.may_pass = may_pass


def trace_faithfully(
    root: Callable[..., Any], flat: Callable[..., Sequence[Tensor]], specs: Sequence[Spec]
) -> Traced:
    """Traces `flat`, which calls `root`. If that fails, it leaves no state behind."""
    guard, previous = Snapshot(root), None
    for _ in range(_MOST_TRACES):
        graph, variables = _trace_without_effects(flat, specs, guard)
        if not guard.holds():  # Something was built.
            guard = Snapshot(root)
        # A clock or an unseeded generator leaves no mark, except that two traces differ.
        outcome = guard.functions and (graph.fingerprint(), list(map(id, variables)))
        if not guard.functions or (previous and outcome == previous[0]):
            return Traced(graph, variables, guard)
        previous = outcome, variables
    place = _place(guard, {"random", "default_rng", "time", "next", "Variable"})
    raise Untraceable(
        f"it computes something else, or makes new weights, each time that it runs{place}. Draw "
        "random numbers with `keras.random`, and make layers in `__init__` or `build`"
    )


def _trace_without_effects(
    flat: Callable[..., Sequence[Tensor]], specs: Sequence[Spec], guard: Snapshot
) -> tuple[Graph, list[Variable]]:
    initialized: list[object] = []
    outer, context.initialized = context.initialized, initialized
    try:
        result = trace(flat, specs)
    except Exception as error:
        _undo(guard, initialized)
        if not any(isinstance(cause, NotConcrete) for cause in _causes(error)):
            raise
        raise Untraceable(
            f"it needs the values of a tensor in Python{_failing_line(error)}. Use `ops` "
            "functions in place of NumPy, and `ops.where` in place of `if`"
        ) from None
    finally:
        context.initialized = outer
    if changes := _undo(guard, initialized):
        name = changes[0].name
        raise Untraceable(
            f"it changes `{name}`{_place(guard, {name})}, which compiled code would do only once. "
            "Keep what changes in a weight, and draw random numbers with `keras.random`",
            may_pass=True,
        )
    return result


def _undo(guard: Snapshot, initialized: list[object]) -> list[Change]:
    """Takes back what a trace changed, except for the set-up of the `initialized` objects."""
    exempt = set(map(id, initialized))
    changes = [change for change in guard.changes() if id(change.owner) not in exempt]
    for change in changes:
        change.undo()
    return changes


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _failing_line(error: BaseException) -> str:
    lines = [
        f" ({frame.f_code.co_filename}, line {line})"
        for cause in _causes(error)
        for frame, line in traceback.walk_tb(cause.__traceback__)
        if not is_library(frame.f_globals.get("__name__"))
    ]
    return lines[-1] if lines else ""


def _place(guard: Snapshot, names: set[str]) -> str:
    """The user's line that assigns to one of `names`, or else that mentions one."""
    codes = [function.__code__ for function in guard.functions]
    mentions = []
    for code in codes:
        for instruction in dis.get_instructions(code):
            if isinstance(name := instruction.argval, CodeType):
                codes.append(name)
            elif isinstance(name, str) and name in names and instruction.positions:
                text = f" ({code.co_filename}, line {instruction.positions.lineno})"
                mentions.append((not instruction.opname.startswith("STORE"), len(mentions), text))
    return min(mentions)[-1] if mentions else ""
