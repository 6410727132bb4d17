"""The test of a fit on the days that it has not seen."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from celltwin.common.arrays import Times
from celltwin.lab.calibration import scores
from celltwin.lab.calibration.fitting import Fitting
from celltwin.lab.calibration.measured import Kpis, Measured
from celltwin.lab.calibration.playing import Stretch
from celltwin.lab.calibration.prediction import Spread, among_awake, pooled, sector_split, simulate
from celltwin.twin.loader import load_scenario

_FILES_A_POINT, _FEWEST_FILES_A_POINT, _MOST_FILES = 3000, 300, 4_000_000
_FEWEST_PERIODS = 6


@dataclass(frozen=True)
class HeldOut:
    times: Times
    actual: Kpis
    simulated: Kpis
    errors: dict[str, Any]
    """The twin's, and under their names the rivals'."""
    spreads: dict[str, Any]
    """For `predict`, by what it is given."""

    def errors_by_cell(self) -> pd.DataFrame:
        cells = range(len(self.actual.prb))
        return pd.DataFrame(scores.errors(self.simulated[[c]], self.actual[[c]]) for c in cells).astype(float)


def hold_out(fitting: Fitting, measured: Measured, advance: Callable[[], None], notes: list[str]) -> HeldOut:
    """The twin is told each sector's volume, and which cells were on."""
    draft, split = fitting.draft, measured.split
    later = np.arange(split, len(measured.times))
    # In a large network the windows would get so short that chance hid the twin's own error.
    stride = math.ceil(len(measured.cells) * len(later) * _FEWEST_FILES_A_POINT / _MOST_FILES)
    if (stride := max(min(stride, len(later) // _FEWEST_PERIODS), 1)) > 1:
        notes.append(f"With so many cells, one held-out period in {stride} was tested.")
    tested, step_ms = later[::stride], measured.step_ms

    raw = draft.raw(fitting.unknowns.values(), fitting.demand_mbps(split), split)
    scenario = load_scenario(raw, folder=draft.folder)
    share = sector_split(scenario, measured.cells, measured.hour[tested], measured.sector)
    share = among_awake(scenario, measured.cells, share, measured.on[:, tested], measured.sector)
    starts = measured.times[tested] - np.timedelta64(stride // 2 * step_ms, "ms")
    told_mbps = measured.sector_mbps[:, tested][measured.sector] * share
    told = Stretch(measured.cells, starts, stride * step_ms, told_mbps, measured.on[:, tested])
    files = min(_FILES_A_POINT * told_mbps.size, _MOST_FILES)
    simulated = pooled(simulate(scenario, [scenario], told, measured.sector, files, advance))

    actual = measured.kpis[:, tested]
    rivals = {"same_hour": scores.same_hour(measured), "regression": scores.regression(measured)}
    errors = {name: scores.errors(own[:, ::stride], actual) for name, own in rivals.items()}
    spreads = {
        "sector": asdict(Spread.of(simulated.prb, simulated.throughput_mbps, actual)),
        "cell": asdict(Spread.of(*fitting.expected(later, split), measured.held_out)),
    }
    return HeldOut(
        measured.times[tested], actual, simulated, scores.errors(simulated, actual) | errors, spreads
    )
