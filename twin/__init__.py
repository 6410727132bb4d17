"""The network: scenario, radio, scheduling, RRC, traffic, counters and the SimPy engine."""

from celltwin.data.lazy import on_first_use

# Loaded on first use, so that reading a scenario does not wait for Numba.
_MODULES = {
    "Twin": "engine",
    "Meter": "counters",
    "Log": "log",
    "Scenario": "scenario",
    "load_scenario": "loader",
}
__all__ = list(_MODULES)
__getattr__ = on_first_use(__name__, _MODULES)
