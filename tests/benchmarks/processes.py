"""What the benchmarks share: their options, and a fresh process for each measurement."""

import argparse
import json
import os
import statistics
import subprocess
import sys


def make_parser(description, contestants):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--peers", default=sys.executable, help="the Python that has the peers")
    parser.add_argument("--only", default=",".join(contestants), help="the contestants to run")
    parser.add_argument("--cold", action="store_true", help="start kerasish with no kernel cache")
    parser.add_argument("--json", help="a file to write the figures to")
    return parser


def measure(options, contestant, arguments, variables, timeout=None):
    """The JSON that a script prints last, in a process with these environment variables.

    Raises `subprocess.CalledProcessError` or `subprocess.TimeoutExpired`.
    """
    # Not at the top, where it would load a part of what the child's timed import needs.
    import tempfile

    python = sys.executable if contestant.startswith("kerasish") else options.peers
    # The OPENBLAS_* variables pin an old kernel, which would slow whoever uses that library.
    env = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    with tempfile.TemporaryDirectory() as empty:
        if options.cold:
            env["KERASISH_CACHE"] = empty
        done = subprocess.run(
            [python, "-B", *arguments],
            env=env | variables,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=True,
        )
    return json.loads(done.stdout.splitlines()[-1])


def lead(times):
    """How many times faster kerasish is than the fastest peer, and that peer; or `None`."""
    peers = [contestant for contestant in times if not contestant.startswith("kerasish")]
    if not peers or "kerasish" not in times:
        return None
    best = min(peers, key=times.get)
    return times[best] / times["kerasish"], best


def finish(options, results, leads):
    if leads:
        print(f"Geometric mean of {len(leads)} leads: {statistics.geometric_mean(leads):.2f}x")
    if options.json:
        with open(options.json, "w") as file:
            json.dump(results, file, indent=1)
