"""A short trial of rising learning rates, after which all is as it was."""

import copy
import gc
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from kerasish import naming, random
from kerasish.callbacks.base import CallbackList
from kerasish.core import Variable
from kerasish.core.context import context, outside_graph_mode
from kerasish.core.errors import InvalidValue, notify
from kerasish.data.caching import MemoryCache
from kerasish.jit.watches import global_generators, probe_generator
from kerasish.optimizers.schedules import rate_dtype
from kerasish.training.loop import Loop
from kerasish.training.mistakes.finite import bad_cell, explained, failed_loss
from kerasish.training.objective import Objective
from kerasish.training.opening import open_for_fit
from kerasish.training.py_dataset import PyDataset
from kerasish.training.sources import Shuffler, Stretch, positive

_FEWEST_STEPS = 10


class RateSearch(NamedTuple):
    """The loss of a batch at each learning rate. `suggestion` is `None` if the loss never fell."""

    learning_rates: np.ndarray
    losses: np.ndarray
    smoothed_losses: np.ndarray
    suggestion: float | None

    def plot(self, *, ax: Any = None, path: Any = None) -> Any:
        """The curve, with the suggestion marked. `ax` and `path` are as in `History.plot`."""
        from kerasish.plotting.curves import plot_search  # matplotlib is slow to import.

        return plot_search(self, ax, path)

    def __repr__(self) -> str:
        return f"<RateSearch of {len(self.losses)} steps, suggestion={self.suggestion}>"


@outside_graph_mode
def find_learning_rate(
    model: Any,
    x: Any,
    y: Any = None,
    batch_size: int | None = None,
    *,
    min_rate: float = 1e-6,
    max_rate: float = 10.0,
    steps: int = 100,
    shuffle: bool = True,
    class_weight: dict[int, float] | None = None,
    sample_weight: Any = None,
) -> RateSearch:
    """Trains for `steps` batches, with a rate that grows from `min_rate` to `max_rate`.

    It ends early once the loss diverges, and suggests the rate at which the loss had made half
    of its fall. The data is as in `fit`. The model, its optimizer, its metrics and the random
    state are left as they were, but a generator has given up the batches that were read.
    """
    if not getattr(model, "compiled", False) or model.optimizer is None:
        raise ValueError("Call `compile(optimizer, loss)` on the model before the search.")
    if not 0 < min_rate < max_rate < np.inf or positive(steps, "steps") < 2 * _FEWEST_STEPS:
        raise ValueError(
            f"Received {min_rate=}, {max_rate=} and {steps=}, but expected 0 < min_rate < "
            f"max_rate, and at least {2 * _FEWEST_STEPS} steps."
        )
    rates = np.geomspace(min_rate, max_rate, int(steps))
    layers, variables = model._flatten_layers(), [*model.variables, *model.metrics_variables]
    with _undone([*layers, *_readers(x)], variables) as journal:
        # Only what is not built yet is copied, since `fit` must still be the one to build it.
        ready = [layer for layer in layers if all(x.built for x in layer._flatten_layers())]
        model = copy.deepcopy(model, {id(x): x for x in [*ready, *variables]})
        optimizer = _use_stand_ins(model)
        data = _batches(model, (x, y, sample_weight), batch_size, class_weight, shuffle, len(rates))
        with closing(data):
            losses = _losses(model, optimizer, data, rates, journal)
    return _judged(rates[: len(losses)], np.array(losses), len(rates))


def _readers(data: Any) -> list[Any]:
    """`data`, and the datasets within it, if they can remember having been read."""
    if hasattr(data, "_upstream"):
        return data._upstream()
    if hasattr(data, "__array__") or not hasattr(data, "__dict__"):
        return []
    found = [data]
    for reader in found:
        inner = [x for x in vars(reader).values() if isinstance(x, PyDataset)]
        found += [x for x in inner if id(x) not in map(id, found)]
    return found


@contextmanager
def _undone(owners: list[Any], variables: list[Variable]) -> Iterator[dict[Variable, np.ndarray]]:
    """Puts back the attributes of `owners`, the random state, and each variable in the journal."""
    # A Dataset keeps these in closures, and uses them on other threads, which have no journal.
    hidden = [x for x in gc.get_objects() if type(x) in (random.SeedGenerator, MemoryCache)]
    seeds = [x.state for x in hidden if hasattr(x, "state")]
    owners = owners + [x for x in hidden if type(x) is MemoryCache]
    journal = {variable: variable.peek() for variable in [*variables, *seeds]}
    streams, outer = set(random._streams), context.journal
    held = [value for owner in owners for value in vars(owner).values()]
    with ExitStack() as stack:
        tables: list[Any] = [*map(vars, owners), naming._uses]
        for attributes in tables:
            stack.callback(attributes.update, attributes.copy())
            stack.callback(attributes.clear)
        for thing in *global_generators(), random._seeds, *held:
            if generator := probe_generator(thing, ""):
                stack.callback(generator.change.undo)
        if torch := sys.modules.get("torch"):  # Its DataLoader shuffles by this.
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        context.journal = journal
        try:
            yield journal
        finally:
            context.journal = outer
            for variable, value in journal.items():
                variable.store(value)
            for new in map(random._streams.__getitem__, random._streams.keys() - streams):
                new.state.assign(random._first_key(new.seed))


