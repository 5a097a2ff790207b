"""Notices validation or test data that is badly split from the training data."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from kerasish import tree
from kerasish.core.errors import notify
from kerasish.training.sources import Arrays, Source

Cuts = list[tuple[object, set[object]]]
_identities: WeakKeyDictionary[Any, object] = WeakKeyDictionary()


def about_the_split(model: Any, training: Source, validation: Source) -> None:
    """Looks for classes that only validation has, and for samples that both will have."""
    if isinstance(training, Arrays) and isinstance(validation, Arrays):
        if training.tables[0] is validation.tables[0] and training.rows != validation.rows:
            _about_classes(model._compiled_objective.loss, training, validation)
        return
    _about_cuts(_cuts(training), _cuts(validation), "validation")


def note_training_data(model: Any, source: Source) -> None:
    """Keeps what `about_the_test_set` needs to know of the data that `model` trains on."""
    model._compiled_objective.trained_on = _cuts(source)


def about_the_test_set(model: Any, source: Source) -> None:
    """Looks for samples that the latest `fit` has had too."""
    _about_cuts(model._compiled_objective.trained_on, _cuts(source), "test")


def _about_cuts(ours: Cuts, theirs: Cuts, role: str) -> None:
    if any(first == second and a != b and a and b for first, a in ours for second, b in theirs):
        notify(
            f"The training and {role} data are parts of one `shuffle`, as `take` and `skip` cut "
            f"them. It reshuffles at each pass, so the model trains on the {role} samples. Split "
            "first, or pass `reshuffle_each_iteration=False`."
        )


def _cuts(source: Source) -> Cuts:
    """Each reshuffling stage that `source` reads, and the stages that pick a part of it."""
    found = []
    pending: list[Any] = [(getattr(source, "_dataset", None), set(), set())]
    for stage, cuts, filters in pending:
        role = getattr(stage, "_role", None)
        if role == "reshuffle":
            # After another cut, a `take` only shortens that part.
            found.append((_identity(stage), cuts - {"take"} or cuts))
        elif role == "cache":  # It repeats one pass for all that read it.
            cuts, filters = set(), set()
        elif role == "filter":
            filters = filters | {_identity(stage)}
        elif role == "enumerate":  # Only with these numbers does a filter pick by position.
            cuts = cuts | filters
        elif role:
            cuts = cuts | {role if role == "take" else _identity(stage)}
        pending += [(inner, cuts, filters) for inner in getattr(stage, "_inputs", ())]
    return found


def _identity(stage: Any) -> object:
    """What stands for `stage` in a model, which must not keep its data alive."""
    return _identities.setdefault(stage, object())


def _about_classes(loss: Any, training: Arrays, validation: Arrays) -> None:
    if not isinstance(training.data, tuple) or len(training.data) < 2:
        return
    inputs = tree.flatten(training.data[0])
    for target in tree.flatten(loss.class_targets(training.data[1])):
        if any(target is x for x in inputs):  # An autoencoder's columns are no classes.
            continue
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
