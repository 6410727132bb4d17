"""Each cell's measured busy hour, from which a capacity plan starts."""

import numpy as np
import pandas as pd

from celltwin.common.times import DAY_MS, HOUR_MS
from celltwin.lab.calibration.measured import HELD_OUT_MS, Measured
from celltwin.lab.calibration.shares import find_steps

_WEEK_DAYS = 7
_MEDIAN_STEP_SD = 0.954  # The median distance between two normal draws.


def busy_hours(measured: Measured) -> pd.DataFrame:
    """The hour of highest PRB use in the last two days, or the last week's median day if that is fuller.

    So a weekend at the export's end hides no full cell. Older days count only since a step in the shares.
    """
    if measured.step_ms > HOUR_MS:
        return pd.DataFrame()
    steps, hour, day = (
        len(measured.times),
        round(HOUR_MS / measured.step_ms),
        round(DAY_MS / measured.step_ms),
    )
    two_days = steps - round(HELD_OUT_MS / measured.step_ms)
    since = {step.sector: min(step.step, two_days) for step in find_steps(measured, steps)}
    days_ago, rows = (steps - 1 - np.arange(steps)) // day, []
    for c, name in enumerate(measured.cells):
        counters = {
            "prb_utilisation": measured.kpis.prb[c],
            "user_throughput_mbps": measured.kpis.throughput_mbps[c],
        }
        hours = pd.DataFrame(counters).rolling(hour, min_periods=(hour + 1) // 2).mean()
        hours = hours[(days_ago < _WEEK_DAYS) & (hours["prb_utilisation"] > 0)]
        peaks = hours.loc[hours["prb_utilisation"].groupby(days_ago[hours.index]).idxmax()]
        # From one day to the next, so that a step counts little.
        day_sd = peaks.apply(np.log).diff().abs().median().add_suffix("_day_sd") / _MEDIAN_STEP_SD
        peaks = peaks[peaks.index >= since.get(measured.sector[c], 0)].sort_values("prb_utilisation")
        recent = days_ago[peaks.index] < HELD_OUT_MS // DAY_MS
        if len(counted := peaks[recent | (np.arange(len(peaks)) == len(peaks) // 2)]):
            rows.append({"cell": name, **counted.iloc[-1].round(4), **day_sd.round(4)})
    return pd.DataFrame(rows)
