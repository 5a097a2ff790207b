"""Notices about training that runs, but is probably not what its author meant."""

from typing import Any

import numpy as np

from kerasish import tree
from kerasish.core.errors import notify
from kerasish.serialization import is_ours
from kerasish.training.sources import Arrays, Source


def about_the_split(model: Any, training: Source, validation: Source) -> None:
    """Looks for classes that only validation has, and for samples that both will have."""
    if isinstance(training, Arrays) and isinstance(validation, Arrays):
        if training.tables[0] is validation.tables[0] and training.rows != validation.rows:
            _about_classes(model._compiled_objective.loss, training, validation)
        return
    ours, theirs = (_cuts(getattr(source, "_dataset", None)) for source in (training, validation))
    if any(first is second and (a or b) for first, a in ours for second, b in theirs):
        notify(
            "The training and validation data are cut from one `shuffle` by `take` and `skip`. "
            "It reshuffles at each pass, so the model trains on the validation samples. Split "
            "first, or pass `reshuffle_each_iteration=False`."
        )


def _cuts(dataset: Any) -> list[tuple[Any, bool]]:
    """Each reshuffling stage that `dataset` reads only a part of, and whether it skips any."""
    found = []
    pending: list[tuple[Any, tuple[Any, ...]]] = [(dataset, ())]
    for stage, cuts in pending:
        role = getattr(stage, "_role", None)
        if role == "reshuffle" and cuts:
            found.append((stage, "skip" in cuts))
        # A cache repeats one pass for all that read it.
        cuts = () if role == "cache" else (*cuts, role) if role in ("take", "skip") else cuts
        pending += [(source, cuts) for source in getattr(stage, "_inputs", ())]
    return found


def _about_classes(loss: Any, training: Arrays, validation: Arrays) -> None:
    if not isinstance(training.data, tuple) or len(training.data) < 2:
        return
    for target in tree.flatten(loss.class_targets(training.data[1])):
        if not isinstance(target, np.ndarray):  # A sparse matrix may not fit in memory if dense.
            continue
        columns = target.reshape(len(target), -1)
        if target.ndim > 2 or not columns.size:
            continue
        seen, held = columns[: training.rows.stop], columns[validation.rows.start :]
        if columns.shape[1] == 1:
            missing = np.setdiff1d(held, seen)
            is_labels = (columns == columns.astype(np.int64)).all() if missing.size else False
        else:
            missing = np.flatnonzero(held.any(0) & ~seen.any(0))
            is_labels = missing.size and ((columns == 0) | (columns == 1)).all()
        if is_labels:
            notify(
                f"validation_split takes the last {len(held)} rows, which leaves the classes "
                f"{missing[:10].astype(int).tolist()} out of training. Shuffle the rows first."
            )


class MovingStatistics:
    """Tells whether BatchNormalization's averages have caught up, from how far they have moved."""

    def __init__(self, model: Any) -> None:
        self._before = {
            layer: self._moments(layer)
            for layer in model._flatten_layers()
            if hasattr(layer, "moving_variance") and is_ours(type(layer)) and layer.momentum < 1
        }

    @staticmethod
    def _moments(layer: Any) -> np.ndarray:
        return np.array([layer.moving_mean.concrete(), layer.moving_variance.concrete()], float)

    def review(self, steps: int) -> None:
        """Gives a notice for the first layer whose statistics are far off after `steps`."""
        for layer, before in self._before.items() if steps else ():
            now, kept = self._moments(layer), layer.momentum**steps
            if np.array_equal(now, before) or not np.isfinite(now).all():
                continue
            # The average is `kept` parts of its old value, and the rest is the data's.
            mean, variance = (now - kept * before) / (1 - kept)
            moving, actual = np.sqrt(np.maximum([now[1], variance], 0) + layer.epsilon + 1e-30)
            shift = np.median(abs(mean - now[0]) / moving)
            stretch = np.exp(np.median(abs(np.log(actual / moving))))
            if shift > 1 or stretch > 2:
                notify(
                    f"After {steps} steps, the moving statistics of {layer.name!r} are still far "
                    f"from the data's (the mean by {shift:.2g} deviations, the deviation by a "
                    f"factor of {stretch:.2g}), so `evaluate` and `predict` will do worse than "
                    f"training. Train for longer, or lower its momentum={layer.momentum}."
                )
                return
