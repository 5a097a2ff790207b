"""Race kerasish against its peers on the jobs in `workloads.py`, one fresh process per cell.

    python race.py --peers PEERS_PYTHON [--jobs a,b] [--only kerasish,pytorch] [--cold]

Run it with the Python that has kerasish. PEERS_PYTHON has keras, tensorflow-cpu, jax and torch.
A cell is the median time of one training step over the epochs after the first, shuffling included.
With KERASISH_DEVICE=gpu in the environment, all of them run on the GPU.
Every peer's memory includes Keras and what Keras imports, since Keras builds the job.
"""

import argparse
import importlib
import json
import os
import resource
import statistics
import subprocess
import time
from functools import partial
from itertools import pairwise

import processes

EPOCHS = 4
TIMEOUT_SECONDS = 120
FIGURES = (
    "{step_us:10.1f} us/step  first epoch {first_epoch_s:6.2f} s  loss {loss:.3f}  {peak_mb:.0f} MB"
)


def on_gpu():
    return os.environ.get("KERASISH_DEVICE") == "gpu"


def timed_epochs(run_epoch):
    seconds = []
    for _ in range(EPOCHS):
        start = time.perf_counter()
        loss = float(run_epoch())
        seconds.append(time.perf_counter() - start)
    return seconds, loss


def fit(keras, job, name, **options):
    """What users write: one `fit` call."""
    marks = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: marks.append(time.perf_counter())
    )
    job.model.compile(optimizer=job.optimizer, loss=job.loss, metrics=list(job.metrics), **options)
    history = job.model.fit(
        job.x, job.y, batch_size=job.batch, epochs=EPOCHS, verbose=0, callbacks=[clock]
    )
    return [after - before for before, after in pairwise(marks)], history.history["loss"][-1]


def fit_in_tf32(keras, job, name):
    """On a GPU, at the precision that JAX has by default."""
    keras.tf.config.experimental.enable_tensor_float_32_execution(True)
    return fit(keras, job, name)


def jax_loop(keras, job, name, scan):
    """What a JAX expert writes: a donated, jitted step, or the whole epoch as one `lax.scan`."""
    import jax
    import numpy as np

    model, optimizer = job.model, keras.optimizers.get(job.optimizer)
    optimizer.build(model.trainable_variables)

    def objective(weights, rest, x, y):
        predicted, rest = model.stateless_call(weights, rest, x, training=True)
        return keras.losses.get(job.loss)(y, predicted).mean(), rest

    def step(state, rows, x, y):
        weights, rest, slots = state
        (loss, rest), grads = jax.value_and_grad(objective, has_aux=True)(
            weights, rest, x[rows], y[rows]
        )
        weights, slots = optimizer.stateless_apply(slots, grads, weights)
        return (weights, rest, slots), loss

    one = jax.jit(step, donate_argnums=0)
    whole = jax.jit(
        lambda s, rows, x, y: jax.lax.scan(partial(step, x=x, y=y), s, rows), donate_argnums=0
    )
    groups = model.trainable_variables, model.non_trainable_variables, optimizer.variables
    state = tuple([variable.value for variable in group] for group in groups)
    x, y = jax.device_put((job.x, job.y))

    def epoch():
        nonlocal state
        batches = np.random.permutation(len(x)).reshape(-1, job.batch)
        if scan:
            state, losses = whole(state, batches, x, y)
            return losses.mean()
        losses = []
        for rows in batches:
            state, loss = one(state, rows, x, y)
            losses.append(loss)
        return np.mean(jax.device_get(losses))

    return timed_epochs(epoch)


def torch_loop(keras, job, name, compiled=False):
    """What a PyTorch expert writes: no DataLoader, channels last, a fused optimizer."""
    import torch
    import torch_twins

    device = "cuda" if on_gpu() else "cpu"
    torch.backends.cudnn.benchmark = True
    model = torch_twins.build(name).to(device)
    make = {"adam": partial(torch.optim.Adam, lr=1e-3), "sgd": partial(torch.optim.SGD, lr=1e-2)}
    optimizer = make[job.optimizer](model.parameters(), fused=True)
    x, y = torch.from_numpy(job.x).to(device), torch.from_numpy(job.y).to(device)
    criterion = torch.nn.MSELoss() if y.is_floating_point() else torch.nn.CrossEntropyLoss()
    y = y if y.is_floating_point() else y.long()

    def objective(x, y):
        return criterion(model(x), y)

    if compiled:  # On a GPU that mode replays CUDA graphs.
        objective = torch.compile(objective, mode="reduce-overhead" if on_gpu() else None)

    def epoch():
        total = 0.0
        for rows in torch.randperm(len(x), device=device).view(-1, job.batch):
            optimizer.zero_grad()
            loss = objective(x[rows], y[rows])
            loss.backward()
            optimizer.step()
            total += loss.detach()
        return total * job.batch / len(x)

    return timed_epochs(epoch)


