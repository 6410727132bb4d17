"""What a radio unit draws, beside published figures and sums worked by hand."""

from typing import Any

import numpy as np

from celltwin.lab.validation.check import Check
from celltwin.lab.validation.free_space import Raw, free_space
from celltwin.twin.counters import Meter
from celltwin.twin.engine import Twin
from celltwin.twin.scenario import FORMAT_VERSION

_CELL = {"n_prb": 100, "carrier_frequency_hz": 2e9, "enb_tx_power_dbm": 46, "ue_noise_figure_db": 9}
_NR_FDD = {"carriers.L.technology": "nr", "carriers.L.tdd": False}
_NR_TDD = {
    "carriers.L": {"technology": "nr", "tdd": "DDDSU", "frequency_mhz": 3500, "bandwidth_mhz": 100},
    "carriers.L.tx_power_dbm": 53,
}
_SSB_SHARE = 32 / 560
_ROUNDING = 0.002
"""Of a share of full load. Published figures have three digits."""


def draws_w(*overrides: Raw, idle_interference: Any = False) -> tuple[float, float, float]:
    """Of one mast's cells together: at full load, idle and asleep."""
    scenario = free_space(_CELL, [0], [100], antennas="2x2", idle_interference=idle_interference)
    given, found = {key: value for own in overrides for key, value in own.items()}, []
    for state in ({}, {"ues.all": False}, {"ues.all": False, "settings.sleep": True}):
        twin = Twin(scenario | {"version": FORMAT_VERSION}, given | state)
        twin.run("500ms")
        meter = Meter(twin, np.arange(len(twin.cells)), ["energy_kwh"])
        twin.run("1s")
        found.append(float(meter.read().sum()) * 3.6e6 / 0.5)
    return found[0], found[1], found[2]


def published_units() -> list[Check]:
    """The defaults were set to these, so they show only that the twin draws what the sources say."""
    rows = []
    for name, carrier in (("LTE", {}), ("NR with massive MIMO", _NR_TDD)):
        full_w, idle_w, sleep_w = draws_w(carrier)
        rows += [
            (f"ITU's stations, {name}: idle over full load", 0.51, idle_w / full_w),
            (f"ITU's stations, {name}: asleep over idle", 0.63, sleep_w / idle_w),
        ]
    earth = draws_w({"energy.model": "earth", "carriers.L.tx_power_dbm": 10 * np.log10(40e3)})
    rows += [("EARTH, two transceivers of 20 W: full load over 448 W", 1, earth[0] / 448)]
    rows += [("EARTH: asleep over full load", 150 / 448, earth[2] / earth[0])]

    # The paper's unit is given by three of its states, and the fourth follows. It sends nothing when idle.
    own = {"energy.units.L": {"full_w": 1000, "idle_w": 718, "sleep_w": 380}, "energy.symbol_saving": True}
    saving_w = draws_w(_NR_FDD, own, idle_interference=0)[1] - 244 * _SSB_SHARE
    rows += [("Piovesan et al.: symbol shutdown over full load", 0.474, saving_w / 1000)]

    # Tables 5.1-3 and 5.1-4, set 2: deep sleep is 1. A symbol of signals costs 0.4 of what one of data adds.
    for category, micro, downlink in ((1, 50, 200), (2, 5, 26)):
        model = {"energy": {"model": "38864", "category": category}}
        full_w, idle_w, sleep_w = draws_w(_NR_FDD, model, idle_interference=0)
        idle = micro + 0.4 * (downlink - micro) * _SSB_SHARE
        rows += [
            (f"TR 38.864, category {category}: idle over full load", idle / downlink, idle_w / full_w),
            (f"TR 38.864, category {category}: deep sleep over full load", 1 / downlink, sleep_w / full_w),
        ]
    return [Check("Power", case, expected, measured, _ROUNDING) for case, expected, measured in rows]
