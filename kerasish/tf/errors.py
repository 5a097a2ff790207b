"""TensorFlow's names for errors. Each is the Python error that kerasish raises in its place."""

InvalidArgumentError = ValueError
NotFoundError = FileNotFoundError
AlreadyExistsError = FileExistsError
PermissionDeniedError = PermissionError
ResourceExhaustedError = MemoryError
UnimplementedError = NotImplementedError
FailedPreconditionError = InternalError = UnknownError = RuntimeError
# The end of a dataset's iterator.
OutOfRangeError = EOFError
OpError = (ValueError, OSError, MemoryError, RuntimeError, EOFError)
