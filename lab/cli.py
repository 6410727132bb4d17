"""The `celltwin` program. Exit status: 0 done, 2 bad input, 1 anything else."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

import typer

from celltwin.common.errors import BridgeError, InputError
from celltwin.lab.errors import WorkError

# Each command's module in lab/commands, whose `command` is the function to call.
COMMANDS = {
    "run": "run",
    "serve": "serve",
    "attach": "attach",
    "scenarios": "scenarios",
    "zoom": "zoom",
    "import": "importing",
    "calibrate": "calibrate",
    "predict": "predict",
    "compare": "compare",
    "sweep": "sweep",
    "tune": "tune",
    "plan": "plan",
    "outage": "outage",
    "train": "train",
    "reproduce": "reproduce",
    "validate": "validate",
    "keys": "keys",
}


def build(names: Sequence[str]) -> typer.Typer:
    """The program with just these commands."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_about)
    for name in names:
        app.command(name)(import_module(f"celltwin.lab.commands.{COMMANDS[name]}").command)
    return app


def _about() -> None:
    """A digital twin of an LTE and NR network. Start with: celltwin run macro-high --controller rule"""


def invoke(arguments: Sequence[str]) -> int:
    """Carries out one command line, and returns its exit status."""
    app = build(arguments[:1] if arguments and arguments[0] in COMMANDS else list(COMMANDS))
    try:
        app(list(arguments), prog_name="celltwin")
    except SystemExit as stop:
        if stop.code == 130:  # Typer's status for Ctrl-C.
            cause: BaseException | None = stop
            while cause and not isinstance(cause, KeyboardInterrupt):
                cause = cause.__context__
            return _fail("Interrupted.", cause, 1)
        return int(stop.code or 0)
    except InputError as error:
        return _fail(f"Error: {error}", error, 2)
    except (WorkError, BridgeError, OSError, MemoryError) as error:
        return _fail(f"Error: {str(error) or 'out of memory'}", error, 1)
    return 0


def _fail(message: str, error: BaseException | None, status: int) -> int:
    """The error's notes say where the results so far are."""
    print(message, *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
    return status


def main() -> None:
    """The console script."""
    # The arrays here are too small for BLAS's threads, which only spin and fight with --jobs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Batch systems stop a job with SIGTERM: leave things as tidy as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(invoke(sys.argv[1:]))
