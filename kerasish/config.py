"""`keras.config`: process-wide defaults. Compiled code notices when one changes."""

from kerasish.core import devices, errors
from kerasish.core.settings import settings
from kerasish.dtype_policies import dtype_policy as dtype_policy
from kerasish.dtype_policies import set_dtype_policy as set_dtype_policy
from kerasish.executors.xla import hardware

_FLOATS = ("bfloat16", "float16", "float32", "float64")
_FORMATS = ("channels_first", "channels_last")


def backend() -> str:
    """The name of the engine, which is always our own."""
    return "kerasish"


def floatx() -> str:
    """The default float type."""
    return settings.floatx


def set_floatx(value: str) -> None:
    """Sets the float type of layers, losses and tensors that are made from now on."""
    if value not in _FLOATS:
        raise ValueError(f"Received the float type {value!r}, but expected one of {_FLOATS}.")
    settings.floatx = _FLOATS[_FLOATS.index(value)]


def epsilon() -> float:
    """The small number that keeps divisions and logarithms finite."""
    return settings.epsilon


def set_epsilon(value: float) -> None:
    """Sets the result of `epsilon`."""
    if not value >= 0:
        raise ValueError(f"Received the epsilon {value!r}, but expected a small positive number.")
    settings.epsilon = float(value)


def image_data_format() -> str:
    """Where images have their channels by default: "channels_last" or "channels_first"."""
    return settings.image_data_format


def set_image_data_format(data_format: str) -> None:
    """Sets the result of `image_data_format`."""
    if str(data_format).lower() not in _FORMATS:
        raise ValueError(f"Received data_format={data_format!r}, but expected one of {_FORMATS}.")
    settings.image_data_format = data_format.lower()


def executor() -> str:
    """What runs graphs on the CPU: "native" machine code, the "reference" in NumPy, or "xla"."""
    return settings.executor


def set_executor(name: str) -> None:
    """Chooses the executor, as the environment variable KERASISH_EXECUTOR does at the start."""
    settings.choose_executor(name)


def device() -> str:
    """The device on which compiled code runs now, or the first of several."""
    return devices.current().devices[0]


def set_device(name: str) -> None:
    """Runs compiled code on "cpu", "gpu" or "gpu:1", as KERASISH_DEVICE does at the start."""
    settings.devices = hardware.checked(name)


def is_traceback_filtering_enabled() -> bool:
    """Whether the tracebacks of mistakes leave out the frames inside kerasish."""
    return errors.shortens_tracebacks


def enable_traceback_filtering() -> None:
    """Makes tracebacks end at the user's line, as they do at the start."""
    errors.shortens_tracebacks = True


def disable_traceback_filtering() -> None:
    """Keeps every frame in tracebacks."""
    errors.shortens_tracebacks = False
