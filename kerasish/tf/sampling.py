"""Candidate samplers, and the losses over a sample of the classes."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kerasish import ops, random
from kerasish.core import Tensor, convert
from kerasish.core.dtypes import FLOAT32, FLOAT64, INT32, INT64
from kerasish.ops import candidates
from kerasish.ops.tensors import largest
from kerasish.tf.spelling import Op, only, op, spell


def draw_key(seed: Any) -> Tensor:
    """A key for NumPy's generator, from the stream that an op's `seed` names."""
    return random.randint((4,), 0, 2**31 - 1, INT32, random.stream(seed))


def _sampled(classes: Any, each: int, count: int, unique: bool, weights: Any, seed: Any) -> Any:
    chances = weights / ops.sum(weights)
    classes = candidates.checked_classes(classes, each, chances.dims[0])
    return candidates.draw(classes, count, unique, chances, draw_key(seed))


def _sampler(weigh: Op) -> Op:
    def sample(classes: Any, each: int, count: int, unique: bool, size: int, seed: Any) -> Any:
        """`num_sampled` classes below `range_max`, and their and the true ones' expected counts."""
        return _sampled(classes, each, count, unique, weigh(ops.arange(size, dtype=FLOAT64)), seed)

    return spell(sample, "true_classes num_true num_sampled unique range_max", seed=None)


uniform_candidate_sampler = _sampler(ops.ones_like)
log_uniform_candidate_sampler = _sampler(lambda ranks: ops.log1p(1 / (ranks + 1)))


@op
def fixed_unigram_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Any = (),
    seed: Any = None,
) -> Any:
    """Draws by `unigrams ** distortion`. In a file, each follows its line's last comma."""
    only("num_shards and shard", (num_shards, shard), (1, 0))
    if vocab_file:
        lines = Path(vocab_file).read_bytes().splitlines()
        unigrams = [float(line.rpartition(b",")[2]) for line in lines if line]
    weights = np.pad(np.asarray(unigrams, float) ** distortion, (num_reserved_ids, 0))
    if len(weights) != range_max or not (weights >= 0).all() or not weights.any():
        raise ValueError(
            f"Received {len(weights)} weights, with the reserved ones, but expected {range_max}, "
            "of which none is negative and some are positive."
        )
    return _sampled(true_classes, num_true, num_sampled, unique, convert(weights), seed)


@op
def all_candidate_sampler(
    true_classes: Any, num_true: int, num_sampled: int, unique: bool, seed: Any = None
) -> Any:
    """Every class below `num_sampled`, once."""
    classes = candidates.checked_classes(true_classes, num_true, num_sampled)
    counts = ops.ones_like(classes, FLOAT32), ops.ones(num_sampled, FLOAT32)
    return candidates.Candidates(ops.arange(num_sampled, dtype=INT64), *counts)


class ComputeAccidentalHits(NamedTuple):
    """The row and the candidate of each hit, and a logit that rules it out."""

    indices: Tensor
    ids: Tensor
    weights: Tensor


@op
def compute_accidental_hits(
    true_classes: Any, sampled_candidates: Any, num_true: int, seed: Any = None
) -> ComputeAccidentalHits:
    """Where a candidate is a true class. It runs eagerly."""
    classes = candidates.checked_classes(true_classes, num_true, 2**62)
    rows, _, ids = ops.nonzero(classes[..., None] == sampled_candidates)
    weights = ops.full(rows.dims, -largest(FLOAT32), FLOAT32)
    return ComputeAccidentalHits(ops.cast(rows, INT32), ops.cast(ids, INT64), weights)


def _loss(per_row: Op, **defaults: Any) -> Op:
    def loss(weights: Any, biases: Any, labels: Any, inputs: Any, *options: Any) -> Tensor:
        """Each row's loss over its true classes and a sample, by default log-uniform, of others."""
        count, classes, each, drawn, drops_hits, *seed = options
        labels = candidates.checked_classes(labels, each, classes)
        if drawn is None:
            drawn = log_uniform_candidate_sampler(labels, each, count, True, classes, *seed)
        weights = ops.concatenate(weights) if isinstance(weights, list) else convert(weights)
        logits = candidates.sampled_logits(
            weights, convert(biases), labels, convert(inputs), drawn, drops_hits
        )
        targets = ops.cast(ops.arange(logits.dims[1]) < each, logits.dtype) / each
        return per_row(ops.broadcast_to(targets, logits.dims), logits, True)

    required = "weights biases labels inputs num_sampled num_classes"
    return spell(loss, required, num_true=1, sampled_values=None, **defaults)


sampled_softmax_loss = _loss(ops.categorical_crossentropy, remove_accidental_hits=True, seed=None)
nce_loss = _loss(
    lambda *args: ops.sum(ops.binary_crossentropy(*args), 1), remove_accidental_hits=False
)
