"""The month in which each cell first misses the target, if nothing is done."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from celltwin.common.arrays import Floats
from celltwin.lab.planning.growth import Growth
from celltwin.lab.planning.strain import Anchor, Look, Target
from celltwin.lab.studies.statistics import interval

_MOST_STEP, _MOST_STEPS, _NORMAL_95 = 1.15, 12, 1.96


def months_to_run(growth: Growth, months: int) -> list[int]:
    """Between one and the next, demand grows so little that a cell's strain can be interpolated."""
    steps = math.ceil(abs(growth.pace).max() * months / math.log(_MOST_STEP))
    return np.unique(np.linspace(0, months, 1 + min(max(steps, 1), _MOST_STEPS)).round().astype(int)).tolist()


def congestion(
    looks: Sequence[Look], months: Sequence[int], anchor: Anchor, growth: Growth, target: Target
) -> pd.DataFrame:
    """`looks` are of those months. The interval is for one more twin or seed, as the real network is."""
    resolved, layout = looks[0].resolved, looks[0].resolved.layout
    strain = np.array([look.strain for look in looks])  # [month, seed, cell]
    middle = np.log(strain.mean(axis=1) * anchor.factors(resolved))
    # Where the start is measured, only the way from it is in doubt, and which day is a usual one.
    measured = pd.Index(layout.cell_names).isin(anchor.factor.index)
    doubted = np.log(strain / np.where(measured, strain[0], 1))
    draws = looks[0].twins if any(looks[0].twins) else 1 + np.arange(strain.shape[1])
    spans = [[interval(own, draws) for own in month.T] for month in doubted]
    half = np.array([[span.high - span.mean for span in month] for month in spans]).clip(max=10)
    half = np.hypot(half, _NORMAL_95 * anchor.day_sd.reindex(layout.cell_names).fillna(0).to_numpy())

    pace = growth.pace[layout.sector]
    table = layout.cells[["cell"]].copy()
    for name, curves, own_pace in (
        ("month", middle, pace),
        ("month_low", middle + half, growth.fastest[layout.sector]),
        ("month_high", middle - half, growth.slowest[layout.sector]),
    ):
        month = _crossing(np.array(months, float), curves)
        with np.errstate(divide="ignore", invalid="ignore"):
            at_that_pace = month * np.where(own_pace > 0, pace / own_pace, np.inf)
        month = np.ceil(np.where((month > 0) & (pace > 0), at_that_pace, month) - 1e-9)
        table[name] = pd.array(np.where(month <= months[-1], month, np.nan), "Int64")
    table[["sector", "carrier"]] = layout.cells[["sector", "carrier"]]
    table[f"{target.counter}_now"], table[f"{target.counter}_at_end"] = target.value(np.exp(middle[[0, -1]]))
    return table.assign(measured=measured, growth=growth.yearly[layout.sector])


def _crossing(months: Floats, curves: Floats) -> Floats:
    """When each of curves[month, cell] first passes 0. Beyond the last month, its last slope goes on."""
    over = curves > 0
    if len(months) == 1:
        return np.where(over[0], 0, np.inf)
    after, cells = (
        np.where(over.any(axis=0), over.argmax(axis=0), len(months) - 1).clip(1),
        range(over.shape[1]),
    )
    low, high = curves[after - 1, cells], curves[after, cells]
    month = months[after - 1] - low * (months[after] - months[after - 1]) / (high - low).clip(1e-12)
    return np.where(over[0], 0, np.where(high > low, month, np.inf))
