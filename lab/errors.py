"""Failures that are not the input's fault, and need no traceback."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

_EXTRAS = {"learn": ("torch", "sklearn", "moocore"), "cluster": ("distributed",)}


class WorkError(RuntimeError):
    """The work could not be done. The message names the cause."""


def require_extra(extra: str, purpose: str) -> None:
    """Says how to install the extra that `purpose` needs, if it is missing."""
    if missing := [name for name in _EXTRAS[extra] if find_spec(name) is None]:
        raise WorkError(
            f"{purpose} needs the [{extra}] extra ({', '.join(missing)} is not installed). "
            f'Get it with: pip install "celltwin[{extra}]", or in a checkout: pip install -e ".[{extra}]"'
        )


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Puts off Ctrl-C and SIGTERM until a short step that must not be left half done is over."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    for number in handlers:
        signal.signal(number, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
