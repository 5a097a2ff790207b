"""`tf.data.Options`: hints, all of which kerasish's one way of running a pipeline satisfies."""

from typing import Any

from kerasish.core.errors import suggest


class Options:
    """Settings that allow TensorFlow to reorder, shard or tune. None of them changes a result."""

    _GROUPS = ("autotune", "threading", "experimental_distribute", "experimental_optimization")
    _FLAGS = ("deterministic", "experimental_deterministic", "experimental_slack")

    def __init__(self) -> None:
        vars(self).update(dict.fromkeys(self._FLAGS))
        vars(self).update({name: _Group() for name in self._GROUPS})

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._FLAGS:
            raise AttributeError(f"{name!r} is no option. {suggest(name, self._FLAGS)}")
        vars(self)[name] = value

    def merge(self, options: "Options") -> "Options":
        """New options: these, and on top of them all that `options` has set."""
        merged = Options()
        for name, value in [*vars(self).items(), *vars(options).items()]:
            if name in self._GROUPS:
                vars(getattr(merged, name)).update(vars(value))
            elif value is not None:
                setattr(merged, name, value)
        return merged


class _Group:
    """Some options, such as those on threads."""
