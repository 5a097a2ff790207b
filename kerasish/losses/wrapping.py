"""What the loss and the metric that wrap a plain function have in common."""

from collections.abc import Callable
from typing import Any

from kerasish import serialization
from kerasish.core import DType, convert
from kerasish.losses.alignment import as_column, cast_predictions, for_user_code
from kerasish.losses.weighting import rank_of
from kerasish.serialization.configurable import set_default_name


def arguments_in(names: dict[str, Any]) -> dict[str, Any]:
    """The arguments among a constructor's `locals()`, to pass them all on."""
    return {name: value for name, value in names.items() if name not in ("self", "__class__")}


class WrapsFunction(serialization.Configurable):
    """Holds `fn(y_true, y_pred, **options)`. Each option is an attribute, read at every call."""

    dtype: DType
    _function: Callable[..., Any]

    def __init_subclass__(cls, of: Any = None, name: str | None = None, **kwargs: Any) -> None:
        """A class `of` one function has the default `name`, or else that function's."""
        super().__init_subclass__(**kwargs)
        if of is not None:
            cls._function = staticmethod(of)
            set_default_name(cls, name or of.__name__)

    def _wrap(self, fn: Callable[..., Any], options: dict[str, Any]) -> None:
        if not callable(fn):
            raise TypeError(f"Received fn={fn!r}, but expected a function of (y_true, y_pred).")
        self.fn, self._options = fn, tuple(options)
        for name, value in options.items():
            if name in vars(self) or callable(getattr(type(self), name, None)):
                raise ValueError(
                    f"{type(self).__name__} uses the name {name!r} itself. Bind that argument "
                    "with `functools.partial`."
                )
            setattr(self, name, value)

    def _wraps_our_own(self) -> bool:
        # Ops, such as those of `tf.nn`, do not align their targets.
        module = str(getattr(self.fn, "__module__", ""))
        return module.startswith(("kerasish.losses", "kerasish.metrics"))

    def _operands(self, y_true: Any, y_pred: Any, weights: Any) -> tuple[Any, Any]:
        """The arguments for `fn`. Ours check and convert their own targets."""
        if not self._wraps_our_own():
            return for_user_code(y_true, y_pred, self.dtype)
        y_pred = convert(y_pred)
        if y_pred.dtype.kind == "f":
            y_pred = cast_predictions(y_pred, self.dtype)
        sample_axes = max(1, rank_of(weights), rank_of(y_pred._keras_mask))
        if y_pred.ndim == sample_axes and hasattr(self.fn, "is_per_element"):
            y_pred = as_column(y_pred)
        return y_true, y_pred

    def _call_function(self, y_true: Any, y_pred: Any) -> Any:
        return self.fn(y_true, y_pred, **{name: getattr(self, name) for name in self._options})

    def _config_value(self, name: str) -> Any:
        return serialization.serialize(getattr(self, name))

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        if "fn" in config:
            config |= {name: self._config_value(name) for name in self._options}
        return config
