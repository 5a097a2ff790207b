"""TensorFlow's names for errors, which catch what kerasish raises in their place."""

from typing import Any

# These come from the core and from Python, which know nothing of TensorFlow.
InvalidArgumentError = ValueError
NotFoundError = FileNotFoundError
AlreadyExistsError = FileExistsError
PermissionDeniedError = PermissionError
ResourceExhaustedError = MemoryError
UnimplementedError = NotImplementedError
# The end of a dataset's iterator.
OutOfRangeError = EOFError


class UnknownError(RuntimeError):
    """A failure of the operation `op`, and the base of the more exact errors below."""

    def __init__(self, node_def: Any, op: Any, message: str) -> None:
        super().__init__(node_def, op, message)
        self.node_def, self.op, self.message = node_def, op, message

    def __str__(self) -> str:
        return self.message


class FailedPreconditionError(UnknownError):
    """Something had to be done first, such as initializing a variable."""


class DataLossError(UnknownError):
    """A file is damaged."""


InternalError = UnknownError
# For `except` clauses.
OpError = (ValueError, OSError, MemoryError, NotImplementedError, EOFError, UnknownError)
