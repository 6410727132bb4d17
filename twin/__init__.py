"""The network: scenario, radio, scheduling, RRC, traffic, counters and the SimPy engine."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that reading a scenario does not wait for Numba.
_MODULES = {
    "Twin": "engine",
    "Meter": "counters",
    "Log": "log",
    "Scenario": "scenario",
    "load_scenario": "loader",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
