"""The command line: `python -m kerasish run script.py`."""

import argparse
import runpy
import sys
from pathlib import Path

from kerasish.aliases import install_aliases


def main() -> None:
    """Runs a script as Python would, with `tensorflow` and `keras` resolved to kerasish."""
    parser = argparse.ArgumentParser(prog="python -m kerasish")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help=main.__doc__, description=main.__doc__)
    run.add_argument("--tf1", action="store_true", help="the script is written for TensorFlow 1")
    run.add_argument("script", nargs=argparse.PARSER, metavar="script.py [args]")
    options = parser.parse_args()
    script = Path(options.script[0])
    if not script.is_file():
        run.error(f"there is no file {str(script)!r}")
    install_aliases(options.tf1)
    sys.argv, sys.path[0] = options.script, str(script.resolve().parent)
    runpy.run_path(options.script[0], run_name="__main__")


if __name__ == "__main__":
    main()
