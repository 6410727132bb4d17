"""What users call. Each command of the command line is a function of the same name here."""

from celltwin.data.lazy import on_first_use

# A module loads on first use. None may bear a function's name, or importing it would hide the function.
_MODULES = {
    "Workers": "parallel.workers",
    "import_table": "importing",
    "run": "runs.running",
    "zoom": "runs.zooming",
    "serve": "runs.serving",
    "attach": "runs.serving",
    "scenarios": "runs.serving",
    "keys": "runs.serving",
    "calibrate": "calibration.calibrating",
    "compare": "studies.comparing",
    "sweep": "studies.sweeping",
    "tune": "studies.tuning",
    "train": "learning.training",
    "reproduce": "reproductions.papers",
    "validate": "validation.validating",
    "load_run": "runs.results",
}
__all__ = list(_MODULES)
__getattr__ = on_first_use(__name__, _MODULES)


def __dir__() -> list[str]:
    return __all__
