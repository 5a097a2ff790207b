"""Time every case in `sweep_cases.py` through each interface, beside Keras on each backend.

    python sweep.py --json FILE [--peers PEERS_PYTHON] [--cells REGEX] [--only kerasish,keras-jax]
    python sweep.py --json FILE --report [--cells REGEX]

A cell is named family/case/size/interface, as in layer/LSTM/small/fit. Its figure is the median
time of one batch after a warm-up, whose own time is recorded too. The interfaces:

    eager      a call of the layer, loss or metric alone
    predict, evaluate, on_batch (predict_on_batch)
               whole calls
    fit        the epochs of one call, after the first
    tape       an eager training step: tf.GradientTape, torch's backward or jax.grad
    function   that step under tf.function or jax.jit

Keras takes tens of milliseconds to start a pass over arrays, which would swamp data this short. So
its clock starts at the first batch, while kerasish is charged for the whole pass. A cell's result
is the root mean square of its last output, loss or score.

One process runs all of a contestant's cells, and a new one takes over after a crash. New figures
are merged into FILE, so the peers' can stay while kerasish is measured again.
"""

import argparse
import faulthandler
import gc
import importlib
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import groupby
from pathlib import Path

import numpy as np
import processes
from sweep_cases import CASES, tensorflow

TIMING_SECONDS = 0.1
TIMEOUT_SECONDS = 120
FIGURES = "{step_us:11.1f} us/step  warm-up {warm_up_s:6.2f} s  result {result:.5g}"
# name: (library, Keras backend)
CONTESTANTS = {
    "kerasish": ("kerasish", ""),
    "keras-tf": ("keras", "tensorflow"),
    "keras-jax": ("keras", "jax"),
    "keras-torch": ("keras", "torch"),
    "onnxruntime": ("kerasish", ""),  # It runs what kerasish exports.
}


class Unsupported(Exception):
    """The contestant has no such form, so the cell is skipped."""


class Stopwatch:
    """Times rounds of `steps` batches: one to warm up, then enough to fill TIMING_SECONDS."""

    def __init__(self, steps):
        self.steps, self.rounds, self.spent = steps, [], 0.0
        self.start = self.counted_from = time.perf_counter()

    def forgive(self):
        """Leaves out what has passed of this round, unless it is the warm-up."""
        if self.rounds:
            self.counted_from = time.perf_counter()

    def lap(self):
        """Ends a round, and says whether that was enough."""
        now = time.perf_counter()
        self.spent += now - self.start if self.rounds else 0
        self.rounds.append(now - self.counted_from)
        self.start = self.counted_from = time.perf_counter()
        # Three rounds let the median pass over one that compiled again.
        return self.spent >= TIMING_SECONDS * (1 if len(self.rounds) > 3 else 5)

    def figures(self, result):
        return {
            "step_us": 1e6 * statistics.median_low(self.rounds[1:]) / self.steps,
            "warm_up_s": self.rounds[0],
            "result": float(np.sqrt(np.square(result, dtype="float64").mean())),
        }


def timed(run, watch):
    result = run()
    while not watch.lap():
        result = run()
    return watch.figures(result)


def each(function, x):
    return [function(part) for part in x] if isinstance(x, list) else function(x)


