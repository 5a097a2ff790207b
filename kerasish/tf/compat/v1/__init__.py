"""`tf.compat.v1`: TensorFlow 1's graphs and sessions. Other names are in `spellings`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # First, so that TensorFlow 1's own names replace these.
    from kerasish.tf import *

from kerasish.tf import __version__
from kerasish.tf.compat.v1 import spellings
from kerasish.tf.compat.v1.graphs import (
    Graph,
    GraphKeys,
    Operation,
    disable_eager_execution,
    enable_eager_execution,
    get_default_graph,
    get_default_session,
    reset_default_graph,
)
from kerasish.tf.compat.v1.operations import *
from kerasish.tf.compat.v1.sessions import ConfigProto, InteractiveSession, Session
from kerasish.tf.compat.v1.variables import (
    AUTO_REUSE,
    Variable,
    VariableScope,
    all_variables,
    get_variable,
    get_variable_scope,
    global_variables,
    global_variables_initializer,
    initialize_all_variables,
    local_variables,
    local_variables_initializer,
    trainable_variables,
    variable_scope,
    variables_initializer,
)

disable_v2_behavior, enable_v2_behavior = disable_eager_execution, enable_eager_execution
GPUOptions = ConfigProto
_FAMILIES = "data", "layers", "logging", "losses", "metrics", "summary", "train"


def __getattr__(name: str) -> Any:
    if name in _FAMILIES:
        return importlib.import_module(f"{__name__}.{name}")
    if name == "Summary":
        return type(importlib.import_module("kerasish.callbacks.events").summary())
    return spellings.find(name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_FAMILIES, *spellings.names()})
