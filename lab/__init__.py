"""What users call. Each command of the command line is a function of the same name here."""

from importlib import import_module
from typing import Any

# A module loads on first use. None may bear a function's name, or importing it would hide the function.
_MODULES = {
    "Workers": "workers",
    "import_table": "importing",
    "run": "running",
    "zoom": "running",
    "serve": "serving",
    "attach": "serving",
    "scenarios": "serving",
    "keys": "serving",
    "calibrate": "calibration.calibrating",
    "compare": "studies.comparing",
    "sweep": "studies.sweeping",
    "tune": "studies.tuning",
    "train": "training",
    "reproduce": "reproductions.papers",
    "validate": "validation.validating",
    "load_run": "results",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
