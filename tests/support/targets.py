"""Small batches of targets and predictions, shared by the tests of losses and metrics."""

import numpy as np
from scipy.special import expit, softmax

_rng = np.random.default_rng(0)
ROWS, CLASSES = 12, 4


def _normal(*shape):
    return _rng.normal(size=shape).astype("float32")


_logits, _labels = 2 * _normal(ROWS, CLASSES), _rng.integers(0, CLASSES, ROWS).astype("int32")
_one_hot = np.eye(CLASSES, dtype="float32")[_labels]
_flags = (_normal(ROWS, CLASSES) + _logits > 0).astype("float32")
WEIGHTS = np.abs(_normal(ROWS))
DATA = {
    "real": (_normal(ROWS, CLASSES), _logits),
    "positive": (np.exp(_normal(ROWS, CLASSES)), np.exp(_logits / 2)),
    "binary": (_flags, expit(_logits)),
    "binary_logits": (_flags, _logits),
    "signs": (2 * _flags - 1, _logits),
    "one_hot": (_one_hot, softmax(_logits, -1)),
    "one_hot_logits": (_one_hot, _logits),
    "sparse": (_labels, softmax(_logits, -1)),
    "sparse_logits": (_labels, _logits),
    "sorted_ids": (_labels, np.argsort(-_logits, -1).astype("int32")),
    "classes": (_labels, _logits.argmax(-1).astype("float32")),
    "embeddings": (np.minimum(_labels, 2), _logits / np.linalg.norm(_logits, axis=1)[:, None]),
    "spelt": (np.stack([_labels % 2 + 1, _labels % 3], 1), _normal(ROWS, 5, 3)),
    "equal": (_flags, (_logits > 0).astype("float32")),
}