# name: (library, Keras backend, training loop)
CONTESTANTS = {
    "kerasish": ("kerasish", "", fit),
    "kerasish-xla": ("kerasish", "", fit),
    "kerasish-tf32": ("kerasish", "", fit_in_tf32),
    "keras-tf": ("keras", "tensorflow", fit),
    "keras-jax": ("keras", "jax", fit),
    "keras-torch": ("keras", "torch", fit),
    "keras-tf-tuned": ("keras", "tensorflow", partial(fit, steps_per_execution=32)),
    "jax-jit": ("keras", "jax", partial(jax_loop, scan=False)),
    "jax-scan": ("keras", "jax", partial(jax_loop, scan=True)),
    "pytorch": ("keras", "torch", torch_loop),
    "pytorch-compiled": ("keras", "torch", partial(torch_loop, compiled=True)),
}
ON_GPU = "kerasish", "kerasish-tf32", "jax-scan", "pytorch", "pytorch-compiled"


def run_cell(contestant, name, module):
    library, _, loop = CONTESTANTS[contestant]
    keras = importlib.import_module(library)
    keras.utils.set_random_seed(0)
    job = importlib.import_module(module).WORKLOADS[name](keras)
    seconds, loss = loop(keras, job, name)
    cell = {
        "step_us": 1e6 * statistics.median(seconds[1:]) / -(-len(job.x) // job.batch),
        "first_epoch_s": seconds[0],
        "loss": float(loss),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    print(json.dumps(cell))


def measure(options, contestant, name):
    """One cell from a fresh process, or {"error": why}."""
    variables = {"KERAS_BACKEND": CONTESTANTS[contestant][1]}
    if contestant == "kerasish-xla":
        variables["KERASISH_EXECUTOR"] = "xla"
    if not on_gpu():
        variables.update(JAX_PLATFORMS="cpu", CUDA_VISIBLE_DEVICES="")
    if contestant != "kerasish":
        # Peers at their best: glibc would return their activations to the system on every step.
        variables.update(MALLOC_MMAP_THRESHOLD_=str(2**30), MALLOC_TRIM_THRESHOLD_=str(2**31))
    arguments = [__file__, "--cell", contestant, name, options.module]
    try:
        return processes.measure(options, contestant, arguments, variables, TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return {"error": f"over {TIMEOUT_SECONDS} s"}
    except subprocess.CalledProcessError as error:
        return {"error": (error.stderr.strip().splitlines() or ["no output"])[-1]}


def main():
    on_cpu = [name for name in CONTESTANTS if name != "kerasish-tf32"]
    parser = processes.make_parser(__doc__, ON_GPU if on_gpu() else on_cpu)
    parser.add_argument("--module", default="workloads", help="a module with a WORKLOADS table")
    parser.add_argument("--jobs", help="the jobs to run")
    parser.add_argument("--cell", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cell:
        return run_cell(*options.cell)

    jobs = options.jobs or ",".join(importlib.import_module(options.module).WORKLOADS)
    results, leads = {}, []
    for name in jobs.split(","):
        row = results[name] = {}
        for contestant in options.only.split(","):
            cell = row[contestant] = measure(options, contestant, name)
            text = cell.get("error") or FIGURES.format(**cell)
            print(f"{name:17} {contestant:17}", text, flush=True)
        times = {who: cell["step_us"] for who, cell in row.items() if "step_us" in cell}
        if found := processes.lead(times):
            lead, best = found
            leads.append(lead)
            print(f"{name:17} kerasish is {lead:.2f}x the fastest peer ({best})", flush=True)
    processes.finish(options, results, leads)


if __name__ == "__main__":
    main()
