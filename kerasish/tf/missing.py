"""What to tell a program that asks for a name which `tf` does not have."""

import difflib
import importlib
from collections.abc import Iterable

from kerasish.left_out import refuse


def explain(name: str, known: Iterable[str]) -> AttributeError:
    """The error for `tf.<name>`. That for a name which is left out on purpose is raised here."""
    refuse(f"tf.{name}")
    if hasattr(importlib.import_module("kerasish.tf.compat.v1"), name):
        return AttributeError(
            f"`tf.{name}` belongs to TensorFlow 1. Run the script with `python -m kerasish run "
            f"--tf1 script.py`, or write `tf.compat.v1.{name}`."
        )
    hints = [f" Did you mean `tf.{near}`?" for near in difflib.get_close_matches(name, known, 1)]
    return AttributeError(f"kerasish has no `tf.{name}`.{''.join(hints)}")
