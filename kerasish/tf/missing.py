"""What to tell a program that asks for a name which `tf` does not have."""

import difflib
import importlib
from collections.abc import Iterable

_PAD = "Use dense tensors, padded with `padded_batch` or masked"
_ALTERNATIVES = {
    "saved_model": 'Use `model.save("model.keras")` or `tf.train.Checkpoint`',
    "lite": "Export the model to ONNX, which runs on phones too",
    "estimator": "Use a Keras model with `compile` and `fit`",
    "contrib": "Use `tf.keras.layers` and `tf.nn`",
    "feature_column": "Use Keras's preprocessing layers",
    **dict.fromkeys(["ragged", "RaggedTensor", "RaggedTensorSpec"], _PAD),
    **dict.fromkeys(["sparse", "SparseTensor", "SparseTensorSpec", "sets"], _PAD),
}


class OutOfScope(NotImplementedError, AttributeError):
    """A part of TensorFlow that kerasish leaves out. `hasattr` finds it absent."""


def out_of_scope(name: str) -> OutOfScope | None:
    """The error for `tf.<name>`, if that is left out on purpose."""
    if name not in _ALTERNATIVES:
        return None
    return OutOfScope(f"`tf.{name}` is out of scope for kerasish. {_ALTERNATIVES[name]}.")


def explain(name: str, known: Iterable[str]) -> AttributeError:
    """The error for `tf.<name>`."""
    if error := out_of_scope(name):
        return error
    if hasattr(importlib.import_module("kerasish.tf.compat.v1"), name):
        return AttributeError(
            f"`tf.{name}` belongs to TensorFlow 1. Run the script with `python -m kerasish run "
            f"--tf1 script.py`, or write `tf.compat.v1.{name}`."
        )
    hints = [f" Did you mean `tf.{near}`?" for near in difflib.get_close_matches(name, known, 1)]
    return AttributeError(f"kerasish has no `tf.{name}`.{''.join(hints)}")