class Runner:
    """The interfaces, as methods that time one job and give a cell's figures."""

    def __init__(self, keras, backend, job):
        self.keras, self.backend, self.job = keras, backend, job
        self.steps = -(-len(job.x if job.y is None else job.y) // job.batch)
        self.compiled = False

    @property
    def model(self):
        if self.job.model is None:
            raise Unsupported
        return self.job.model

    def tensor(self, array):
        if array.dtype == object:
            return tensorflow(self.keras).constant(array)
        return self.keras.ops.convert_to_tensor(array)

    def batches(self):
        job = self.job
        first = [None if part is None else each(self.first_rows, part) for part in (job.x, job.y)]
        return job.batches or [first]

    def first_rows(self, array):
        return array[: self.job.batch]

    def optimizer(self):
        return (self.job.optimizer or self.keras.optimizers.SGD)()

    def data(self, steps_name="steps", targets=True):
        """The arguments of `fit`, `evaluate` or `predict`."""
        job = self.job
        if targets and not self.compiled:
            self.model.compile(optimizer=self.optimizer(), loss=job.loss, metrics=job.metrics)
            self.compiled = True
        if job.source:
            return {"x": job.source(), steps_name: self.steps if job.endless else None}
        x = self.tensor(job.x) if job.strings else job.x
        return {"x": x, "batch_size": job.batch} | ({"y": job.y} if targets else {})

    def by_hand(self, step, batches):
        """Times a loop over the batches. Reading the last result waits for JAX to finish."""

        def run():
            for batch in batches:
                result = step(*batch)
            return self.keras.ops.convert_to_numpy(result)

        return timed(run, Stopwatch(len(batches)))

    def eager(self):
        job = self.job
        inputs = [job.eager_x] if job.eager_x else [x for x, _ in self.batches()]
        batches = [(each(self.tensor, x),) for x in inputs]
        if self.backend == "torch":
            import torch

            with torch.no_grad():
                return self.by_hand(job.eager or self.model, batches)
        return self.by_hand(job.eager or self.model, batches)

    def on_batch(self):
        return timed(lambda: self.model.predict_on_batch(self.job.x), Stopwatch(1))

    def starters(self, watch):
        """Callbacks that start Keras's clock at the first batch of a pass over arrays."""

        class Starter(self.keras.callbacks.Callback):
            def on_train_batch_begin(self, batch, logs=None):
                if batch == 0:
                    watch.forgive()

            on_test_batch_begin = on_predict_batch_begin = on_train_batch_begin

        return [Starter()] if self.backend and not self.job.source else []

    def predict(self):
        watch = Stopwatch(self.steps)
        options = {"verbose": 0, "callbacks": self.starters(watch)}
        return timed(lambda: self.model.predict(**self.data(targets=False), **options), watch)

    def evaluate(self):
        watch = Stopwatch(self.steps)
        options = {"verbose": 0, "callbacks": self.starters(watch), "return_dict": True}

        def run():
            scores = self.model.evaluate(**self.data(), **options)
            loss = scores.pop("loss")
            return self.keras.ops.convert_to_numpy(*scores.values()) if scores else loss

        return timed(run, watch)

    def fit(self):
        data, watch = self.data("steps_per_epoch"), Stopwatch(self.steps)

        class Clock(self.keras.callbacks.Callback):
            def on_epoch_end(self, epoch, logs=None):
                self.model.stop_training = watch.lap()

        callbacks = [*self.job.callbacks, *self.starters(watch), Clock()]
        history = self.model.fit(**data, epochs=10_000, verbose=0, callbacks=callbacks)
        return watch.figures(history.history["loss"][-1])

    def tape(self, compiled=False):
        model, optimizer = self.model, self.optimizer()
        optimizer.build(model.trainable_variables)
        make = {"jax": jax_step, "torch": torch_step}.get(self.backend, tape_step)
        step = make(self.keras, model, self.keras.losses.get(self.job.loss), optimizer, compiled)
        return self.by_hand(
            step, [(each(self.tensor, x), self.tensor(y)) for x, y in self.batches()]
        )

    def function(self):
        return self.tape(compiled=True)


class OnnxRunner(Runner):
    def on_batch(self):
        import onnxruntime

        path = Path(tempfile.mkdtemp(), "model.onnx")
        self.model.export(path, format="onnx", verbose=False)
        options = onnxruntime.SessionOptions()
        # It would count the machine's cores, not those that this process may use.
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        session = onnxruntime.InferenceSession(path, options)
        feed = {session.get_inputs()[0].name: self.job.x}
        return timed(lambda: session.run(None, feed)[0], Stopwatch(1))

    predict = on_batch


def tape_step(keras, model, loss_of, optimizer, compiled):
    tf = tensorflow(keras)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(loss_of(y, model(x, training=True)))
            scaled = optimizer.scale_loss(loss)
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(scaled, weights), weights, strict=True))
        return loss

    return tf.function(step) if compiled else step


def torch_step(keras, model, loss_of, optimizer, compiled):
    import torch

    if compiled:  # torch.compile takes many seconds for each cell.
        raise Unsupported

    def step(x, y):
        model.zero_grad()
        loss = loss_of(y, model(x, training=True)).mean()
        optimizer.scale_loss(loss).backward()
        weights = model.trainable_variables
        with torch.no_grad():
            optimizer.apply([weight.value.grad for weight in weights], weights)
        return loss

    return step


def jax_step(keras, model, loss_of, optimizer, compiled):
    import jax

    def objective(weights, rest, x, y):
        predicted, rest = model.stateless_call(weights, rest, x, training=True)
        loss = loss_of(y, predicted).mean()
        return optimizer.scale_loss(loss), (loss, rest)

    def advance(state, x, y):
        weights, rest, slots = state
        grads, (loss, rest) = jax.grad(objective, has_aux=True)(weights, rest, x, y)
        weights, slots = optimizer.stateless_apply(slots, grads, weights)
        return (weights, rest, slots), loss

    if compiled:
        advance = jax.jit(advance, donate_argnums=0)
    groups = model.trainable_variables, model.non_trainable_variables, optimizer.variables
    # Copies, since donation would take the model's own arrays.
    state = tuple([variable.value.copy() for variable in group] for group in groups)

    def step(x, y):
        nonlocal state
        state, loss = advance(state, x, y)
        return jax.block_until_ready(loss)

    return step


def describe(error):
    text = " ".join(re.sub(r"\x1b\[\d+m", "", str(error)).split())
    return f"{type(error).__name__}: {text[:300]}"


