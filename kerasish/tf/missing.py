"""What to tell a program that asks for a name which `tf` does not have."""

import difflib
import importlib
import re
import sys
from collections.abc import Callable, Iterable
from typing import NoReturn

from kerasish.left_out import refuse

# Patterns for the names within a family.
_MEMBERS = {
    r"linalg\.(LinearOperator.*|experimental)": "Use dense matrices and `tf.linalg`'s functions",
    r"nn\.ctc_.*_decoder": "It gives sparse tensors. Use `keras.ops.ctc_decode`",
    r"(nn|io)\..*_sparse": "Use dense tensors, padded with `padded_batch` or masked",
    r"nn\.RNNCell.*": "Use the `dropout` of Keras's cells, or write a cell for `layers.RNN`",
    r".*learned_unigram_candidate_sampler": "Give the counts to `fixed_unigram_candidate_sampler`",
    r"random\.create_rng_state": "Use `tf.random.Generator.from_seed`",
    r"math\.sobol_sample": "Use `scipy.stats.qmc.Sobol`",
    r"math\.special\.(bessel_[jy].|dawsn|expint|fresnel_.*|spence)": "Use `scipy.special`",
    r"io\..*(TFRecord|Feature|parse_|serialize_|_proto|_example).*": (
        "It belongs to TFRecord files. Keep the data in NumPy, CSV or image files, and read those "
        "with `tf.data.Dataset`"
    ),
    r"io\.write_graph": 'Use `model.export(path, format="onnx")`',
    r".*decode_jxl": "Convert the files to PNG, JPEG or WebP",
    r"image\.generate_bounding_box_proposals": "Use `top_k` and `non_max_suppression`",
    r"strings\.unicode_script": "Use the `regex` package in `tf.py_function`",
    r"config\.experimental_connect_to_.*": "Programs run on one machine",
    r"lookup\.experimental": "Use `StaticHashTable`, or a dict in `tf.py_function`",
    r"signal\.(.*fftnd)": "Use the transforms of one, two or three axes",
    r"signal\.(.*mdct|vorbis_window|kaiser_bessel_derived_window)": "Use `stft` or `dct`",
}


def _unknown(name: str, known: Iterable[str]) -> AttributeError:
    hints = [f" Did you mean `tf.{near}`?" for near in difflib.get_close_matches(name, known, 1)]
    return AttributeError(f"kerasish has no `tf.{name}`.{''.join(hints)}")


def left_out(family: str) -> Callable[[str], NoReturn]:
    """The `__getattr__` of the module `tf.<family>`."""
    module = sys._getframe(1).f_globals

    def lacks(name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        known = [f"{family}.{own}" for own in module]
        path = f"{family}.{name}"
        fixes = (fix for pattern, fix in _MEMBERS.items() if re.fullmatch(pattern, path))
        refuse(f"tf.{path}", next(fixes, None))
        raise _unknown(path, known)

    return lacks


def explain(name: str, known: Iterable[str]) -> AttributeError:
    """The error for `tf.<name>`. That for a name which is left out on purpose is raised here."""
    refuse(f"tf.{name}")
    if hasattr(importlib.import_module("kerasish.tf.compat.v1"), name):
        return AttributeError(
            f"`tf.{name}` belongs to TensorFlow 1. Run the script with `python -m kerasish run "
            f"--tf1 script.py`, or write `tf.compat.v1.{name}`."
        )
    return _unknown(name, known)
