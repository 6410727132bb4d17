"""What users call. Each command of the command line is a function of the same name here."""

from celltwin.data.lazy import on_first_use

# A module loads on first use. None may bear a function's name, or importing it would hide the function.
_MODULES = {
    "Workers": "workers",
    "import_table": "importing",
    "run": "running",
    "zoom": "zooming",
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
__getattr__ = on_first_use(__name__, _MODULES)


def __dir__() -> list[str]:
    return __all__
