"""Failures that are not the input's fault, and need no traceback."""

from importlib.util import find_spec

_EXTRAS = {"learn": ("torch", "sklearn", "skops", "moocore"), "cluster": ("distributed",)}


class WorkError(RuntimeError):
    """The work could not be done. The message names the cause."""


def require_extra(extra: str, purpose: str) -> None:
    """Says how to install the extra that `purpose` needs, if it is missing."""
    if missing := [name for name in _EXTRAS[extra] if find_spec(name) is None]:
        raise WorkError(
            f"{purpose} needs the [{extra}] extra ({', '.join(missing)} is not installed). "
            f'Get it with: pip install "celltwin[{extra}]", or in a checkout: pip install -e ".[{extra}]"'
        )