def run_cells(contestant, folder):
    """In a contestant's process: adds a line to the folder's journal for each cell in its list."""
    library, backend = CONTESTANTS[contestant]
    keras = importlib.import_module(library)
    make_runner = OnnxRunner if contestant == "onnxruntime" else Runner
    tempfile.tempdir = folder
    names = json.loads(Path(folder, "cells").read_text())
    for group, members in groupby(names, lambda name: name.rpartition("/")[0]):
        (case, _, size), runner = group.rpartition("/"), None
        keras.utils.set_random_seed(0)
        for name in members:
            faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    if runner is None:
                        runner = make_runner(keras, backend, CASES[case][1](keras, size == "large"))
                    cell = getattr(runner, name.rpartition("/")[2])()
                except Unsupported:
                    cell = {"skipped": True}
                except Exception as error:
                    cell = {"error": describe(error)}
            if contestant == "kerasish" and caught:
                cell["notices"] = sorted({describe(warning.message) for warning in caught})
            with open(Path(folder, "journal"), "a") as journal:
                print(json.dumps([name, cell]), file=journal)
        # What the libraries keep for good would make each later collection slower.
        runner = None
        gc.collect()
        gc.freeze()
    print("{}")


def measure(options, contestant, names):
    """Yields each name with its cell as it comes, from as many processes as it takes."""
    library, backend = CONTESTANTS[contestant]
    variables = {"KERAS_BACKEND": backend, "JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
    if contestant != "kerasish":
        # Peers at their best: glibc would return their activations to the system on every step.
        variables.update(MALLOC_MMAP_THRESHOLD_=str(2**30), MALLOC_TRIM_THRESHOLD_=str(2**31))
    names = list(names)
    while names:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
            Path(folder, "cells").write_text(json.dumps(names))
            arguments = [__file__, "--worker", contestant, folder]
            with open(Path(folder, "journal"), "w+") as journal:
                process = pool.submit(processes.measure, options, library, arguments, variables)
                done = False
                while not done:
                    done = bool(wait([process], timeout=1).done)
                    for line in journal.readlines():
                        name, cell = json.loads(line)
                        names.remove(name)
                        yield name, cell
        try:
            process.result()
        except subprocess.CalledProcessError as error:
            last = (error.stderr.strip().splitlines() or ["no output"])[-1]
            why = f"over {TIMEOUT_SECONDS} s" if "Timeout (" in error.stderr else last
            if names:
                yield names.pop(0), {"error": f"exit status {error.returncode}: {why}"}


def report(results):
    leads, lines = {}, {}
    for name, row in results.items():
        times = {who: cell["step_us"] for who, cell in row.items() if "step_us" in cell}
        if found := processes.lead(times):
            leads[name], best = found
            lines[name] = f"{times['kerasish']:10.1f} us, {best} {times[best]:.1f} us"
        ours = row.get("kerasish", {})
        problems = [ours["error"]] if "error" in ours else []
        if not np.isfinite(ours.get("result", 0)):
            problems.append(f"The result is {ours['result']}.")
        for problem in problems + ours.get("notices", []):
            print(f"{name}: {problem}")
    for contestant in CONTESTANTS:
        if cells := [row[contestant] for row in results.values() if contestant in row]:
            counts = [sum(key in cell for cell in cells) for key in ("step_us", "error", "skipped")]
            warm_up = sum(cell.get("warm_up_s", 0) for cell in cells)
            print(
                "{}: {} timed, {} failed, {} skipped;".format(contestant, *counts),
                f"{warm_up:.0f} s of warm-up",
            )
    if not leads:
        return
    for title, position in ("family", 0), ("size", 2), ("interface", 3):
        groups = defaultdict(list)
        for name, lead in leads.items():
            groups[name.split("/")[position]].append(lead)
        means = [f"{key} {statistics.geometric_mean(each):.2f}x" for key, each in groups.items()]
        print(f"By {title}:", ", ".join(means))
    slower = sum(lead < 1 for lead in leads.values())
    print("The worst cells:")
    for name in sorted(leads, key=leads.get)[: max(slower, 10)]:
        print(f"  {leads[name]:5.2f}x {name:56} {lines[name]}")
    print(f"Below 1x: {slower}. Without a lead to show: {len(results) - len(leads)}.")
    print(f"Geometric mean of {len(leads)} leads: {statistics.geometric_mean(leads.values()):.2f}x")


def load(path):
    return json.loads(Path(path).read_text()) if path and Path(path).exists() else {}


def main():
    parser = processes.make_parser(__doc__, CONTESTANTS)
    parser.add_argument("--cells", default="", help="a regular expression to find in their names")
    parser.add_argument("--report", action="store_true", help="only summarize the --json file")
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return run_cells(*options.worker)

    every_name = [
        f"{case}/{size}/{interface}"
        for case, (interfaces, _) in CASES.items()
        for size in ("small", "large")
        for interface in interfaces
    ]
    names = [name for name in every_name if re.search(options.cells, name)]
    results = load(options.json)
    for contestant in [] if options.report else options.only.split(","):
        family = "application/" if contestant == "onnxruntime" else ""
        its_names = [name for name in names if name.startswith(family)]
        try:
            for name, cell in measure(options, contestant, its_names):
                results.setdefault(name, {})[contestant] = cell
                text = FIGURES.format(**cell) if "step_us" in cell else cell.get("error", "skipped")
                print(f"{name:56} {contestant:11}", text, *cell.get("notices", []), flush=True)
        finally:
            processes.finish(options, results, leads=[])
    report({name: results[name] for name in names if name in results})


if __name__ == "__main__":
    main()
