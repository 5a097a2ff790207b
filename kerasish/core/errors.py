"""The exceptions and the one kind of warning that are particular to kerasish."""

import difflib
import os
import sys
import warnings
from collections.abc import Iterable

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class NotConcrete(TypeError):
    """Python asked for a value or a size that a symbolic tensor does not have yet."""


class InvalidValue(ValueError):
    """One element of the data is illegal, such as a label that is no class.

    `problem` and `fix` are sentences. `position` is the element's index, which starts with its row.
    """

    def __init__(self, problem: str, position: tuple[int, ...], fix: str) -> None:
        super().__init__(problem, position, fix)
        self.problem, self.position, self.fix = problem, position, fix

    def __str__(self) -> str:
        if not self.position:
            return f"{self.problem}. {self.fix}"
        row, *rest = self.position
        within = f", position {', '.join(map(str, rest))}" if any(rest) else ""
        return f"{self.problem} (row {row}{within}). {self.fix}"


class Notice(UserWarning):
    """Something is suspicious or slow, but the program can go on."""


def notify(message: str) -> None:
    """Issues a `Notice` that points at the user's line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, Notice, stacklevel=level)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them when none is near."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(name, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Expected one of: {', '.join(choices)}."