def _use_stand_ins(model: Any) -> Any:
    """Gives the model an optimizer and metrics that can be thrown away, and returns the former."""
    # The copy has slots of its own, for the same weights.
    outer = copy.deepcopy(model.optimizer, {id(x): x for x in [model, *model.variables]})
    optimizer = getattr(outer, "inner_optimizer", outer)
    if hasattr(optimizer, "optimizers"):
        raise ValueError(
            f"A {type(optimizer).__name__} has no one learning rate to search for. Compile the "
            "model with one of its optimizers for the search."
        )
    optimizer._learning_rate = Variable(0, dtype=rate_dtype(), trainable=False, name="rate")
    optimizer.decay = 0.0
    objective = Objective(model, **model._compiled_with)
    vars(model).update(optimizer=outer, _compiled_objective=objective)
    vars(model).pop("_compiled_steps", None)
    return optimizer


def _batches(
    model: Any, parts: Any, batch_size: Any, class_weight: Any, shuffle: bool, steps: int
) -> Any:
    """Batches without end."""
    if isinstance(parts[0], PyDataset):  # These often shuffle in place, which cannot be undone.
        vars(parts[0]).update(on_epoch_begin=lambda: None, on_epoch_end=lambda: None)
    source, _ = open_for_fit(model, parts, batch_size, class_weight)
    source.limit(None if source.batches else steps, "steps")
    source.shuffler = Shuffler(0) if shuffle else None
    source = Loop(model, "train", source, CallbackList()).source
    for epoch in count():
        for portion in source.portions(epoch, 1, 0):
            yield portion.batch(portion.rows) if type(portion) is Stretch else portion


def _losses(model: Any, optimizer: Any, data: Any, rates: np.ndarray, journal: Any) -> list[float]:
    losses: list[float] = []
    calls = int(optimizer._calls)
    for rate, batch in zip(rates, data, strict=False):
        optimizer.learning_rate = float(rate)
        step = model._compiled_steps["train_on_batch"]
        if program := step.program(batch):
            journal.update({x: x.peek() for x in program.variables if x not in journal})
        try:
            logs = step(batch)
        except InvalidValue as error:
            if not failed_loss(error):
                error.add_note(f"That is in batch {len(losses) + 1} of the search.")
                raise
            if not losses or bad_cell(batch, ()):
                raise explained(error, f" in batch {len(losses) + 1}", batch) from None
            break
        if "loss" not in logs:
            raise ValueError(f'The search needs a "loss", but `train_step` logs {list(logs)}.')
        losses.append(float(np.mean(logs["loss"])))
        if len(losses) > _FEWEST_STEPS:
            early = losses[:_FEWEST_STEPS]
            if min(losses[-3:]) > max(early) + abs(np.mean(early)):
                break
    if int(optimizer._calls) == calls:
        raise ValueError("The search needs a `train_step` that updates with `self.optimizer`.")
    return losses


def _judged(rates: np.ndarray, losses: np.ndarray, steps: int) -> RateSearch:
    """Smooths over a window about each step, since an average of the past alone would lag."""
    reach = max(2, steps // 30)
    windows = [losses[max(0, n - reach) : n + reach + 1] for n in range(len(losses))]
    smoothed = np.array([window.mean() for window in windows])
    lowest, first = int(smoothed.argmin()), np.median(losses[:_FEWEST_STEPS])
    fall = first - smoothed[lowest]
    # Batches differ even where nothing is learnt.
    noise = np.median(np.abs(np.diff(losses[: max(_FEWEST_STEPS, lowest // 2)], prepend=first)))
    high = np.flatnonzero(smoothed[:lowest] > first - fall / 2)
    if len(high) and fall > 4 * noise / (2 * reach + 1) ** 0.5:
        return RateSearch(rates, losses, smoothed, float(f"{rates[high[-1] + 1]:.2g}"))
    notify(
        f"The loss did not clearly fall at any rate from {rates[0]:.2g} to {rates[-1]:.2g}, so "
        "there is no suggestion. Try a wider range, more `steps` or larger batches."
    )
    return RateSearch(rates, losses, smoothed, None)
